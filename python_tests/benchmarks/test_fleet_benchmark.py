"""The fleet benchmarks run and evaluate plans correctly. No time is asserted."""

import importlib.util
import json
import math
import sys
from dataclasses import replace

import fleet
import fleet_cases
import fleet_scenarios
import fleet_solvers
import fleet_stress
import numpy as np
import pytest

import ptrnet_fast as pf

SQUARE = """NAME : square
TYPE : CVRP
DIMENSION : 4
EDGE_WEIGHT_TYPE : EUC_2D
CAPACITY : 2
NODE_COORD_SECTION
1 0 0
2 0 30
3 40 30
4 40 0
DEMAND_SECTION
1 0
2 1
3 1
4 1
DEPOT_SECTION
1
-1
EOF
"""


@pytest.fixture
def square_path(tmp_path):
    (tmp_path / "square.vrp").write_text(SQUARE)
    (tmp_path / "square.sol").write_text("Route #1: 1\nRoute #2: 2 3\nCost 180\n")
    return tmp_path / "square.vrp"


def test_fleet_main_reports_every_solver(monkeypatch, square_path, capsys):
    options = "--instances . --families x --budgets 0.1 --short-budgets 0.01 --long-budgets"
    monkeypatch.chdir(square_path.parent)
    monkeypatch.setattr(sys, "argv", f"fleet.py {options} --json o --plot o.png".split())
    fleet.main()
    runs = json.loads((square_path.parent / "o").read_text())
    peers = [name for name, package in fleet.PEERS.items() if importlib.util.find_spec(package)]
    assert {run["solver"]: run["cost"] for run in runs} == dict.fromkeys([fleet.OURS, *peers], 180)
    assert "square" in capsys.readouterr().out and (square_path.parent / "o.png").exists()


def test_compute_cost_is_infinite_unless_feasible_and_complete(square_path):
    case = fleet_cases.read_case(square_path)
    assert case.compute_cost([[1], [], [2, 3]]) == case.best_known == 180
    for routes in [[1, 2, 3]], [[1, 2]], None:
        assert case.compute_cost(routes) == math.inf
    short_shift = (replace(case.vehicles[0], max_duration=119),)
    for changes in [
        {"shipments": ((3, 2, 0),)},
        {"skills": (frozenset({1}),) * 4},
        {"windows": np.tile([0, 119], (4, 1))},
        {"windows": np.tile([0, 999], (4, 1)), "vehicles": short_shift},
    ]:
        assert replace(case, **changes).compute_cost([[1], [2, 3]]) == math.inf


def test_make_town_has_asymmetric_distances_and_binding_windows():
    case = fleet_cases.make_town(20, 2, has_windows=True, seed=0)
    assert not np.array_equal(case.distances, case.distances.T) and case.distances.max() < 10**5
    routes = [route.tolist() for route in pf.solve_vrp(**case.make_arguments()).routes]
    assert case.compute_cost(routes) < math.inf
    assert case.compute_cost([route[::-1] for route in routes]) == math.inf


def test_format_speedup_interpolates_between_budgets():
    curve = [fleet.Point(0, seconds, gap, 0, 0, 1) for seconds, gap in [(0.01, 3), (1, 1)]]
    assert fleet.format_speedup(curve, fleet.Point(0, 4, 2, 0, 0, 1)) == "40x"
    assert fleet.format_speedup(curve, fleet.Point(0, 4, 0.5, 0, 0, 1)) == "not reached"


def test_fleet_scenarios_main_reports_every_scenario(monkeypatch, capsys):
    pytest.importorskip("vroom")
    options = "--instances 1 --orders 30 --vroom-levels 0 --reference-time 0.005 --sizes 40"
    monkeypatch.setattr(sys, "argv", f"fleet_scenarios.py {options} --kinds everything".split())
    fleet_scenarios.main()
    output = capsys.readouterr().out
    assert "solve_vrp in 1/50" in output and "20 re-plans" in output and "everything" in output


@pytest.mark.parametrize("fleet_name", ["costs", "depots"])
def test_run_vroom_level_models_shipments_and_vehicles(fleet_name):
    pytest.importorskip("vroom")
    case = fleet_stress.make_case(fleet_stress.Family("uniform", fleet_name, "shipments", 6), 0)
    _, routes = fleet_solvers.run_vroom_level(case, 5)
    assert case.compute_cost(routes) == pf.solve_vrp(**case.make_arguments()).cost


def test_measure_gap_default_call_is_close_to_pyvrp():
    pytest.importorskip("pyvrp")
    gaps = {}
    for family in fleet_stress.sample_families(12, [10, 40], seed=0):
        case = fleet_stress.make_case(family, 0)
        reference = fleet_stress.compute_reference(case, 200)
        gaps[family] = fleet_stress.measure_gap(case, reference)
    assert np.mean(list(gaps.values())) <= 1.5, gaps
