"""Plan quality at a fixed effort, on kinds of instance that have their own search settings."""

import numpy as np
import pytest
from fleet_helpers import solve_and_verify

import ptrnet_fast as pf


def make_overloaded_arguments(client_count):
    """Return windows that each cover a tenth of a day that is too short for one vehicle."""
    rng = np.random.default_rng(11)
    earliest = 1500 + 10 * client_count * rng.random(client_count + 1)
    windows = np.column_stack([earliest, earliest + client_count])
    windows[0] = 0, np.inf
    return {"points": 1000 * rng.random((client_count + 1, 2)), "time_windows": windows}


def count_served(plan):
    return sum(map(len, plan.routes))


@pytest.mark.parametrize(("vehicle_count", "min_served_count"), [(1, 650), (3, 1800)])
def test_solve_vrp_first_plan_sweeps_overloaded_routes(vehicle_count, min_served_count):
    plan = solve_and_verify(**make_overloaded_arguments(3000), vehicles=vehicle_count, effort=0)
    assert count_served(plan) > min_served_count


def test_solve_vrp_sweep_on_a_matrix_matches_coordinates():
    arguments = make_overloaded_arguments(1000) | {"vehicles": 2, "effort": 0}
    expected_count = count_served(pf.solve_vrp(**arguments))
    points = arguments.pop("points")
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    plan = solve_and_verify(**arguments, distances=distances)
    assert count_served(plan) == pytest.approx(expected_count, rel=0.03)


@pytest.mark.parametrize(
    "limits",
    [
        {"capacity": 300},
        {"max_distance": 12_000},
        {"max_duration": 12_000},
        {"breaks": [(5000, 5100, 3000)]},
        {"skills": {"cold"}, "end": None},
    ],
    ids=lambda limits: next(iter(limits)),
)
def test_solve_vrp_sweep_respects_vehicle_limits(limits):
    arguments = make_overloaded_arguments(2000)
    arguments["skills"] = [{"cold"} if node % 5 == 4 else set() for node in range(2001)]
    vehicles = [pf.Vehicle(**{"capacity": 2000} | limits)]
    plan = solve_and_verify(**arguments, vehicles=vehicles, demands=1, effort=0)
    assert count_served(plan) > 170


def make_shipment_arguments(seed):
    return {
        "points": np.random.default_rng(seed).random((121, 2)),
        "vehicles": [pf.Vehicle(capacity=8, time_window=(0, 9))] * 4,
        "shipments": [(node, node + 1, 1) for node in range(1, 121, 2)],
    }


def test_solve_vrp_shipments_without_windows_converge():
    costs = [solve_and_verify(**make_shipment_arguments(seed)).cost for seed in range(4)]
    assert np.mean(costs) < 14.2


def test_solve_vrp_long_route_with_shipments_improves_within_capacity():
    plan = solve_and_verify(
        points=np.random.default_rng(0).random((1001, 2)),
        vehicles=[pf.Vehicle(capacity=3)],
        shipments=[(node, node + 1, 1) for node in range(1, 1001, 2)],
    )
    assert not plan.unserved and plan.cost < 175
