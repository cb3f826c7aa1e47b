"""Sampled and best-of-k decoding."""

import numpy as np
import pytest
import torch
from helpers import assert_permutations, make_attention_model, make_scaled_random_model

import ptrnet_fast as pf

both_encoders = pytest.mark.parametrize(
    "make_model", [lambda: make_scaled_random_model(6), make_attention_model]
)


@both_encoders
@pytest.mark.parametrize("temperature", [1.0, 3.0])
def test_sample_decode_follows_policy(make_model, temperature):
    model = make_model()
    points = torch.rand(4, 2)
    sampled = pf.sample_decode(points, model, samples=40_000, temperature=temperature)
    tours, counts = sampled.unique(dim=0, return_counts=True)
    logits = model.step_logits(points.expand(len(tours), -1, -1), tours) / temperature
    expected = logits.softmax(2).gather(2, tours[..., None]).prod(1)[:, 0]
    torch.testing.assert_close(counts / len(sampled), expected, atol=0.008, rtol=0)


@pytest.mark.parametrize("model", ["classic", "default"])
def test_sampled_tours_equal_on_every_backend(backend, model):
    lengths = [6, 0] if backend.emulated else [30, 0, 4, 1, 17, 30, 29]
    batch = torch.rand(len(lengths), lengths[0], 2)
    options = {"samples": 2, "lengths": lengths, "seed": 5, "temperature": 2.0}
    for call, extra in (pf.sample_decode, {}), (pf.best_decode, {"starts": 2, "reflections": 1}):
        tours = call(batch.to(backend.device), model, backend=backend.name, **options, **extra)
        assert torch.equal(tours.cpu(), call(batch, model, **options, **extra))


@pytest.mark.parametrize("model", ["classic", "default"])
@pytest.mark.parametrize("samples", [1, 2, 5, 6, 13])
def test_sample_decode_depends_only_on_seed_and_instance(model, samples):
    batch = torch.rand(7, 40, 2)
    options = {"samples": samples, "temperature": 3}
    tours = pf.sample_decode(batch, model, **options)
    assert_permutations(tours.flatten(0, 1))
    assert len(tours[0].unique(dim=0)) == samples
    for seed in 1, 2**32, -1:
        assert not torch.equal(pf.sample_decode(batch, model, seed=seed, **options), tours)
    for thread_count in 1, 3, 16:
        torch.set_num_threads(thread_count)
        assert torch.equal(pf.sample_decode(batch[4], model, **options), tours[4])
        assert torch.equal(pf.sample_decode(batch[2:5], model, **options), tours[2:5])


def test_zero_temperature_and_single_candidate_equal_greedy():
    batch = torch.rand(5, 30, 2)
    greedy = pf.greedy_decode(batch)
    assert torch.equal(pf.sample_decode(batch, temperature=0)[:, 0], greedy)
    assert torch.equal(pf.best_decode(batch, reflections=1), greedy)


@pytest.mark.parametrize("options", [{"reflections": 8}, {"starts": 8}, {"samples": 8}])
def test_best_decode_is_never_longer_than_greedy(options):
    batch = torch.rand(40, 60, 2, dtype=torch.float64) * 1000 + 5e6
    tours = pf.best_decode(batch, **{"reflections": 1} | options)
    assert_permutations(tours)
    gain = pf.tour_length(batch, pf.greedy_decode(batch)) - pf.tour_length(batch, tours)
    assert gain.min() > -1e-6 and (gain > 1e-6).sum() > 5


def test_best_decode_returns_shortest_reflection():
    points = np.random.default_rng(0).random((80, 2))
    signs = [(x, y) for x in (1, -1) for y in (1, -1)]
    mirrored = np.stack([axes * sign for axes in (points, points[:, ::-1]) for sign in signs])
    best = pf.tour_length(mirrored, pf.greedy_decode(mirrored)).min()
    assert pf.tour_length(points, pf.best_decode(points)) == pytest.approx(best)


def test_best_decode_ignores_padding():
    batch = torch.rand(4, 25, 2)
    lengths = [25, 0, 1, 12]
    for points, n in zip(batch, lengths, strict=True):
        points[n:] = torch.nan
    tours = pf.best_decode(batch, starts=3, samples=2, lengths=lengths)
    assert_permutations(tours, lengths)
    assert torch.equal(tours[3, :12], pf.best_decode(batch[3, :12], starts=3, samples=2))


@pytest.mark.parametrize("shape", [(0, 5, 2), (3, 0, 2), (0, 2), (1, 2)])
def test_sampling_calls_keep_shape_of_tiny_input(shape):
    batch = np.zeros(shape)
    assert pf.best_decode(batch, starts=2).shape == shape[:-1]
    assert pf.sample_decode(batch, samples=4).shape == (*shape[:-2], 4, shape[-2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": 0}, "samples"),
        ({"samples": 10**9}, "limit"),
        ({"temperature": -1}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"lengths": [9, 9]}, "instance 0 has 9"),
    ],
)
@pytest.mark.parametrize("call", [pf.sample_decode, pf.best_decode])
def test_sampling_calls_invalid_options_raise(call, options, message):
    with pytest.raises(ValueError, match=message):
        call(torch.rand(2, 5, 2), **options)


def test_best_decode_errors_name_instance_and_bound():
    batch = torch.rand(4, 5, 2)
    batch[2, 1, 0] = torch.nan
    with pytest.raises(ValueError, match="instance 2 has"):
        pf.best_decode(batch)
    with pytest.raises(ValueError, match="at most 8"):
        pf.best_decode(batch[0], reflections=9)
