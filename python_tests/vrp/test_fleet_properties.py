"""Property tests of `solve_vrp` with lists of `Vehicle`, over random combinations of features.

FLEET_TEST_SCALE multiplies the number of random instances, for a longer run.
"""

import os

import numpy as np
import pytest
from fleet_generator import (
    COMBINATIONS,
    FLEET_FEATURES,
    draw_fleet_features,
    make_fleet_arguments,
    make_random_arguments,
)
from fleet_helpers import solve_and_verify
from plan_checker import PlanChecker

SCALE = int(os.environ.get("FLEET_TEST_SCALE", 1))


def generate_arguments(stream, count, max_clients, required_features=()):
    """Yield a generator and arguments for each seed. A failing test's last output is its seed."""
    for seed in range(SCALE * count):
        print("seed", [stream, seed])
        rng = np.random.default_rng([stream, seed])
        features, fleet_features = draw_fleet_features(rng)
        client_count = int(rng.integers(1, max_clients + 1))
        fleet_features |= set(required_features)
        yield rng, make_fleet_arguments(rng, client_count, features, fleet_features)


def test_solve_vrp_fleet_features_are_feasible():
    for rng, arguments in generate_arguments(0, 150, 40):
        plan = solve_and_verify(**arguments, effort=rng.choice([0, 0.05, 0.3]))
        # Shuffled routes are a warm start that violates every constraint.
        stops = rng.permutation(np.concatenate(plan.routes))
        initial = np.array_split(stops, len(plan.routes))
        solve_and_verify(**arguments, initial=initial, effort=rng.choice([0, 0.05]))


def test_solve_vrp_all_fleet_features_at_high_effort_are_feasible():
    for _, arguments in generate_arguments(1, 6, 50, FLEET_FEATURES):
        solve_and_verify(**arguments, effort=2)


def test_solve_vrp_fleet_features_match_brute_force():
    search_misses = []
    for _, arguments in generate_arguments(2, 150, 5):
        checker = PlanChecker(**arguments)
        optimum = pytest.approx(checker.compute_optimum())
        assert checker.compute_score(solve_and_verify(**arguments)) == optimum
        # A warm start bypasses the exact solver.
        plan = solve_and_verify(**arguments, initial=[[]], effort=0.2)
        search_misses.append(checker.compute_score(plan) != optimum)
    assert np.mean(search_misses) < 0.04


def remove_last_nodes(arguments, count):
    """Return the arguments of the instance before its last `count` nodes were added."""
    size = PlanChecker(**arguments).size - count
    reduced = dict(arguments)
    for name, value in arguments.items():
        if name in ("distances", "durations"):
            reduced[name] = value[:size, :size]
        elif name == "shipments":
            reduced[name] = [row for row in value if max(row[:2]) < size]
        elif name not in ("vehicles", "capacity") and isinstance(value, list | np.ndarray):
            reduced[name] = value[:size]
    return reduced


def draw_next_time(rng, plan, now):
    """Return a later time, which often coincides with an event of `plan`."""
    events = np.concatenate([*plan.arrivals, *plan.breaks, plan.departures, plan.finishes, [now]])
    later = events[events >= now]
    return rng.choice(later) if rng.random() < 0.4 else now + rng.uniform(0, 0.6) * np.ptp(later)


def test_solve_vrp_now_continues_plan_as_nodes_arrive():
    for rng, arguments in generate_arguments(3, 100, 30):
        # New nodes are trailing nodes, so the two nodes of a shipment must arrive together.
        size = PlanChecker(**arguments).size
        sizes = sorted(rng.integers(min(4, size), size + 1, 3))
        arguments["shipments"] = [
            row
            for row in arguments.get("shipments", [])
            if not any(min(row[:2]) < cut <= max(row[:2]) for cut in sizes)
        ]
        plan = solve_and_verify(**remove_last_nodes(arguments, size - sizes[0]), effort=0.05)
        now = 0
        for cut in [*sizes[1:], size]:
            now = draw_next_time(rng, plan, now)
            current = remove_last_nodes(arguments, size - cut)
            plan = solve_and_verify(**current, initial=plan, now=now, effort=rng.choice([0, 0.05]))


def test_solve_vrp_now_never_worsens_unchanged_instance():
    for rng, arguments in generate_arguments(4, 60, 20):
        checker = PlanChecker(**arguments)
        previous = solve_and_verify(**arguments, effort=0.05)
        now = draw_next_time(rng, previous, 0)
        plan = solve_and_verify(**arguments, initial=previous, now=now, effort=0.05)
        old_score = np.round(checker.compute_score(previous), 6).tolist()
        assert np.round(checker.compute_score(plan), 6).tolist() <= old_score


def test_solve_vrp_now_with_counted_fleet():
    rng = np.random.default_rng(0)
    for features in COMBINATIONS[::29]:
        arguments = make_random_arguments(rng, int(rng.integers(8, 25)), features) | {"depot": 0}
        if "time_windows" in arguments:
            arguments["time_windows"][0] = 100, 200
        plan = solve_and_verify(**remove_last_nodes(arguments, 4), effort=0.05)
        now = draw_next_time(rng, plan, 0)
        solve_and_verify(**arguments, initial=plan, now=now, effort=0.05)
