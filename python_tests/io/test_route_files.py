"""Route tables, maps and plots, and their round trips."""

import csv
import errno
import io
import json
import os
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import gpxpy
import numpy as np
import pytest
from file_helpers import DEGREES, TOWNS, make_town_table, read_csv_rows

import ptrnet_fast as pf
from ptrnet_fast.base.atomic import open_atomic
from ptrnet_fast.io.overwrite import is_replaceable
from ptrnet_fast.solving.instance import COORDINATE_COUNTS

SPECIAL_TEXTS = [
    "=1+1",
    "'=1",
    "@x",
    "-5",
    "+47 1",
    "007",
    'a "b"',
    "a,b;c",
    "two\nlines",
    "#N/A",
    "Total",
]
SPECIAL_TEXTS += ["<b>&amp;", "東京", "$\\bad$", "x", "1,5", "", "it's", "# note"]


def test_write_solution_csv_has_verbatim_columns_and_legs(read_contents):
    instance = read_contents(
        "Customer;zip;x;y;stop\nBakery;00123;0;0;=A1\nFlorist;0456;3,0;4;b\nGarage;7;3;0;c\n"
    )
    pf.write_solution("o.csv", instance, pf.solve(instance, start=0, end=1, closed=False))
    assert Path("o.csv").read_text("utf-8-sig").splitlines() == [
        "stop,index,name,x,y,Customer,zip,x (input),stop (input),leg,running_distance",
        "1,0,Bakery,0.0,0,Bakery,00123,0,'=A1,3,0",
        "2,2,Garage,3.0,0,Garage,7,3,c,4,3",
        '3,1,Florist,3.0,4,Florist,0456,"3,0",b,,7',
    ]
    pf.write_solution("o.csv", instance, pf.solve(instance))
    assert sum(float(row["leg"]) for row in read_csv_rows("o.csv")) == 12


def test_write_solution_geo_as_decimal_degrees(save_file):
    instance = pf.Instance(points=[[47.30, -8.45], [-0.15, 170.06]], metric="geo")
    pf.write_solution("o.csv", instance, pf.solve(instance))
    assert [(row["lat"], row["lon"]) for row in read_csv_rows("o.csv")] == [
        ("47.5", "-8.75"),
        ("-0.25", "170.1"),
    ]
    assert pf.read_instance("o.csv").points.tolist() == instance.points.tolist()


def make_random_instance(random, read_contents):
    """Return an instance built in Python, or read from a table with special characters."""
    metric = random.choice(list(COORDINATE_COUNTS)[:-1])
    size = random.integers(1, 14)
    metric = random.choice([metric, "haversine", "geo"], p=[0.6, 0.3, 0.1])
    points = np.round(
        random.uniform(-89, 89, (size, random.choice(COORDINATE_COUNTS[metric]))),
        random.integers(9),
    )
    names = random.choice(SPECIAL_TEXTS, size).tolist()
    if random.random() < 0.5:
        return pf.Instance(points=points, metric=metric, names=tuple(names) if any(names) else None)
    axes = ["lat", "lon"] if metric in ("geo", "haversine") else list("xyz"[: points.shape[1]])
    extra_names = random.choice(
        ["stop", "index", "leg", "metric", "=h", "load", "vehicle"], 3, replace=False
    )
    cells = random.choice(SPECIAL_TEXTS, (size, 3)).tolist()
    text = io.StringIO()
    writer = csv.writer(text, delimiter=random.choice(list(",;\t")), quoting=csv.QUOTE_ALL)
    writer.writerow(["name", *axes, *extra_names])
    writer.writerows(
        [f"n{n}", *(f"{x:.8f}" for x in p), *c]
        for n, p, c in zip(names, points, cells, strict=True)
    )
    return read_contents(text.getvalue(), metric=metric)


@pytest.mark.parametrize("suffix", [".csv", ".geojson", ".gpx"])
def test_write_solution_round_trips(read_contents, suffix):
    for seed in range(60):
        random = np.random.default_rng(seed)
        instance = make_random_instance(random, read_contents)
        if suffix != ".csv" and instance.metric not in ("geo", "haversine"):
            continue
        for _ in range(2):  # the second pass writes the restored instance
            solution = pf.solve(instance, closed=random.random() < 0.5, effort=0)
            pf.write_solution(f"o{suffix}", instance, solution)
            restored = pf.read_instance(f"o{suffix}")
            order = solution.tour
            assert restored.metric == instance.metric, seed
            assert restored.length_of(range(len(restored)), solution.closed) == pytest.approx(
                solution.length
            )
            if instance.metric != "geo":  # where 1.70 and 2.10 are the same coordinate
                assert np.array_equal(restored.points, instance.points[order]), seed
            if instance.names and suffix != ".gpx":
                assert restored.names == tuple(instance.names[city] for city in order), seed
            if getattr(instance, "source", None) and suffix != ".gpx" and instance.metric != "geo":
                restored_columns = [cells for _, cells in restored.source.columns]
                for name, cells in instance.source.columns:
                    is_number = suffix == ".geojson" and name in ("lat", "lon")
                    assert is_number or [cells[city] for city in order] in restored_columns, seed
            instance = restored


def test_write_solution_csv_escapes_formulas(save_file):
    instance = pf.Instance(
        points=np.arange(2 * len(SPECIAL_TEXTS)).reshape(-1, 2), names=tuple(SPECIAL_TEXTS)
    )
    pf.write_solution("o.csv", instance, pf.solve(instance))
    formulas = [
        row["name"] for row in read_csv_rows("o.csv") if row["name"].startswith(tuple("=+-@"))
    ]
    assert formulas == ["-5"]


def test_write_solution_batch_round_trips(save_file):
    instances = [pf.Instance(points=np.random.default_rng(n).random((n, 2))) for n in (3, 5)]
    solutions = pf.solve(instances)
    pf.write_solution("o.csv", instances, solutions)
    restored = pf.read_instance("o.csv")
    assert [each.length_of(range(len(each))) for each in restored] == pytest.approx(
        [s.length for s in solutions]
    )


def test_write_solution_maps_have_stops_and_return_leg(read_contents):
    instance = read_contents(make_town_table("name,lat,lon,zip", "{name},{lat},{lon},<01>\x01"))
    solution = pf.solve(instance, start=1)
    path = [DEGREES[city] for city in [*solution.tour, 1]]
    pf.write_solution("o.geojson", instance, solution)
    line, *points = json.loads(Path("o.geojson").read_text())["features"]
    assert line["geometry"] == {"type": "LineString", "coordinates": [p[::-1] for p in path]}
    assert [point["properties"]["name"] for point in points] == [TOWNS[i] for i in solution.tour]

    pf.write_solution("o.gpx", instance, solution)
    document = gpxpy.parse(Path("o.gpx").read_text())
    assert [[p.latitude, p.longitude] for p in document.routes[0].points] == path
    assert "zip: <01>" in document.waypoints[0].description
    with pytest.raises(ValueError, match="a map needs latitudes"):
        pf.write_solution("o.gpx", pf.Instance(points=DEGREES), pf.solve(DEGREES))


def test_write_solution_geojson_splits_line_at_antimeridian(save_file):
    instance = pf.Instance(points=[[0, 170], [10, 190]], metric="haversine")
    pf.write_solution("o.geojson", instance, pf.solve(instance, closed=False, start=0))
    line = json.loads(Path("o.geojson").read_text())["features"][0]["geometry"]
    assert line["coordinates"] == [[[170, 0], [180, 5]], [[-180, 5], [-170, 10]]]


def test_plot_tour_shows_start_direction_and_labels(save_file):
    points = [[0, 0], [4, 0], [4, 3]]
    instance = pf.Instance(points=points, names=(r"$\bad$", "b\x01", "c"), title=r"$\worse$")
    solution = pf.solve(instance, closed=False, start=2)
    greedy, solved = pf.plot_tour(instance, solution, "o.svg", greedy=True).axes
    assert len(greedy.lines[0].get_xydata()) == 4
    assert [line.get_xydata().tolist() for line in solved.lines] == [points[::-1], [[4, 3]]]
    arrows = [np.subtract(text.xy, text.xyann) for text in solved.texts if text.arrow_patch]
    assert np.sign(arrows).tolist() == [[0, -1], [-1, 0]]
    assert [text.get_text() for text in solved.texts[2:]] == [r"3. $\bad$", "2. b ", "1. c"]
    assert ElementTree.parse("o.svg").getroot().tag.endswith("svg")
    with pytest.raises(ValueError, match="each of the 3 cities once"):
        pf.plot_tour(points, [0, 1, 3])


def test_files_benchmark_reports_each_size_and_format(capsys):
    import files

    files.main(["--sizes", "50", "--matrix-size", "5", "--rounds", "1"])
    rows = [line for line in capsys.readouterr().out.splitlines() if "stops" in line]
    assert len(rows) == 8 and all(float(row.split()[-1].replace(",", "")) > 0 for row in rows)


def test_cli_read_only_output_raises(save_file, run_command):
    save_file("x,y\n0,0\n1,1\n")
    Path(save_file("original", "o.csv")).chmod(0o444)
    assert (
        "cannot write o.csv: it is read-only" in run_command("solve cities.csv --output o.csv")[2]
    )
    assert Path("o.csv").read_text() == "original"


def test_open_atomic_failure_names_path_and_keeps_file(save_file):
    save_file("original", "o.csv")
    with pytest.raises(OSError, match=r"No space .*: 'o\.csv'$"), open_atomic("o.csv"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("o.csv", "original")]


def test_write_solution_gpx_longitude_is_below_180(save_file):
    instance = pf.Instance(points=[[0, 180], [1, -180], [2, 179]], metric="haversine")
    pf.write_solution("o.gpx", instance, pf.solve(instance))
    document = gpxpy.parse(Path("o.gpx").read_text())
    points = document.waypoints + document.routes[0].points
    assert {point.longitude for point in points} == {-180, 179}


def test_write_solution_of_another_instance_raises(save_file):
    with pytest.raises(ValueError, match="instance's 4 stops once, got 3 visits"):
        pf.write_solution("o.csv", pf.Instance(points=DEGREES), pf.solve(DEGREES[:3]))


def test_is_replaceable_finds_marker_at_end_of_large_sol_file(save_file):
    instance = pf.FleetInstance(points=np.random.default_rng(0).random((15_000, 2)), vehicles=1)
    plan = pf.solve_vrp(instance.points[:2], vehicles=1)
    pf.write_solution("o.sol", instance, replace(plan, routes=[np.arange(1, len(instance))]))
    assert Path("o.sol").stat().st_size > 2**16 and is_replaceable(Path("o.sol"))
