"""The decoding calls with `metric`, with `Instance` objects and with lists of instances."""

import numpy as np
import pytest
import torch
from helpers import assert_permutations

import ptrnet_fast as pf
from ptrnet_fast.base import sphere
from ptrnet_fast.decoding import instances, metrics

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DECODE_CALLS = [pf.greedy_decode, pf.sample_decode, pf.best_decode]


def make_square_region(latitude, longitude, shape, side_degrees=1.0):
    """Return uniform planar points [*shape, 2], and the same layout on the globe around a point."""
    planar = np.random.default_rng(0).random((*shape, 2)) - 0.5
    lat, lon = np.radians([latitude, longitude])
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    east = np.array([-np.sin(lon), np.cos(lon), 0])
    x, y, z = np.moveaxis(
        up + np.radians(side_degrees) * planar @ [east, np.cross(up, east)], -1, 0
    )
    return planar, np.degrees(np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], -1))


def make_global_points(*shape):
    uniform = np.random.default_rng(1).random((*shape, 2)) * 2 - 1
    return np.stack([np.degrees(np.arcsin(uniform[..., 0])), 180 * uniform[..., 1]], -1)


@pytest.mark.parametrize(
    "centre", [(0, 0), (59.9, 10.7), (-17, 180), (65, -179.9), (90, 0), (-89.8, 40)]
)
def test_greedy_decode_haversine_is_as_good_as_planar(centre):
    planar, degrees = make_square_region(*centre, (100, 60))
    tours = pf.greedy_decode(degrees, metric="haversine")
    planar_length = pf.tour_length(planar, pf.greedy_decode(planar)).mean()
    assert pf.tour_length(planar, tours).mean() < 1.006 * planar_length


def test_project_lat_lon_gives_east_and_north_in_degrees_of_arc():
    planar, degrees = make_square_region(60, 180, (50,), side_degrees=0.01)
    projected = sphere.project_lat_lon(degrees)
    np.testing.assert_allclose(projected - projected[0], 0.01 * (planar - planar[0]), atol=1e-5)


def test_project_lat_lon_separates_antipode_from_centre():
    points = np.array([[0.0, 0], [0, 180], [0, 90], [0, -90], [90, 0], [-90, 0]])
    radii = np.hypot(*sphere.project_lat_lon(points).T)
    assert radii.max() > 100 * np.median(radii)


@pytest.mark.parametrize("decode", DECODE_CALLS)
def test_haversine_padded_batch_equals_single_instances(backend, decode):
    if backend.emulated and (backend.interpreted or decode is not pf.best_decode):
        pytest.skip("too slow to emulate")
    lengths = [6, 0, 1] if backend.emulated else [20, 0, 1, 9]
    batch = torch.from_numpy(make_square_region(70, 180, (len(lengths), lengths[0]))[1])
    for points, length in zip(batch, lengths, strict=True):
        points[length:] = torch.tensor([torch.nan, torch.inf])
    options = {"metric": "haversine"} | ({"reflections": 2} if decode is pf.best_decode else {})
    tours = decode(batch.to(backend.device), lengths=lengths, backend=backend.name, **options).cpu()
    assert_permutations(tours.view(len(lengths), -1), lengths)
    for points, tour, length in zip(batch.numpy(), tours, lengths, strict=True):
        assert tour[..., :length].tolist() == decode(points[:length], **options).tolist()


@pytest.mark.parametrize("metric", ["haversine", "manhattan", "chebyshev"])
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_tour_length_metric_equals_instance_length(metric, convert):
    batch = make_global_points(2, 12)
    tours = np.array([[*range(12)], [4, 2, 0, 3, 1, *[-1] * 7]])
    expected = [
        pf.Instance(points=batch[0], metric=metric).length_of(tours[0]),
        pf.Instance(points=batch[1, :5], metric=metric).length_of(tours[1, :5]),
    ]
    batch[1, 5:] = np.inf
    assert pf.tour_length(convert(batch), tours, metric=metric).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["haversine", "manhattan", "chebyshev"])
def test_best_decode_returns_shortest_reflection_in_metric(metric, monkeypatch):
    monkeypatch.setattr(metrics, "_MAX_CHUNK_ENTRIES", 8 * 30 * 7)
    batch = make_global_points(20, 30)
    planar = sphere.project_lat_lon(batch) if metric == "haversine" else batch
    signs = [(x, y) for x in (1, -1) for y in (1, -1)]
    reflections = [axes * sign for axes in (planar, planar[..., ::-1]) for sign in signs]
    expected = np.min(
        [pf.tour_length(batch, pf.greedy_decode(points), metric=metric) for points in reflections],
        0,
    )
    lengths = pf.tour_length(batch, pf.best_decode(batch, metric=metric), metric=metric)
    np.testing.assert_allclose(lengths, expected)
    assert (pf.tour_length(batch, pf.best_decode(planar), metric=metric) > 1.0001 * expected).any()


def test_best_decode_instance_considers_same_tours_as_kernel():
    points = np.random.default_rng(2).random((6, 25, 2))
    flat = [pf.Instance(points=np.pad(each, ((0, 0), (0, 1)))) for each in points]
    options = {"reflections": 3, "starts": 3, "samples": 2, "seed": 4}
    assert np.array_equal(pf.best_decode(flat, **options), pf.best_decode(points, **options))


@pytest.mark.parametrize(("metric", "axis_count"), [("geo", 2), ("man_2d", 2), ("euclidean", 3)])
def test_best_decode_instance_is_never_longer_than_greedy(metric, axis_count):
    rng = np.random.default_rng(3)
    batch = [pf.Instance(points=rng.random((n, axis_count)) * 80, metric=metric) for n in range(40)]
    greedy, best = (
        np.array([each.length_of(tour) for each, tour in zip(batch, decode(batch), strict=True)])
        for decode in (pf.greedy_decode, pf.best_decode)
    )
    assert (best <= greedy * (1 + 1e-12)).all() and (best < greedy).sum() > 5


@pytest.mark.parametrize("decode", DECODE_CALLS)
def test_instance_uses_own_metric_unless_overridden(decode):
    points = make_square_region(75, 180, (40,))[1]
    expected = decode(points, metric="haversine")
    assert not np.array_equal(decode(points), expected)
    assert np.array_equal(decode(pf.Instance(points=points, metric="haversine")), expected)
    assert np.array_equal(decode(pf.Instance(points=points), metric="haversine"), expected)


@pytest.mark.parametrize("decode", DECODE_CALLS)
@pytest.mark.parametrize("metric", [None, "haversine"])
@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, torch.from_numpy])
def test_ragged_list_returns_list_of_single_results(decode, metric, convert):
    batch = [convert(make_global_points(size)) for size in (0, 9, 33, 1, 12, 9)]
    tours = decode(batch, metric=metric)
    assert isinstance(tours, list)
    for points, tour in zip(batch, tours, strict=True):
        expected = decode(points, metric=metric)
        assert type(tour) is type(expected) and tour.tolist() == expected.tolist()


def test_greedy_decode_equal_sizes_return_array_but_instances_return_list():
    points = make_global_points(3, 8)
    assert pf.greedy_decode(list(points)).shape == (3, 8)
    assert pf.greedy_decode(list(torch.from_numpy(points))).shape == (3, 8)
    tours = pf.greedy_decode([points[0], pf.Instance(points=points[1]), points[2].tolist()])
    assert isinstance(tours, list) and np.array_equal(tours, pf.greedy_decode(points))


def test_greedy_decode_ragged_list_at_most_doubles_by_padding(monkeypatch):
    padded_sizes = []
    decode_in_metric = instances.decode_in_metric

    def record_size(call, *arguments):
        padded_sizes.append(call.points.size // 2)
        return decode_in_metric(call, *arguments)

    monkeypatch.setattr(instances, "decode_in_metric", record_size)
    sizes = [1000, *range(3, 40)]
    pf.greedy_decode([make_global_points(size) for size in sizes])
    assert sum(sizes) <= sum(padded_sizes) < 2 * sum(sizes)


SQUARE = [[0, 0], [0, 1], [1, 1], [1, 0]]


@pytest.mark.parametrize("decode", DECODE_CALLS)
@pytest.mark.parametrize(
    ("batch", "options", "message"),
    [
        (SQUARE, {"metric": "geo"}, "metric must be one of .* got 'geo'"),
        ([SQUARE, [[91, 0]] * 4], {"metric": "haversine"}, r"instance 1 has \[91.0, 0.0\]"),
        ([SQUARE, [[0, 361]] * 4], {"metric": "haversine"}, r"instance 1 has \[0.0, 361.0\]"),
        ([SQUARE, [[0, np.nan]] * 4], {"metric": "haversine"}, "instance 1 has a NaN"),
        ([SQUARE, [[0, np.inf]] * 4], {"metric": "manhattan"}, "instance 1 has a NaN"),
        ([SQUARE] * 2, {"metric": "haversine", "lengths": [4, 5]}, "instance 1 has 5"),
        ([SQUARE, SQUARE * 3, [[0, np.nan]]], {}, "instance 2 has a NaN"),
        ([SQUARE, [[0, 0, 0]]], {}, r"instance 1: .* got \[1, 3\]"),
        ([SQUARE, [SQUARE]], {}, r"instance 1: .* got \[1, 4, 2\]"),
        ([SQUARE, None], {}, r"ragged: .* item 1 has shape \[\]"),
        ([SQUARE, SQUARE * 2], {"lengths": [4, 4]}, "lengths must be None"),
        (pf.Instance(points=SQUARE, distances=np.ones((4, 4))), {}, "distance matrix; use solve"),
        (pf.Instance(points=SQUARE, fixed_edges=[[0, 2]]), {}, "1 fixed_edges"),
        (pf.FleetInstance(points=SQUARE, demands=1, capacity=2), {}, "solve_vrp"),
    ],
)
def test_invalid_metric_or_instance_raises(decode, batch, options, message):
    with pytest.raises(ValueError, match=message):
        decode(batch, **options)


def test_tour_length_haversine_out_of_range_raises():
    with pytest.raises(ValueError, match=r"instance 0 has \[120.0, 0.0\]"):
        pf.tour_length([[0, 0], [120, 0]], [0, 1], metric="haversine")


def test_haversine_unchecked_reads_no_values(monkeypatch):
    def raise_on_sync(*_):
        raise AssertionError("a tensor's value was read on the host")

    batch = torch.from_numpy(make_global_points(3, 10))
    batch[0, 0] = torch.inf
    with monkeypatch.context() as patch:
        for name in "__bool__", "__int__", "__index__", "item", "tolist", "numpy":
            patch.setattr(torch.Tensor, name, raise_on_sync)
        tours = pf.best_decode(batch, metric="haversine", starts=2, samples=2, check=False)
    assert_permutations(tours)


def test_haversine_compiles_without_graph_breaks():
    def decode_batch(batch, lengths):
        options = {"lengths": lengths, "metric": "haversine"}
        return pf.greedy_decode(batch, **options), pf.best_decode(batch, starts=2, **options)

    torch.compiler.reset()
    compiled = torch.compile(decode_batch, fullgraph=True, backend="eager")
    batch = torch.from_numpy(make_global_points(3, 10))
    lengths = torch.tensor([10, 4, 10])
    batch[1, 4:] = torch.nan
    assert all(map(torch.equal, compiled(batch, lengths), decode_batch(batch, lengths)))
    batch[2, 0, 0] = 100
    with pytest.raises(ValueError, match="instance 2 has"):
        compiled(batch, lengths)
