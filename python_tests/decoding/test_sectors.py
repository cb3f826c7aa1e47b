"""The sectors encoder: per-sector neighbours, merged duplicate points and outlier clamping."""

import numpy as np
import pytest
import torch
from helpers import assert_agrees, assert_permutations, make_degenerate_batch, make_sectors_model

import ptrnet_fast as pf
from ptrnet_fast.base.architecture import EncoderType
from ptrnet_fast.base.geometry import make_padding_mask
from ptrnet_fast.model import nearest
from ptrnet_fast.model.agreement import compute_max_logit_gap
from ptrnet_fast.model.geometry import clamp_outlier
from ptrnet_fast.model.interface import DecodingState
from ptrnet_fast.model.locations import Locations
from ptrnet_fast.training.data import generate_instances
from ptrnet_fast.training.kernels import list_nearest


def test_neighbours_contain_nearest_city_of_each_sector():
    points = generate_instances(np.random.default_rng(0), 1, 150, ["towns"])[0]
    no_padding = torch.zeros(1, 150, dtype=torch.bool)
    lists = nearest.find_neighbours(torch.from_numpy(points)[None], no_padding, sectors=True)[
        0
    ].tolist()
    for city, neighbour_list in enumerate(lists):
        dx, dy = (points - points[city]).T
        by_distance = [other for other in np.hypot(dx, dy).argsort() if other != city]
        sector = (np.degrees(np.arctan2(dy, dx)) - 40) // 60 % 6
        sector_minima = {sector[other]: other for other in reversed(by_distance)}.values()
        others = [other for other in by_distance if other not in sector_minima]
        assert neighbour_list == sorted([*sector_minima, *others][:8], key=by_distance.index)


@pytest.mark.parametrize("cities", [1, 5, 9, 40, 600])
def test_list_nearest_sectors_equals_reference(cpu_backend, cities):
    batch = make_degenerate_batch(cities)
    tours = torch.rand(len(batch), cities).argsort(1)
    locations = Locations.from_batch(batch)
    points = locations.points
    contracted = locations.contract(tours)
    current_points = points.take_along_dim(contracted.clamp(min=0)[..., None], 1).roll(1, 1)
    current_points[:, 0] = -1
    visited = DecodingState.from_tours(contracted, slice(None)).visited
    padding = make_padding_mask(locations.counts, cities)
    neighbours, candidates = list_nearest(EncoderType.SECTORS, batch, tours)
    assert torch.equal(
        neighbours[~padding], nearest.find_neighbours(points, padding, True)[~padding]
    )
    assert torch.equal(candidates, nearest.find_nearest(points, current_points, visited, True))


@pytest.mark.parametrize(("name", "exit_count"), [("sectors", 1), ("attention", 0)])
def test_step_logits_include_candidate_outside_cluster(name, exit_count):
    batch = torch.cat([torch.rand(30, 2), torch.rand(30, 2) + torch.tensor([50, 0])])[None]
    batch[0, 0] = torch.tensor([1.01, 0.5])
    second_step = pf.load_model(name).step_logits(batch, torch.arange(60)[None])[0, 1]
    assert second_step[30:].isfinite().sum() == exit_count


def test_greedy_decode_visits_duplicate_points_consecutively(backend):
    distinct = torch.rand(5 if backend.emulated else 60, 2)
    stops = torch.arange(len(distinct)).repeat_interleave(torch.randint(1, 5, (len(distinct),)))
    stops = stops[torch.randperm(len(stops))]
    tour = backend.decode(distinct[stops])
    assert_permutations(tour[None])
    assert torch.equal(stops[tour].unique_consecutive(), backend.decode(distinct))


def test_compute_max_logit_gap_detects_skipped_duplicate(default_model):
    batch = torch.rand(1, 6, 2).repeat(1, 2, 1)
    tours = pf.greedy_decode(batch)
    assert_agrees(default_model, batch, tours)
    assert compute_max_logit_gap(default_model, batch, tours.roll(-1, 1)) == torch.inf
    assert (
        compute_max_logit_gap(default_model, batch, tours[:, ::2].repeat_interleave(2, 1))
        == torch.inf
    )


def test_greedy_decode_tied_distances_invariant_to_input_order(cpu_backend):
    batch = make_degenerate_batch(150, "grids", "boards", "lines", "line")
    order = torch.randperm(150)
    assert torch.equal(order[cpu_backend.decode(batch[:, order])], cpu_backend.decode(batch))


@pytest.mark.parametrize("outlier", [(0, 0), (1e300, 47), (8.5, -1e9)])
def test_greedy_decode_far_outlier_keeps_tour_quality(outlier):
    cluster = np.random.default_rng(0).random((300, 100, 2)) * 0.1 + [8.5, 47.3]
    tours = pf.greedy_decode(np.concatenate([cluster, np.full((300, 2, 2), outlier)], 1))
    rest = tours[tours < 100].reshape(300, 100)
    ratio = (
        pf.tour_length(cluster, rest).mean()
        / pf.tour_length(cluster, pf.greedy_decode(cluster)).mean()
    )
    assert ratio < 1.005


def test_clamp_outlier_moves_only_single_far_point():
    square = [[0, 0], [1, 0], [0, 1], [1, 1]]
    batch = torch.tensor(
        [[*square, *outlier] for outlier in ([[5.1, 9], [5.1, 9]], [[0, -4.1], [0, 0]])]
    )
    assert clamp_outlier(batch)[:, 4].tolist() == [[1, 1], [0, 0]]
    batch = torch.tensor(
        [[*square, *outlier] for outlier in ([[4.9, 0], [0, 0]], [[90, 0], [90, 1]])]
    )
    assert torch.equal(clamp_outlier(batch), batch.double())


def test_sample_decode_first_city_precedes_its_duplicates(cpu_backend):
    batch = torch.rand(1, 7, 2).repeat(1, 3, 1)
    first = torch.tensor([[16, 2, 9, -1]])
    arguments = *pf.freeze(make_sectors_model()).packed, torch.zeros_like(first), first, 0.0
    tours = torch.ops.ptrnet_fast.sample_decode(batch, None, *arguments)[0]
    assert_permutations(tours)
    assert tours[:3, :3].tolist() == [[16, 2, 9], [2, 9, 16], [9, 2, 16]]


def test_with_sectors_preserves_weights():
    before = pf.load_model("attention")
    after = before.with_sectors()
    assert after.config == before.config | {"encoder": "sectors"}
    old = before.state_dict()
    new = after.state_dict()
    assert not new.pop("encoder.context.weight").any()
    for name, value in new.items():
        kept, added = value.tensor_split([old[name].shape[-1]], -1)
        assert torch.equal(kept, old[name]) and not added.any()


@pytest.mark.parametrize(
    ("layout", "gap"), [("clustered", 4), ("towns", 4), ("boards", 5), ("streets", 4)]
)
def test_greedy_decode_default_model_gap_on_layouts(layout, gap):
    batch = generate_instances(np.random.default_rng(0), 100, 100, [layout])
    best = [solution.length for solution in pf.solve(batch, effort=0.2)]
    assert np.mean(pf.tour_length(batch, pf.greedy_decode(batch)) / best) < 1 + gap / 100
