"""Asymmetric matrices, missing arcs and fixed edges."""

import itertools

import numpy as np
import pytest
import shapes
from tsp_helpers import (
    ROUTE_OPTIONS,
    assert_valid_solution,
    compute_optimal_length,
    compute_tour_lengths,
    make_uniform_points,
)

import ptrnet_fast as pf


def make_random_matrix(rng, city_count, symmetric, missing):
    matrix = rng.integers(1, rng.choice([4, 1000]), (city_count, city_count)).astype(float)
    matrix[rng.random(matrix.shape) < missing] = np.inf
    return np.triu(matrix) + np.triu(matrix, 1).T if symmetric else matrix


def has_edges(tours, edges, closed, symmetric):
    position, city_count = np.argsort(tours), tours.shape[-1]
    steps = position[..., edges[:, 1]] - position[..., edges[:, 0]]
    forward = [1, 1 - city_count] if closed else [1]
    return np.isin(
        np.abs(steps) if symmetric else steps, np.abs(forward) if symmetric else forward
    ).all(-1)


@pytest.mark.parametrize("seed", range(60))
def test_solve_tiny_sparse_matrix_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    city_count = rng.integers(3, 8)
    matrix = make_random_matrix(rng, city_count, seed % 2, rng.choice([0, 0.3, 0.6]))
    order = rng.permutation(city_count)
    edges = np.column_stack([order[:-1], order[1:]])[rng.random(city_count - 1) < 0.25]
    instance = pf.Instance(distances=matrix, fixed_edges=edges)
    all_tours = np.array(list(itertools.permutations(range(city_count))))
    for route_options in ROUTE_OPTIONS:
        closed = route_options.get("closed", True)
        tours = all_tours[has_edges(all_tours, edges, closed, instance.symmetric)]
        tours = tours[tours[:, 0] == route_options["start"]] if "start" in route_options else tours
        tours = tours[tours[:, -1] == route_options["end"]] if "end" in route_options else tours
        optimal_length = compute_tour_lengths(matrix, tours, closed).min(initial=np.inf)
        if optimal_length == np.inf:
            with pytest.raises(pf.NoRouteError if len(tours) else ValueError):
                pf.solve(instance, **route_options)
            continue
        solution = pf.solve(instance, **route_options)
        assert_valid_solution(solution, matrix, **route_options)
        assert solution.length == optimal_length
        assert has_edges(solution.tour, edges, closed, instance.symmetric)


@pytest.mark.parametrize("seed", range(18))
def test_solve_small_matrix_matches_dynamic_programming(seed):
    rng = np.random.default_rng(seed)
    matrix = make_random_matrix(rng, 13, symmetric=seed % 5 == 0, missing=[0, 0.3, 0.6][seed // 6])
    route_options = ROUTE_OPTIONS[seed % 6]
    if (optimal_length := compute_optimal_length(matrix, **route_options)) == np.inf:
        with pytest.raises(pf.NoRouteError, match="there is no route"):
            pf.solve(distances=matrix, **route_options)
    else:
        solution = pf.solve(distances=matrix, **route_options)
        assert_valid_solution(solution, matrix, **route_options)
        assert solution.length == optimal_length


@pytest.mark.parametrize("seed", range(48))
def test_solve_keeps_fixed_edges_under_any_limit(seed):
    rng = np.random.default_rng(seed)
    city_count = rng.integers(13, 80)
    points = rng.random((8, 2))[rng.integers(8, size=city_count)]
    points += rng.choice([0, 1e-3, 1]) * rng.random((city_count, 2))
    order = rng.permutation(city_count)
    edges = np.column_stack([order[:-1], order[1:]])
    edges = edges[rng.random(city_count - 1) < rng.choice([0.1, 0.9])]
    matrix = shapes.compute_distances(points)
    if seed % 3 == 2:
        matrix *= 1 + rng.choice([0.1, 10]) * rng.random(matrix.shape)
    inputs = {"distances": matrix} if seed % 3 else {"points": points}
    instance = pf.Instance(**inputs, fixed_edges=edges)
    closed = seed % 2 == 0
    route_options = {"closed": closed, "start": order[0], "end": None if closed else order[-1]}
    for options in {}, {"effort": 0}, {"time_limit": 2e-4}, {"initial": order[::-3], "effort": 0.1}:
        solution = pf.solve(instance, **route_options, **options)
        assert_valid_solution(solution, matrix, **route_options)
        assert has_edges(solution.tour, edges, closed, instance.symmetric)


def test_solve_follows_directed_ring():
    order = np.random.default_rng(0).permutation(200)
    position = np.argsort(order)
    solution = pf.solve(distances=(position - position[:, None]) % 200, start=order[0])
    assert np.array_equal(solution.tour, order) and solution.length == 200


def test_solve_tied_asymmetric_matrix_reaches_assignment_bound():
    """A stacker-crane instance with few locations, and a planted tour that has no empty travel."""
    rng = np.random.default_rng(0)
    locations = rng.integers(40, size=300)
    shuffle = rng.permutation(300)
    pick_up, drop = locations[shuffle], np.roll(locations, -1)[shuffle]
    empty_runs = np.rint(30 * shapes.compute_distances(make_uniform_points(40)))
    assert pf.solve(distances=5 + empty_runs[drop][:, pick_up]).length == 5 * 300


@pytest.mark.parametrize("missing", [np.inf, 1e6])
@pytest.mark.parametrize("asymmetry", [0, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_solve_avoids_missing_arcs_under_any_limit(seed, asymmetry, missing):
    case = shapes.make_sparse_case(np.random.default_rng(seed), 120, 4, asymmetry, missing)
    for options in {}, {"time_limit": 0}, {"time_limit": 1e-3}, {"effort": 0}, {"effort": 0.01}:
        assert pf.solve(case.instance, **options).length < 100


def test_solve_missing_arc_encodings_are_equivalent():
    matrix = shapes.make_sparse_case(np.random.default_rng(0), 30, 5, 0.3).instance.distances
    expected, absent = pf.solve(distances=matrix).tour, np.isinf(matrix)
    masked = np.ma.masked_array(np.where(absent, 0, matrix), absent)
    for form in np.where(absent, np.nan, matrix), np.where(absent, None, matrix).tolist(), masked:
        assert np.array_equal(pf.solve(distances=form).tour, expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1, 1e300])
@pytest.mark.parametrize("asymmetry", [0, 0.3, 30])
def test_solve_ignores_diagonal(value, asymmetry):
    matrix = shapes.make_noisy_matrix(np.random.default_rng(0), 40, asymmetry)
    expected = pf.solve(distances=matrix).tour
    np.fill_diagonal(matrix, value)
    assert np.array_equal(pf.solve(distances=matrix).tour, expected)


@pytest.mark.parametrize("empty_value", [0, np.nan, None])
def test_solve_empty_triangle_requires_symmetric_argument(empty_value):
    matrix = shapes.compute_distances(make_uniform_points(20))
    upper = np.where(np.tri(20, dtype=bool), empty_value, matrix)
    for side, half in ("lower", upper), ("upper", upper.T):
        with pytest.raises(ValueError, match=f"{side} triangle of distances .* symmetric=True"):
            pf.solve(distances=half.tolist())
        instance = pf.Instance(distances=half.tolist(), symmetric=True)
        assert instance.symmetric and np.array_equal(
            np.triu(instance.distances, 1), np.triu(matrix)
        )
        mirrored = pf.solve(distances=[half.tolist()], symmetric=True)[0]
        assert mirrored.length == pf.solve(distances=matrix).length


def test_solve_symmetric_false_reads_empty_triangle_as_is():
    upper = np.triu(np.full((4, 4), 10.0), 1)
    instance = pf.Instance(distances=upper, symmetric=False)
    assert not instance.symmetric and pf.solve(instance, closed=False).length == 0
    assert pf.solve(instance, closed=False, symmetric=True).length == 30
    one_way = np.where(upper > 0, upper, np.nan)
    assert pf.solve(distances=one_way, symmetric=False, closed=False).tour.tolist() == [0, 1, 2, 3]
    with pytest.raises(pf.NoRouteError):
        pf.solve(distances=one_way, symmetric=False)


def test_instance_symmetric_is_computed_from_full_matrix():
    assert pf.Instance(distances=np.ones((3, 3)), symmetric=False).symmetric
    assert pf.Instance(distances=np.zeros((3, 3))).symmetric
    assert not pf.Instance(distances=[[0, 1, 1], [np.inf, 0, 1], [np.inf, np.inf, 0]]).symmetric
    assert not pf.Instance(distances=[[0, 1, 1], [1, 0, 1], [0, 0, 0]]).symmetric


@pytest.mark.parametrize("decades", [18, 60])
@pytest.mark.parametrize("seed", range(6))
def test_solve_wide_cost_range_is_within_one_percent_of_optimum(seed, decades):
    rng = np.random.default_rng([seed, decades])
    for route_options in ROUTE_OPTIONS[seed % 2 :: 2]:
        matrix = 10 ** rng.uniform(-6, decades - 6, (12, 12))
        if seed % 3 == 0:
            matrix = np.triu(matrix) + np.triu(matrix, 1).T
        solution = pf.solve(distances=matrix, **route_options)
        assert_valid_solution(solution, matrix, **route_options)
        assert solution.length <= 1.01 * compute_optimal_length(matrix, **route_options)


@pytest.mark.parametrize("city_count", [8, 60])
@pytest.mark.parametrize(
    ("cuts", "stops", "message"),
    [
        ([np.s_[3], np.s_[:, 3]], [3], "no arc leads to or from stop 3"),
        ([np.s_[:, [2, 5]]], [2, 5], "no arc leads to stops 2, 5"),
        ([np.s_[4]], [4], "no arc leads from stop 4"),
        ([np.s_[1:4, 4:], np.s_[1:4, 0]], [1, 2, 3], "cannot be reached from stops 1, 2, 3"),
    ],
)
def test_solve_infeasible_matrix_error_names_stops(city_count, cuts, stops, message):
    matrix = shapes.compute_distances(make_uniform_points(city_count))
    for cut in cuts:
        matrix[cut] = np.inf
    with pytest.raises(pf.NoRouteError, match=message) as error_info:
        pf.solve(distances=matrix)
    assert error_info.value.stops == stops and isinstance(error_info.value, ValueError)
    with pytest.raises(pf.NoRouteError, match="instance 1"):
        pf.solve(distances=[np.ones((3, 3)), matrix])


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([[0, 1], [0, 2], [0, 3]], "city 0 has more fixed edges"),
        ([[0, 1], [1, 2], [2, 0]], "loop"),
        ([[0, 5]], "city 5"),
    ],
)
def test_instance_invalid_fixed_edges_raises(edges, message):
    with pytest.raises(ValueError, match=message):
        pf.Instance(points=make_uniform_points(5), fixed_edges=edges)


def test_instance_detects_single_bad_entry_at_tile_boundaries():
    matrix = np.ones((70, 70))
    for index in itertools.permutations([0, 1, 31, 32, 33, 63, 64, 69], 2):
        matrix[index] = 2
        assert not pf.Instance(distances=matrix).symmetric
        matrix[index] = -1
        with pytest.raises(ValueError, match="negative"):
            pf.Instance(distances=matrix)
        matrix[index] = 1
    assert pf.Instance(distances=matrix).symmetric


def test_solve_fixed_path_between_endpoints_must_cover_all_cities():
    options = {"closed": False, "start": 0, "end": 2}
    edges = [[0, 1], [1, 2]]
    whole = pf.solve(pf.Instance(points=make_uniform_points(3), fixed_edges=edges), **options)
    assert whole.tour.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="through only 3 of the 4 cities"):
        pf.solve(pf.Instance(points=make_uniform_points(4), fixed_edges=edges), **options)


def test_solve_path_error_does_not_blame_possible_endpoint():
    """Stop 0 has one neighbour, which a free endpoint allows. Stops 4 to 6 are disconnected."""
    matrix = np.full((7, 7), np.inf)
    matrix[1:4, 1:4] = matrix[4:, 4:] = matrix[0, 1] = matrix[1, 0] = 1
    with pytest.raises(pf.NoRouteError, match="no arc connects") as error_info:
        pf.solve(distances=matrix, closed=False)
    assert error_info.value.stops == [4, 5, 6]
