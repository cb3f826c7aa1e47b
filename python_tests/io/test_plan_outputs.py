"""Plans of the full fleet model as workbooks, tables, plots and terminal output."""

import json
import re
from datetime import datetime, timedelta
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
from file_helpers import read_csv_rows

import ptrnet_fast as pf
from ptrnet_fast.io.overwrite import is_replaceable

# The stops lie on one meridian, 0.1 degrees or 11.12 km apart: 20 minutes at this speed.
SPEED = "--speed 33.36"
ORDERS = """name,lat,lon,weight (kg),volume (m3),earliest,latest,service (min),phone
Depot,50.0,8,,,,,,
=1+1,50.1,8,100,1.5,08:20,08:21,10,0123 456
Mill,50.2,8,50,0.25,09:30,09:31,10,#N/A
Home,50.3,8,,,,,,
Quarry,50.4,8,900,1,,,10,007
"""
VEHICLES = """name,start,end,capacity (kg),capacity (m3),shift,breaks
Van [1],Depot,Home,500,4,08:00-16:00,08:30-08:30 15 min
"""


@pytest.fixture
def solve_orders(save_file, run_command):
    options = f"--vehicles vans.csv {SPEED} --map 'demand=weight (kg)' 'demand=volume (m3)'"
    save_file(ORDERS, "orders.csv")
    save_file(VEHICLES, "vans.csv")
    return lambda more_options: run_command(f"solve orders.csv {options} {more_options}")


def read_worksheets(path):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}


def make_time(hours, minutes):
    return timedelta(hours=hours, minutes=minutes)


def test_cli_workbook_has_summary_and_driver_worksheet(solve_orders):
    assert solve_orders("--output o.xlsx")[0] == 3
    worksheets = read_worksheets("o.xlsx")
    assert list(worksheets) == ["Summary", "Van  1", "Plan"]
    _, header, *rows = worksheets["Van  1"]
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert columns["Stop"] == ("Start", 1, "Break", 2, "End")
    times = (8, 0), (8, 20), (8, 30), (9, 30), (10, 0)
    assert columns["Time"] == tuple(make_time(*time) for time in times)
    assert columns["Name"] == ("Depot", "=1+1", "15 min", "Mill", "Home")
    assert columns["phone"] == (None, "0123 456", None, "#N/A", None)
    assert columns["On board: weight (kg)"] == (150, 50, None, 0, 0)
    assert columns["On board: volume (m3)"] == (1.75, 0.25, None, 0, 0)
    assert columns["Distance (km)"] == (None, 11.1, None, 11.1, 11.1)

    _, _, van, total, _, _, unserved = worksheets["Summary"]
    times = make_time(8, 0), make_time(10, 0), make_time(2, 0)
    assert van == ("Van [1]", 2, *times, 33.4, 150, 500, 1.75, 4)
    assert (total[:2], unserved[:2]) == (("Total", 2), ("Quarry", "too heavy for any vehicle"))

    workbook = openpyxl.load_workbook("o.xlsx")
    link = workbook["Van  1"].cell(4, len(header)).hyperlink.target
    assert link.startswith("https://") and link.endswith("=50.100000,8.000000")
    cell_types = {cell.data_type for sheet in workbook for row in sheet for cell in row}
    assert not cell_types & {"f", "e"}


def test_cli_workbook_saved_by_a_spreadsheet_needs_force(solve_orders):
    assert [solve_orders("--output o.xlsx")[0] for _ in range(2)] == [3, 3]
    workbook = openpyxl.load_workbook("o.xlsx")
    workbook.properties.lastModifiedBy = "Dispatcher"
    workbook.save("o.xlsx")
    assert "--force" in solve_orders("--output o.xlsx")[2]
    assert "is the input file" in solve_orders("--output vans.csv --force")[2]


def test_write_solution_workbook_titles_are_valid_and_distinct(save_file):
    names = ["plan", "a/b", "A:B", "x" * 40, "x" * 41, "''"]
    vehicles = [pf.Vehicle(capacity=1, name=name) for name in names]
    instance = pf.FleetInstance(points=[[x, 0] for x in range(7)], demands=1, vehicles=vehicles)
    pf.write_solution("o.xlsx", instance, pf.solve_vrp(instance))
    titles = list(read_worksheets("o.xlsx"))
    assert titles[1:-1] == ["plan (1)", "a b", "A B (3)", "x" * 31, "x" * 27 + " (5)", "Vehicle"]


def test_write_solution_workbook_of_tour_reads_back(read_contents):
    instance = read_contents("name,x,y\na,0,0\nb,3,0\nc,3,4\n")
    pf.write_solution("o.xlsx", instance, pf.solve(instance, initial=[0, 1, 2], effort=0))
    rows = read_worksheets("o.xlsx")["Route"][2:]
    assert [row[0] for row in rows] == ["Start", 1, 2, "Return"]
    assert sum(row[-1] for row in rows[1:]) == 12
    assert pf.solve(pf.read_instance("o.xlsx")).length == 12


def test_cli_workbook_shows_dates(save_file, run_command):
    save_file("name,x,y,earliest\nDepot,0,0,2027-03-01 22:00\nMill,30,0,2027-03-02 06:15\n")
    assert run_command("solve cities.csv --speed 60 --output o.xlsx")[0] == 0
    assert read_worksheets("o.xlsx")["vehicle 1"][3][1] == datetime(2027, 3, 2, 6, 15)


def test_cli_plan_table_and_terminal_show_schedule(solve_orders):
    _, out, err = solve_orders("--output o.csv")
    assert "unused columns: 'phone'" in err
    assert out.splitlines()[1].startswith("vehicle 1 'Van [1]' (length 33.358")
    assert out.splitlines()[1].endswith("load 150/1.75, 08:00 to 10:00): 1 2")
    assert out.splitlines()[3:5] == ["times: 08:20, 09:30", "breaks: 08:30"]
    rows = read_csv_rows("o.csv")
    assert [(row["stop"], row["index"], row["load_2"]) for row in rows] == [
        ("0", "0", "1.75"),
        ("1", "1", "0.25"),
        ("2", "2", "0.0"),
        ("end", "3", "0.0"),
        ("", "4", ""),
    ]
    assert (rows[0]["breaks"], rows[0]["finish"][:5], rows[0]["fleet"]) == (
        "08:30",
        "10:00",
        "listed",
    )


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_cli_now_keeps_started_services(save_file, run_command, suffix):
    orders = "name,x,y,earliest\nDepot,0,0,08:00\nA,10,0,\nB,20,0,\nC,30,0,\n"
    options = "--vehicles 1 --speed 10 --json"
    first = json.loads(
        run_command(f"solve {save_file(orders)} {options} --open --output o.{suffix}")[1]
    )
    assert first["names"] == [["A", "B", "C"]]
    save_file(orders.replace("A,10", "New,5,0,\nA,10"))
    replan = f"solve cities.csv {options} --open --initial o.{suffix}"
    assert json.loads(run_command(replan)[1])["names"] == [["New", "A", "B", "C"]]
    second = json.loads(run_command(f"{replan} --now 9:30")[1])
    assert (second["names"], second["arrivals"]) == ([["A", "B", "C", "New"]], [[9, 10, 11, 13.5]])
    assert "--now needs" in run_command(f"solve cities.csv {options} --now 9:30")[2]


def test_cli_capacity_with_several_dimensions(save_file, run_command):
    save_file("name,x,y,weight,volume\nDepot,0,0,,\nA,5,0,1,3\nB,5,0,1,3\n")
    assert "--map" in run_command("solve cities.csv --capacity 2/6")[2]
    line = "solve cities.csv --json --map demand=weight demand=volume"
    lengths = [
        json.loads(run_command(f"{line} --capacity {capacity}")[1])["length"]
        for capacity in ("2/6", "2/5", "1/6", "1/1 2/6")
    ]
    assert lengths == [10, 20, 20, 10]
    assert "--capacity needs 2 number" in run_command(f"{line} --capacity 9")[2]


@pytest.mark.parametrize("option", ["--capacity 9/9", "--start 1"])
def test_cli_option_conflicting_with_vehicle_table_raises(solve_orders, option):
    status, out, _ = solve_orders(option)
    assert (status, out) == (1, "")


def test_solve_vrp_max_distance_with_costs_in_seconds_raises(read_contents):
    instance = read_contents(
        json.dumps({"times": [[0, 9], [8, 0]], "distances": [[0, 90], [80, 0]]})
    )
    with pytest.raises(ValueError, match=r'max_distance, .* cost="distances"'):
        pf.solve_vrp(instance, vehicles=[pf.Vehicle(max_distance=100)])


def test_write_solution_shipments_round_trip(save_file):
    instance = pf.FleetInstance(
        points=[[x, 0] for x in range(4)], shipments=[(3, 1, 4)], pickups=[0, 0, 2, 0], capacity=5
    )
    pf.write_solution("o.csv", instance, pf.solve_vrp(instance, vehicles=1))
    assert [(row["index"], row["load"]) for row in read_csv_rows("o.csv")] == [
        ("0", "0"),
        ("3", "4"),
        ("1", "0"),
        ("2", "2"),
    ]
    restored = pf.read_instance("o.csv")
    assert (restored.shipments, restored.pickups.tolist()) == (((3, 1, 4),), [0, 0, 2, 0])


def test_plot_tour_draws_each_vehicles_start_and_end(save_file):
    points = [[0, 0], [1, 0], [2, 0], [0, 9], [1, 9]]
    vehicles = [pf.Vehicle(0, 2, name=r"$\bad$"), pf.Vehicle(3, None, name="_b")]
    instance = pf.FleetInstance(points=points, vehicles=vehicles)
    (axes,) = pf.plot_tour(instance, pf.solve_vrp(instance), "o.png").axes
    drawn = [line.get_xydata().tolist() for line in axes.lines]
    assert drawn == [points[:3], points[3:], [points[0], points[2], points[3]]]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [r"$\bad$", "_b", "depot"]
    assert Path("o.png").exists()


def test_manual_dispatchers_day(save_file, run_command):
    page = (Path(__file__).parents[2] / "docs/files.md").read_text()
    section = page[page.index("## A dispatcher's day") : page.index("## The functions")]
    workbook = openpyxl.Workbook()
    for table in re.findall(r"(?:\|.*\n)+", section):
        header, _, *rows = (line.split("|")[1:-1] for line in table.splitlines())
        worksheet = workbook.create_sheet()
        for row in header, *rows:
            worksheet.append([cell.strip() for cell in row])
    workbook.save("orders.xlsx")
    plan_line, replan_line = re.findall(r"\$ ptrnet-fast (.*)", section)
    assert run_command(plan_line)[0] == 0

    orders = workbook.worksheets[1]
    orders["J1"] = "Pickup (kg)"
    orders["K1"] = "Pickup (m3)"
    orders.append(["Florist", 52.5, -1.8, *[None] * 6, 40, 0.3])
    workbook["Sheet2"].append(["Van 2", 800, 5.5, "07:00-16:00", "12:00-13:30 30 min"])
    workbook.save("orders.xlsx")
    assert run_command(replan_line)[0] == 0
    morning = read_worksheets("morning.xlsx")["Van 1"]
    noon = read_worksheets("noon.xlsx")
    assert noon["Van 1"][3][:3] == morning[3][:3] == (1, make_time(8, 0), "Bakery")
    assert noon["Van 2"][3][2] == "Florist" and noon["Van 2"][2][1] >= make_time(11, 0)


def test_write_solution_workbook_keeps_names_beside_a_name_column(read_contents):
    instance = read_contents(
        "order,Name,x,y\nA1,Ann,0,0\nB2,Bob,3,0\n", column_map={"name": "order"}
    )
    pf.write_solution("o.xlsx", instance, pf.solve(instance))
    _, header, first_row, *_ = read_worksheets("o.xlsx")["Route"]
    cells = dict(zip(header, first_row, strict=True))
    assert (cells["Name"], cells["Name (input)"]) == ("A1", "Ann")


def test_is_replaceable_workbook_saved_by_another_application(save_file):
    instance = pf.Instance(points=[[0, 0], [1, 1]])
    pf.write_solution("o.xlsx", instance, pf.solve(instance))
    with ZipFile("o.xlsx") as original, ZipFile("saved.xlsx", "w") as saved:
        for name in original.namelist():
            saved.writestr(name, original.read(name).replace(b"AppVersion>3.", b"AppVersion>15."))
    assert is_replaceable(Path("o.xlsx")) and not is_replaceable(Path("saved.xlsx"))
