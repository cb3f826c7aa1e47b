"""Tables of stops: separators, headers, skipped rows, coordinates and file formats."""

import datetime
import json

import pytest
from file_helpers import DEGREES, NORDIC, TOWNS, make_town_table
from table_helpers import make_workbook

import ptrnet_fast as pf

POINTS = [[1.5, -2.25], [30, 4], [5.125, 60]]
NAMES = ("Zürich", "Main St, 4", "C")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("x,y\n1.5,-2.25\n30,4\n5.125,60\n", None),
        ("1.5,-2.25\n30,4\n5.125,60", None),
        ("1.5, -2.25\n30, 4\n5.125, 60", None),
        ("  1.5   -2.25\n30 4\n5.125 6e1\n", None),
        ("1,5 -2,25\n30 4\n5,125 60\n", None),
        ("1,5;-2,25\r30;4\r5,125;60\r", None),
        ("\ufeffY (m)\tX (m)\r\n-2,25\t1,5\r\n4\t30\r\n60\t5,125\r\n", None),
        ('"1,5","\N{MINUS SIGN}2,25"\n30,4\n"5,125",60\n', None),
        ("sep=;\nStops, May\n;;\n;x;y;\n;1,5;-2,25;\n\n;30;4;\n# end\n;5,125;60;\n;;;\n", None),
        ("Stops\n1.5,-2.25\n30,4\n5.125,60", None),
        ("x,y,id\n1.5,-2.25,a\n30,4,Total\n5.125,60,c\n36.63,61.75,Total", ("a", "Total", "c")),
        ("x,y,id,2025,2026\n1.5,-2.25,a,1,2\n30,4,b,3,4\n5.125,60,c,5,6", ("a", "b", "c")),
        ("1,1.5,-2.25\n2,30,4\n3,5.125,60", ("1", "2", "3")),
        ('Zürich,1.5,-2.25\n"Main St, 4",30,4\nC,5.125,60\n', NAMES),
        ("1,5;-2,25;Zürich\n30;4;Main St, 4\n5,125;60;C\n", NAMES),
        ("id|x_pos|y_pos|Name\n7|1.5|-2.25|Zürich\n8|30|4|Main St, 4\n9|5.125|60|C\n", NAMES),
    ],
)
def test_read_instance_csv_dialects(read_contents, text, names):
    instance = read_contents(text)
    assert (instance.points.tolist(), instance.names) == (POINTS, names)
    assert instance.metric == "euclidean"


def test_read_instance_digit_groups(read_contents):
    assert read_contents("x;y\n1.234,5;5.400.000\n7;1 000\n").points.tolist() == [
        [1234.5, 5.4e6],
        [7, 1000],
    ]
    assert read_contents('x,y\n"1,234.5",3\n"2,000",4\n').points.tolist() == [
        [1234.5, 3],
        [2000, 4],
    ]


def test_read_instance_finds_lat_lon_by_name(read_contents):
    instance = read_contents("Longitude,LAT\n151.2,-33.9\n-0.1,51.5\n")
    assert instance.metric == "haversine"
    assert instance.points.tolist() == [[-33.9, 151.2], [51.5, -0.1]]
    both = "x,y,lat,lon\n1,2,3,4\n"
    assert read_contents(both, metric="haversine").points.tolist() == [[3, 4]]
    assert read_contents(both, metric="euclidean").points.tolist() == [[1, 2]]
    assert read_contents("x,y\n151.2,-33.9\n", metric="haversine").points.tolist() == [
        [-33.9, 151.2]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n1,2\n\n3,abc\n", "line 4: 'abc' is not a number"),
        ("x,y\n1,2\n3,nan\n", "line 3: 'nan'"),
        ("x,y\n1,2\n3\n", "line 3: .* empty"),
        ("x,y\n1,2\n3,5,4,5\n", "line 3 has 4 cells"),
        ("1,abc\n2,3\n4,5\n", "line 1"),
        ("abc,1\n2,3\n4,5\n", "line 1"),
        ("1,5,6\n2,7,oops\n3,8,9\n", "line 2: 'oops'"),
        ("1,,6\n2,7,4\n3,8,9\n", "line 1: .* empty"),
        pytest.param("1,2\n" * 150 + "1,5 2,5\n", "line 151", id="a late row of another style"),
        ("a,b\n1,2\n", "line 1 .* header"),
        ("5,1,2\n9,3,4\n", "line 1: cannot tell"),
        ("x,y,lat,lon\n1,2,3,4\n", "line 1: .* no metric="),
        ("from_x,from_y,to_x,to_y\n1,2,3,4\n", "line 1: 'from_x', 'to_x'"),
        ("x;y\n950;1.234\n", "line 2: '1.234' could"),
        ("x;y\n1,5;2\n2.5;3\n", "line 3: .* decimal mark"),
        ("lat,lon\n10,20\n151,-33\n", "line 3: .* latitude"),
        ('x,y,name\n1,2,a\n3,4,"b\n5,6,c\n', "line 3: .* quote"),
        ("name,x,y\na,1,2\nZürich,3,4\n".encode("cp1252"), "line 3 is not UTF-8"),
    ],
)
def test_read_instance_invalid_csv_names_line(read_contents, text, message):
    with pytest.raises(ValueError, match=f"cities.csv: .*{message}"):
        read_contents(text)


@pytest.mark.parametrize(
    "text",
    [
        "# x y demand\n1.5 -2.25 3\n30 4 1\n5.125 60 4\n",
        "# x y\n1.5,-2.25\n30,4\n5.125,60\n",
        "# made on 3 May 2025\n1.5 -2.25\n# x is east\n30 4\n5.125 60\n",
        "X (m) Y (m) note\n1.5 -2.25 by the gate\n30 4\n5.125 60 Route 66\n",
        "3\n1.5 -2.25\n30 4\n5.125 60\n",
        "3\n1 1.5 -2.25\n2 30 4\n3 5.125 60\n",
        "Stops with x and y\n1.5,-2.25\n30,4\n5.125,60\n",
        "Grid: x, y\nid,x,y\nunit,m,m\na,1.5,-2.25\nid,x,y\nb,30,4\nc,5.125,60\nTotal,,\n",
        "```\n| x | y |\n|---|---|\n| 1.5 | -2.25 |\n| 30 | 4 |\n| 5.125 | 60 |\n```\n",
        "x,y\n1.5,-2.25\n30,4\n5.125,60\nTotal,61.75\n",
        "id,x,y\na,1.5,-2.25\nb,30,4\nc,5.125,60\nSum,36.625,61.75\nMean,12.21,20.58\n",
        "days,x,y\n1;3;5,1.5,-2.25\n2;4;6,30,4\n1;2;5,5.125,60\n",
        "id,x,y\n#1,1.5,-2.25\n#2,30,4\n#3,5.125,60\n",
        'id,x,y\na,1.5,-2.25\n"#2",30,4\nc,5.125,60\n',
        'x,y,note\n1.5,-2.25,"ring\ntwice"\n30,4,\n5.125,60\n',
        "x,y,z_score,\n1.5,-2.25,1,\n30,4,2,an aside\n5.125,60,3,\n",
        'id,xy\na,"(1.5, -2.25)"\nb,"(30, 4)"\nc,"(5.125, 60)"\n',
        "% from a script\n1 1.5 -2.25\n2 30 4\n3 5.125 60\nEOF\n",
        '{"title": "May", "stops": [[1.5, -2.25], [30, 4], [5.125, 60]]}',
        "[[1.5, -2.25], [30, 4], [5.125, 60]]",
        '[{"x": 1.5, "y": -2.25}, {"x": 30, "y": 4}, {"y": 60, "x": "5.125"}]',
    ],
)
def test_read_instance_skips_only_non_data_rows(read_contents, text):
    instance = read_contents(text)
    assert (instance.points.tolist(), instance.metric) == (POINTS, "euclidean")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("#longitude   latitude\tplace", "{lon}\t{lat}\t{name}"),
        ("Ort,Breitengrad,Längengrad", "{name},{lat},{lon}"),
        ("name,lat,lon,days", "{name},{lat},{lon},1;3;5"),
        ("City,Customer,pickupLat,pickupLng,alt", "Eastfield,{name},{lat},{lon},12"),
        ("name,coordinates", '{name},"{lat}, {lon}"'),
        ("name;lon/lat", "{name};[{lon}, {lat}]"),
        ("name,lat,lon", "{name},{lat}° N,E {lon}"),
        ("WKT,name", "POINT ({lon} {lat}),{name}"),
    ],
)
def test_read_instance_geographic_column_names(read_contents, header, row):
    instance = read_contents(make_town_table(header, row))
    assert (instance.points.tolist(), instance.names, instance.metric) == (
        DEGREES,
        TOWNS,
        "haversine",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stop id x y demand\n1 0 0 3\n2 30 0 1\n", "line 2 has 4 cells.* header on line 1"),
        ("x coord y coord id\n1 2 7\n3 4 8\n", "line 2 has 3 cells"),
        ("lat,lon,name\n47,8,A\n#N/A,#N/A,B\n46,6,C\n", "line 3: '#N/A'"),
        ("name,lat,lon\nA,,\nB,47,8\n", "line 2: .* empty"),
        ("name,lat,lon\nA,-,-\nB,47,8\n", "line 2: '-'"),
        ("name,x,y\na,1,2\n#7,,\nb,3,4\n", "line 3 could be a comment"),
        ("name,x,y\na,0,0\nb,3,0\n#closed,5,5\n", "line 4 could be a comment or a stop"),
        ("x y\n0 0\n# 5 5\n3 0\n", "line 3"),
        ("#5,5\n0,0\n3,0\n1,1\n", "line 1"),
        ("1.5 2x\n3 4\n5 1\n", "line 1: '2x'"),
        ("n/a n/a\n3 4\n5 1\n", "line 1"),
        ("4\n0 0\n3 4\n5 1\n", "line 1 counts 4 stops, but there are 3"),
        ("a,1,2\nname,x,y\nb,3,4\n", "line 1 could be a stop"),
        ("name,x,y\na,1,2\nb,3,4\nThe mill\n", "line 4: .* empty"),
        ("name,x,y,note\na,1,2,\nMain St, 4,30,4,\n", "line 3 has 5 cells"),
        ('x,y,name\n1,2,"a\n3,4,b"\n5,6,c\n', "line 2: a quoted cell spans"),
        ("A,41.1,2.2,1;3;5\nB,43.1,4.2,2;4;6\n", "line 1 has numbers between"),
        ("1 0 0 3\n2 30 0 1\n3 30 40 4\n4 0 40 2\n", "line 1: .*diagonal.*columns="),
        ("0 0 3 1\n3 0 1 1\n3 4 4 1\n0 4 1 1\n1 6 5 1\n", "line 1: .*5 rows.*columns="),
        ("Ort,Nord,Ost\nOslo,59.9,10.7\n", "line 1 .* 2 'Nord', 3 'Ost'.*columns="),
        ("name,street\nA,1 Mill Lane\n", "addresses are not geocoded.* 2 'street'"),
        ('name,location\nA,"[10.7, 59.9]"\n', "line 2: .* 'lon lat'"),
        ('name,location\nA,"-73.9, 40.7"\n', "line 2: .* 'lon lat'"),
        ("lat,lon\n59.9 E,10.7 N\n", "line 2: '59.9 E'"),
        ("name,x,y\na,0,0\nb,3,0\n// c,5,5\n", "line 4 could be a comment or a stop"),
        ("name,x,y\na,1,0\nb,3,0\nc,3,4\n,7,4\n", "line 5 could be a stop or the total"),
        ("Oslo,,\nBergen,60.4,5.3\nOulu,65.0,25.5\n", "line 1 could be a title or a stop"),
        ("0,1\n0.5,0.2\n0.1,0.7\n0.3,0.3\n", "line 1 could be a stop or a header"),
        ("4 2\n0 0\n3 0\n3 4\n0 4\n", "line 1 could be a stop or a header"),
        ("x,y,z_mm\n0,0,1\n", "'z_mm' could be z"),
        ("x,y\n", "no stop below the header"),
    ],
)
def test_read_instance_ambiguous_table_raises(read_contents, text, message):
    with pytest.raises(ValueError, match=message):
        read_contents(text)


def test_read_instance_skips_pandas_default_header(read_contents):
    assert read_contents(",0,1\n0,5,6\n1,7,8\n2,9,1\n3,4,2\n").points[:, 0].tolist() == [5, 7, 9, 4]


def test_read_instance_sexagesimal_angles(read_contents):
    instance = read_contents("lat;lon\n33°52'30\"S;151°15' E\n-0°30';74,5 W\n")
    assert instance.points.tolist() == [[-33.875, 151.25], [-0.5, -74.5]]


def test_read_instance_keeps_stop_named_total(read_contents):
    for last in "Total,52.49,13.41", "Total,52.52,13.40", "Mean Street,52.521,13.401":
        assert (
            len(read_contents(f"name,lat,lon\nN,52.52,13.40\nW,52.50,13.38\nE,52.54,13.42\n{last}"))
            == 4
        )


def test_read_instance_keeps_third_coordinate(read_contents):
    text = "pos_x,pos_y,pos_z\n0,0,0\n2,3,6\n"
    assert pf.solve(read_contents(text)).length == 14
    assert read_contents(text, columns=["pos_x", "pos_y"]).points.tolist() == [[0, 0], [2, 3]]
    with pytest.raises(ValueError, match="third coordinate"):
        read_contents(text, metric="haversine")


def test_read_instance_columns_by_name_or_number(read_contents):
    text = make_town_table("Stops\nOrt,Ost,Nord", "{name},{lon},{lat}")
    for columns in ("nord", "Ost"), (3, 2):
        instance = read_contents(text, columns=columns, metric="haversine")
        assert (instance.points.tolist(), instance.names) == (DEGREES, TOWNS)
    ambiguous = make_town_table("a_lon,a_lat,b_lon,b_lat", "0,0,{lon},{lat}")
    assert read_contents(ambiguous, columns=["b_lon", "b_lat"]).points.tolist() == DEGREES
    assert read_contents("7 1 2 9\n8 3 4 9\n", columns=[2, 3]).points.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(ValueError, match=r"lacks the columns .* 2 'Ost'"):
        read_contents(text, columns=["Nord", "West"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_read_instance_requires_explicit_encoding(read_contents, encoding):
    data = "name,x,y\r\nZürich,3,4\r\n".encode(encoding)
    assert read_contents(data, encoding=encoding).names == ("Zürich",)
    with pytest.raises(ValueError, match=r"is not UTF-8 .* encoding="):
        read_contents(data)


def test_cli_prints_schema_and_skipped_lines(save_file, run_command):
    save_file("Tuesday\nname,x,y\na,0,0\nb,3,0\nc,3,4\nTotal,6,4\n")
    assert run_command("solve cities.csv")[2] == (
        "ptrnet-fast: read 3 stops from cities.csv: metric euclidean; x from 'x', y from 'y'; "
        "name from 'name'; skipped line 1 (above the header), line 6 (a total)\n"
    )
    save_file(make_town_table("", "{name},{lat},{lon}"))
    assert "--metric haversine" in run_command("solve cities.csv")[2]


def test_read_instance_workbook_keeps_cell_text(save_file):
    rows = [[None, *stop, 42, datetime.time(8, 30)] for stop in NORDIC]
    table = [["Tuesday"], [], [None, "name", "lat", "lon", "zip", "opens"], *rows]
    book = make_workbook(notes=[["see the next sheet"]], stops=table)
    book["stops"]["E4"].number_format = "00000"
    book.save("a.xlsx")
    instance = pf.read_instance("a.xlsx")
    assert (instance.points.tolist(), instance.names) == (DEGREES, TOWNS)
    assert dict(instance.source.columns)["zip"][:2] == ["00042", "42"]
    assert instance.time_windows[0, 0] == 8.5


def test_read_instance_several_worksheets_require_sheet(save_file):
    invalid = [["x", "y"], [1, 2], [3, "#N/A"], [5, 6]]
    make_workbook(Monday=invalid, Tuesday=[["x", "y"], *POINTS]).save("a.xlsx")
    with pytest.raises(ValueError, match=r"'Monday', 'Tuesday' .* sheet="):
        pf.read_instance("a.xlsx")
    with pytest.raises(ValueError, match="sheet 'Monday': row 3: '#N/A'"):
        pf.read_instance("a.xlsx", sheet=1)
    assert pf.read_instance("a.xlsx", sheet="tuesday").points.tolist() == POINTS


def test_read_instance_formula_without_value_raises(save_file):
    make_workbook(stops=[["x", "y"], [1, 2], ["=A2+1", "=B2"], [5, 6]]).save("a.xlsx")
    with pytest.raises(ValueError, match=r"row 3: '=A2\+1' is a formula"):
        pf.read_instance("a.xlsx")


def make_feature(geometry_type, coordinates, **properties):
    geometry = {"type": geometry_type, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def test_read_instance_geojson_longitude_first(read_contents):
    def make_collection(*more, **members):
        points = [
            make_feature("Point", [lon, lat], name=name, lat=0, x=1, y=2)
            for name, lat, lon in NORDIC
        ]
        return json.dumps({"type": "FeatureCollection", "features": [*points, *more], **members})

    instance = read_contents(make_collection(make_feature("LineString", [[0, 0], [1, 1]])))
    assert (instance.points.tolist(), instance.names, instance.metric) == (
        DEGREES,
        TOWNS,
        "haversine",
    )
    assert "skipped 1 line feature" in instance.source.notes
    projected = read_contents(make_collection(crs={"properties": {"name": "EPSG:25832"}}))
    assert (projected.metric, projected.points[:, ::-1].tolist()) == ("euclidean", DEGREES)
    for invalid in make_feature("Polygon", [[[0, 0]]]), {"type": "Feature", "geometry": None}:
        with pytest.raises(ValueError, match="feature 5"):
            read_contents(make_collection(invalid))


def test_read_instance_gpx_waypoints(read_contents):
    points = make_town_table(
        '<gpx version="1.1">', '<wpt lat="{lat}" lon="{lon}"><name>{name}</name></wpt>'
    )
    instance = read_contents(f"{points}</gpx>")
    assert (instance.points.tolist(), instance.names) == (DEGREES, TOWNS)


@pytest.mark.parametrize("last_cell", ["30, 40", "30, 40.5"])
def test_read_instance_pair_metric_ignores_values(read_contents, last_cell):
    rows = f'A,"0, 0"\nB,"30, 0"\nC,"{last_cell}"\n'
    assert read_contents("name,location\n" + rows).metric == "haversine"
    assert read_contents("name,xy\n" + rows).metric == "euclidean"
    for header in "name,position\n", "":
        with pytest.raises(ValueError, match='metric="euclidean" or metric="haversine"'):
            read_contents(header + rows)
        assert read_contents(header + rows, metric="euclidean").points[1].tolist() == [30, 0]


def test_read_instance_column_map_sets_any_coordinate(read_contents):
    text = make_town_table("Ort,Ost,Nord,lat", "{name},{lon},{lat},0")
    instance = read_contents(text, column_map={"lat": "Nord", "lon": 2, "name": "Ort"})
    assert (instance.points.tolist(), instance.metric) == (DEGREES, "haversine")
    assert read_contents("x,y,level\n1,2,3\n", column_map={"z": "level"}).points.tolist() == [
        [1, 2, 3]
    ]
    assert read_contents("lat,Ost\n1,2\n", column_map={"lon": "Ost"}).points.tolist() == [[1, 2]]
    assert read_contents("x,y,z\n1,2,3\n", ignore="z").points.tolist() == [[1, 2]]
    assert read_contents("7 1 2 9\n8 3 4 9\n", column_map={"x": 3, "y": 2}).points[0].tolist() == [
        2,
        1,
    ]


@pytest.mark.parametrize(
    ("column_map", "message"),
    [
        ({"weight": "a"}, "maps 'weight' to 'a', but the roles are name, "),
        ({"demand": "c"}, "no such column; .* 4 'b'"),
        ({"demand": "a", "service": "a"}, "already has a role"),
        ({"service": ["a", "b"]}, "already has the column 'a'"),
    ],
)
def test_read_instance_invalid_column_map_raises(read_contents, column_map, message):
    with pytest.raises(ValueError, match=message):
        read_contents("x,y,a,b\n0,0,1,2\n", column_map=column_map)


def test_read_instance_decimal_resolves_ambiguous_numbers(read_contents):
    assert read_contents("x;y\n950;1.234\n", decimal=",").points.tolist() == [[950, 1234]]
    assert read_contents("x;y\n950;1.234\n", decimal=".").points.tolist() == [[950, 1.234]]


def test_read_instance_drops_spaces_after_separators(read_contents):
    instance = read_contents("x,y,zip\n1, 2, 0810\n3, 4, 0920\n")
    assert dict(instance.source.columns)["zip"] == ["0810", "0920"]
