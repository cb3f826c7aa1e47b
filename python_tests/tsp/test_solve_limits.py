"""Time limits, effort, re-planning, threads and progress. No wall-clock time is asserted."""

import io
import itertools
import sys
import threading

import numpy as np
import pytest
import shapes
from tsp_helpers import (
    ROUTE_OPTIONS,
    assert_valid_solution,
    compute_tour_lengths,
    make_uniform_points,
)

import ptrnet_fast as pf
from ptrnet_fast.solving import progress
from ptrnet_fast.solving import tsp as solving

TICK_SECONDS = 1e-5


class FakeClock:
    """Advances by `TICK_SECONDS` on every read."""

    seconds = 0.0

    def __call__(self):
        self.seconds += TICK_SECONDS
        return self.seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(solving, "clock", FakeClock())
    return solving.clock


INPUTS = {
    "points": {"points": make_uniform_points(300)},
    "clusters": {
        "points": shapes.make_cluster_case(np.random.default_rng(0), 20, 15, 1e-4).instance
    },
    "asymmetric": {"distances": shapes.make_noisy_matrix(np.random.default_rng(0), 150, 0.3)},
    "random": {"distances": np.random.default_rng(0).random((150, 150)), "closed": False},
}


@pytest.mark.parametrize("limit", [0.002, 0.03])
@pytest.mark.parametrize("input_type", INPUTS)
def test_solve_stops_at_time_limit(clock, input_type, limit):
    pf.solve(**INPUTS[input_type], time_limit=limit)
    assert clock.seconds == pytest.approx(limit, abs=20 * TICK_SECONDS)


def test_solve_rank_one_matrix_needs_few_construction_passes(clock):
    """The clock is read once per few hundred rows, so its ticks count the matrix passes."""
    rng = np.random.default_rng(0)
    pf.solve(distances=np.outer(rng.random(1000), rng.random(1000)), time_limit=0)
    assert clock.seconds < 200 * TICK_SECONDS


def test_solve_time_limit_applies_per_instance(clock):
    pf.set_num_threads(1)
    pf.solve([make_uniform_points(50)] * 3, time_limit=0.01)
    assert clock.seconds == pytest.approx(0.03, abs=40 * TICK_SECONDS)


def test_solve_stops_at_first_limit_reached(clock):
    points = make_uniform_points(300)
    by_effort = pf.solve(points, effort=0.05, time_limit=10)
    assert clock.seconds < 1 and np.array_equal(by_effort.tour, pf.solve(points, effort=0.05).tour)
    clock.seconds = 0
    pf.solve(points, effort=1e9, time_limit=0.005)
    assert clock.seconds == pytest.approx(0.005, abs=20 * TICK_SECONDS)


@pytest.mark.parametrize("input_type", INPUTS)
def test_solve_effort_result_is_independent_of_clock_and_threads(monkeypatch, input_type):
    expected = pf.solve(**INPUTS[input_type], effort=0.2).tour
    monkeypatch.setattr(solving, "clock", iter(range(10**9)).__next__)
    pf.set_num_threads(3)
    assert np.array_equal(pf.solve(**INPUTS[input_type], effort=0.2).tour, expected)


def test_solve_higher_effort_gives_shorter_tour():
    none, low, default = (
        pf.solve(make_uniform_points(1000), effort=effort) for effort in (0, 0.01, 1)
    )
    assert none.initial_length == none.length > low.length > default.length


@pytest.mark.parametrize("route_options", ROUTE_OPTIONS[::5])
@pytest.mark.parametrize("city_count", [600, 5000])
def test_solve_parallel_search_returns_valid_route(city_count, route_options):
    pf.set_num_threads(3)
    points = make_uniform_points(city_count)
    solution = pf.solve(points, **route_options, time_limit=0.15)
    instance = pf.Instance(points=points)
    assert instance.length_of(solution.tour, solution.closed) == pytest.approx(solution.length)
    assert solution.tour[0] == route_options.get("start", 0)


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("points", [make_uniform_points(600), [make_uniform_points(50)] * 12])
def test_solve_uses_requested_thread_count(monkeypatch, points, thread_count):
    """Every searching thread reads the clock, which stays frozen until all of them have."""
    thread_ids = set()
    read_counts = itertools.count()

    def read_clock():
        thread_ids.add(threading.get_native_id())
        read_count = next(read_counts)
        is_waiting = len(thread_ids) < thread_count and read_count < 100_000
        return 0.0 if is_waiting else 1e-4 * read_count

    monkeypatch.setattr(solving, "clock", read_clock)
    pf.set_num_threads(thread_count)
    pf.solve(points, time_limit=0.1)
    assert len(thread_ids) == thread_count


@pytest.mark.parametrize("asymmetry", [0, 1])
@pytest.mark.parametrize("city_count", [8, 40])
@pytest.mark.parametrize("closed", [True, False])
def test_solve_inserts_missing_city_at_cheapest_position(city_count, closed, asymmetry):
    rng = np.random.default_rng(city_count)
    matrix = shapes.make_noisy_matrix(rng, city_count, asymmetry)
    initial_tour = np.r_[0, 1 + rng.permutation(city_count - 2)]
    positions = range(closed, city_count)
    tours = np.array([np.insert(initial_tour, position, city_count - 1) for position in positions])
    solution = pf.solve(distances=matrix, closed=closed, initial=initial_tour, effort=0)
    assert np.array_equal(
        solution.tour, tours[compute_tour_lengths(matrix, tours, closed).argmin()]
    )


@pytest.mark.parametrize("city_count", [60, 20_000])
def test_solve_zero_effort_preserves_initial_order(city_count):
    initial_tour = np.random.default_rng(0).permutation(city_count // 2)
    tour = pf.solve(
        make_uniform_points(city_count), initial=initial_tour, start=initial_tour[0], effort=0
    ).tour
    assert len(set(tour)) == city_count and np.array_equal(
        tour[tour < city_count // 2], initial_tour
    )


@pytest.mark.parametrize("city_count", [10, 80])
def test_solve_warm_start_preserves_direction_and_quality(city_count):
    points = make_uniform_points(city_count)
    first = pf.solve(points)
    assert np.array_equal(pf.solve(points, initial=first).tour, first.tour)
    for initial_tour in first.tour, np.roll(first.tour[::-1], 1):
        replanned = pf.solve(points, initial=np.delete(initial_tour, [3, 6]))
        assert_valid_solution(replanned, shapes.compute_distances(points))
        assert np.array_equal(replanned.tour, initial_tour) and replanned.initial == "given"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("points", [make_uniform_points(50), [make_uniform_points(50)] * 2])
def test_solve_shows_progress_only_on_terminal(monkeypatch, points):
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 0)
    for stream in Terminal(), io.StringIO():
        monkeypatch.setattr(sys, "stderr", stream)
        pf.solve(points, time_limit=0.15)
        assert ("solving" in stream.getvalue()) == stream.isatty()


def test_solve_initial_tour_may_repeat_first_city():
    solution = pf.solve(make_uniform_points(4), initial=[0, 2, 1, 3, 0], effort=0)
    assert solution.tour.tolist() == [0, 2, 1, 3]
