"""Matrices and edge lists, on their own and joined with a list of stops."""

import json
import re
from math import inf

import numpy as np
import pytest
from file_helpers import DEGREES, make_town_table, read_csv_rows

import ptrnet_fast as pf

MATRIX = [[0, 12, 30, 21], [12, 0, 17, 26], [30, 17, 0, 14], [21, 26, 14, 0]]
PLAIN = "0,12,30,21\n12,0,17,26\n30,17,0,14\n21,26,14,0\n"
ROWS = "A,0,12,30,21\nB,12,0,17,26\nC,30,17,0,14\nD,21,26,14,0\n"
EDGES = "A,B,12\nA,C,30\nA,D,21\nB,C,17\nB,D,26\nC,D,14\n"
ABCD = tuple("ABCD")


def get_costs(instance):
    return np.where(np.eye(len(instance)), 0, instance.distances).tolist()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (PLAIN, None),
        ("4\n" + PLAIN.replace(",", "  "), None),
        ("Distances in km\n\n" + PLAIN.replace(",", ",0;").replace("\n", ",0\n"), None),
        ("# km\n" + PLAIN.replace("0,12", "-,12").replace(",0", ",-"), None),
        (",12,30,21\n12,,17,26\n30,17,,14\n21,26,14,\n", None),
        ("9999 12 30 21\n12 9999 17 26\n30 17 9999 14\n21 26 14 9999\n", None),
        ("0\n12 0\n30 17 0\n21 26 14 0\n", None),
        ("12\n30 17\n21 26 14\n", None),
        ("4\n12\n30 17\n21 26 14\n", None),
        ("0 12 30 21\n0 17 26\n0 14\n0\n", None),
        ("12 30 21\n17 26\n14\n", None),
        (",12,30,21\n,,17,26\n,,,14\n,,,\n", None),
        ("0,,,\n12,0,,\n30,17,0,\n21,26,14,0\n", None),
        (json.dumps(MATRIX), None),
        ("0,1,2,3\n" + PLAIN, tuple("0123")),
        (",0,1,2,3\n" + ROWS.translate(str.maketrans("ABCD", "0123")), tuple("0123")),
        ("id,1,2,3,4\n" + ROWS.translate(str.maketrans("ABCD", "1234")), tuple("1234")),
        ("4 4\n" + PLAIN.replace(",", " "), None),
        ("4\n0 12 30 21 12 0\n17 26 30 17 0 14\n21 26 14 0\n", None),
        ("-,-,-,-\n12,-,-,-\n30,17,-,-\n21,26,14,-\n", None),
        ("7,5,8,9\n" + PLAIN, tuple("7589")),
        (ROWS.translate(str.maketrans("ABCD", "1234")), tuple("1234")),
        (",A,B,C,D\n" + ROWS.translate(str.maketrans("ABCD", "0123")), ABCD),
        ("A\nB,12\nC,30,17\nD,21,26,14\n", ABCD),
        ("Distances\nA,0\nB,12,0\nC,30,17,0\nD,21,26,14,0\n", ABCD),
        ("A 12 30 21\nB 17 26\nC 14\nD\n", ABCD),
        (EDGES, ABCD),
        ("city1,city2,distance\n" + EDGES, ABCD),
        ("from_id,to_name,to_id,km\n" + re.sub(r"(?m)^(.),", r"\1,?,", EDGES), ABCD),
        (",A,B,C,D\n" + ROWS, ABCD),
        ("Week 3\nfrom/to,a,b,c,d\n" + ROWS + "Total,63,55,61,61\n", ABCD),
        (("A,B,C,D\n" + ROWS).replace(",", " "), ABCD),
        ("A,B,C,D\n" + PLAIN, ABCD),
        (ROWS, ABCD),
        (",X,Y,Z,W\n" + ROWS.translate(str.maketrans("ABCD", "XYZW")), tuple("XYZW")),
        ("D,C,B,A,\n21,30,12,0,A\n26,17,0,12,B\n14,0,17,30,C\n0,14,26,21,D\n", ABCD),
        (",A,B,C,D\nA\nB,12\nC,30,17\nD,21,26,14\n", ABCD),
        (",A,B,C\nB,12,,\nC,30,17,\nD,21,26,14\n", ABCD),
        (",B,C,D\nA,12,30,21\nB,,17,26\nC,,,14\n", ABCD),
        ("A B C D\nA 0 12 30 21\nB 0 17 26\nC 0 14\nD 0\n", ABCD),
        ("from,to,km\nA,B,12\nA,C,30\nA,D,21\nB,C,17\nD,B,26\nC,D,14\n", ABCD),
        ("i j d\n10 9 14\n1 2 12\n1 9 30\n1 10 21\n2 9 17\n2 10 26\n", ("1", "2", "9", "10")),
    ],
)
def test_read_instance_matrix_layouts(read_contents, text, names):
    instance = read_contents(text)
    assert (get_costs(instance), instance.names) == (MATRIX, names)


def test_read_instance_ambiguous_small_square_raises(read_contents):
    assert pf.solve(read_contents("0,1,2\n1,0,5\n2,5,0\n")).length == 8
    assert read_contents("0,0\n3,4\n").points.tolist() == [[0, 0], [3, 4]]
    for text in "0,5\n5,0\n", "0,4,4\n1,0,5\n2,3,0\n":
        with pytest.raises(ValueError, match='metric="explicit"'):
            read_contents(text)
        assert read_contents(text, metric="explicit").distances is not None


def test_read_instance_keeps_missing_arcs(save_file, run_command):
    save_file(",A,B,C\nA,0,1,n/a\nB,inf,0,2\nC,3,,0\n")
    assert get_costs(pf.read_instance("cities.csv")) == [[0, 1, inf], [inf, 0, 2], [3, inf, 0]]
    assert "an asymmetric matrix with 3 missing arcs" in run_command("solve cities.csv")[2]


def test_read_instance_edge_list_direction(read_contents):
    assert get_costs(read_contents("from,to,cost\na,b,1\nb,a,2\nb,c,3\nc,a,4\n")) == [
        [0, 1, inf],
        [2, 0, 3],
        [4, inf, 0],
    ]
    flagged = read_contents("source,target,km,oneway\na,b,1,0\nb,c,3,1\nc,a,4,1\n")
    assert get_costs(flagged) == [[0, 1, inf], [1, 0, 3], [4, inf, 0]]
    assert get_costs(read_contents("0 1 5\n1 2 6\n0 2 7\n2 3 1\n", metric="explicit"))[2] == [
        7,
        6,
        0,
        1,
    ]
    assert get_costs(read_contents("3 3\n1 2 5\n2 3 6\n1 3 1\n", metric="explicit"))[1] == [5, 0, 6]
    with pytest.raises(ValueError, match="counts 4 stops"):
        read_contents("4 3\n1 2 5\n2 3 6\n1 3 1\n", metric="explicit")
    both = "from,to,km,minutes\na,b,1,2\n"
    assert (
        get_costs(read_contents(both, cost="minutes"))
        == get_costs(read_contents(both, columns=["from", "to", "minutes"]))
        == [[0, 2], [2, 0]]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("17,26", "1x,26"), "line 2, column 3: '1x'"),
        (PLAIN.replace("0,12", "0,l2"), "line 1, column 2: 'l2'"),
        (PLAIN.replace("17,26", "26"), "line 2 has 3 costs"),
        (PLAIN.replace("17,26", "-1,26"), "line 2, column 3: .* negative"),
        ("5\n" + PLAIN, "line 1 counts"),
        (PLAIN[1:], "line 1 could be labels or costs"),
        ("#REF!" + PLAIN[1:], "line 1 could be labels or costs"),
        ("W,X,Y,Z\n" + PLAIN, "line 1 could be the header of coordinates or of a matrix"),
        ("0,1,2,3,4\n" + ROWS.translate(str.maketrans("ABCD", "1234")), "labels or costs"),
        ("from,to,km\n" + EDGES + "B,A,15\n", "no edge is listed from 'D'"),
        (",A,B,C,D\n" + ROWS.replace("17,26", "#REF!,26"), "line 3, column 'C'"),
        (",A,B,C,D\n" + ROWS.replace("17,26", "17,5,26"), "line 3 has more numbers"),
        (",A,B,C,D\n" + ROWS.replace("D,", "E,"), "'D', but no row"),
        (",A,B,C,D\n" + ROWS + "E,1,2,3,4\n", "line 6: no column is labelled 'E'"),
        (",A,B,C,D\n" + ROWS + "A,1,2,3,4\n", "'A' appears twice"),
        ("from,to,km\na,b,1\nb,c,2\na,b,3\n", "line 2: .* listed again"),
        ("from,to,km\na,b,1\nb,,2\n", "line 3: .* lacks an endpoint"),
        ("from,to,km\nBern,Biel,1\nbern,Thun,2\n", "one stop or two"),
        ("from,to,km,minutes\na,b,1,2\n", "4 'minutes'; name it in cost="),
        ('{"code": "NoTable"}', "the error 'NoTable'"),
        ('{"code": "Ok", "durations": [[0, 1, 2], [1, 0, 2]]}', "square"),
    ],
)
def test_read_instance_invalid_matrix_raises(read_contents, text, message):
    with pytest.raises(ValueError, match=message):
        read_contents(text)


def test_read_instance_osrm_defaults_to_durations(read_contents):
    waypoints = [{"location": [lon, lat]} for lat, lon in DEGREES[:3]]
    durations = [[0, 1, None], [9, 0, 2], [3, 9, 0]]
    response = {"code": "Ok", "durations": durations, "distances": np.ones((3, 3)).tolist()}
    text = json.dumps(response | {"sources": waypoints, "destinations": waypoints})
    instance = read_contents(text)
    assert (pf.solve(instance).length, instance.points.tolist()) == (6, DEGREES[:3])
    assert pf.solve(read_contents(text, cost="distances")).length == 3
    with pytest.raises(ValueError, match="not its destinations"):
        read_contents(
            json.dumps(response | {"sources": waypoints, "destinations": waypoints[::-1]})
        )


@pytest.mark.parametrize(
    "stops",
    [
        "name,street\nC,1 Mill Lane\nA,8 Quay Street\nD,3 Hill Road\n",
        "Kunde;Ort\nBäcker;c\nFlorist;a\nGarage;d\n",
        "C\nA\nD\n",
        "id,x,y\nC,0,0\nA,1,1\nD,2,2\n",
    ],
)
def test_join_matrix_selects_rows_by_label(read_contents, save_file, stops):
    instance = read_contents(stops, matrix=save_file(",A,B,C,D\n" + ROWS, "m.csv"))
    assert get_costs(instance) == [[0, 30, 14], [30, 0, 21], [14, 21, 0]]


def test_join_matrix_mismatch_raises(read_contents, save_file):
    with pytest.raises(ValueError, match="no row for 'E'"):
        read_contents("name\nA\nB\nC\nE\n", matrix=save_file(",A,B,C,D\n" + ROWS, "m.csv"))
    with pytest.raises(ValueError, match=r"3 stops, but m\.csv has 4"):
        read_contents("name\nA\nB\nC\n", matrix=save_file(PLAIN, "m.csv"))


def test_write_solution_matrix_route_round_trip(save_file, run_command):
    save_file(make_town_table("name,lat,lon", "{name},{lat},{lon}"))
    save_file(PLAIN, "m.csv")
    line = "solve cities.csv --matrix m.csv --start 2 --json --output"
    for name in "o.csv", "o.geojson", "o.gpx":
        assert json.loads(run_command(f"{line} {name}")[1])["length"] == 64
        with pytest.raises(ValueError, match="pass it as matrix="):
            pf.read_instance(name)
        reread = pf.read_instance(name, matrix="m.csv")
        assert (get_costs(reread), reread.points.tolist()) == (MATRIX, DEGREES)
    assert sorted(float(row["leg"]) for row in read_csv_rows("o.csv")) == [12, 14, 17, 21]
    assert "is the input file" in run_command(f"{line} m.csv")[2]


NUMBERED = "id,1,2,3,4\n" + ROWS.translate(str.maketrans("ABCD", "1234"))
ZIP_MATRIX = (
    "zip,0810,0920,1030,1140\n0810,9,12,30,21\n0920,12,9,17,26\n1030,30,17,9,14\n1140,21,26,14,9\n"
)


def select_costs(rows):
    return np.array(MATRIX)[np.ix_(rows, rows)].tolist()


@pytest.mark.parametrize(
    ("stops", "matrix", "column_map", "rows"),
    [
        ("name,customer\np,1\nq,3\nr,2\ns,4\n", NUMBERED, None, [0, 2, 1, 3]),
        ("name,demand\np,1\nq,3\nr,2\ns,4\n", NUMBERED, None, [0, 1, 2, 3]),
        ("name,id\np,0\nq,1\nr,2\ns,3\n", NUMBERED, None, [0, 1, 2, 3]),
        ("name,Kunde\np,1\nq,3\nr,3\n", NUMBERED, {"location": "Kunde"}, [0, 2, 2]),
        ("name,row\np,3\nq,0\n", PLAIN, {"location": "row"}, [3, 0]),
        ("order,zip\np,0810\nq,1030\nr,1030\n", ZIP_MATRIX, None, [0, 2, 2]),
        ("zip,town\n1140.0,p\n810.0,q\n920.0,r\n", ZIP_MATRIX, None, [3, 0, 1]),
    ],
    ids=range(7),
)
def test_join_matrix_matches_numeric_and_shared_labels(
    read_contents, save_file, stops, matrix, column_map, rows
):
    instance = read_contents(stops, matrix=save_file(matrix, "m.csv"), column_map=column_map)
    assert get_costs(instance) == select_costs(rows)


@pytest.mark.parametrize(
    ("stops", "matrix", "message"),
    [
        ("name,Kunde\np,1\nq,3\nr,2\ns,4\n", NUMBERED, "'Kunde' contradicts the row order"),
        ("name,id\np,0\nq,2\nr,1\ns,3\n", NUMBERED, "'id' contradicts the row order"),
        ("name,id,stop\np,1,2\nq,2,1\n", NUMBERED, "'id', 'stop' could each hold the labels"),
        ("name,hub\nB,A\nC,A\nE,A\n", ",A,B,C,D\n" + ROWS, "no row for 'E'"),
    ],
    ids=range(4),
)
def test_join_matrix_contradicting_labels_raise(read_contents, save_file, stops, matrix, message):
    with pytest.raises(ValueError, match=f"{message}.*column_map="):
        read_contents(stops, matrix=save_file(matrix, "m.csv"))


@pytest.mark.parametrize("header", ["name,lat,lon", "name,y,x"])
def test_join_matrix_matches_response_locations(read_contents, save_file, header):
    snapped = [{"location": [lon + 0.002, lat]} for lat, lon in DEGREES]
    save_file(
        json.dumps({"durations": MATRIX, "sources": snapped, "destinations": snapped}), "m.json"
    )
    _, *lines = make_town_table("", "{name},{lat},{lon}").split("\n")
    for rows in [0, 1, 2, 3], [2, 0, 3, 1], [3, 1]:
        instance = read_contents(
            "\n".join([header, *(lines[row] for row in rows)]), matrix="m.json"
        )
        assert get_costs(instance) == select_costs(rows)
    with pytest.raises(ValueError, match="stop 3 does not match one location"):
        read_contents("\n".join([header, *lines[:3], "Lund,55.7,13.2"]), matrix="m.json")


def test_join_matrix_distant_stops_at_one_location_raise(read_contents, save_file):
    locations = [{"location": [lon, lat]} for lat, lon in DEGREES]
    save_file(json.dumps({"durations": MATRIX, "sources": locations}), "m.json")
    with pytest.raises(ValueError, match="stops 0 and 1 both match location 0"):
        read_contents("lat,lon\n59.91,10.75\n59.93,10.75\n60.39,5.32\n", matrix="m.json")


@pytest.mark.parametrize("cell", ["0", "null", "inf"])
def test_read_instance_stated_empty_triangle_needs_symmetric(read_contents, cell):
    text = f",A,B,C\nA,0,{cell},{cell}\nB,1,0,{cell}\nC,2,3,0\n"
    with pytest.raises(ValueError, match="symmetric=True"):
        read_contents(text)
    assert read_contents(text, symmetric=True).distances[0].tolist() == [0, 1, 2]
    assert read_contents(text, symmetric=False).distances[0, 1] == (0 if cell == "0" else inf)
    assert read_contents(
        text.replace(f",{cell}\n", ",\n", 2).replace(f"A,0,{cell}", "A,0,")
    ).symmetric
