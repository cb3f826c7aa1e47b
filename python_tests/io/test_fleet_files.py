"""Fleet problems in benchmark formats, and plans as output files."""

import json
from math import inf
from pathlib import Path

import gpxpy
import numpy as np
import pytest
import vrplib
from file_helpers import make_town_table, read_csv_rows
from file_samples import (
    CORDEAU,
    FLEET_CSV,
    LI_LIM,
    SOLOMON,
    VRPLIB,
    VRPLIB_WINDOWS,
    make_explicit_tsplib,
)

import ptrnet_fast as pf


def test_read_instance_vrplib_orders_sections_by_node_number(read_contents):
    instance = read_contents(VRPLIB.lower().replace("\n", "\r\n"), "a.vrp")
    assert (instance.demands.tolist(), instance.capacity, instance.depot) == ([0, 6, 7, 8], 10, 0)
    assert pf.solve_vrp(instance).length == 30
    assert read_contents(VRPLIB.replace("SECTION\n1\n-1", "SECTION\n3\n-1")).depot == 2


def test_read_instance_vrplib_time_windows_disable_rounding(read_contents):
    text = VRPLIB.replace("DEPOT_SECTION", VRPLIB_WINDOWS).replace(
        "CAPACITY", "VEHICLES: 3\nSERVICE_TIME: 2\nCAPACITY"
    )
    instance = read_contents(text)
    assert (instance.metric, instance.vehicles) == ("euclidean", 3)
    assert (instance.time_windows[1].tolist(), instance.service_times.tolist()) == (
        [5, 20],
        [0, 2, 2, 2],
    )
    assert read_contents(text, metric="euc_2d").metric == "euc_2d"


def test_read_instance_vrplib_triangular_matrix_and_capacity_section(read_contents):
    header, _, rest = VRPLIB.replace("CAPACITY : 10\n", "VEHICLES_MAX_DURATION : 50\n").partition(
        "EUC_2D"
    )
    matrix = "EXPLICIT\nEDGE_WEIGHT_FORMAT: UPPER_ROW\nEDGE_WEIGHT_SECTION\n1 2\n3 4 5 6\n"
    instance = read_contents(
        f"{header}{matrix}CAPACITY_SECTION\n1 8\n2 13\n{rest[rest.index('DEMAND') :]}"
    )
    assert (instance.distances[3].tolist(), instance.capacity.tolist()) == ([3, 5, 6, 0], [8, 13])
    assert instance.max_duration == 50


def test_read_instance_solomon(read_contents):
    instance = read_contents(SOLOMON, "t1.txt")
    assert (instance.title, instance.vehicles, instance.capacity) == ("T1", 2, 10)
    assert (instance.points[1].tolist(), instance.time_windows[1].tolist()) == ([3, 4], [5, 20])
    assert (instance.demands[1], instance.service_times[1]) == (6, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VRPLIB.replace("3 7", "3 7x"), "line 14: .*7x"),
        (VRPLIB.replace("3 7\n", ""), "line 12: DEMAND_SECTION must list each of 4"),
        (VRPLIB.replace(": 10", ": ten"), "line 5"),
        (VRPLIB.replace("1\n-1", "1\n2\n-1"), "line 17: .* one depot"),
        (VRPLIB.replace("CVRP", "VRPB"), "line 3: TYPE VRPB"),
        (VRPLIB.replace("DEPOT", "BACKHAUL"), "line 17: BACKHAUL_SECTION is not supported"),
        (VRPLIB.replace("CAPACITY", "VEHICLES_MAX_RELOADS"), "line 5: VEHICLES_MAX_RELOADS"),
        (SOLOMON.replace("2         10", "2"), "six header lines"),
        (SOLOMON.replace(" 4 ", " "), "line 11: expected"),
    ],
    ids=range(9),
)
def test_read_instance_invalid_benchmark_file_raises_with_line(read_contents, text, message):
    with pytest.raises(ValueError, match=message):
        read_contents(text)


def test_cli_sol_output_matches_vrplib_and_serves_as_initial(save_file, run_command):
    save_file(VRPLIB, "a.vrp")
    status, out, _ = run_command("solve a.vrp --json --output a.sol")
    result = json.loads(out)
    assert (status, sorted(result["routes"]), result["unserved"]) == (0, [[1], [2], [3]], {})
    assert vrplib.read_solution("a.sol") == {"routes": result["routes"], "cost": 30}
    save_file("Route #1: 3\nRoute #2: 1\nRoute #3: 2\n", "a.sol")
    assert json.loads(run_command("solve a.vrp --json --initial a.sol")[1])["routes"] == [
        [3],
        [1],
        [2],
    ]


def test_write_solution_sol_preserves_vehicle_order(save_file):
    instance = pf.FleetInstance(points=[[0, 0], [1, 1]], demands=5, capacity=[1, 9, 1])
    pf.write_solution("o.sol", instance, pf.solve_vrp(instance))
    assert [stops.tolist() for stops in pf.read_routes("o.sol", instance)] == [[], [1]]


def test_cli_plan_csv_has_times_and_loads_and_round_trips(save_file, run_command):
    save_file(FLEET_CSV)
    status, _, err = run_command("solve cities.csv --capacity 7 --speed 60 --output o.csv")
    assert status == 0 and "the depot is stop 1 ('Depot')" in err and "taken as minutes" in err
    rows = {row["name"]: row for row in read_csv_rows("o.csv")}
    assert rows["Bakery"]["vehicle"] == rows["Florist"]["vehicle"] != rows["Garage"]["vehicle"]
    garage = [rows["Garage"][key] for key in ("stop", "arrival", "load", "leg", "running_distance")]
    assert garage == ["1", "13:00", "0", "30", "30"]
    assert [row["load"] for row in read_csv_rows("o.csv") if row["stop"] == "0"] == ["7", "7"]

    original, restored = pf.read_instance("cities.csv"), pf.read_instance("o.csv")
    for field in "points", "names", "demands", "time_windows", "service_times", "depot":
        assert np.array_equal(getattr(restored, field), getattr(original, field))
    assert json.loads(run_command("solve o.csv --speed 60 --json")[1])["length"] == 180


def test_write_solution_plan_csv_round_trips(save_file):
    for seed in range(30):
        random = np.random.default_rng(seed)
        size = int(random.integers(2, 12))
        instance = pf.FleetInstance(
            points=random.uniform(-50, 50, (size, 2)),
            metric=random.choice(["euclidean", "euc_2d"]),
            depot=random.integers(size),
            vehicles=2,
            capacity=10,
            demands=random.uniform(0, 6, size),
            time_windows=[[random.uniform(0, 50), random.choice([300, inf])] for _ in range(size)],
            service_times=random.random(size),
        )
        pf.write_solution("o.csv", instance, pf.solve_vrp(instance, effort=0, closed=seed % 2))
        restored = pf.read_instance("o.csv")
        for field in (
            "points",
            "metric",
            "depot",
            "capacity",
            "demands",
            "time_windows",
            "service_times",
        ):
            assert np.array_equal(getattr(restored, field), getattr(instance, field)), (seed, field)


def test_cli_unserved_stops_exit_after_writing_plan(save_file, run_command):
    save_file(FLEET_CSV)
    status, out, err = run_command("solve cities.csv --capacity 5 --speed 60 --json --output o.csv")
    assert (status, json.loads(out)["unserved"]) == (3, {"3": "too heavy for any vehicle"})
    assert "1 stop left unserved: stop 3 ('Garage'): too heavy" in err
    assert [read_csv_rows("o.csv")[-1][key] for key in ("vehicle", "name")] == ["", "Garage"]


def test_cli_clock_times_need_durations_or_speed(save_file, run_command):
    save_file("name,earliest,latest\nDepot,8:00,\nMill,,8:45\n")
    save_file(json.dumps({"code": "Ok", "durations": [[0, 1800], [600, 0]]}), "m.json")
    assert run_command("solve cities.csv --matrix m.json --vehicles 1 --output o.csv")[0] == 0
    assert [row["arrival"] for row in read_csv_rows("o.csv")] == ["08:00", "08:30"]
    assert "pass --speed" in run_command(f"solve {save_file(FLEET_CSV)} --vehicles 2")[2]


def test_write_solution_and_plot_tour_colour_each_route(read_contents):
    instance = read_contents(
        make_town_table("name,lat,lon,demand", "{name},{lat},{lon},1"), depot=0
    )
    plan = pf.solve_vrp(instance, vehicles=2, capacity=1)
    pf.write_solution("o.geojson", instance, plan)
    features = json.loads(Path("o.geojson").read_text())["features"]
    assert len({feature["properties"]["stroke"] for feature in features[:2]}) == 2
    assert pf.read_instance("o.geojson").demands.tolist() == [1] * 4
    pf.write_solution("o.gpx", instance, plan)
    routes = gpxpy.parse(Path("o.gpx").read_text()).routes
    assert [(route.name, len(route.points)) for route in routes] == [
        ("Vehicle 1", 3),
        ("Vehicle 2", 3),
    ]
    lines = pf.plot_tour(instance, plan).axes[0].lines
    assert [line.get_label() for line in lines] == ["vehicle 1", "vehicle 2", "depot", "unserved"]
    assert lines[0].get_color() != lines[1].get_color()


def test_read_instance_solomon_keeps_fractions(read_contents):
    assert read_contents(SOLOMON.replace(" 4 ", " 4.5 ")).points[1].tolist() == [3, 4.5]


def test_read_instance_depot_overrides_file(read_contents):
    assert read_contents(VRPLIB, depot=2).depot == 2
    assert read_contents("0,1\n1,0\n", metric="explicit", depot=1).depot == 1


def test_solve_vrp_clock_times_without_speed_raises(read_contents):
    instance = read_contents(FLEET_CSV)
    with pytest.raises(ValueError, match="pass speed= as the distance per hour"):
        pf.solve_vrp(instance)
    assert not pf.solve_vrp(instance, speed=60).unserved


def test_read_routes_stop_out_of_range_raises(read_contents, save_file):
    with pytest.raises(ValueError, match="route 2 must list stops from 0 to 3, got '4'"):
        pf.read_routes(save_file("Route #1: 1\nRoute #2: 4\n", "a.sol"), read_contents(VRPLIB))


def test_read_instance_npz_fleet_batch(save_file):
    locations = [[[3, 0], [3, 4]], [[0, 1], [0, 2]]]
    arrays = {"depot": np.zeros((2, 2)), "locs": locations, "demand": [[2, 2], [3, 1]]}
    np.savez("a.npz", **arrays, capacity=[4, 3])
    instances = pf.read_instance("a.npz")
    assert instances[1].demands.tolist() == [0, 3, 1]
    assert [plan.length for plan in pf.solve_vrp(instances)] == [12, 6]

    np.savez("a.npz", **arrays, capacity=4, time_windows=[[[9, 20], [0, 5]]] * 2)
    assert pf.solve_vrp(pf.read_instance("a.npz")[0]).routes[0].tolist() == [2, 1]


def test_read_instance_npz_normalised_demands_fill_the_vehicle(save_file):
    demands = np.float32([0, *[0.1] * 10])
    np.savez("a.npz", locs=[[0, 0]] + [[1, 0]] * 10, demand=demands, capacity=1.0)
    assert demands.sum(dtype=np.float64) > 1
    assert pf.solve_vrp(pf.read_instance("a.npz")).length == 2


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"demand": [0, 1, 1], "demand_backhaul": [0, 1, 1]}, "'demand_backhaul' may hold"),
        ({"prize": [1, 1, 1], "max_length": 4}, "'prize', 'max_length' may hold"),
        ({"demand": [1, 1, 1]}, "demands.0. must be 0 for the depot"),
    ],
)
def test_read_instance_npz_unused_constraint_raises(save_file, arrays, message):
    np.savez("a.npz", locs=np.eye(3)[:, :2], **arrays)
    with pytest.raises(ValueError, match=message):
        pf.read_instance("a.npz")
    assert len(pf.read_instance("a.npz", ignore=list(arrays))) == 3


def test_read_instance_li_lim(read_contents):
    instance = read_contents(LI_LIM, "lc.txt")
    assert (instance.shipments, instance.vehicles, instance.capacity) == (((2, 1, 6),), 2, 10)
    plan = pf.solve_vrp(instance)
    assert (plan.length, plan.arrivals[0].tolist()) == (12, [7, 12])
    with pytest.raises(ValueError, match="line 3: node 1 must pair with one node"):
        read_contents(LI_LIM.replace("-6", "-5"))


def test_read_instance_cordeau(read_contents):
    instance = read_contents(CORDEAU, "pr.txt")
    assert instance.vehicles == (pf.Vehicle(2, 2, 9, max_duration=30), pf.Vehicle(3, 3, 9))
    plan = pf.solve_vrp(instance)
    assert (plan.lengths.tolist(), plan.finishes.tolist()) == ([2, 4], [7, 6])
    with pytest.raises(ValueError, match=r"Cordeau's format .* got 5 \(PVRPTW\)"):
        read_contents("5" + CORDEAU[1:])


def test_read_instance_ignore_drops_known_vrplib_keyword(read_contents):
    assert read_contents(VRPLIB, ignore="CAPACITY").capacity is None


def test_write_solution_sol_cost_includes_vehicle_costs(save_file):
    instance = pf.FleetInstance(points=[[0, 0], [3, 4]], vehicles=[pf.Vehicle(fixed_cost=7)])
    pf.write_solution("o.sol", instance, pf.solve_vrp(instance))
    assert vrplib.read_solution("o.sol")["cost"] == 17


def test_cli_zero_triangle_needs_symmetric_option(save_file, run_command):
    np.save("m.npy", [[0, 0, 0], [5, 0, 0], [9, 7, 0]])
    save_file(make_explicit_tsplib("FULL_MATRIX", "0 0 0 0 5 0 0 0 9 7 0 0 9 9 4 0"), "m.tsp")
    for name, length in ("m.npy", 12), ("m.tsp", 16):
        assert "--symmetric" in run_command(f"solve {name} --open")[2]
        assert run_command(f"solve {name} --open --symmetric")[1].startswith(f"length: {length} ")
        assert run_command(f"solve {name} --open --no-symmetric")[1].startswith("length: 0 ")
