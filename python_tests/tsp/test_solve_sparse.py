"""Sparse matrices, on which finding any route is the hard part."""

import itertools

import numpy as np
import pytest
import shapes
from tsp_helpers import ROUTE_OPTIONS, assert_valid_solution

import ptrnet_fast as pf


def make_grid_matrix(rng, side):
    """Adjacent cells have an arc each way, with independent costs. An even side has a tour."""
    cells = np.indices((side, side)).reshape(2, -1).T
    x, y = np.abs(cells.T[:, :, None] - cells.T[:, None])
    return np.where(x + y == 1, rng.integers(1, 100, x.shape), np.inf)


def has_route(has_arc, fixed_edges, symmetric, closed=True, start=None, end=None):
    """Depth-first search over (visited set, last city). `fixed_edges` has at most one edge."""
    city_count = len(has_arc)
    start = (start or 0) if closed else start
    required = {tuple(edge) for edge in fixed_edges}
    required |= {edge[::-1] for edge in required if symmetric}
    successors = [np.flatnonzero(row).tolist() for row in has_arc]
    stack = [(1 << city, city, not required) for city in range(city_count) if start in (None, city)]
    seen = set(stack)
    while stack:
        visited, city, has_fixed = stack.pop()
        if visited == (1 << city_count) - 1:
            if closed and has_arc[city, start] and (has_fixed or (city, start) in required):
                return True
            if not closed and has_fixed and end in (None, city):
                return True
        for successor in successors[city]:
            state = visited | 1 << successor, successor, has_fixed or (city, successor) in required
            if state[0] != visited and state not in seen:
                seen.add(state)
                stack.append(state)
    return False


@pytest.mark.parametrize("seed", range(4))
def test_solve_sparse_matrix_finds_route_or_proves_none(seed):
    rng = np.random.default_rng(seed)
    outcomes = set()
    for route_options, symmetric, fixed_edges in itertools.product(
        ROUTE_OPTIONS, [False, True], [[], [[5, 6]], []]
    ):
        city_count = rng.integers(12, 19)
        has_arc = np.argsort(rng.random((city_count, city_count))) < (2 if symmetric else 3)
        has_arc[5, 6] = True
        matrix = np.where(has_arc, rng.integers(1, 100, has_arc.shape), np.inf)
        matrix = np.minimum(matrix, matrix.T) if symmetric else matrix
        instance = pf.Instance(distances=matrix, fixed_edges=fixed_edges)
        is_feasible = has_route(matrix < np.inf, fixed_edges, symmetric, **route_options)
        outcomes.add(is_feasible)
        options = route_options | {"effort": rng.choice([0, 1])}
        if is_feasible:
            assert_valid_solution(pf.solve(instance, **options), matrix, **route_options)
            continue
        with pytest.raises(pf.NoRouteError, match="there is no route") as error_info:
            pf.solve(instance, **options)
        assert error_info.value.proven
    assert outcomes == {False, True}


@pytest.mark.parametrize("seed", range(2))
def test_solve_large_grid_with_one_way_costs_finds_route(seed):
    matrix = make_grid_matrix(np.random.default_rng(seed), 44)
    assert_valid_solution(pf.solve(distances=matrix), matrix)


@pytest.mark.parametrize(("neighbour_count", "asymmetry"), [(4, 0.3), (3, 0)])
@pytest.mark.parametrize("seed", range(2))
def test_solve_nearest_neighbour_graph_with_planted_tour_finds_route(
    seed, neighbour_count, asymmetry
):
    case = shapes.make_sparse_case(np.random.default_rng(seed), 700, neighbour_count, asymmetry)
    assert case.compute_gap() < 10


@pytest.mark.parametrize("symmetric", [False, True])
def test_solve_odd_grid_error_is_proven(symmetric):
    matrix = make_grid_matrix(np.random.default_rng(0), 9)
    matrix = np.minimum(matrix, matrix.T) if symmetric else matrix
    with pytest.raises(pf.NoRouteError, match=r"instance 0: .*exhaustive search") as error_info:
        pf.solve(distances=[matrix])
    assert error_info.value.proven


def test_solve_inconclusive_search_error_is_not_proven():
    """K(70, 71) has no tour, but has too many arcs for the exhaustive search."""
    is_left = np.arange(141) < 70
    with pytest.raises(pf.NoRouteError, match="may exist") as error_info:
        pf.solve(distances=np.where(is_left[:, None] != is_left, 1, np.inf))
    assert not error_info.value.proven
