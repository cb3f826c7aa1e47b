"""Examples of `solve_vrp` with `now`. `test_fleet_properties.py` has the random tests."""

import numpy as np
import pytest
from fleet_helpers import get_routes, solve_and_verify

import ptrnet_fast as pf
from ptrnet_fast import Vehicle

DEPARTED = "every suitable vehicle has departed"


def make_line(*positions):
    return [[position, 0] for position in positions]


def plan_three_stops(**arguments):
    """Return a plan that reaches stops 1, 2 and 3 at times 10, 20 and 30."""
    arguments = {"vehicles": [Vehicle(end=None)]} | arguments
    plan = pf.solve_vrp(make_line(0, 10, 20, 30), **arguments, initial=[[1, 2, 3]], effort=0)
    assert plan.arrivals[0].tolist() == [10, 20, 30]
    return plan


def test_solve_vrp_now_keeps_served_and_next_stop():
    plan = solve_and_verify(
        points=make_line(0, 10, 20, 30, 12),
        vehicles=[Vehicle(end=None)],
        initial=plan_three_stops(),
        now=11,
    )
    assert get_routes(plan) == [[1, 2, 4, 3]] and plan.arrivals[0].tolist() == [10, 20, 28, 46]


def test_solve_vrp_now_loads_new_demand_only_on_waiting_vehicle():
    arguments = {
        "points": make_line(0, 10, 20, 30, 25),
        "demands": 1,
        "initial": plan_three_stops(demands=1),
        "now": 5,
    }
    assert solve_and_verify(**arguments, vehicles=1, closed=False).unserved == {4: DEPARTED}
    plan = solve_and_verify(**arguments, closed=False)
    assert get_routes(plan) == [[1, 2, 3], [4]] and plan.departures.tolist() == [0, 5]


def test_solve_vrp_now_restarts_idle_open_route_at_now():
    arguments = {"vehicles": [Vehicle(end=None)], "initial": plan_three_stops(), "now": 100}
    assert solve_and_verify(points=make_line(0, 10, 20, 30), **arguments).makespan == 30
    plan = solve_and_verify(points=make_line(0, 10, 20, 30, 35), **arguments)
    assert plan.arrivals[0].tolist() == [10, 20, 30, 105]


def test_solve_vrp_now_gives_returning_vehicle_no_stop():
    previous = plan_three_stops(vehicles=1)
    points = make_line(0, 10, 20, 30, 5)
    plan = solve_and_verify(points=points, vehicles=1, initial=previous, now=31)
    assert plan.unserved == {4: DEPARTED} and plan.makespan == 60


def test_solve_vrp_now_counts_load_on_board():
    arguments = {"vehicles": [Vehicle(end=None, capacity=3)], "pickups": [0, 0, 1, 0, 0, 0]}
    previous = plan_three_stops(shipments=[(1, 3, 2)])
    points = make_line(0, 10, 20, 30, 22, 24)
    shipments = [(1, 3, 2), (4, 5, 1)]
    plan = solve_and_verify(
        points=points, **arguments, shipments=shipments, initial=previous, now=15
    )
    assert get_routes(plan) == [[1, 2, 3, 4, 5]]


def test_solve_vrp_now_counts_distance_and_duration_used():
    for vehicle in Vehicle(end=None, max_distance=39), Vehicle(end=None, max_duration=39):
        points = make_line(0, 10, 20, 30, 40)
        plan = solve_and_verify(
            points=points, vehicles=[vehicle], initial=plan_three_stops(), now=25
        )
        assert list(plan.unserved) == [4]


def test_solve_vrp_now_balance_accounts_for_complete_route():
    """The route of 60 is the longest whatever happens, so the new stops share one vehicle."""
    points = [*make_line(0, 10, 20, 30), [0, 5], [1, 5]]
    previous = plan_three_stops(vehicles=1)
    plan = solve_and_verify(
        points=points, vehicles=3, initial=previous, now=40, objective="balance"
    )
    assert sorted(map(len, plan.routes)) == [0, 2, 3]


def test_solve_vrp_now_remembers_undelivered_demand():
    arguments = {"points": make_line(0, 10, 20, 30), "demands": 1, "vehicles": 2, "closed": False}
    previous = plan_three_stops(demands=1)
    windows = [None, None, None, (0, 12)]
    plan = solve_and_verify(**arguments, time_windows=windows, initial=previous, now=5)
    assert plan.undelivered == {3: 0} and plan.loads[0] == 3
    plan = solve_and_verify(**arguments, initial=plan, now=15)
    assert get_routes(plan) == [[1, 2, 3], []] and not plan.undelivered


def test_solve_vrp_now_delays_next_stop_for_longer_travel_time():
    durations = np.abs(np.subtract.outer([0, 10, 20, 30], [0, 10, 20, 30]))
    durations[1, 2] = 17
    plan = solve_and_verify(
        points=make_line(0, 10, 20, 30),
        durations=durations,
        vehicles=[Vehicle(end=None)],
        initial=plan_three_stops(),
        now=12,
    )
    assert plan.arrivals[0].tolist() == [10, 27, 37]


def test_solve_vrp_now_adds_break_to_delayed_next_stop():
    arguments = {"points": make_line(0, 10), "vehicles": [Vehicle(end=None, breaks=[(4, 4, 3)])]}
    previous = pf.solve_vrp(**arguments)
    plan = solve_and_verify(**arguments, speed=0.5, initial=previous, now=1)
    assert previous.arrivals[0].tolist() == [13] and plan.arrivals[0].tolist() == [23]


def test_solve_vrp_now_treats_service_at_now_as_begun():
    arguments = {"points": make_line(0, 10, 20, 30, 12), "vehicles": [Vehicle(end=None)]}
    plan = solve_and_verify(**arguments, initial=plan_three_stops(), now=10)
    assert get_routes(plan) == [[1, 2, 4, 3]]


def test_solve_vrp_now_drops_shipment_whose_demand_is_on_returning_vehicle():
    arguments = {"points": make_line(0, 10, 20, 30, 40), "demands": [0, 1, 1, 1, 0], "vehicles": 2}
    previous = plan_three_stops(vehicles=1, demands=1)
    windows = [None, None, None, (0, 12), (0, 0)]
    plan = solve_and_verify(**arguments, time_windows=windows, initial=previous, now=15)
    plan = solve_and_verify(**arguments, shipments=[(3, 4, 1)], initial=plan, now=25)
    assert plan.unserved == {3: DEPARTED, 4: DEPARTED} and plan.undelivered == {3: 0}


def test_solve_vrp_now_skips_past_break_of_waiting_vehicle():
    vehicles = [Vehicle(breaks=[(2, 3, 5)])]
    previous = pf.solve_vrp(make_line(0), vehicles=vehicles)
    plan = solve_and_verify(points=make_line(0, 10), vehicles=vehicles, initial=previous, now=4)
    assert plan.breaks[0].tolist() == [2] and plan.departures.tolist() == [7]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"initial": None}, "now=15 needs the Plan in progress as initial, got NoneType"),
        ({"initial": [[1, 2, 3]]}, "needs the Plan in progress as initial, got list"),
        ({"now": np.inf}, "now must be a finite time, got inf"),
        ({"vehicles": [Vehicle(4, None)]}, "vehicle 0 of initial departed from node 0, not from 4"),
        ({"vehicles": [Vehicle(end=2)]}, "vehicle 0 of initial has a stop that is now a vehicle's"),
        ({"demands": 2, "capacity": 5}, "vehicle 0 of initial carries 6, more than its capacity"),
        ({"time_windows": [None, None, (0, 19), None, None]}, "next stop, stop 2, at 20"),
        ({"skills": [(), (), {"a"}, (), ()]}, "lacks the skills of its next stop, stop 2"),
        ({"shipments": [(3, 1, 1)]}, r"the delivery of shipments\[0\] without its pickup"),
        (
            {"shipments": [(1, 3, 1)], "time_windows": [None, None, None, (0, 25), None]},
            r"vehicle 0 of initial cannot deliver shipments\[0\]",
        ),
    ],
)
def test_solve_vrp_now_contradicting_initial_raises(arguments, message):
    defaults = {"vehicles": [Vehicle(end=None)], "initial": plan_three_stops(), "now": 15}
    with pytest.raises(ValueError, match=message):
        pf.solve_vrp(make_line(0, 10, 20, 30, 40), **defaults | arguments)


def test_solve_vrp_now_without_departed_vehicle_raises():
    points = make_line(0, 10, -10)
    previous = pf.solve_vrp(points, demands=1, capacity=1)
    with pytest.raises(ValueError, match=r"vehicle 1 of initial departed at 0, .* has only 1"):
        pf.solve_vrp(points, vehicles=1, initial=previous, now=5)
