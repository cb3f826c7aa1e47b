"""Every backend's tours agree with the network's float64 logits."""

import functools

import pytest
import torch
from helpers import assert_agrees, assert_permutations, make_scaled_random_model, pack_model

import ptrnet_fast as pf
from ptrnet_fast.model.agreement import compute_max_logit_gap
from ptrnet_fast.training.run import round_matrices


def test_compute_max_logit_gap_detects_wrong_tour(classic_model):
    batch = torch.rand(1, 20, 2)
    tours = pf.greedy_decode(batch, classic_model)
    assert compute_max_logit_gap(classic_model, batch, tours.roll(5, 1)) > 0.1
    tours[0, 7] = tours[0, 3]
    assert not compute_max_logit_gap(classic_model, batch, tours) < torch.inf


@pytest.mark.parametrize("cities", [1, 2, 3, 20, 33, 129])
def test_greedy_decode_classic_model_matches_reference(backend, classic_model, cities):
    if backend.emulated and cities > 20:
        pytest.skip("too slow to emulate")
    batch = torch.rand(1 if backend.emulated else 7, cities, 2)
    assert_agrees(classic_model, batch, backend.decode(batch, "classic"))


@functools.cache
def decode_reference_tours(name, batch_size):
    batch = torch.rand(batch_size, 100, 2, generator=torch.Generator().manual_seed(100))
    return batch, pf.greedy_decode(batch, name, backend="reference")


def test_greedy_decode_100_cities_equals_reference_tours(backend, model_name):
    if backend.interpreted:
        pytest.skip("too slow to interpret")
    if (backend.name, backend.device) == ("reference", "cpu"):
        pytest.skip("it is the reference")
    batch, expected = decode_reference_tours(model_name, 1 if backend.emulated else 300)
    assert (backend.decode(batch, model_name) == expected).all(1).double().mean() >= 0.99


@pytest.mark.parametrize("hidden_size", [1, 7, 32, 50, 96, 151])
def test_greedy_decode_any_hidden_size(backend, hidden_size):
    model = make_scaled_random_model(hidden_size)
    batch = torch.rand(1, 7, 2) if backend.emulated else torch.rand(11, 23, 2)
    assert_agrees(model, batch, backend.decode(batch, model))


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("batch_size", range(1, 7))
def test_greedy_decode_every_tile_height_and_weight_dtype(cpu_backend, batch_size, rounded):
    torch.set_num_threads(1)
    model = make_scaled_random_model(70)
    batch = torch.rand(batch_size, 15, 2)
    if rounded:
        round_matrices(model)
    assert (pack_model(model).matrices.dtype == torch.int16) == rounded
    assert_agrees(model, batch, cpu_backend.decode(batch, model))


@pytest.mark.parametrize(("key_scale", "query_scale"), [(8, 1), (1, 100), (8, 40), (60, 60)])
def test_greedy_decode_keys_and_queries_beyond_exp_range(cpu_backend, key_scale, query_scale):
    model = make_scaled_random_model(32)
    batch = torch.rand(12, 25, 2)
    with torch.no_grad():
        model.encoder.w1.weight.mul_(key_scale)
        model.decoder.w2.weight.mul_(query_scale)
    assert_agrees(model, batch, cpu_backend.decode(batch, model))


def test_greedy_decode_tied_logits_give_input_order(backend):
    if backend.name == "reference":
        pytest.skip("its matrix product rounds equal keys differently, so they do not tie")
    model = make_scaled_random_model(8)
    with torch.no_grad():
        model.encoder.w1.weight.zero_()
    assert backend.decode(torch.rand(1, 11, 2), model).tolist() == [list(range(11))]


def test_greedy_decode_classic_model_degenerate_instances(backend, classic_model):
    line = torch.linspace(0, 1, 9)
    grid = torch.cartesian_prod(line[:3], line[:3])
    flat = torch.stack([line, line * 0], 1)
    diagonal = torch.stack([line, line], 1)
    batch = torch.stack([torch.ones(9, 2), flat, diagonal, grid, torch.rand(3, 2).repeat(3, 1)])
    assert_agrees(classic_model, batch, backend.decode(batch, "classic"))


def test_greedy_decode_padded_batch_equals_single_instances(backend, model_name):
    lengths = [5, 0, 9, 1] if backend.emulated else [5, 0, 24, 1, 17, 2, 24, 3, 11]
    batch = torch.rand(len(lengths), max(lengths) + 1, 2)
    for points, n in zip(batch, lengths, strict=True):
        points[n:] = torch.nan
    tours = backend.decode(batch, model_name, lengths=lengths)
    assert_agrees(pf.load_model(model_name), batch, tours, lengths)
    for points, tour, n in zip(batch, tours, lengths, strict=True):
        assert torch.equal(tour[:n], pf.greedy_decode(points[:n], model_name))


@pytest.mark.parametrize("shape", [(0, 5, 2), (3, 0, 2), (0, 0, 2), (0, 2)])
def test_greedy_decode_empty_input(backend, shape):
    assert backend.decode(torch.rand(shape)).shape == shape[:-1]


@pytest.mark.parametrize(
    ("scale", "offset"), [(10, (500_000, 5_400_000)), (1e-300, (0, 0)), (1.7e308, (0, 0))]
)
def test_greedy_decode_invariant_to_scale_and_offset(backend, scale, offset):
    batch = torch.rand(2, 12, 2, dtype=torch.float64) * 2 - 1
    transformed = batch * scale + torch.tensor(offset)
    assert torch.equal(backend.decode(transformed), pf.greedy_decode(batch))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_greedy_decode_unchecked_non_finite_gives_permutations(backend, model_name):
    batch = torch.rand(4, 6, 2)
    batch[0, 0, 0] = torch.nan
    batch[1, 3, 1] = torch.inf
    batch[2, 5, 0] = -torch.inf
    tours = backend.decode(batch, model_name, check=False)
    assert_permutations(tours)
    assert torch.equal(tours[3], pf.greedy_decode(batch[3], model_name))


def test_greedy_decode_non_finite_raises(backend):
    batch = torch.rand(5, 6, 2)
    batch[3, 2, 1] = torch.inf
    batch[4, 0, 0] = torch.nan
    with pytest.raises(ValueError, match=r"instance 3 has a NaN or infinite .*, inf\]"):
        backend.decode(batch)


def test_greedy_decode_invariant_to_batch_and_thread_count(cpu_backend):
    # Keys at the level of rounding noise: any change in the arithmetic would change these tours.
    model = make_scaled_random_model(64)
    batch = torch.rand(17, 40, 2)
    with torch.no_grad():
        model.encoder.w1.weight.mul_(1e-6)
    snapshot = pf.freeze(model)
    single_tours = torch.stack([cpu_backend.decode(points, snapshot) for points in batch])
    for thread_count in 1, 2, 5:
        torch.set_num_threads(thread_count)
        for batch_size in 1, 2, 3, 4, 5, 6, 17:
            indices = torch.randperm(17)[:batch_size]
            assert torch.equal(cpu_backend.decode(batch[indices], snapshot), single_tours[indices])


def test_greedy_decode_ignores_and_preserves_precision_settings(backend):
    batch = torch.rand(1, 8, 2) if backend.emulated else torch.rand(30, 40, 2)
    expected = backend.decode(batch)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(backend.device):
            assert torch.equal(backend.decode(batch), expected)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
