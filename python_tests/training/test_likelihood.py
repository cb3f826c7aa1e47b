"""`log_likelihood`."""

import itertools

import pytest
import torch
from helpers import make_attention_model, make_scaled_random_model, make_sectors_model

import ptrnet_fast as pf

for_each_encoder = pytest.mark.parametrize(
    "make_model", [lambda: make_scaled_random_model(6), make_attention_model, make_sectors_model]
)


@for_each_encoder
def test_log_likelihood_matches_sample_decode_frequencies(make_model):
    model = make_model()
    batch = torch.rand(1, 4, 2)
    tours = torch.tensor(list(itertools.permutations(range(4))))
    p = pf.log_likelihood(model, batch, tours[None])[0].exp().detach()
    samples = pf.sample_decode(batch, model, samples=20_000)[0]
    assert p.sum() == pytest.approx(1, abs=1e-5)
    torch.testing.assert_close(
        (samples[:, None] == tours).all(2).float().mean(0), p, atol=0.015, rtol=0
    )


@for_each_encoder
def test_log_likelihood_padded_matches_unpadded(make_model):
    model = make_model().double()
    batch = torch.rand(2, 20, 2)
    batch[1, 3] = batch[1, 4]
    batch[1, 12:] = torch.nan
    tours = pf.sample_decode(batch, model, lengths=[20, 12])[:, 0]
    steps = pf.log_likelihood(model, batch, tours, per_step=True)[1]
    unpadded = pf.log_likelihood(model, batch[1:, :12], tours[1:, :12])[0]
    assert (steps[12:] == 0).all()
    torch.testing.assert_close(steps.sum(), unpadded)
    gradients = (torch.autograd.grad(x, model.parameters()) for x in (steps.sum(), unpadded))
    torch.testing.assert_close(*gradients)


def test_log_likelihood_non_candidate_step_has_finite_gradient():
    model = make_sectors_model()
    batch = torch.rand(1, 50, 2).repeat(1, 2, 1)
    steps = pf.log_likelihood(model, batch, torch.randperm(100)[None], per_step=True)
    assert steps.isneginf().any() and not steps.isnan().any()
    steps.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(
    "tour", [[0, 1], [0, 1, 1], [0, 1, 3], [0, -1, 1], [0, 2, -1], [0.0, 1.0, 2.0]]
)
def test_log_likelihood_invalid_tour_raises(tour):
    with pytest.raises(ValueError, match="tours must"):
        pf.log_likelihood(make_sectors_model(), torch.rand(1, 3, 2), torch.tensor([tour]))
