"""Constraint columns of a table of stops: each is used, or is an error that names it."""

import datetime
import json
import re
import zipfile
from math import inf
from pathlib import Path

import pytest
from file_samples import FLEET_CSV
from table_helpers import make_workbook

import ptrnet_fast as pf
from ptrnet_fast.io.source import Source
from ptrnet_fast.io.times import format_time, parse_time


@pytest.mark.parametrize(
    ("names", "cells", "window", "service"),
    [
        ("earliest,latest,service", "08:30,5:15 p.m.,15", [8.5, 17.25], 0.25),
        ("Window Start,Window End,Service (s)", "12:30 AM,12pm,900", [0.5, 12], 0.25),
        ("tw_start,tw_end,service_time", "8h30,26:00:00,0:15", [8.5, 26], 0.25),
        ("delivery_start,arrive by,service", "8:30,9:00,15", [8.5, 9], 0.25),
        ("opens,closes,dwell", ",8.30am,15 min", [-inf, 8.5], 0.25),
        ("Time window,note,service_min", "8:30 AM - 9 AM,,15", [8.5, 9], 0.25),
        ("ready (min),due (min),service", "510,600,15", [8.5, 10], 0.25),
        ("ready_time,due_date,service_time", "510,600,15", [510, 600], 15),
    ],
)
def test_read_instance_time_formats(read_contents, names, cells, window, service):
    instance = read_contents(f"x,y,{names}\n0,0,,,\n1,1,{cells}\n")
    assert instance.time_windows.tolist() == [[-inf, inf], window]
    assert instance.service_times.tolist() == [0, service]


@pytest.mark.parametrize(
    ("cell", "window"),
    [
        ("1:00-3:00 PM", [13, 15]),
        ("9-11 am", [9, 11]),
        ("11:30 to 1 p.m.", [11.5, 13]),
        ("12-2pm", [12, 14]),
        ("10\N{EN DASH}noon", [10, 12]),
        ("13:00-3:00 PM", [13, 15]),
        ("before 10:30", [-inf, 10.5]),
        ("after 2 PM", [14, inf]),
        ("2031-05-06 1:00-3:00 PM", [13, 15]),
        ("6 May 2031, 22:00 - 7 May 2031, 02:00", [22, 26]),
        ("2031-05-06T08:00:00-05:00/2031-05-06T09:30:00-05:00", [8, 9.5]),
    ],
)
def test_read_instance_window_ranges(read_contents, cell, window):
    assert read_contents(f'x,y,window\n0,0,any\n1,1,"{cell}"\n').time_windows[1].tolist() == window


@pytest.mark.parametrize(
    ("cells", "windows", "day"),
    [
        ("2031-05-06T07:00Z,2031-05-07T02:00Z,2031-05-06T11:30+02:00,", [7, 26, 9.5, inf], 6),
        ("06.05.2031 7:00,07.05.2031 2:00,,06.05.2031", [7, 26, -inf, 24], 6),
        ("5/12/31 7:00 AM,5/13/31 2:00 AM,5/13/31,5/13/31 1 AM", [7, 26, 24, 25], 12),
        ("12/05/2031 07:00,13/05/2031 02:00,,", [7, 26, -inf, inf], 12),
        ("07:00,18:00,2031-05-06 09:30,2031-05-06 24:00", None, None),
        ("06/05/2031 07:00,06/05/2031 18:00,9:30,10:00", [7, 18, 9.5, 10], None),
    ],
)
def test_read_instance_dated_windows(read_contents, cells, windows, day):
    text = "x,y,earliest,latest\n0,0,{},{}\n1,1,{},{}\n".format(*cells.split(","))
    if windows is None:
        with pytest.raises(ValueError, match="'07:00' needs a date"):
            read_contents(text)
        return
    instance = read_contents(text)
    assert instance.time_windows.ravel().tolist() == windows
    origin = instance.source.time_origin
    assert (origin and origin.date()) == (day and datetime.date(2031, 5, day))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("9:00,10:75", "line 3: '10:75' is not a time.*'latest'.*ignore="),
        ("9:00,10", "line 3: '10' has no unit; pass time_unit="),
        ("9:00,2:00", "line 3: the time window closes before it opens"),
        ("1:00,3:00 PM", "'1:00' could be AM or PM"),
        ("8.30,9.15", "'8.30' could be a time of day or a number"),
        (",0830", "'0830' could be a time of day or a number"),
        ("900,1030", "could be a time of day or a number; pass time_unit="),
        ("05/06/2031 9:00,06/06/2031 9:00", "day or the month comes first"),
        ("2031-05-06T09:00Z,2031-05-06T10:00", "has a UTC offset"),
        ("2031-02-30 09:00,", "is not a time"),
    ],
)
def test_read_instance_invalid_window_raises(read_contents, cells, message):
    with pytest.raises(ValueError, match=message):
        read_contents(f"x,y,earliest,latest\n0,0,,\n1,1,{cells}\n")


@pytest.mark.parametrize(
    ("time_unit", "cells"),
    [
        ("min", "570,630,15"),
        ("hhmm", "930,10.30,15"),
        ("h", "9.5,10.5,0.25"),
        ("s", "34200,37800,900"),
    ],
)
def test_read_instance_plain_times_on_roads_need_time_unit(read_contents, time_unit, cells):
    text = f"lat,lon,ready,due,service\n50,8,,,\n50.1,8,{cells}\n"
    with pytest.raises(ValueError, match=r"line 3: .* has no unit; pass time_unit="):
        read_contents(text)
    instance = read_contents(text, time_unit=time_unit)
    assert (instance.time_windows[1].tolist(), instance.service_times[1]) == ([9.5, 10.5], 0.25)


def test_read_instance_plain_times_beside_response_need_time_unit(read_contents, save_file):
    save_file(json.dumps({"durations": [[0, 1800], [600, 0]]}), "m.json")
    with pytest.raises(ValueError, match="'480' has no unit"):
        read_contents("name,earliest\nDepot,\nMill,480\n", matrix="m.json")


def test_read_instance_invalid_hhmm_raises(read_contents):
    with pytest.raises(ValueError, match="'975' is not a time"):
        read_contents("x,y,latest\n0,0,\n1,1,975\n", time_unit="hhmm")


@pytest.mark.parametrize("cells", [("600", "900"), ("0.25", "0.5"), ("1 h", "2")])
def test_read_instance_implausible_service_minutes_raise(read_contents, cells):
    text = "x,y,latest,service\n0,0,18:00,\n1,1,,{}\n2,2,,{}\n".format(*cells)
    with pytest.raises(ValueError, match="in 'service' has no unit"):
        read_contents(text)


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        (
            "visit_lo,visit_hi",
            "2031-05-06T07:00,2031-05-06T18:00 2031-05-06T09:00,2031-05-06T10:00",
        ),
        ("GATE_OPENING,GATE_CLOSING", "0,0 20,50"),
        ("a,b", "0,400 200,230 20,50"),
        ("Lieferzeit", "any 14:00-15:00"),
        ("Zeitfenster", "- 8-12 14-17"),
        ("preference", "none morning"),
        ("call", "- 2pm"),
    ],
)
def test_read_instance_time_like_column_needs_role(read_contents, names, rows):
    text = "\n".join([f"x,y,{names}", *(f"{i},0,{row}" for i, row in enumerate(rows.split()))])
    quoted = ", ".join(map(repr, names.split(",")))
    with pytest.raises(ValueError, match=f"{quoted} could be time windows.*column_map=.*ignore="):
        read_contents(text)
    assert not isinstance(read_contents(text, ignore=names.split(",")), pf.FleetInstance)


def test_read_instance_column_map_assigns_windows(read_contents):
    text = "x,y,a,b\n0,0,0,400\n1,0,200,230\n2,0,20,50\n"
    instance = read_contents(text, column_map={"earliest": "a", "latest": 4})
    assert instance.time_windows.tolist() == [[0, 400], [200, 230], [20, 50]]


@pytest.mark.parametrize(
    ("names", "cells", "column"),
    [
        ("earliest,latest,lunch", "8:00,17:00,12:00-13:00", "lunch"),
        ("earliest,latest,delivery date", "8:00,17:00,2031-05-0{}", "delivery date"),
        ("earliest,latest,latest 2", "8:00,12:00,17:00", "latest 2"),
    ],
)
def test_read_instance_time_like_column_beside_windows_raises(read_contents, names, cells, column):
    with pytest.raises(ValueError, match=f"'{column}' could be time windows"):
        read_contents(f"x,y,{names}\n0,0,{cells.format(1)}\n1,1,{cells.format(2)}\n")


def test_read_instance_ordinary_columns_pass_through(read_contents):
    extra = {
        "phone": "555-0142",
        "price": "12.50",
        "address": "Haus 3 am See",
        "notes": "ring after 9:00",
        "created_at": "2031-05-01T09:14:0{}",
        "order date": "2031-05-0{}",
        "shipment_id": "S{}",
        "service": "Express",
        "ready": "yes",
        "delivery fee": "4",
        "house number": "2-4",
    }
    rows = [",".join(extra.values()).replace("{}", str(row)) for row in (1, 2)]
    text = f"name,x,y,demand,window,{','.join(extra)}\nYard,0,0,0,,{rows[0]}\n"
    instance = read_contents(f"{text}Mill,3,4,2,8:00-9:00,{rows[1]}\n")
    assert pf.solve_vrp(instance, capacity=2, speed=10).length == 10
    assert f"unused columns: {', '.join(map(repr, extra))}" in instance.source.notes
    assert [name for name, _ in instance.source.columns[5:]] == list(extra)


def test_cli_windows_count_without_fleet_option(save_file, run_command):
    save_file(FLEET_CSV)
    status, _, error = run_command("solve cities.csv")
    assert status == 1 and "--speed" in error
    status, out, _ = run_command("solve cities.csv --ignore earliest latest service --json")
    assert status == 0 and len(json.loads(out)["tour"]) == 4


LOADS = "name,x,y,demand,extra\nDepot,0,0,,\nMill,3,4,4,1\nFarm,6,8,3,2\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",3,2", ",three,2", "line 4: 'three' is not a number .*'demand'"),
        (",3,2", ",,2", "line 4: .* empty"),
        (",3,2", ",-3,2", "'Farm' has a demand of -3"),
        ("extra", "weight", "'demand', 'weight' could each be the demand"),
        ("extra", "Cartons_Ordered_Total", "'Cartons_Ordered_Total' could be a load"),
        ("demand", "units_needed", "'units_needed' could be a load.*column_map="),
        ("extra", "minutes on site", "'minutes on site' could be a constraint"),
        ("extra", "assigned vehicle", "'assigned vehicle' could be a constraint"),
    ],
)
def test_solve_vrp_doubtful_column_raises_but_solve_ignores_it(read_contents, old, new, message):
    instance = read_contents(LOADS.replace(old, new))
    assert pf.solve(instance).length == 20
    with pytest.raises(ValueError, match=message):
        pf.solve_vrp(instance, capacity=10)


def test_solve_vrp_load_errors_need_a_capacity(read_contents):
    assert pf.solve_vrp(read_contents(LOADS.replace("extra", "weight")), vehicles=1).length == 20
    text = LOADS.replace("extra", "weight")
    instance = read_contents(text, column_map={"demand": "weight"}, ignore="demand")
    assert pf.solve_vrp(instance, capacity=2).length == 30


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y;demand\n0;0;0\n0.5;1;1.200\n2;2;900\n", None),
        ("x;y;demand\n0;0;0\n0.5;1;1.200\n2;2;2.400\n", None),
        ("x,y,demand\n0,0,0\n0.5,1,1.200\n2,2,900\n", None),
        ('x,y,demand\n0,0,0\n0.5,1,"1,200"\n2,2,900\n', 1200),
        ("x;y;demand\n0;0;0\n0,5;1;1.200\n2;2;900\n", 1200),
        ("x,y,demand\n0,0,0\n0.5,1,1.200\n2,2,3\n", 1.2),
    ],
)
def test_read_instance_thousands_separator_in_demands(read_contents, text, expected):
    if expected is None:
        with pytest.raises(ValueError, match=r"line 3: '1\.200' could .* decimal="):
            pf.solve_vrp(read_contents(text), capacity=2000)
    assert read_contents(text, decimal=None if expected else ",").demands[1] == (expected or 1200)


ORDERS = "name,x,y,demand,extra\nMill,3,4,4,{}\nYard,0,0,0,{}\nFarm,6,8,3,{}\n"


@pytest.mark.parametrize(
    ("name", "cells", "options"),
    [
        ("is_depot", ("0", "1", "0"), {}),
        ("Depot", ("", "x", ""), {}),
        ("kind", ("shop", "Depot", "shop"), {}),
        ("base", ("no", "yes", "no"), {"column_map": {"depot": "base"}}),
        ("extra", ("", "", ""), {"depot": "yard"}),
        ("extra", ("depot", "", ""), {"depot": 1}),
    ],
)
def test_read_instance_marked_depot(read_contents, name, cells, options):
    instance = read_contents(ORDERS.replace("extra", name).format(*cells), **options)
    assert (instance.depot, pf.solve_vrp(instance, capacity=4).length) == (1, 30)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ORDERS, "line 2: '4' in 'demand' would not be served"),
        (ORDERS.replace("extra", "volume").format(1, 0, 1), "line 2: .* would not be served"),
        ("name,x,y,service\nMill,3,4,10\nYard,0,0,0\n", "'10' in 'service' would not be served"),
        ("name,x,y\nMill,3,4\nMain Depot,0,0\n", "'Main Depot' or the first row could be"),
    ],
    ids=range(4),
)
def test_solve_vrp_assumed_depot_that_could_be_an_order_raises(read_contents, text, message):
    with pytest.raises(ValueError, match=f"{message}.* depot=.* depot_at="):
        pf.solve_vrp(read_contents(text), vehicles=2)
    assert pf.solve_vrp(read_contents(text), vehicles=2, depot=1).depot == 1


def test_read_instance_customer_named_like_a_depot_is_a_client(read_contents):
    instance = read_contents("name,x,y,demand\nYard,0,0,0\nHome Depot,3,4,2\n")
    assert pf.solve_vrp(instance, capacity=2).routes[0].tolist() == [1]


def test_read_instance_depot_at_adds_stop_zero(read_contents):
    instance = read_contents(
        "order;lon;lat;demand\nMill;8,1;50;4\nFarm;8,2;50;3\n", depot_at=(50.5, 8)
    )
    assert instance.points.tolist() == [[50.5, 8], [50, 8.1], [50, 8.2]]
    assert (instance.names, instance.demands.tolist()) == (("Depot", "Mill", "Farm"), [0, 4, 3])
    pf.write_solution("o.csv", instance, pf.solve_vrp(instance, capacity=4))
    assert pf.read_instance("o.csv").points.tolist() == instance.points.tolist()
    with pytest.raises(ValueError, match="depot='Barn' must name one stop"):
        read_contents(LOADS, depot="Barn")
    for options, message in ({"depot": 3}, "got 3"), ({"depot": 1, "depot_at": (0, 0)}, "pass one"):
        with pytest.raises(ValueError, match=f"depot.*{message}"):
            read_contents(LOADS, **options)


def test_read_instance_json_records_with_arrays_and_objects(read_contents):
    records = [
        {"id": "yard", "at": {"lat": 50, "lng": 8}, "order": {"weight": 0}},
        {"id": "mill", "at": {"lat": 51, "lng": 9}, "order": {"weight": 4}},
    ]
    records[1]["time_window"] = ["08:00", "9:30"]
    instance = read_contents(json.dumps(records))
    assert (instance.points[1].tolist(), instance.demands[1]) == ([51, 9], 4)
    assert instance.time_windows[1].tolist() == [8, 9.5]


def save_workbook(rows, edit):
    book = make_workbook(stops=rows)
    edit(book["stops"])
    book.save("a.xlsx")
    return "a.xlsx"


WORKSHEET = [
    ["name", "x", "y", "demand", "earliest", "latest"],
    ["Depot", 0, 0, 0, datetime.time(7), datetime.timedelta(hours=26)],
    ["Mill", 3, 4, 4, datetime.time(14), datetime.time(15)],
    ["Farm", 6, 8, 3],
    ["Barn", 9, 1, 2],
]


def test_read_instance_merged_cells_share_their_value(save_file):
    path = save_workbook(
        WORKSHEET, lambda sheet: [sheet.merge_cells(r) for r in ("E3:E4", "F3:F4")]
    )
    assert pf.read_instance(path).time_windows.tolist() == [
        [7, 26],
        [14, 15],
        [14, 15],
        [-inf, inf],
    ]
    instance = pf.read_instance(save_workbook(WORKSHEET, lambda sheet: sheet.merge_cells("D3:D4")))
    with pytest.raises(ValueError, match="row 3: '4' is merged"):
        pf.solve_vrp(instance, capacity=9, speed=50)


def test_read_instance_hidden_rows_need_option(save_file):
    path = save_workbook(WORKSHEET, lambda sheet: sheet.row_dimensions.group(4, 4, hidden=True))
    with pytest.raises(ValueError, match=r'row 4 is hidden .* hidden_rows="skip"'):
        pf.read_instance(path)
    assert pf.read_instance(path, hidden_rows="skip").names == ("Depot", "Mill", "Barn")
    assert len(pf.read_instance(path, hidden_rows="include")) == 4


def test_read_instance_workbook_dates_and_times(save_file):
    def set_format(sheet):
        sheet["F2"].number_format = "h:mm"

    assert pf.read_instance(save_workbook(WORKSHEET, set_format)).time_windows[0, 1] == 26
    times = [datetime.datetime(2031, 5, 6, 8, 29, 59, 999000), datetime.datetime(2031, 5, 7)]
    rows = [["x", "y", "earliest", "latest"], [0, 0], [1, 1, *times], [2, 2, None, times[1].date()]]
    instance = pf.read_instance(save_workbook(rows, id))
    assert instance.time_windows[1:].tolist() == [[8.5, 24], [-inf, 48]]


@pytest.mark.parametrize(
    ("results", "requests_calculation", "is_valid"),
    [((0, 0), True, False), ((0, 0), False, True), ((0, 6), True, True)],
)
def test_read_instance_placeholder_formula_results(
    save_file, results, requests_calculation, is_valid
):
    save_workbook([["x", "y", "demand"], [0, 0, "=0"], [3, 4, "=2*3"]], id)
    cached_values = iter(results)
    with zipfile.ZipFile("a.xlsx") as old, zipfile.ZipFile("b.xlsx", "w") as new:
        for name in old.namelist():
            xml = re.sub(
                r"<v ?/>|<v></v>",
                lambda _: f"<v>{next(cached_values)}</v>",
                old.read(name).decode(),
            )
            new.writestr(
                name, xml if requests_calculation else xml.replace('fullCalcOnLoad="1"', "")
            )
    instance = pf.read_instance(Path("b.xlsx"))
    if is_valid:
        assert tuple(instance.demands) == results
    else:
        with pytest.raises(ValueError, match="row 2: '=0' is a formula that was never calculated"):
            pf.solve_vrp(instance, capacity=10)


def test_parse_time_inverts_format_time():
    for origin in (
        None,
        datetime.datetime(2031, 5, 6),
        datetime.datetime(2031, 5, 6, tzinfo=datetime.UTC),
    ):
        source = Source(in_hours=True, time_origin=origin)
        for seconds in 0, 30_615, 93_600:
            assert parse_time(format_time(seconds / 3600, origin), source) == seconds / 3600
    assert parse_time("11 AM", source) == parse_time("11", source) == 11
    for text, invalid_source in ("1100", source), ("11.30", source), ("11:00", Source()):
        with pytest.raises(ValueError, match=f"now must be .*'{text}'"):
            parse_time(text, invalid_source)
