"""VROOM's JSON formats, checked against the problem and against pyvroom."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from file_samples import FLEET_CSV, make_vroom_problem

import ptrnet_fast as pf


def solve_problem(problem, **options):
    Path("problem.json").write_text(json.dumps(problem))
    instance = pf.read_instance("problem.json", **options)
    pf.write_solution("solution.json", instance, pf.solve_vrp(instance))
    return json.loads(Path("solution.json").read_text())


def make_random_problem(seed):
    """Return a small problem with a random subset of the supported keys."""
    random = np.random.default_rng(seed)
    points = random.uniform(0, 1500, (9, 2))
    seconds = np.ceil(np.linalg.norm(points[:, None] - points, axis=2)) + random.integers(
        9, 12, (9, 9)
    )
    np.fill_diagonal(seconds, 0)
    matrices = {
        "durations": seconds.astype(int).tolist(),
        "distances": (seconds * 9).astype(int).tolist(),
    }
    shift_length = 4500 if seed % 2 else 9000
    origin = int(random.choice([0, 1_700_000_000]))

    def choose_keys(**values):
        return {key: value for key, value in values.items() if random.random() < 0.4}

    def make_task(index):
        opening = origin + int(random.integers(4000))
        windows = [[opening, opening + 1500], [opening + 3000, opening + 4000]]
        optional = choose_keys(service=200, setup=50, time_windows=windows[: random.integers(1, 3)])
        return {"id": 10 * index, "location_index": index, **optional}

    def make_load():
        return random.integers(0, 5, 2).tolist()

    jobs = [
        make_task(index) | choose_keys(delivery=make_load(), pickup=make_load(), skills=[7])
        for index in range(2, 7)
    ]
    shipment = {"pickup": make_task(7), "delivery": make_task(8), "amount": make_load()}
    pause = {"id": 1, "time_windows": [[origin + 2000, origin + 8900]], "service": 600}
    pause["time_windows"][0][1] -= int(random.choice([0, 5900]))
    vehicles = [
        {"id": 5 + index, "capacity": [9, 8], "time_window": [origin, origin + shift_length]}
        | [{"start_index": index}, {"end_index": 0}, {"start_index": index, "end_index": 0}][
            random.choice([0, 1, 2, 2])
        ]
        | choose_keys(skills=[7], breaks=[pause], max_tasks=4, max_travel_time=4000)
        | choose_keys(costs={"fixed": 500, "per_hour": 7200})
        for index in range(2)
    ]
    return {
        "vehicles": vehicles,
        "jobs": jobs,
        "shipments": [shipment],
        "matrices": {"car": matrices},
    }


def verify_solution(problem, solution):
    """Check each step against the problem, by the rules of VROOM's API document."""
    tasks = {("job", job["id"]): job for job in problem["jobs"]}
    for shipment in problem["shipments"]:
        for key in "pickup", "delivery":
            tasks[key, shipment[key]["id"]] = shipment[key] | {key: shipment["amount"]}
    durations = problem["matrices"]["car"]["durations"]
    visited = [(task["type"], task["id"]) for task in solution["unassigned"]]
    for route in solution["routes"]:
        (vehicle,) = [each for each in problem["vehicles"] if each["id"] == route["vehicle"]]
        steps = route["steps"]
        breaks = {("break", each["id"]): each for each in vehicle.get("breaks", [])}
        assert [step["id"] for step in steps if step["type"] == "break"] == [
            key[1] for key in breaks
        ]
        assert steps[-1]["arrival"] <= vehicle["time_window"][1]
        for step, following in pairwise(steps):
            busy = step["waiting_time"] + step["setup"] + step["service"]
            travel = following["duration"] - step["duration"]
            assert following["arrival"] == step["arrival"] + busy + travel
            change = tasks.get((following["type"], following.get("id")), {})
            expected = np.add(step["load"], change.get("pickup", 0)) - change.get("delivery", 0)
            assert following["load"] == expected.tolist()
        for step in steps:
            task = (tasks | breaks).get((step["type"], step.get("id")), {})
            start = step["arrival"] + step["waiting_time"]
            windows = task.get("time_windows", [vehicle["time_window"]])
            assert any(low <= start <= high for low, high in windows)
            assert (step["setup"], step["service"]) == (
                task.get("setup", 0),
                task.get("service", 0),
            )
            assert set(task.get("skills", [])) <= set(vehicle.get("skills", []))
            assert (np.array(step["load"]) <= vehicle["capacity"]).all() and min(step["load"]) >= 0
        served = [(step["type"], step.get("id")) for step in steps]
        served = [key for key in served if key in tasks]
        visited += served
        locations = [step["location_index"] for step in steps if step["type"] != "break"]
        travel = sum(durations[a][b] for a, b in pairwise(locations))
        costs = {"fixed": 0, "per_hour": 3600} | vehicle.get("costs", {})
        assert (route["duration"], route["distance"]) == (travel, 9 * travel)
        assert route["cost"] == costs["fixed"] + costs["per_hour"] * travel / 3600
        assert travel <= vehicle.get("max_travel_time", travel)
        assert len(served) <= vehicle.get("max_tasks", len(served))
    assert sorted(visited) == sorted(tasks)
    assert solution["summary"]["cost"] == sum(route["cost"] for route in solution["routes"])


@pytest.mark.parametrize("seed", [*range(18), 31, 37])
def test_write_solution_vroom_satisfies_problem(save_file, seed):
    problem = make_random_problem(seed)
    verify_solution(problem, solve_problem(problem))


def solve_with_pyvroom():
    vroom = pytest.importorskip("vroom")
    solution = vroom.Input.from_json("problem.json").solve(exploration_level=5, nb_threads=1)
    solution.to_json("pyvroom.json")
    return json.loads(Path("pyvroom.json").read_text())


def test_solve_vrp_vroom_problem_is_no_worse_than_pyvroom(save_file):
    equal_count = 0
    for seed in range(20):
        problem = make_random_problem(seed)
        ours = solve_problem(problem)
        theirs = solve_with_pyvroom()
        our_score, their_score = (
            (each["summary"]["unassigned"], each["summary"]["cost"]) for each in (ours, theirs)
        )
        assert our_score <= their_score, seed
        equal_count += our_score == their_score
    assert equal_count >= 15  # a lower cost on most problems would indicate a missing constraint


def test_write_solution_vroom_equals_pyvroom(save_file):
    ours = solve_problem(make_vroom_problem())
    theirs = solve_with_pyvroom()
    for record in theirs["summary"], *theirs["routes"], *theirs["routes"][0]["steps"]:
        for key in "amount", "job", "computing_times":  # deprecated, or a measurement
            record.pop(key, None)
    assert ours == theirs | {"generator": "ptrnet-fast"}


def test_cli_vroom_coordinates_need_speed(save_file, run_command):
    vehicle = {"id": 1, "start": [0, 0], "end": [0, 0], "time_window": [28800, 90000]}
    jobs = [{"id": 4, "location": [0, 1], "service": 600, "time_windows": [[0, 36900]]}]
    save_file(json.dumps({"vehicles": [vehicle], "jobs": jobs}), "p.json")
    assert "--speed" in run_command("solve p.json")[2]
    assert run_command("solve p.json --speed 49")[0] == 3
    assert run_command("solve p.json --speed 50 --output s.json")[0] == 0
    (route,) = json.loads(Path("s.json").read_text())["routes"]
    assert route["steps"][1]["location"] == [0, 1]
    assert route["distance"] == pytest.approx(222_390, abs=2)  # two degrees of latitude
    assert route["cost"] == route["duration"] == round(route["distance"] / 50 * 3.6)


@pytest.mark.parametrize(
    ("vehicle_keys", "cost"),
    [
        ({"costs": {"per_hour": 0, "per_km": 2000}, "max_distance": 9000}, 18000),
        ({"costs": {"per_hour": 7200, "per_km": 1000, "fixed": 7}}, 7 + 1800 + 9000),
        ({"speed_factor": 2}, 450),
    ],
)
def test_read_instance_vroom_cost_rates(save_file, vehicle_keys, cost):
    vehicle = {"id": 1, "start_index": 0, "end_index": 0} | vehicle_keys
    matrices = {"durations": [[0, 400], [500, 0]], "distances": [[0, 4000], [5000, 0]]}
    jobs = [{"id": 1, "location_index": 1}]
    problem = {"vehicles": [vehicle], "jobs": jobs, "matrices": {"car": matrices}}
    assert (
        solve_problem(problem)["summary"]["cost"] == cost == solve_with_pyvroom()["summary"]["cost"]
    )


def test_solve_vrp_vroom_priority_selects_job(save_file):
    jobs = [{"id": index, "location_index": index, "priority": index} for index in (1, 2)]
    vehicles = [{"id": 1, "start_index": 0, "max_tasks": 1}]
    matrix = [[0, 1, 9], [0, 0, 9], [0, 0, 0]]
    solution = solve_problem({"vehicles": vehicles, "jobs": jobs, "matrix": matrix})
    assert solution["unassigned"] == [{"type": "job", "id": 1, "location_index": 1}]
    assert (solution["summary"]["priority"], solution["summary"]["cost"]) == (2, 9)


@pytest.mark.parametrize(
    ("collection", "changes", "message"),
    [
        ("jobs", {"service_per_type": {"a": 1}}, r"jobs\[0\]: the key 'service_per_type'"),
        ("jobs", {"time_window": [0, 9]}, "the key 'time_window' is not supported"),
        ("jobs", {"id": 2}, "job 2 appears twice"),
        ("jobs", {"location_index": 5}, "job 1: a location index must be 0 to 4, got 5"),
        ("jobs", {"delivery": [1]}, "job 1: 'delivery' must have 2 entries"),
        ("jobs", {"service": "60"}, "job 1: 'service' must be a number"),
        ("jobs", {"setup": 9, "location_index": 2}, "job 1: 'setup' is supported only"),
        ("vehicles", {"steps": []}, "the key 'steps'"),
        ("vehicles", {"max_distance": 9}, "vehicle 7: 'max_distance' is supported only"),
        ("vehicles", {"costs": {"per_task_hour": 9}}, "the key 'per_task_hour'"),
        ("vehicles", {"breaks": [{"id": 1, "max_load": [0, 0]}]}, "the key 'max_load'"),
        ("vehicles", {"profile": "bike"}, r"matrices\['bike'\]"),
    ],
    ids=range(12),
)
def test_read_instance_vroom_invalid_or_unsupported_key_raises(
    read_contents, collection, changes, message
):
    problem = make_vroom_problem()
    problem[collection][0] |= changes
    with pytest.raises(ValueError, match=message):
        read_contents(json.dumps(problem))


def test_read_instance_vroom_ignored_key(read_contents):
    problem = make_vroom_problem() | {"options": {"g": True}}
    assert len(read_contents(json.dumps(problem), ignore="options")) == 5


def test_cli_table_plan_as_vroom_solution(save_file, run_command):
    save_file(FLEET_CSV)
    assert run_command("solve cities.csv --capacity 7 --speed 60 --output o.json")[0] == 0
    routes = json.loads(Path("o.json").read_text())["routes"]
    (step,) = [step for route in routes for step in route["steps"] if step.get("id") == 3]
    assert (step["description"], step["duration"]) == ("Garage", 1800)
    assert step["arrival"] + step["waiting_time"] == 13 * 3600
