"""Tests of `solve_vrp` against an independent checker and against brute force."""

import itertools
import math
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from fleet_generator import COMBINATIONS, make_random_arguments
from fleet_helpers import CROSS, LINE, get_routes, make_deliveries, solve_and_verify
from plan_checker import PlanChecker

import ptrnet_fast as pf
from ptrnet_fast.solving import vrp
from ptrnet_fast.solving.fleet_instance import MAX_STOPS

SHARD_COUNT = 4


@pytest.mark.parametrize("shard", range(SHARD_COUNT))
def test_solve_vrp_feature_combinations_are_feasible(shard):
    rng = np.random.default_rng(shard)
    for features in COMBINATIONS[shard::SHARD_COUNT]:
        arguments = make_random_arguments(rng, int(rng.integers(1, 40)), features)
        plan = solve_and_verify(**arguments, effort=rng.choice([0, 0.1, 0.5]))

        # A plan for other arguments is a warm start that may violate any constraint.
        other = make_random_arguments(rng, PlanChecker(**arguments).size, features) | {
            "depot": arguments["depot"]
        }
        solve_and_verify(**other, initial=plan, effort=rng.choice([0, 0.1]))


def test_solve_vrp_high_effort_is_feasible():
    rng = np.random.default_rng(0)
    for features in COMBINATIONS[::23]:
        solve_and_verify(
            **make_random_arguments(rng, int(rng.integers(20, 60)), features), effort=5
        )


@pytest.mark.parametrize("shard", range(SHARD_COUNT))
def test_solve_vrp_tiny_instances_match_brute_force(shard):
    rng, missed = np.random.default_rng(shard), []
    for features in COMBINATIONS[shard :: SHARD_COUNT + 1]:
        arguments = make_random_arguments(rng, int(rng.integers(2, 8)), features)
        checker = PlanChecker(**arguments)
        best = pytest.approx(checker.compute_optimum())
        assert checker.compute_score(solve_and_verify(**arguments)) == best, features
        missed.append(
            checker.compute_score(solve_and_verify(**arguments, initial=[[]])) != best
        )  # no exact solver
    assert np.mean(missed) < 0.02


@pytest.mark.parametrize("objective", ["distance", "makespan"])
def test_solve_vrp_eight_stops_match_brute_force(objective):
    arguments = make_deliveries(8, capacity=[8, 20, 12], objective=objective)
    assert PlanChecker(**arguments).compute_score(solve_and_verify(**arguments)) == pytest.approx(
        PlanChecker(**arguments).compute_optimum()
    )


def test_solve_vrp_length_decreases_with_effort():
    lengths = [
        solve_and_verify(**make_deliveries(150), effort=effort).length for effort in (0, 0.3, 20)
    ]
    assert lengths[0] > lengths[1] > lengths[2]


def test_solve_vrp_exact_capacity_serves_all_stops():
    rng = np.random.default_rng(0)
    cuts = [np.diff([0, *np.sort(rng.choice(99, 9, replace=False)) + 1, 100]) for _ in range(6)]
    arguments = make_deliveries(60, vehicles=6, capacity=100, demands=np.concatenate([[0], *cuts]))
    assert solve_and_verify(**arguments).loads.tolist() == [100] * 6


def test_solve_vrp_low_effort_packs_large_fleet_exactly():
    demands = np.concatenate([[0], np.tile([5, 6, 7, 8, 9, 10], 30)])
    for seed in range(5):
        arguments = make_deliveries(180, seed, vehicles=25, capacity=54, demands=demands)
        assert pf.solve_vrp(**arguments, effort=0.4).loads.tolist() == [54] * 25


@pytest.mark.parametrize("vehicles", [1, 5])
def test_solve_vrp_planted_windows_on_asymmetric_matrix_are_met(vehicles):
    rng = np.random.default_rng(vehicles)
    points = rng.random((61, 2)) * 100
    distances = np.linalg.norm(points[:, None] - points, axis=2) * rng.uniform(1, 1.5, (61, 61))
    planted = pf.solve_vrp(
        distances=distances * rng.uniform(1, 3, (61, 61)),
        durations=distances,
        demands=1,
        capacity=60 / vehicles,
    )
    windows = np.tile([0, planted.makespan], (61, 1))
    for route, arrivals in zip(planted.routes, planted.arrivals, strict=True):
        windows[route] = arrivals[:, None] + rng.uniform(0, 60, (len(route), 2)) * [-1, 1]
    plan = solve_and_verify(distances=distances, time_windows=windows, vehicles=vehicles, effort=3)
    assert not plan.unserved


def test_solve_vrp_single_vehicle_matches_solve():
    points = make_deliveries(40)["points"]
    shortest = pf.solve(points, effort=20).length
    assert solve_and_verify(points=points, vehicles=1, effort=5).length < 1.01 * shortest


@pytest.mark.parametrize(
    ("fleet", "ends"),
    [
        ({"vehicles": 1}, {}),
        ({"demands": 1, "capacity": 59}, {}),
        ({"vehicles": 3, "closed": False}, {"start": 0, "closed": False}),
        ({"vehicles": [pf.Vehicle(7, 3)]}, {"start": 7, "end": 3, "closed": False}),
    ],
)
def test_solve_vrp_random_asymmetric_matrix_matches_solve(fleet, ends):
    distances = np.random.default_rng(0).integers(1, 1000, (60, 60))
    expected = pf.solve(distances=distances, **ends).length
    assert solve_and_verify(distances=distances, **fleet).length <= 1.03 * expected


def test_solve_vrp_makespan_uses_all_vehicles():
    assert len(solve_and_verify(points=CROSS).routes) == 1
    assert solve_and_verify(points=CROSS, objective="makespan").makespan == 2
    plan = solve_and_verify(points=CROSS, objective="makespan", vehicles=2)
    assert plan.lengths.tolist() == pytest.approx([2 + math.sqrt(2)] * 2)


def test_solve_vrp_delays_departure_to_avoid_initial_wait():
    windows = [[0, 100], [10, 10], [20, 22], [21, 40]]
    plan = solve_and_verify(points=LINE, time_windows=windows, service_times=[0, 2, 2, 2])
    assert get_routes(plan) == [[1, 2, 3]] and plan.arrivals[0].tolist() == [10, 20, 23]
    assert (plan.departures.tolist(), plan.finishes.tolist()) == ([9], [28])


def test_solve_vrp_none_window_is_unbounded():
    plan = pf.solve_vrp(LINE, time_windows=[None, (None, 1), None, (7, None)], initial="auto")
    assert not plan.unserved and plan.routes[0][0] == 1 and plan.makespan == 10


def test_solve_vrp_haversine_with_speed_gives_hours():
    points = [[0, 0], [0, 1]]
    plan = pf.solve_vrp(points, metric="haversine", speed=50, time_windows=[[8, 18], [0, 24]])
    assert plan.arrivals[0][0] == pytest.approx(8 + 111.195 / 50, abs=1e-3)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_solve_vrp_supports_3d_metrics(metric):
    points = np.random.default_rng(0).random((31, 3))
    assert not solve_and_verify(**make_deliveries(30, points=points, metric=metric)).unserved


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_solve_vrp_is_scale_invariant(scale):
    arguments = make_deliveries(25, max_duration=250, service_times=np.ones(26))
    scaled = {name: np.multiply(value, scale) for name, value in arguments.items()}
    expected = pf.solve_vrp(**arguments, effort=5).length
    assert pf.solve_vrp(**scaled, effort=5).length / scale == pytest.approx(expected)


def test_solve_vrp_coincident_points():
    plan = solve_and_verify(**make_deliveries(50, points=np.zeros((51, 2))))
    assert plan.length == 0 and not plan.unserved


def test_solve_vrp_depot_only():
    assert get_routes(solve_and_verify(points=[[1, 2]])) == []
    assert get_routes(solve_and_verify(points=[[1, 2]], vehicles=2)) == [[], []]


@pytest.mark.parametrize(
    ("constraints", "reason"),
    [
        ({"demands": [0, 1, 1, 6], "capacity": [5, 2]}, "too heavy for any vehicle"),
        ({"time_windows": [[0, 9], [0, 9], [0, 9], [0, 2.9]]}, "unreachable in its time window"),
        ({"time_windows": [[0, 5], [0, 9], [0, 9], [0, 9]]}, "unreachable within the depot's"),
        ({"max_duration": 5}, "unreachable within max_duration"),
        ({"durations": [[0, 1, 1, 1]] * 3 + [[np.inf] * 4]}, "unreachable: no road"),
        ({"demands": [0, 1, 1, 1], "capacity": 2, "vehicles": 1}, "no room in the fleet"),
    ],
)
def test_solve_vrp_reports_unserved_reason(constraints, reason):
    plan = solve_and_verify(points=LINE, **constraints)
    assert list(plan.unserved) == [3] and plan.unserved[3].startswith(reason)


def test_solve_vrp_served_count_outranks_distance():
    plan = solve_and_verify(points=LINE, demands=[0, 2, 1, 1], capacity=2, vehicles=1)
    assert plan.unserved == {1: "no room in the fleet"}


def test_solve_vrp_follows_directed_cycle():
    distances = np.full((12, 12), np.inf)
    distances[np.arange(12), np.arange(1, 13) % 12] = 1
    assert get_routes(solve_and_verify(distances=distances)) == [list(range(1, 12))]


def test_solve_vrp_limits_tolerate_only_rounding_error():
    tenths = {"points": np.divide(LINE, 10), "vehicles": 1, "closed": False}
    assert not solve_and_verify(**tenths, demands=[0, 0.1, 0.1, 0.1], capacity=0.3).unserved
    assert solve_and_verify(**tenths, demands=[0, 0.1, 0.1, 0.1 + 1e-12], capacity=0.3).unserved
    tenths["service_times"] = [0, 0.1, 0.1, 0.1]
    assert not solve_and_verify(**tenths, max_duration=0.6).unserved
    assert pf.solve_vrp(**tenths, max_duration=0.6 - 1e-12).unserved


def test_solve_vrp_initial_at_zero_effort_only_inserts():
    arguments = make_deliveries(60, vehicles=9)
    initial = [
        [stop for stop in route if stop < 55] for route in get_routes(pf.solve_vrp(**arguments))
    ]
    plan = solve_and_verify(**arguments, initial=initial, effort=0)
    assert not plan.unserved
    assert [[stop for stop in route if stop < 55] for route in get_routes(plan)] == initial


def test_solve_vrp_initial_keeps_most_assignments():
    arguments = make_deliveries(200)
    previous = {name: arguments[name][:-3] for name in ("points", "demands")}
    initial = pf.solve_vrp(**arguments | previous)
    plan = solve_and_verify(**arguments, initial=initial, seed=1)
    kept = sum(len(set(a) & set(b)) for a, b in zip(initial.routes, plan.routes, strict=False))
    assert kept >= 0.9 * 197 and not plan.unserved


def test_solve_vrp_initial_is_never_lengthened():
    arguments = make_deliveries(60)
    optimised = pf.solve_vrp(**arguments, effort=10)
    assert solve_and_verify(**arguments, initial=optimised, effort=0.2).length <= optimised.length
    unoptimised = np.arange(1, 61).reshape(12, 5)
    assert solve_and_verify(**arguments, initial=unoptimised).length < 1.1 * optimised.length


def test_solve_vrp_initial_reassigns_removed_vehicle():
    plan = solve_and_verify(points=CROSS, vehicles=1, initial=[[1, 2], [3, 4]], effort=0)
    assert not plan.unserved and [s for s in plan.routes[0] if s < 3] == [1, 2]


def test_solve_vrp_batch_matches_single_calls():
    batch = [make_deliveries(stops, stops) for stops in (80, 3, 50)]
    expected = [get_routes(pf.solve_vrp(**arguments, effort=4)) for arguments in batch]
    pf.set_num_threads(2)
    lists = {name: [arguments[name] for arguments in batch] for name in ("points", "demands")}
    assert list(map(get_routes, pf.solve_vrp(**lists, capacity=50, effort=4))) == expected
    assert pf.solve_vrp([]) == []


def test_solve_vrp_seed_determines_plan():
    arguments = make_deliveries(80, effort=0.2)
    routes = [get_routes(pf.solve_vrp(**arguments, seed=seed)) for seed in (0, 0, 1, 2**32)]
    assert routes[0] == routes[1] and routes[0] != routes[2] and routes[0] != routes[3]


@pytest.mark.parametrize("name", ["distances", "durations"])
def test_solve_vrp_empty_triangle_needs_symmetric(name):
    arguments = {"distances": np.ones((3, 3))} | {name: np.triu(np.full((3, 3), 2))}
    inputs = [arguments]
    if name == "durations":
        inputs.append({"points": pf.Instance(points=LINE[:3]), name: arguments[name]})
    for arguments in inputs:
        with pytest.raises(ValueError, match=f"triangle of {name} .* symmetric=True"):
            pf.solve_vrp(**arguments)
        options = {"vehicles": 1, "objective": "makespan"}
        assert pf.solve_vrp(**arguments, **options, symmetric=True).makespan == 6
        assert pf.solve_vrp(**arguments, **options, symmetric=False).makespan == 2


def test_solve_vrp_override_does_not_mirror_validated_durations():
    durations = np.triu(np.full((3, 3), 2))
    instance = pf.FleetInstance(points=LINE[:3], durations=durations, symmetric=False)
    assert pf.solve_vrp(instance, vehicles=1, objective="makespan").makespan == 2


@pytest.mark.parametrize(
    "constraint",
    [
        {"vehicles": 2},
        {"vehicles": [pf.Vehicle(1, 2)]},
        {"capacity": 1, "demands": 1},
        {"shipments": [(2, 1, 0)]},
        {"time_windows": [(0, 1)] * 4},
        {"max_duration": 1},
    ],
)
def test_solve_constrained_fleet_instance_raises(constraint):
    with pytest.raises(ValueError, match=f"ignore {next(iter(constraint))} .* solve_vrp"):
        pf.solve(pf.FleetInstance(points=LINE, **constraint))


def test_solve_unconstrained_fleet_instance_gives_tour():
    assert pf.solve(pf.FleetInstance(points=LINE, demands=1, vehicles=1)).length == 6


def test_solve_vrp_accepts_integral_floats():
    plan = pf.solve_vrp(LINE, depot=1.0, vehicles=np.float32(2), seed=3.0)
    assert plan.depot == 1 and len(plan.routes) == 2


def test_solve_vrp_arguments_override_instance():
    instance = pf.FleetInstance(points=CROSS, demands=1, capacity=1)
    assert len(pf.solve_vrp(instance).routes) == 4
    assert len(pf.solve_vrp(instance, capacity=2).routes) == 2
    assert len(pf.solve_vrp(pf.Instance(points=CROSS), demands=1, capacity=4).routes) == 1


@pytest.mark.parametrize("time_limit", [0.002, 0.02])
@pytest.mark.parametrize("options", [{}, {"vehicles": 2}, {"shipments": [(1, 2, 3), (3, 4, 5)]}])
def test_solve_vrp_stops_at_time_limit(monkeypatch, time_limit, options):
    """The injected clock advances by 10 microseconds whenever it is read."""
    ticks = itertools.count()
    monkeypatch.setattr(vrp, "clock", lambda: next(ticks) * 1e-5)
    pf.solve_vrp(**make_deliveries(60, **options), time_limit=time_limit)
    assert 0.8 * time_limit <= next(ticks) * 1e-5 <= 1.1 * time_limit


@pytest.mark.parametrize("time_limit", [0, 0.05])
def test_solve_vrp_short_time_limit_serves_all_stops(time_limit):
    assert not solve_and_verify(**make_deliveries(400), time_limit=time_limit).unserved


@pytest.mark.parametrize("arguments", [make_deliveries(100), make_deliveries(100, vehicles=2)])
def test_solve_vrp_sigint_interrupts_search(arguments):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            pf.solve_vrp(**arguments, time_limit=3600)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_solve_vrp_large_instance_without_matrix():
    arguments = make_deliveries(5000)
    plan = pf.solve_vrp(**arguments, effort=0.1)
    assert np.array_equal(np.sort(np.concatenate(plan.routes)), np.arange(1, 5001))
    assert max(arguments["demands"][route].sum() for route in plan.routes) <= 50


def test_solve_vrp_undersized_fleet_fills_max_duration():
    points = make_deliveries(20_000)["points"]
    plan = pf.solve_vrp(points, vehicles=3, max_duration=1000, effort=0.02)
    assert sorted([*np.concatenate(plan.routes), *plan.unserved]) == list(range(1, 20_001))
    assert ((plan.lengths > 990) & (plan.lengths <= 1000)).all()


def test_solve_vrp_large_instance_memory_and_imports():
    program = """
import sys, numpy, ptrnet_fast
points = numpy.random.default_rng(0).random((10_001, 2))
solve_vrp, modules = ptrnet_fast.solve_vrp, set(sys.modules)
assert not solve_vrp(points, demands=1, capacity=30).unserved
assert set(sys.modules) == modules and "torch" not in modules
print(*[line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")])
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 200_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"points": None}, "either points or distances"),
        ({"points": np.empty((0, 2))}, "the instance has no nodes"),
        ({"points": np.broadcast_to(0.0, (MAX_STOPS + 2, 2))}, "exceed the limit of 100,000"),
        ({"points": [[0, 0], [np.nan, 0]]}, "1 has a NaN"),
        ({"depot": 4}, "depot must be a node index from 0 to 3, got 4"),
        ({"demands": [0, 1, -1, 1]}, "stop 2 has a demand of -1"),
        ({"demands": [0, None, 1, 1]}, "stop 1 has a demand of nan"),
        ({"demands": [1, 1, 1]}, r"shape \[4\], with the depot's entry"),
        ({"demands": np.broadcast_to(1, 10**12)}, r"shape \[4\]"),
        ({"demands": np.broadcast_to(None, 10**12)}, r"shape \[4\]"),
        ({"demands": range(10**12)}, r"shape \[4\]"),
        ({"time_windows": [np.broadcast_to(1, 10**12)] * 4}, "time_windows of stop 0 must be"),
        (
            {"demands": 1, "capacity": np.broadcast_to(None, 10**12)},
            "vehicles must be from 1 to 100,000",
        ),
        ({"initial": [np.broadcast_to(np.int8(1), 10**12)]}, "stops, but the instance has 4"),
        ({"initial": [range(10**12)]}, "stops, but the instance has 4"),
        ({"demands": np.ma.masked_equal([0, 1, 2, 3], 2)}, "stop 2 has a demand of nan"),
        ({"demands": [0, 1, "2 kg", 1]}, "real numbers, but stop 2 has '2 kg'"),
        ({"time_windows": [None, None, ("08:30", 9), None]}, "stop 2 has '08:30'"),
        ({"time_windows": [[0, 9], [0, 9], [0, 9], [0]]}, "time_windows of stop 3 must be"),
        ({"demands": 1, "capacity": [3, "big"]}, "vehicle 1 has 'big'"),
        ({"vehicles": 2.5}, "vehicles must be an integer, got 2.5"),
        ({"max_duration": [8, 6]}, "max_duration must be a scalar"),
        ({"speed": "30"}, "speed must be a real number, got '30'"),
        ({"initial": "network"}, "initial must be a Plan or its routes"),
        ({"service_times": [0, 0, 0, np.inf]}, "stop 3 has a service time of inf"),
        (
            {"time_windows": [[0, 9], [5, 4], [0, 9], [0, 9]]},
            r"stop 1 must have earliest <= latest, got \(5, 4\)",
        ),
        ({"time_windows": [[0, 9], [0, 9], [np.nan, 9], [0, 9]]}, r"stop 2 .* got \(nan, 9\)"),
        ({"durations": np.ones((3, 3))}, r"durations must be of shape \[4, 4\]"),
        ({"durations": -np.ones((4, 4))}, "durations"),
        ({"capacity": 5}, "capacity needs demands"),
        ({"demands": 1, "capacity": [3, -1]}, "capacity of vehicle 1 must be >= 0, got -1"),
        ({"demands": 1, "capacity": [3, 3], "vehicles": 3}, "vehicles is 3, but capacity has 2"),
        ({"vehicles": 0}, "vehicles must be from 1 to 100,000, got 0"),
        ({"speed": 0}, "speed must be positive"),
        ({"max_duration": -1}, "max_duration must be >= 0"),
        ({"metric": "haversine", "max_duration": 8}, "times need speed or durations"),
        ({"objective": "time"}, "objective must be one of"),
        ({"time_limit": -1}, "time_limit"),
        ({"initial": [[1, 2], [2]]}, "initial visits stop 2 twice"),
        ({"initial": [[7]]}, "initial has stop 7"),
        ({"initial": [1, 2]}, "a list of stops for each vehicle"),
        ({"points": [LINE, LINE], "demands": [[0] * 4, [0, 0, -1, 0]]}, "instance 1: stop 2"),
        (
            {"points": [LINE, LINE], "vehicles": [1, 2, 3]},
            r"vehicles must have one entry per instance \(2\)",
        ),
    ],
)
def test_solve_vrp_invalid_argument_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        pf.solve_vrp(**{"points": LINE} | arguments)


def test_solve_vrp_error_includes_stop_name():
    with pytest.raises(ValueError, match="stop 'Mill Lane' has a demand of -2"):
        pf.solve_vrp(pf.Instance(points=LINE[:2], names=("Yard", "Mill Lane")), demands=[0, -2])
