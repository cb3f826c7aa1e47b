import itertools
import os
import signal
import threading

import numpy as np
import pytest
import torch
from helpers import make_scaled_random_model, run_python
from shapes import compute_distances
from tsp_helpers import (
    ROUTE_OPTIONS,
    assert_valid_solution,
    compute_optimal_length,
    compute_tour_lengths,
    make_uniform_points,
)

import ptrnet_fast as pf
from ptrnet_fast.solving.instance import MAX_MATRIX_CITIES, MAX_POINTS


@pytest.mark.parametrize("city_count", range(3, 10))
def test_solve_tiny_instance_matches_brute_force(city_count):
    tours = np.array(list(itertools.permutations(range(city_count))))
    points = make_uniform_points(city_count)
    ties = np.random.default_rng(city_count).integers(0, 4, (city_count, city_count))
    for inputs in {"points": points}, {"distances": ties + ties.T}:
        matrix = inputs.get("distances", compute_distances(points))
        for route_options in ROUTE_OPTIONS:
            allowed = (
                tours[tours[:, 0] == route_options["start"]] if "start" in route_options else tours
            )
            allowed = (
                allowed[allowed[:, -1] == route_options["end"]]
                if "end" in route_options
                else allowed
            )
            solution = pf.solve(**inputs, **route_options, time_limit=0)
            assert_valid_solution(solution, matrix, **route_options)
            optimal_length = compute_tour_lengths(
                matrix, allowed, route_options.get("closed", True)
            ).min()
            assert solution.length == pytest.approx(optimal_length) and solution.initial == "exact"


@pytest.mark.parametrize("route_options", ROUTE_OPTIONS)
@pytest.mark.parametrize("city_count", [11, 12, 13])
def test_solve_small_instance_matches_dynamic_programming(city_count, route_options):
    for seed in range(2):
        points = make_uniform_points(city_count, seed)
        matrix = compute_distances(points)
        optimal_length = compute_optimal_length(matrix, **route_options)
        for solution in (
            pf.solve(points, **route_options),
            pf.solve(distances=matrix, **route_options),
        ):
            assert_valid_solution(solution, matrix, **route_options)
            assert solution.length == pytest.approx(optimal_length)


def test_solve_zero_one_or_two_cities():
    assert pf.solve(np.empty((0, 2))).tour.tolist() == []
    assert pf.solve([[1, 2]]).length == pf.solve(distances=[[7]]).length == 0
    assert pf.solve([[0, 0], [3, 4]]).length == 10
    assert pf.solve([[0, 0], [3, 4]], closed=False, end=0).tour.tolist() == [1, 0]


def make_grid(side):
    return np.array(list(itertools.product(range(side), repeat=2)), float)


def make_circle(city_count):
    angles = np.random.default_rng(0).permutation(city_count) * 2 * np.pi / city_count
    return np.column_stack([np.cos(angles), np.sin(angles)])


DEGENERATE_LAYOUTS = {  # (points, optimal closed length)
    "grid": (make_grid(14), 196),
    "repeated grid": (np.tile(make_grid(6), (9, 1)), 36),
    "identical": (np.ones((300, 2)), 0),
    "three locations": (np.tile([[0, 0], [3, 0], [3, 4.0]], (50, 1)), 12),
    "line": (np.random.default_rng(0).permutation(201)[:, None] * [3, 4.0], 2000),
    "circle": (make_circle(150), 300 * np.sin(np.pi / 150)),
    "far clusters": (
        np.vstack([make_grid(5) * 1e-9 + 1e3 * corner for corner in make_grid(4)]),
        16e3,
    ),
}


@pytest.mark.parametrize("shape", DEGENERATE_LAYOUTS)
@pytest.mark.parametrize("as_matrix", [False, True])
def test_solve_degenerate_layout_reaches_optimum(shape, as_matrix):
    points, optimal_length = DEGENERATE_LAYOUTS[shape]
    matrix = compute_distances(points)
    inputs = {"distances": matrix} if as_matrix else {"points": points}
    assert pf.solve(**inputs).length == pytest.approx(optimal_length)
    for route_options in ROUTE_OPTIONS[1:]:
        assert_valid_solution(
            pf.solve(**inputs, **route_options, time_limit=0.005), matrix, **route_options
        )


@pytest.mark.parametrize("seed", range(40))
def test_solve_random_options_return_valid_route(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, rng.choice([3, 12, 1000]), (rng.integers(10, 90), 2))
    route_options, initial = ROUTE_OPTIONS[seed % 6], rng.choice(["network", "greedy-edge"])
    limit = rng.choice([0, 1e-4, 1e-3])
    solution = pf.solve(points, **route_options, initial=initial, time_limit=limit, seed=seed)
    assert_valid_solution(solution, compute_distances(points), **route_options)
    noise = rng.integers(0, 2 ** rng.integers(1, 50), (len(points),) * 2)
    assert_valid_solution(
        pf.solve(distances=noise + noise.T, **route_options), noise + noise.T, **route_options
    )


@pytest.mark.parametrize("scale", [1e-280, 1e-9, 1e280])
def test_solve_is_scale_invariant(scale):
    points = make_uniform_points(60)
    assert pf.solve(points * scale).length / scale == pytest.approx(pf.solve(points).length)


def test_solve_avoids_big_m_arcs_without_losing_precision():
    matrix = compute_distances(make_uniform_points(80))
    best = pf.solve(distances=matrix)
    allowed = matrix < 0.12
    allowed[best.tour, np.roll(best.tour, 1)] = True
    solution = pf.solve(distances=np.where(allowed | allowed.T, matrix, 1e30))
    assert solution.initial_length >= 1e30 and solution.length == pytest.approx(best.length)


def test_solve_large_instance_is_near_asymptotic_optimum():
    assert (
        pf.solve(make_uniform_points(5000)).length
        < 0.7124 * (1 + 0.46 / 5000**0.5) * 5000**0.5 * 1.02
    )


def test_solve_initial_network_starts_from_greedy_decode():
    points, model = make_uniform_points(50), make_scaled_random_model(8)
    for network in None, model, pf.freeze(model):
        solution = pf.solve(points, model=network, initial="network")
        assert solution.initial == "network"
        greedy = pf.tour_length(points, pf.greedy_decode(points, network))
        assert solution.initial_length == pytest.approx(greedy)
    assert pf.solve(points).initial == "greedy-edge"
    assert pf.solve(distances=compute_distances(points)).initial == "greedy-edge"


def test_solve_without_time_limit_is_deterministic():
    points = make_uniform_points(300)
    assert np.array_equal(pf.solve(points, seed=4).tour, pf.solve([points] * 2, seed=4)[1].tour)


def test_solve_result_depends_on_seed():
    points = make_uniform_points(1000)
    assert len({pf.solve(points, effort=0.05, seed=seed).length for seed in range(4)}) > 1


@pytest.mark.parametrize("route_options", ROUTE_OPTIONS)
def test_solve_initial_length_is_length_of_initial_tour(route_options):
    points = make_uniform_points(60)
    for initial in "greedy-edge", np.arange(60):
        unimproved = pf.solve(points, **route_options, initial=initial, effort=0)
        solution = pf.solve(points, **route_options, initial=initial, effort=1e-4)
        assert solution.initial_length == pytest.approx(unimproved.length)
        assert solution.length <= solution.initial_length


def test_solve_haversine_returns_kilometres_across_antimeridian():
    degree = 6371.0088 * np.pi / 180
    poles = pf.solve([[90, 0], [-90, 0]], metric="haversine", closed=False)
    assert poles.length == pytest.approx(180 * degree)
    longitudes = (170 + np.random.default_rng(0).permutation(21) + 180) % 360 - 180
    points = np.column_stack([np.zeros(21), longitudes])
    solution = pf.solve(points, metric="haversine", closed=False)
    assert solution.length == pytest.approx(20 * degree)
    projected = pf.Instance(points=points, metric="haversine").project_points()
    assert np.ptp(projected[:, 0]) == pytest.approx(20, rel=0.01)


def compute_geo_distances(points):
    degrees = np.trunc(points)
    lat, lon = (3.141592 * (degrees + 5 * (points - degrees) / 3) / 180).T
    q1, q2, q3 = np.cos(lon[:, None] - lon), np.cos(lat[:, None] - lat), np.cos(lat[:, None] + lat)
    return np.floor(6378.388 * np.arccos(np.clip((1 + q1) * q2 - (1 - q1) * q3, -2, 2) / 2) + 1)


def compute_att_distances(points):
    exact = np.sqrt(np.square(points[:, None] - points).sum(2) / 10)
    nearest = np.floor(exact + 0.5)
    return nearest + (nearest < exact)


@pytest.mark.parametrize(
    ("metric", "formula"),
    [
        ("euc_2d", lambda points: np.floor(compute_distances(points) + 0.5)),
        ("ceil_2d", lambda points: np.ceil(compute_distances(points))),
        ("att", compute_att_distances),
        ("geo", compute_geo_distances),
    ],
)
def test_solve_tsplib_metric_rounds_as_specified(metric, formula):
    points = np.round(make_uniform_points(13) * 160 - 80, 2)
    solution = pf.solve(points, metric=metric.upper())
    assert_valid_solution(solution, formula(points))
    assert solution.length == compute_optimal_length(formula(points))


def compute_differences(points):
    return np.abs(points[:, None] - points)


def round_to_nearest(values):
    return np.floor(values + 0.5)


def compute_xray_distances(points, speeds):
    differences = compute_differences(points)
    differences[..., 0] = np.minimum(differences[..., 0], np.abs(differences[..., 0] - 360))
    return round_to_nearest(100 * (differences / speeds).max(2))


NORMS = {
    "euclidean": ((2, 3), compute_distances),
    "manhattan": ((2, 3), lambda points: compute_differences(points).sum(2)),
    "chebyshev": ((2, 3), lambda points: compute_differences(points).max(2)),
    "euc_3d": ((3,), lambda points: round_to_nearest(compute_distances(points))),
    "man_2d": ((2,), lambda points: round_to_nearest(compute_differences(points).sum(2))),
    "man_3d": ((3,), lambda points: round_to_nearest(compute_differences(points).sum(2))),
    "max_2d": ((2,), lambda points: round_to_nearest(compute_differences(points)).max(2)),
    "max_3d": ((3,), lambda points: round_to_nearest(compute_differences(points)).max(2)),
    "xray1": ((3,), lambda points: compute_xray_distances(points, [1, 1, 1])),
    "xray2": ((3,), lambda points: compute_xray_distances(points, [1.25, 1.5, 1.15])),
}


@pytest.mark.parametrize("metric", NORMS)
def test_solve_norm_metric_matches_its_matrix(metric):
    dimensions, formula = NORMS[metric]
    for axes in dimensions:
        points = np.random.default_rng(axes).random((150, axes)) * 360
        solution = pf.solve(points, metric=metric)
        assert_valid_solution(solution, formula(points))
        assert solution.length < 1.005 * pf.solve(distances=formula(points)).length


def test_solve_does_not_import_torch():
    code = """
points = np.random.rand(30, 2)
pf.solve([points] * 2), pf.solve(points, initial="network"), pf.solve(distances=points @ points.T)
print("torch" in sys.modules)"""
    assert run_python(code, "sys, numpy as np, ptrnet_fast as pf").stdout == "False\n"


def test_solve_batch_accepts_per_instance_arguments():
    batch = [make_uniform_points(20), make_uniform_points(5), make_uniform_points(30)]
    starts, ends = np.array([3, 4, 29]), [0, None, 7]
    solutions = pf.solve(
        batch, closed=False, start=starts, end=ends, initial=[[1, 2], None, "auto"]
    )
    for solution, points, start, end in zip(solutions, batch, starts, ends, strict=True):
        assert_valid_solution(solution, compute_distances(points), False, start, end)
    assert [solution.initial for solution in solutions] == ["given", "exact", "greedy-edge"]
    assert pf.solve(batch[0], start=3, end=3).tour[0] == 3
    assert pf.solve(batch[0], start=3.0).tour[0] == 3
    assert pf.solve(batch[0], end=0).tour[0] == 0


def test_solve_batch_input_returns_list():
    batch = np.stack([make_uniform_points(15, seed) for seed in range(5)])
    expected = [pf.solve(points).length for points in batch]
    for form in batch, torch.tensor(batch, requires_grad=True), batch.tolist(), tuple(batch):
        assert [solution.length for solution in pf.solve(form)] == expected
    matrices = pf.solve(distances=[compute_distances(points) for points in batch])
    assert [solution.length for solution in matrices] == pytest.approx(expected)
    mixed = pf.solve(
        [make_uniform_points(30), [], pf.Instance(points=make_uniform_points(4)), [[0, 1]]]
    )
    assert [len(solution.tour) for solution in mixed] == [30, 0, 4, 1]
    assert pf.solve([]) == []


@pytest.mark.parametrize("points", [make_uniform_points(200), [make_uniform_points(200)] * 5])
def test_solve_sigint_raises_keyboard_interrupt(points):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            pf.solve(points, time_limit=3600)
    finally:
        signal.signal(signal.SIGINT, previous)


SQUARE = [[0, 0], [0, 1], [1, 1], [1, 0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either points or distances"),
        ({"points": SQUARE, "distances": np.eye(4)}, "either points or distances"),
        ({"points": np.eye(4)}, "a matrix goes in distances"),
        ({"points": [[0, 0], [np.nan, 0]]}, "city 1 has a NaN"),
        ({"points": [SQUARE, [[0, np.inf]]]}, "instance 1: city 0"),
        ({"points": np.broadcast_to(0.0, (MAX_POINTS + 1, 2))}, "limit"),
        ({"distances": np.broadcast_to(0, (MAX_MATRIX_CITIES + 1,) * 2)}, "limit"),
        ({"distances": SQUARE}, "square"),
        ({"distances": np.eye(2), "symmetric": "no"}, "symmetric must be True, False or None"),
        ({"distances": [[0, 1], [2, 0]], "symmetric": True}, r"distances\[1, 0\] is 2"),
        ({"distances": [[0, -1], [-1, 0]]}, r"distances\[0, 1\] is negative: -1"),
        ({"distances": np.eye(2), "metric": "haversine"}, "needs points"),
        ({"distances": np.eye(2), "initial": "network"}, "needs coordinates"),
        ({"points": SQUARE, "metric": "taxi"}, "unknown metric"),
        ({"points": [[120, 30]], "metric": "haversine"}, "latitude"),
        ({"points": SQUARE, "end": 1}, "end=1 requires closed=False"),
        ({"points": SQUARE, "start": 4}, "start must be a node index from 0 to 3, got 4"),
        ({"points": SQUARE, "start": 1, "end": 1, "closed": False}, "same city"),
        ({"points": SQUARE, "time_limit": -1}, "time_limit"),
        ({"points": SQUARE, "time_limit": np.nan}, "time_limit"),
        ({"points": SQUARE, "effort": -1}, "effort"),
        ({"points": SQUARE, "start": 1.5}, "start must be an integer, got 1.5"),
        ({"points": SQUARE, "initial": "best"}, "initial must be a tour or one of"),
        ({"points": SQUARE, "initial": [0, 1, 1]}, "city 1 more than once"),
        ({"points": SQUARE, "initial": [0, 4]}, "initial has city 4"),
        ({"points": SQUARE, "initial": [0.5]}, "integers"),
        (
            {"points": [SQUARE] * 2, "start": [0, 1, 2]},
            r"start must have one entry per instance \(2\), got 3",
        ),
        ({"points": [SQUARE] * 2, "start": [0, 4]}, "instance 1: start must be .* got 4"),
        ({"points": np.eye(3), "metric": "haversine"}, "takes 2 coordinates"),
        ({"points": SQUARE, "model": "best"}, "unknown model"),
    ],
)
def test_solve_invalid_argument_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        pf.solve(**arguments)


HUGE_COUNT = 10**12  # a copy would not fit in memory


@pytest.mark.parametrize(
    "arguments",
    [
        {"points": np.broadcast_to(0, (HUGE_COUNT, 2))},
        {"points": [range(HUGE_COUNT)]},
        {"distances": np.ma.masked_array(np.broadcast_to(0, (10**6, 10**6)))},
        {"distances": np.broadcast_to(None, (10**6, 10**6))},
        {"distances": [range(10**6)] * 10**6},
        {"points": SQUARE, "initial": np.broadcast_to(np.int8(1), HUGE_COUNT)},
        {"points": SQUARE, "initial": range(HUGE_COUNT)},
        {"points": [SQUARE] * 2, "start": range(HUGE_COUNT)},
    ],
)
def test_solve_oversized_argument_raises_before_copying(arguments):
    with pytest.raises(ValueError, match=r"1,?000,?000"):
        pf.solve(**arguments)


@pytest.mark.parametrize(
    "tour", [np.broadcast_to(0, HUGE_COUNT), range(HUGE_COUNT), [0, 1, 1, 2], [0, 1, 2]]
)
def test_length_of_non_permutation_raises(tour):
    with pytest.raises(ValueError, match="each of the 4 cities once"):
        pf.Instance(points=SQUARE).length_of(tour)
