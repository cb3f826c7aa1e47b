"""Readers of TSPLIB, NumPy arrays, neural test sets and map formats, and format detection."""

import io
import json
import zipfile

import numpy as np
import pytest
from file_samples import TSPLIB_HEADER, TSPLIB_NODES, make_explicit_tsplib, make_geojson

import ptrnet_fast as pf

POINTS = [[1.5, -2.25], [30, 4], [5.125, 60]]


@pytest.mark.parametrize(
    "text",
    [
        TSPLIB_HEADER + TSPLIB_NODES + "EOF\n",
        (TSPLIB_HEADER + TSPLIB_NODES).lower().replace("\n", " \r\n\r\n").replace(" -", "\t-"),
        b"COMMENT : Gr\xf6tschel\n" + (TSPLIB_HEADER + TSPLIB_NODES).encode(),
    ],
)
def test_read_instance_tsplib_coordinates(read_contents, text):
    instance = read_contents(text, "any.txt")
    assert (instance.points.tolist(), instance.names) == (POINTS, ("1", "3", "2"))
    assert (instance.metric, instance.title) == ("euc_2d", "three")


LAYOUTS = {
    "FULL_MATRIX": "0 1 2 3 1 0 4 5 2 4 0 6 3 5 6 0",
    "UPPER_ROW": "1 2 3 4 5 6",
    "LOWER_ROW": "1 2 4 3 5 6",
    "UPPER_DIAG_ROW": "0 1 2 3 0 4 5 0 6 0",
    "LOWER_DIAG_ROW": "0 1 0 2 4 0 3 5 6 0",
    "UPPER_COL": "1 2 4 3 5 6",
    "LOWER_COL": "1 2 3 4 5 6",
    "UPPER_DIAG_COL": "0 1 0 2 4 0 3 5 6 0",
    "LOWER_DIAG_COL": "0 1 2 3 0 4 5 0 6 0",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_instance_tsplib_matrix_layouts(read_contents, layout):
    matrix = read_contents(make_explicit_tsplib(layout, LAYOUTS[layout]), "m.tsp").distances
    assert matrix.tolist() == [[0, 1, 2, 3], [1, 0, 4, 5], [2, 4, 0, 6], [3, 5, 6, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TSPLIB_HEADER.replace(": TSP", ": HCP") + TSPLIB_NODES, "line 2: TYPE HCP"),
        (
            TSPLIB_HEADER.replace("EUC_2D", "SPECIAL") + TSPLIB_NODES,
            "line 4: EDGE_WEIGHT_TYPE SPECIAL",
        ),
        (
            TSPLIB_HEADER.replace("EUC_2D", "MAN_3D") + TSPLIB_NODES,
            "line 6: expected a node number and 3",
        ),
        (
            TSPLIB_HEADER.replace("EUC_2D", "GEO") + TSPLIB_NODES.replace("5.125", "100"),
            "line 8: .* degrees",
        ),
        (
            TSPLIB_HEADER + TSPLIB_NODES + "EDGE_DATA_SECTION\n1 2\n-1\n",
            "line 9: EDGE_DATA_SECTION",
        ),
        (TSPLIB_HEADER + TSPLIB_NODES + "FIXED_EDGES_SECTION\n1 7\n-1\n", "line 10: .* no node 7"),
        ("TYPE: TOUR\nTOUR_SECTION\n1 2 3\n", "a tour, not a problem"),
        (TSPLIB_HEADER + TSPLIB_NODES + "4 0 0\n", "line 5: the section has 4 nodes"),
        (TSPLIB_HEADER + TSPLIB_NODES.replace("2 5", "1 5"), "line 8: node 1 appears twice"),
        (TSPLIB_HEADER + TSPLIB_NODES.replace("60", "6o"), "line 8: .*6o"),
        (TSPLIB_HEADER + TSPLIB_NODES.replace("60", "inf"), "line 8: .*infinite"),
        (TSPLIB_HEADER + TSPLIB_NODES.replace(" 60", ""), "line 8: expected a node"),
        (TSPLIB_HEADER.replace(": 3", ": 99999999999"), "limit"),
        (TSPLIB_HEADER.replace("DIMENSION: 3\n", "") + TSPLIB_NODES, "DIMENSION is missing"),
        (make_explicit_tsplib("UPPER_ROW", "1 2 3 4 5"), "line 4: the section has 5 numbers"),
        (make_explicit_tsplib("UPPER_ROW", "1 2 3 4 -5 6"), "line 6: .* negative"),
    ],
)
def test_read_instance_invalid_tsplib_raises_with_line(read_contents, text, message):
    with pytest.raises(ValueError, match=message):
        read_contents(text, "bad.tsp")


@pytest.mark.parametrize(
    ("weight_type", "coordinates", "length"),
    [
        ("EUC_3D", "2 3 6.1", 7),
        ("MAN_2D", "2.2 3.4", 6),
        ("MAN_3D", "2 3 6.1", 11),
        ("MAX_2D", "2.2 3.6", 4),
        ("MAX_3D", "2 3 6.1", 6),
        ("XRAY1", "359 0.5 0.25", 100),
        ("XRAY2", "359 3 0.25", 200),
    ],
)
def test_read_instance_tsplib_weight_types(read_contents, weight_type, coordinates, length):
    origin = " 0" * len(coordinates.split())
    header = f"DIMENSION: 2\nEDGE_WEIGHT_TYPE: {weight_type}\nNODE_COORD_SECTION\n"
    text = f"{header}1{origin}\n2 {coordinates}\n"
    assert read_contents(text, "a.tsp").length_of([0, 1], closed=False) == length


def test_read_instance_atsp_preserves_direction(read_contents):
    text = "TYPE: ATSP\n" + make_explicit_tsplib(
        "FULL_MATRIX", "-1 9 9 1 1 -1 9 9 9 1 -1 9 9 9 1 -1"
    )
    solution = pf.solve(read_contents(text.replace("-1 9 \n", "-1 9\n"), "a.atsp"))
    assert (solution.tour.tolist(), solution.length) == ([0, 3, 2, 1], 4)


def test_read_instance_fixed_edges_survive_solve_and_csv(read_contents):
    nodes = "NODE_COORD_SECTION\n4 0 0\n3 10 0\n2 10 10\n1 0 10\n"
    instance = read_contents(
        f"DIMENSION: 4\nEDGE_WEIGHT_TYPE: MAN_2D\nFIXED_EDGES_SECTION\n4 2\n-1\n{nodes}"
    )
    solution = pf.solve(instance)
    assert instance.fixed_edges.tolist() == [[0, 2]] and solution.length == 60
    pf.write_solution("o.csv", instance, solution)
    assert pf.solve(pf.read_instance("o.csv")).length == 60


def test_read_tour_maps_node_numbers(read_contents, save_file):
    instance = read_contents(TSPLIB_HEADER + TSPLIB_NODES)
    save_file("NAME : t\nTYPE : TOUR\nDIMENSION : 3\nTOUR_SECTION\n1 2\n3\n-1\nEOF\n", "t.opt.tour")
    assert pf.read_tour("t.opt.tour", instance).tolist() == [0, 2, 1]
    for nodes, message in ("1 2 2", "node 2 twice"), ("1 2", "has 2 nodes"), ("1 2 9", "no node 9"):
        with pytest.raises(ValueError, match=f"t.tour: .*{message}"):
            pf.read_tour(save_file(f"TOUR_SECTION\n{nodes}\n-1\n", "t.tour"), instance)


def test_read_examples_neural_test_set(save_file, run_command):
    save_file("0 0 3 0 3 4 output 1 3 2 1\n\n0 0 2 2 2 0 0 2 output 1 3 2 4 1 \n", "set.txt")
    examples = pf.read_examples("set.txt")
    assert [instance.length_of(tour) for instance, tour in examples] == [12, 8]
    records = json.loads(run_command("solve set.txt --json")[1])
    assert [record["reference_length"] for record in records] == [12, 8]
    with pytest.raises(ValueError, match=r"line 2: .* each of the 3 cities once"):
        pf.read_examples(save_file("0 0 1 1 output 1 2 1\n0 0 3 0 3 4 output 1 1 2 1\n"))


def test_read_instance_npy_shape_selects_points_or_matrix(save_file):
    def read_array(array, **options):
        np.save("a.npy", array)
        return pf.read_instance("a.npy", **options)

    matrix = [[0, 1, 2], [3, 0, 5], [6, 7, 0]]
    assert read_array(matrix).distances.tolist() == matrix
    assert read_array(matrix, metric="euclidean").points.tolist() == matrix
    assert read_array(np.ones((3, 3))).points.shape == (3, 3)
    assert read_array(np.ones((3, 3)), metric="explicit").distances.shape == (3, 3)
    assert [each.distances.shape for each in read_array(np.ones((2, 5, 5)))] == [(5, 5)] * 2
    with pytest.raises(ValueError, match=r"got \[5, 4\]"):
        read_array(np.ones((5, 4)))


def test_read_instance_npz_selects_array_and_tours(save_file):
    np.savez_compressed("a.npz", locs=[POINTS] * 2, tours=[[0, 2, 1], [1, 0, 2]], seed=3)
    assert [tour.tolist() for _, tour in pf.read_examples("a.npz")] == [[0, 2, 1], [1, 0, 2]]
    np.savez("a.npz", first=POINTS, second=POINTS[:2])
    with pytest.raises(ValueError, match=r"'first' \[3, 2\], 'second'.*sheet="):
        pf.read_instance("a.npz")
    assert len(pf.read_instance("a.npz", sheet="second")) == 2
    np.savez("a.npz", points=np.array([[None, None]]))
    with pytest.raises(ValueError, match="not numeric"):
        pf.read_instance("a.npz")


def test_read_instance_oversized_input_raises_before_copy(save_file):
    header = io.BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 2)}
    np.lib.format.write_array_header_1_0(header, shape)
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("points.npy", header.getvalue())
    with pytest.raises(ValueError, match="shorter than its shape"):
        pf.read_instance("a.npz")
    oversized = np.broadcast_to(np.float32(0), (10**9, 2))
    for call in pf.solve, pf.solve_vrp, lambda points: pf.plot_tour(points, [0]):
        with pytest.raises(ValueError, match="exceed the limit"):
            call(oversized)


def make_zip(name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, "")
    return data.getvalue()


@pytest.mark.parametrize(
    ("contents", "format_name"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old Excel workbook"),
        (b"%PDF-1.7", "PDF"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"\x80\x04\x95", "pickle"),
        (make_zip("content.xml"), "OpenDocument"),
        (make_zip("stops.csv"), "zip archive"),
        (make_zip("xl/workbook.xml")[:-9], "truncated or corrupt workbook"),
        ('<?xml version="1.0"?>\n<kml><Point>1,2</Point></kml>', "KML"),
        ("<osm version='0.6'>\n1,2\n3,4</osm>", "XML"),
        ('// orders\n[{"x": 1, "y": 2}]', "JSON after a comment"),
        ("G04 a layer*\n%FSLAX46Y46*%\n", "Gerber"),
        ("G21\nG0 X1 Y2\nG1 X3 Y4\n", "G-code"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_read_instance_unsupported_format_is_named(read_contents, contents, format_name):
    with pytest.raises(ValueError, match=f"cities.csv: the file is .*{format_name}"):
        read_contents(contents)


def test_read_instance_npy_single_or_batch(tmp_path):
    path = tmp_path / "p.npy"
    np.save(path, POINTS)
    assert pf.read_instance(path).points.tolist() == POINTS
    np.save(path, [POINTS] * 2)
    assert [instance.points.tolist() for instance in pf.read_instance(path)] == [POINTS] * 2
    np.save(path, np.array([[None, None]]))
    with pytest.raises(ValueError, match="not a numeric"):
        pf.read_instance(path)


def test_write_solution_tour_uses_node_numbers(read_contents, tmp_path):
    instance = read_contents(TSPLIB_HEADER + TSPLIB_NODES, "three.tsp")
    pf.write_solution(
        tmp_path / "o.tour", instance, pf.solve(instance, start=1, end=0, closed=False)
    )
    lines = (tmp_path / "o.tour").read_text().splitlines()
    assert lines[2:] == ["TYPE : TOUR", "DIMENSION : 3", "TOUR_SECTION", "3", "2", "1", "-1", "EOF"]


@pytest.mark.parametrize(
    ("weight_type", "scale", "length"),
    [
        ("EXACT_2D", "", 8**0.5),
        ("EXACT_2D", "SCALE : 1000", 8**0.5),
        ("FLOOR_2D", "", 2),
        ("FLOOR_2D", "SCALE : 100", 2.82),
        ("EUC_2D", "SCALE : 100", 2.83),
        ("CEIL_2D", "SCALE : 10", 2.9),
    ],
)
def test_read_instance_lkh_weight_types_and_scale(read_contents, weight_type, scale, length):
    nodes = "NODE_COORD_SECTION\n1 0 0\n2 2 2\n"
    instance = read_contents(f"DIMENSION: 2\n{scale}\nEDGE_WEIGHT_TYPE: {weight_type}\n{nodes}")
    assert instance.length_of([0, 1], closed=False) == pytest.approx(length, abs=1e-12)


def test_read_instance_unknown_tsplib_keyword_raises_unless_ignored(read_contents):
    text = "RISK_THRESHOLD : 5\n" + TSPLIB_HEADER + TSPLIB_NODES
    with pytest.raises(ValueError, match=r'line 1: RISK_THRESHOLD .* ignore="RISK_THRESHOLD"'):
        read_contents(text)
    assert len(read_contents(text, ignore="risk_threshold")) == 3


def test_cli_rounded_metric_mentions_unrounded_option(save_file, run_command):
    save_file(TSPLIB_HEADER + TSPLIB_NODES, "a.tsp")
    assert "--metric euclidean gives unrounded costs" in run_command("solve a.tsp")[2]
    assert "unrounded" not in run_command("solve a.tsp --metric euclidean")[2]


def test_read_instance_geojson_crs(read_contents):
    def read_with_crs(name, **options):
        crs = {"type": "name", "properties": {"name": name}}
        instance = read_contents(
            json.dumps(make_geojson([[151.2, -33.9], [145, -37.8]], crs=crs)), **options
        )
        return instance.metric, instance.points[0].tolist()

    geographic = "haversine", [-33.9, 151.2]
    assert read_with_crs("urn:ogc:def:crs:EPSG::7844") == geographic
    assert read_with_crs("urn:ogc:def:crs:OGC:1.3:CRS84") == geographic
    assert read_with_crs("EPSG:28356") == ("euclidean", [151.2, -33.9])
    assert read_with_crs("site grid", metric="haversine") == geographic
    for name in "site grid", "EPSG:999999", "EPSG:4807":  # the last is in grads
        with pytest.raises(ValueError, match=f"crs '{name}' is not .* metric="):
            read_with_crs(name)


def test_read_instance_gpx_uses_declared_encoding(read_contents):
    waypoint = '<wpt lat="55.7" lon="12.6"><name>København</name></wpt>'
    text = f'<?xml version="1.0" encoding="windows-1252"?><gpx version="1.1">{waypoint}</gpx>'
    assert read_contents(text.encode("cp1252")).names == ("København",)
