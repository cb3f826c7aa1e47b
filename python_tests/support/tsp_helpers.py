"""Instance generators and reference implementations for the tests of `solve`."""

import numpy as np
import pytest

ROUTE_OPTIONS = [
    {},
    {"start": 2},
    {"closed": False},
    {"closed": False, "start": 1},
    {"closed": False, "end": 0},
    {"closed": False, "start": 2, "end": 1},
]


def make_uniform_points(city_count, seed=0):
    return np.random.default_rng([seed, city_count]).random((city_count, 2))


def compute_tour_lengths(matrix, tours, closed):
    legs = matrix[tours, np.roll(tours, -1, axis=-1)]
    return (legs if closed else legs[..., :-1]).sum(-1)


def assert_valid_solution(solution, matrix, closed=True, start=None, end=None):
    tour = solution.tour
    assert tour.dtype == np.int64 and sorted(tour) == list(range(len(matrix)))
    assert solution.length == pytest.approx(compute_tour_lengths(matrix, tour, closed), rel=1e-12)
    legs = matrix[tour, np.roll(tour, -1)][: len(tour) - (not closed)]
    assert solution.legs.dtype == np.float64 and solution.legs == pytest.approx(legs, rel=1e-12)
    assert solution.length <= solution.initial_length
    if closed or start is not None:
        assert tour[0] == (start or 0)
    assert end is None or tour[-1] == end


def compute_optimal_length(matrix, closed=True, start=None, end=None):
    """Held-Karp dynamic programming, for instances too large for brute force."""
    n = len(matrix)
    start = (start or 0) if closed else start
    path_costs = np.full((1 << n, n), np.inf)
    for city in range(n) if start is None else [start]:
        path_costs[1 << city, city] = 0
    bits = 1 << np.arange(n)
    for subset in range(1, 1 << n):
        outside = np.flatnonzero(subset & bits == 0)
        path_costs[subset | bits[outside], outside] = (
            path_costs[subset, :, None] + matrix[:, outside]
        ).min(0)
    totals = path_costs[-1] + (matrix[:, start] if closed else 0)
    return totals.min() if end is None else totals[end]
