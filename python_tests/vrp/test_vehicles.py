"""One example of each fleet feature, and the validation of its arguments."""

import dataclasses
import pickle

import numpy as np
import pytest
from fleet_helpers import CROSS, LINE, get_routes, solve_and_verify

import ptrnet_fast as pf
from ptrnet_fast import Vehicle


def test_solve_vrp_vehicles_use_own_start_and_end():
    plan = solve_and_verify(points=LINE, vehicles=[Vehicle(start=3, end=0)])
    assert get_routes(plan) == [[2, 1]] and plan.length == 3
    plan = solve_and_verify(points=LINE, vehicles=[Vehicle(start=3, end=None)])
    assert get_routes(plan) == [[2, 1, 0]] and plan.ends.tolist() == [-1]


def test_solve_vrp_minimises_fixed_and_distance_costs():
    vehicles = [Vehicle(fixed_cost=10, distance_cost=1), Vehicle(fixed_cost=1, distance_cost=2)]
    plan = solve_and_verify(points=LINE, vehicles=vehicles)
    assert (plan.cost, plan.length, plan.costs.tolist()) == (13, 6, [0, 13])


def test_solve_vrp_respects_each_load_dimension():
    demands = [[0, 0], [1, 4], [1, 4], [1, 1]]
    plan = solve_and_verify(points=LINE, demands=demands, vehicles=[Vehicle(capacity=(9, 5))] * 2)
    assert sorted(plan.loads.tolist()) == [[1, 4], [2, 5]]


def test_solve_vrp_delivers_before_pickups_fill_vehicle():
    loads = {"demands": [0, 0, 0, 5], "pickups": [0, 5, 0, 0]}
    plan = solve_and_verify(points=LINE, **loads, vehicles=1, capacity=5, closed=False)
    assert get_routes(plan)[0][-1] == 1 and plan.loads.tolist() == [5]


def test_solve_vrp_shipment_is_ordered_or_wholly_unserved():
    arguments = {"points": LINE, "vehicles": [Vehicle(end=None, capacity=2)]}
    plan = solve_and_verify(**arguments, shipments=[(3, 1, 2)])
    assert get_routes(plan)[0][-1] == 1 and plan.length == 5
    plan = solve_and_verify(**arguments, shipments=np.array([[2, 1, 3]]))
    assert plan.unserved == dict.fromkeys([1, 2], "too heavy for any vehicle")


def test_solve_vrp_waits_for_second_window():
    windows = [None, [(20, 30), (0, 0.5), (7, 8), (7.5, 9)]]
    plan = solve_and_verify(points=LINE[:2], time_windows=windows)
    assert plan.arrivals[0].tolist() == [7]


def test_solve_vrp_nested_window_does_not_shorten_outer_window():
    windows = [(5, 99), [(0, 10), (1, 2)]]
    assert solve_and_verify(points=LINE[:2], time_windows=windows).arrivals[0].tolist() == [6]


def test_solve_vrp_break_delays_route():
    vehicle = Vehicle(time_window=(0, 20), breaks=[(1.5, 1.5, 4)])
    plan = solve_and_verify(points=LINE, vehicles=[vehicle], objective="makespan")
    assert plan.breaks[0].tolist() == [1.5] and plan.makespan == 10


def test_solve_vrp_priority_outranks_count():
    arguments = {"points": LINE, "demands": [0, 1, 1, 2], "capacity": 2, "vehicles": 1}
    assert get_routes(solve_and_verify(**arguments, priorities=[0, 1, 1, 2.5])) == [[3]]
    assert list(solve_and_verify(**arguments, priorities=[0, 1, 1, 2]).unserved) == [3]


def test_solve_vrp_balance_minimises_longest_route():
    plan = solve_and_verify(points=CROSS, vehicles=4, objective="balance")
    assert plan.lengths.tolist() == [2] * 4


def test_plan_makespan_ignores_idle_vehicles():
    vehicles = [Vehicle(), Vehicle(time_window=(50, 60))]
    assert solve_and_verify(points=LINE, vehicles=vehicles, objective="makespan").makespan == 6


def test_solve_vrp_string_is_one_skill():
    vehicles = [Vehicle(skills=list("cold")), Vehicle(skills="cold")]
    plan = pf.solve_vrp(LINE[:2], vehicles=vehicles, skills=[None, "cold"])
    assert get_routes(plan) == [[], [1]]


def test_solve_vrp_shared_limits_apply_to_listed_vehicles():
    vehicles = [Vehicle(), Vehicle(capacity=2, max_duration=100)]
    plan = solve_and_verify(points=LINE, vehicles=vehicles, demands=1, capacity=0.5, max_duration=5)
    assert sorted(plan.routes[1]) == [1, 2] and list(plan.unserved) == [3]


@pytest.mark.parametrize(
    ("vehicle", "arguments", "reason"),
    [
        (Vehicle(skills={1}), {"skills": [(), {1}, (), {1, 2}]}, "no vehicle has its skills"),
        (Vehicle(capacity=3), {"pickups": [0, 1, 1, 4]}, "too heavy for any vehicle"),
        (Vehicle(max_distance=5), {}, "unreachable within max_distance"),
        (Vehicle(max_duration=5), {}, "unreachable within max_duration"),
        (Vehicle(time_window=(1, 6)), {}, "unreachable within the vehicle's time_window"),
        (
            Vehicle(time_window=(0, 7), breaks=[(1, 2, 2)]),
            {},
            "unreachable with the vehicle's breaks",
        ),
    ],
)
def test_solve_vrp_reason_names_constraint(vehicle, arguments, reason):
    assert solve_and_verify(points=LINE, vehicles=[vehicle], **arguments).unserved == {3: reason}


@pytest.mark.parametrize("name", ["demands", "pickups"])
def test_fleet_instance_depot_override_broadcasts_scalars_again(name):
    instance = pf.FleetInstance(points=CROSS, **{name: 1}, capacity=2, service_times=5)
    instance = pickle.loads(pickle.dumps(instance))
    moved = dataclasses.replace(instance, depot=1)
    assert getattr(moved, name).tolist() == [1, 0, 1, 1, 1]
    assert moved.service_times.tolist() == [5, 0, 5, 5, 5]
    for override in {"depot": 1}, {"vehicles": [Vehicle(1, 1)] * 3}:
        plan = pf.solve_vrp(instance, **override)
        assert sorted(len(route) for route in plan.routes if len(route)) == [2, 2]
    assert dataclasses.replace(instance, **{name: np.ones(5)}).depots.tolist() == [0]
    assert getattr(dataclasses.replace(instance, **{name: np.ones(5)}), name).sum() == 5


def test_solve_vrp_overrides_apply_to_listed_vehicles():
    vehicles = [Vehicle(capacity=1, max_distance=50)] * 2
    instance = pf.FleetInstance(points=CROSS, demands=1, vehicles=vehicles)
    assert pf.solve_vrp(instance, vehicles=3).loads.tolist() == [1, 1, 1]
    assert pf.solve_vrp(instance, capacity=2).loads.tolist() == [2, 2]
    assert pf.solve_vrp(instance, capacity=[1, 2, 1]).loads.tolist() == [1, 2, 1]
    assert pf.solve_vrp(instance, depot=2).starts.tolist() == [2, 2]
    assert pf.solve_vrp(instance, vehicles=[Vehicle(3, 3)]).starts.tolist() == [3]


def test_solve_vrp_override_that_would_discard_vehicles_raises():
    instance = pf.FleetInstance(points=CROSS, vehicles=[Vehicle(), Vehicle(1, 1)])
    with pytest.raises(ValueError, match="a count of 3 vehicles cannot replace"):
        pf.solve_vrp(instance, vehicles=3)
    with pytest.raises(ValueError, match="depot=2 cannot replace the instance's 2 depots"):
        pf.solve_vrp(instance, depot=2)


def test_solve_vrp_batch_shares_or_splits_fleet_arguments():
    shared = {
        "vehicles": [Vehicle(capacity=(2, 2), skills={"a"})] * 2,
        "shipments": [(3, 1, (1, 2))],
        "skills": [None, ["a"], {"a"}, "b"],
        "priorities": [0, 1, 2, 3],
    }
    other = {"vehicles": 1, "shipments": [], "skills": [()] * 4, "priorities": [0] * 4}
    expected = [get_routes(pf.solve_vrp(LINE, **arguments)) for arguments in (other, shared)]
    assert list(map(get_routes, pf.solve_vrp([LINE] * 2, **shared))) == [expected[1]] * 2
    split = {name: [other[name], shared[name]] for name in shared}
    assert list(map(get_routes, pf.solve_vrp([LINE] * 2, **split))) == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"start": 0.5}, "start must be an integer, got 0.5"),
        ({"capacity": (1, -2)}, "capacity must be >= 0, got -2"),
        ({"capacity": range(10**12)}, "capacity must be a scalar or have 1 to 16"),
        ({"time_window": (9, 8)}, r"time_window must have earliest <= latest, got \(9, 8\)"),
        ({"time_window": 9}, r"time_window must be \(earliest, latest\), got 9"),
        ({"max_distance": np.nan}, "max_distance must be >= 0, got nan"),
        ({"fixed_cost": np.inf}, "fixed_cost must be finite and >= 0, got inf"),
        ({"skills": [1.5]}, "skills must be strings or integers, got 1.5"),
        ({"skills": range(10**12)}, "skills exceed the limit"),
        ({"breaks": (12, 13, 0.5)}, "breaks must be a list of .* got 12 in it"),
        ({"breaks": [(13, 12, 1)]}, "a break must have earliest <= latest"),
        ({"breaks": [(1, 2, 0)] * 9}, "breaks exceed the limit of 8"),
        ({"breaks": [(12, 12, 1), (12.5, 12.5, 1)]}, r"the break \(12.5, 12.5, 1\) conflicts"),
        ({"breaks": [(12, 13, 1)], "time_window": (8, 11)}, r"the break .* \(8, 11\)"),
    ],
)
def test_vehicle_invalid_field_raises(fields, message):
    with pytest.raises(ValueError, match=f"vehicle 'Van': {message}"):
        Vehicle(name="Van", **fields)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vehicles": []}, "vehicles must be from 1 to 100,000, got 0"),
        ({"vehicles": [Vehicle(), 2]}, r"vehicles\[1\] must be a Vehicle, got 2"),
        ({"vehicles": [Vehicle(), Vehicle(4)]}, "start of vehicle 1 must be a node index .* got 4"),
        ({"vehicles": [Vehicle(end=-1, name="Van")]}, r"end of vehicle 0 \('Van'\) .* got -1"),
        ({"vehicles": [Vehicle()], "depot": 2}, "depot is 2, but no vehicle starts there"),
        ({"vehicles": [Vehicle(capacity=1)], "capacity": 2}, "capacity=2 would be ignored"),
        (
            {"vehicles": [Vehicle(capacity=(1, 1)), Vehicle(capacity=1)]},
            "2 load dimensions, but the capacity of vehicle 1 has 1",
        ),
        ({"demands": np.ones((4, 2)), "capacity": [5, 5]}, "demands has 2 .* Vehicle.capacity"),
        ({"demands": np.ones((4, 2)), "pickups": np.ones((4, 3))}, "3 load .* but demands has 2"),
        ({"demands": np.broadcast_to(1, (4, 10**12))}, "demands must have 1 to 16 load"),
        ({"pickups": [[0, 0], [0, 0], [0, -1], [0, 0]]}, "stop 2 has a pickup of -1"),
        ({"priorities": [0, 0, 0, np.nan]}, "stop 3 has a priority of nan"),
        ({"shipments": [(1, 2)]}, r"shipments\[0\] must be \(pickup, delivery, amount\)"),
        ({"shipments": [(1, 4, 1)]}, r"the delivery of shipments\[0\] must be a node index"),
        ({"shipments": [(1, 2, -1)]}, r"the amount of shipments\[0\] must be finite and >= 0"),
        ({"shipments": [(1, 1, 1)]}, r"stop 1, which is already in shipments\[0\]"),
        ({"shipments": [(1, 2, 1), (3, 2, 1)]}, r"shipments\[1\] has stop 2, which is already"),
        ({"shipments": [(0, 2, 1)]}, "stop 0, which is a vehicle's start or end"),
        ({"shipments": np.broadcast_to([1, 2, 1], (10**12, 3))}, "already in shipments"),
        ({"skills": [{"a"}]}, "skills must have one entry per"),
        ({"skills": {1: {"a"}}}, "skills must be a list with a set for each node"),
        ({"skills": [(), (), [0.5], ()]}, "skills of stop 2 must be strings or integers"),
        ({"time_windows": [None, [], None, None]}, "time_windows of stop 1 must be"),
        ({"time_windows": [None, None, [(0, 1), (5, 4)], None]}, r"stop 2 .* got \(5, 4\)"),
        ({"time_windows": [None, [(0, 1)] * 65, None, None]}, "a list of 1 to 64 such windows"),
        ({"time_windows": [[(0, 1), (2, 9)], None, None, None]}, "several windows for stop 0"),
        (
            {"vehicles": [Vehicle(), Vehicle(time_window=(10, 12))], "time_windows": [(0, 9)] * 4},
            "vehicle 1 cannot depart before 10, but .* close at 9",
        ),
        (
            {"vehicles": [Vehicle(breaks=[(1, 2, 1)])], "time_windows": [(5, 9)] * 4},
            r"vehicle 0: the break \(1, 2, 1\) conflicts",
        ),
        (
            {"vehicles": [Vehicle(time_window=(8, 17))], "metric": "haversine"},
            "times need speed or durations",
        ),
    ],
)
def test_solve_vrp_contradictory_fleet_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        pf.solve_vrp(LINE, **arguments)
