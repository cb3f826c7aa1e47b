"""The attention encoder: its definition, and its agreement on every backend."""

import emulation
import numpy as np
import pytest
import torch
from helpers import (
    ROOT,
    assert_agrees,
    assert_permutations,
    make_attention_model,
    make_degenerate_batch,
)

import ptrnet_fast as pf
from ptrnet_fast.base.architecture import EncoderType
from ptrnet_fast.base.geometry import normalise
from ptrnet_fast.model import nearest
from ptrnet_fast.model.interface import DecodingState
from ptrnet_fast.training.data import generate_instances
from ptrnet_fast.training.kernels import list_nearest


@pytest.mark.parametrize("cities", [1, 2, 3, 8, 9, 10, 16, 17, 31, 33, 129, 257])
def test_greedy_decode_default_model_matches_reference(backend, default_model, cities):
    if (backend.emulated and cities > 33) or (backend.interpreted and cities > 10):
        pytest.skip("too slow to emulate")
    batch = torch.rand(1 if backend.emulated else 5, cities, 2)
    assert_agrees(default_model, batch, backend.decode(batch))


def test_greedy_decode_default_model_degenerate_instances(backend, default_model):
    if backend.interpreted:
        batch = make_degenerate_batch(11, "grids", "far outlier", "line", "one point")
    else:
        batch = make_degenerate_batch(20 if backend.emulated else 300)
    assert_agrees(default_model, batch, backend.decode(batch))


def test_greedy_decode_attention_model_equals_released_tours(backend):
    released = np.load(ROOT / "python_tests/data/attention-tours.npz")
    count = 1 if backend.emulated else None
    for size in ["small"] if backend.emulated else ["small", "large"]:
        batch, tours = (
            torch.from_numpy(released[f"{size}_{part}"][:count]) for part in ("points", "tours")
        )
        assert torch.equal(backend.decode(batch, "attention"), tours.long())


def test_neighbours_kernel_spans_triton_tiles(monkeypatch):
    pytest.importorskip("triton")
    from ptrnet_fast.backends.triton import candidates, tours

    device = "cuda" if torch.cuda.is_available() else "cpu"
    emulation.use_triton_interpreter(monkeypatch)
    points = normalise(make_degenerate_batch(530, "grids", "repeated")).float().to(device)
    padding = torch.rand(2, 530, device=device) < 0.3
    neighbours = torch.empty(2, 530, 8, dtype=torch.int64, device=device)
    for sectors in False, True:
        options = {"TILE_ORIGINS": 16, "SECTORS": sectors, **tours.LAUNCH_OPTIONS}
        candidates.neighbours_kernel[2, 1](points, padding, neighbours, 530, **options)
        assert torch.equal(
            neighbours[:, :16], nearest.find_neighbours(points, padding, sectors)[:, :16]
        )


def test_greedy_decode_four_level_tree(default_model):
    batch = make_degenerate_batch(4200, "clustered", "grids", "repeated")
    assert_agrees(default_model, batch, pf.greedy_decode(batch))


@pytest.mark.parametrize(("hidden_size", "width", "layers"), [(1, 32, 1), (50, 64, 2), (96, 96, 3)])
def test_greedy_decode_any_attention_model_size(backend, hidden_size, width, layers):
    model = make_attention_model(hidden_size, width, layers)
    batch = torch.rand(1, 11, 2) if backend.emulated else torch.rand(4, 70, 2)
    assert_agrees(model, batch, backend.decode(batch, model))


def test_greedy_decode_tied_logits_select_lowest_candidate(backend):
    model = make_attention_model()
    batch = torch.rand(1, 14, 2)
    model.decoder.v.data.zero_()
    tours = backend.decode(batch, model)
    assert torch.equal(tours, model.step_logits(batch, tours).argmax(2))


@pytest.mark.parametrize("cities", [1, 5, 40, 600])
def test_list_nearest_attention_equals_reference(cities):
    batch = make_degenerate_batch(cities)
    tours = torch.rand(len(batch), cities).argsort(1)
    points = normalise(batch).float()
    state = DecodingState.from_tours(tours, slice(None))
    current_points = points.take_along_dim(tours[..., None], 1).roll(1, 1)
    current_points[:, 0] = -1
    neighbours, candidates = list_nearest(EncoderType.ATTENTION, batch, tours)
    assert torch.equal(neighbours, nearest.find_neighbours(points, state.visited[:, 0]))
    assert torch.equal(candidates, nearest.find_nearest(points, current_points, state.visited))


def test_step_logits_finite_only_for_nearest_unvisited():
    batch = torch.rand(1, 30, 2)
    tour = pf.greedy_decode(batch, "attention")[0]
    logits = pf.load_model("attention").step_logits(batch, tour[None])[0]
    for step in range(1, 30):
        unvisited = tour[step:]
        closest = unvisited[
            (batch[0, unvisited] - batch[0, tour[step - 1]]).norm(dim=1).argsort()[:8]
        ]
        assert logits[step].isfinite().nonzero()[:, 0].tolist() == sorted(closest.tolist())


def test_greedy_decode_invariant_to_input_order(cpu_backend):
    batch = torch.rand(50, 120, 2)
    order = torch.randperm(120)
    assert torch.equal(order[cpu_backend.decode(batch[:, order])], cpu_backend.decode(batch))


def test_greedy_decode_single_instance_invariant_to_thread_count(cpu_backend):
    for cities in 50, 100, 777:
        points = torch.rand(cities, 2)
        tours = []
        for thread_count in 1, 2, 5:
            torch.set_num_threads(thread_count)
            tours.append(cpu_backend.decode(points).tolist())
        assert tours[0] == tours[1] == tours[2]


def test_greedy_decode_max_cities():
    cities = 200_000
    batch = torch.stack([torch.rand(cities, 2), torch.ones(cities, 2)])
    assert_permutations(pf.greedy_decode(batch))


@pytest.mark.parametrize(
    ("cities", "optimum", "gap"), [(20, 3.83, 1), (100, 7.763, 3), (200, 10.7, 4), (1000, 23.12, 6)]
)
def test_greedy_decode_default_model_gap(cities, optimum, gap):
    batch = generate_instances(np.random.default_rng(cities), 200_000 // cities, cities)
    assert pf.tour_length(batch, pf.greedy_decode(batch)).mean() < optimum * (1 + gap / 100)


@pytest.mark.parametrize(
    "config", [{"encoder": "graph"}, {"embedding_size": 48}, {"layers": 0}, {"layers": 65}]
)
def test_pointer_network_invalid_architecture_raises(config):
    with pytest.raises(ValueError, match=next(iter(config))):
        pf.PointerNetwork(**{"encoder": "attention"} | config)
