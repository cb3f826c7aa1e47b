"""The losses, and the tours and data that they are computed from."""

import numpy as np
import pytest
import torch
from helpers import (
    assert_permutations,
    make_attention_model,
    make_scaled_random_model,
    make_sectors_model,
    pack_model,
)

import ptrnet_fast as pf
from ptrnet_fast.base.geometry import normalise
from ptrnet_fast.model.lstm_encoder import LstmEncoder
from ptrnet_fast.training.distributions import DISTRIBUTIONS
from ptrnet_fast.training.kernels import evaluate_branches
from ptrnet_fast.training.objectives import (
    damp_advantages,
    make_objective,
    sample_branches,
    solve_teacher_tours,
)
from ptrnet_fast.training.soap import DECAY, EPSILON, MOMENTUM, Soap, is_basis_update_due

for_each_encoder = pytest.mark.parametrize(
    "make_model", [lambda: make_scaled_random_model(6), make_attention_model, make_sectors_model]
)


@for_each_encoder
def test_replay_chunks_match_single_steps(make_model, monkeypatch):
    model = make_model().double()
    batch = torch.rand(3, 37, 2)
    tours = pf.sample_decode(batch, model, samples=2, lengths=[37, 20, 37]).flatten(0, 1)
    results = []
    for chunk_steps in LstmEncoder.replay_chunk_steps, 1:
        monkeypatch.setattr(type(model.encoder), "replay_chunk_steps", chunk_steps)
        replay = model.replay(batch, tours)
        logits = replay.logits[replay.make_chosen_mask(tours)]
        results.append((logits, torch.autograd.grad(logits.square().sum(), model.parameters())))
    assert len(logits) == (tours >= 0).sum()
    torch.testing.assert_close(*results)


@for_each_encoder
def test_evaluate_branches_matches_greedy_completion(make_model):
    model = make_model()
    batch = torch.rand(1, 12, 2, dtype=torch.float64)
    tours = pf.greedy_decode(batch, model)
    greedy_tour = tours[0].tolist()
    scaled = normalise(batch)[0]
    candidates = model.step_logits(batch, tours)[0].isfinite().nonzero()
    steps, cities = candidates[torch.randperm(len(candidates))[:25]].T

    def complete_greedily(tour):
        while len(tour) < 12 and (
            (tour[0], tour[-1], set(tour))
            != (greedy_tour[0], greedy_tour[len(tour) - 1], set(greedy_tour[: len(tour)]))
        ):
            filled_tour = torch.tensor([tour + [city for city in greedy_tour if city not in tour]])
            tour.append(int(model.step_logits(batch, filled_tour)[0, len(tour)].argmax()))
        return tour + greedy_tour[len(tour) :]

    pairs = zip(steps.tolist(), cities.tolist(), strict=True)
    lengths = [
        pf.tour_length(scaled, complete_greedily([*greedy_tour[:step], city]))
        for step, city in pairs
    ]
    expected = torch.stack(lengths) - pf.tour_length(scaled, greedy_tour)
    extra = evaluate_branches(pack_model(model), batch, tours, steps[None], cities[None])[0]
    torch.testing.assert_close(extra, expected.float(), atol=1e-5, rtol=0)


def test_evaluate_branches_ignores_duplicate_points():
    model = make_sectors_model()
    batch = torch.rand(1, 30, 2, dtype=torch.float64)
    tours = pf.greedy_decode(batch, model)
    steps = torch.arange(28)[None]
    once = evaluate_branches(pack_model(model), batch, tours, steps, tours[:, 2:])
    doubled = batch.repeat_interleave(2, 1)
    tour_pairs = torch.stack([2 * tours, 2 * tours + 1], 2)
    twice = evaluate_branches(
        pack_model(model), doubled, tour_pairs.flatten(1), 2 * steps, 2 * tours[:, 2:] + 1
    )
    assert once.any() and torch.equal(once, twice)


def test_sample_branches_weights_are_unbiased():
    log_p = (torch.randn(1, 6, 4) * 2).log_softmax(2).expand(20_000, -1, -1)
    indices, weights = sample_branches(log_p, torch.arange(len(log_p)), 5)
    mean = torch.zeros(len(log_p), 24).scatter(1, indices, weights).mean(0)
    torch.testing.assert_close(mean, log_p[0].exp().flatten(), atol=0.02, rtol=0)


def test_damp_advantages_is_monotonic_and_downweights_high_variance():
    advantages = torch.tensor([[-1.0, 0, 0.5, 1], [-1, 0, 0.5, 200]])
    low_variance, high_variance = damp_advantages(advantages, torch.ones(2, 4), 0.25)
    assert (
        (low_variance.diff() > 0).all()
        and (high_variance.diff() > 0).all()
        and low_variance[1] == high_variance[1] == 0
    )
    assert 0 < high_variance[2] < 0.7 * low_variance[2] and high_variance[3] < 6


def test_soap_matches_adam_in_eigenbases():
    # Gradients that share their singular vectors keep the bases fixed, so Adam on the singular
    # values must take the same steps. The first moment has no bias correction.
    left, right = (torch.linalg.qr(torch.randn(3, 3, dtype=torch.float64))[0] for _ in range(2))
    matrix = torch.zeros(3, 3, dtype=torch.float64)
    vector = torch.zeros(3, dtype=torch.float64)
    soap = Soap([matrix, vector], torch.tensor(0.1, dtype=torch.float64))
    mean = squares = expected = 0
    for step in range(1, 46):
        values = torch.tensor([1, -5, 25]) * (1 + torch.rand(3, dtype=torch.float64))
        if step == 1:
            values *= 1e-20  # the first step has identity bases, and only initialises them
        matrix.grad = left * values @ right.T
        vector.grad = values
        soap.step()
        soap.update_bases()
        mean = MOMENTUM * mean + (1 - MOMENTUM) * values
        squares = DECAY * squares + (1 - DECAY) * values**2
        expected -= 0.1 * mean / ((squares / (1 - DECAY**step)).sqrt() + EPSILON)
    torch.testing.assert_close(vector, expected)
    torch.testing.assert_close(matrix, left * expected @ right.T, atol=1e-3, rtol=0)


def test_soap_update_bases_diagonalises_statistics_in_place():
    matrix = torch.zeros(3, 5, dtype=torch.float64)
    gradients = torch.randn(15, 3, 5).double()
    soap = Soap([matrix], torch.tensor(0.0))
    for matrix.grad in gradients:
        soap.step()
    bases = soap.state[matrix]["left_basis"], soap.state[matrix]["right_basis"]
    soap.update_bases()
    weighted = gradients * DECAY ** (torch.arange(15).double().flip(0) / 2)[:, None, None]
    for basis, rows in zip(bases, (weighted, weighted.mT), strict=True):
        assert (basis.T @ (rows @ rows.mT).sum(0) @ basis).triu(1).abs().max() < 1e-9


def test_is_basis_update_due_in_first_steps_then_periodically():
    assert list(filter(is_basis_update_due, range(1, 46))) == [*range(1, 10), 20, 40]


def test_solve_teacher_tours_is_anticlockwise_from_corner():
    angles = torch.rand(4, 30, dtype=torch.float64) * 2 * torch.pi
    batch = torch.stack([angles.cos(), angles.sin()], 2)
    tours = solve_teacher_tours(batch)
    assert_permutations(tours)
    assert ((angles.gather(1, tours).diff() < 0).sum(1) <= 1).all()
    assert torch.equal(tours[:, 0], (normalise(batch) + 1).norm(dim=2).argmin(1))


@for_each_encoder
@pytest.mark.parametrize("baseline", ["shared", "greedy"])
def test_objective_equal_length_tours_give_zero_gradient(make_model, baseline):
    model = make_model()
    batch = torch.rand(4, 3, 2, dtype=torch.float64)
    outcome = make_objective(model, pf.TrainConfig(baseline=baseline))(batch, torch.arange(4), None)
    outcome.losses.sum().backward()
    assert max(parameter.grad.abs().max() for parameter in model.parameters()) < 1e-4


def test_objective_subtracts_weighted_entropy():
    model = make_sectors_model()
    with torch.no_grad():
        model.decoder.v.zero_()  # a uniform policy over 4, 3, 2 and 1 cities
    batch = torch.rand(2, 4, 2, dtype=torch.float64)
    configs = (pf.TrainConfig(baseline="shared", entropy=weight) for weight in (0, 0.5))
    plain, with_bonus = (make_objective(model, c)(batch, torch.arange(2), None) for c in configs)
    assert (plain.losses - with_bonus.losses).tolist() == pytest.approx(
        [0.5 * np.log(24) / 4] * 2, abs=1e-5
    )


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_distributions_generate_bounded_distinct_points(name):
    rng = np.random.default_rng(0)
    for cities in [1, 2, 3, 7, 50, 1001] * 20:
        points = DISTRIBUTIONS[name](rng, cities)
        assert points.shape == (cities, 2) and np.abs(points).max() < 5
        assert len(np.unique(points, axis=0)) > 0.9 * cities
