"""The parts of the native search that only large or hard instances reach."""

import itertools
import math
import threading
import time

import numpy as np
import pytest
from fleet_generator import FLEET_FEATURES, draw_fleet_features, make_fleet_arguments
from fleet_helpers import solve_and_verify

import ptrnet_fast as pf
from ptrnet_fast._C import vrp


def make_large_arguments(client_count, vehicle_count, has_matrix=False):
    """Return a feasible instance with every node feature, and a vehicle type for two depots."""
    rng = np.random.default_rng(0)
    size = client_count + 2
    points = rng.random((size, 2)) * 100
    horizon = 300 + 60 * client_count / vehicle_count
    openings = rng.uniform(0, 0.2 * horizon, (size, 1, 1))
    windows = openings + horizon * np.array([[0, 0.3], [0.4, 0.7]])
    capacity = 6 * client_count / vehicle_count, 9 * client_count / vehicle_count
    vehicles = [
        pf.Vehicle(0, 0, capacity, breaks=[(0.3 * horizon, 0.4 * horizon, 20)], skills={"cold"}),
        pf.Vehicle(1, None, capacity, max_duration=horizon, fixed_cost=10, distance_cost=2),
    ]
    arguments = {
        "vehicles": vehicles * (vehicle_count // 2),
        "demands": rng.integers(0, 6, (size, 2)),
        "pickups": rng.integers(0, 3, (size, 2)),
        "shipments": [(node, node + 1, (1, 2)) for node in range(2, size // 3, 2)],
        "time_windows": [None, None, *windows[2:].tolist()],
        "service_times": 1,
        "skills": [{"cold"} if node % 10 == 9 else set() for node in range(size)],
    }
    if not has_matrix:
        return arguments | {"points": points}
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    return arguments | {"distances": distances, "durations": distances * rng.uniform(0.5, 1, size)}


def test_solve_vrp_decomposition_improves_and_is_repeatable():
    arguments = make_large_arguments(2100, 210)
    first = pf.solve_vrp(**arguments, effort=0)
    plan = pf.solve_vrp(**arguments, effort=0.9)
    assert not plan.unserved and plan.cost < 0.97 * first.cost
    assert pf.solve_vrp(**arguments, effort=0.9).cost == plan.cost


def test_solve_vrp_decomposition_on_threads_is_feasible():
    pf.set_num_threads(2)
    arguments = make_large_arguments(600, 80, has_matrix=True)
    assert not solve_and_verify(**arguments, time_limit=0.1).unserved


@pytest.mark.parametrize(("effort", "expected_count"), [(math.inf, 2), (100, 1)])
def test_native_solve_uses_threads_only_without_work_limit(effort, expected_count):
    problem = vrp.ProblemData(
        instance=pf.Instance(points=np.random.default_rng(0).random((601, 2))),
        vehicles=[vrp.VehicleType(count=100, capacity=[10])],
        clients=np.arange(1, 601),
        demands=np.ones((601, 1)),
    )
    thread_ids = set()
    ticks = itertools.count()

    def read_clock():
        thread_ids.add(threading.get_ident())
        time.sleep(1e-4)  # lets the other thread start
        return next(ticks) * 1e-4

    limits = {"seconds": 0.05, "effort": effort, "seed": 0, "threads": 2}
    vrp.solve([problem], **limits, poll=lambda progress: None, clock=read_clock)
    assert len(thread_ids) == expected_count


@pytest.mark.parametrize("missing_distance", [np.inf, 1e4])
def test_solve_vrp_makespan_with_few_depot_arcs_uses_the_fleet(missing_distance):
    rng = np.random.default_rng(0)
    points = rng.random((201, 2)) * 100
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    options = {"distances": distances, "vehicles": 10, "objective": "makespan"}
    unrestricted = pf.solve_vrp(**options)
    distances[0, 1:][rng.random(200) < 0.9] = missing_distance
    plan = solve_and_verify(**options)
    assert not plan.unserved and plan.makespan < 1.1 * unrestricted.makespan


def test_solve_vrp_long_routes_with_every_feature_serve_all():
    arguments = make_large_arguments(900, 2)
    assert not solve_and_verify(**arguments, effort=0).unserved


def test_solve_vrp_long_routes_with_binding_limits_are_feasible():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        features, _ = draw_fleet_features(rng)
        arguments = make_fleet_arguments(rng, 700, features, set(FLEET_FEATURES[seed::2]))
        vehicles = arguments["vehicles"]
        arguments["vehicles"] = [vehicles[0], vehicles[-1]]
        plan = pf.solve_vrp(**arguments, effort=0)  # the native verifier raises on a violation
        assert sum(map(len, plan.routes)) > 0


def test_solve_vrp_replanning_long_route_keeps_order_and_is_short():
    points = np.random.default_rng(0).random((3001, 2))
    previous = pf.solve_vrp(points[:1501], vehicles=1, effort=0)
    plan = pf.solve_vrp(points, vehicles=1, initial=previous, effort=0)
    route = plan.routes[0]
    assert len(route) == 3000 and np.array_equal(route[route <= 1500], previous.routes[0])
    assert plan.length < 1.1 * pf.solve_vrp(points, vehicles=1, effort=0).length


def test_solve_vrp_overloaded_long_route_with_windows_serves_dense_regions():
    rng = np.random.default_rng(0)
    earliest = 1500 + 100_000 * rng.random(10_001)
    windows = np.column_stack([earliest, earliest + 10_000])
    windows[0] = 0, np.inf
    plan = pf.solve_vrp(1000 * rng.random((10_001, 2)), time_windows=windows, vehicles=1, effort=0)
    # Inserting in a random order uses the time up after about 900 stops.
    assert len(plan.routes[0]) > 1600


def test_solve_vrp_scarce_trucks_take_the_heavy_stops():
    rng = np.random.default_rng(0)
    demands = rng.integers(1, 20, 301) * np.where(rng.random(301) < 0.15, 10, 1)
    heavy_load = demands[1:][demands[1:] > 25].sum()
    capacities = [25] * 150 + [heavy_load // 2 + 100] * 2
    plan = pf.solve_vrp(rng.random((301, 2)), demands=demands, capacity=capacities, effort=0.05)
    assert not plan.unserved


def test_solve_vrp_open_routes_are_no_longer_than_cut_tours():
    points = np.random.default_rng(0).random((3001, 2))
    closed = pf.solve_vrp(points, effort=0)
    returns = sum(np.linalg.norm(points[route[-1]] - points[0]) for route in closed.routes)
    assert pf.solve_vrp(points, closed=False, effort=0).length <= closed.length - returns + 1e-9


def test_solve_vrp_shared_addresses_match_merged_orders():
    rng = np.random.default_rng(0)
    addresses = rng.random((9, 2)) * 1000
    slots = rng.integers(0, 4, (9, 1)) * 2000 + np.array([0, 2000])
    slots[0] = 0, 10_000
    optimum = pf.solve_vrp(addresses, time_windows=slots).length
    orders = np.concatenate([[0], np.repeat(np.arange(1, 9), 25)])
    assert pf.solve_vrp(addresses[orders], time_windows=slots[orders]).length < 1.03 * optimum


@pytest.mark.parametrize("vehicle_count", [40, 200])
def test_solve_vrp_uses_the_nearest_of_many_starts(vehicle_count):
    starts = np.indices((vehicle_count // 10, 10)).reshape(2, -1).T * 10.0
    vehicles = [pf.Vehicle(start, start) for start in range(vehicle_count)]
    plan = pf.solve_vrp(
        np.vstack([starts, starts + np.array([0, 1])]), vehicles=vehicles, effort=0.1
    )
    assert plan.length < 1.2 * 2 * vehicle_count
