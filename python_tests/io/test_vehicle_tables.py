"""The whole fleet model from tables: vehicles, load dimensions, pickups, shipments and skills."""

import datetime
import json
import random
from math import inf

import pytest
from table_helpers import format_csv, make_workbook

import ptrnet_fast as pf
from ptrnet_fast.solving.vehicle import Vehicle

ORDERS = [
    ["name", "lat", "lon", "Weight (kg)", "Volume (m³)", "window", "skills", "priority"],
    ["Yard", 50.0, 8.0, None, None, "06:00-20:00", None, None],
    ["Mill", 50.1, 8.0, 300, 1.5, "8:00-10:00; 2-4 PM", "Fridge, lift", 2],
    ["Farm", 50.0, 8.1, 50, 4, None, None, None],
]
VANS = [
    ["Vans for May"],
    ["van", "driver", "max volume", "capacity_kg", "start", "end", "lunch", "skills", "count"],
    ["Big", "Ada", 8, 1200, datetime.time(7), datetime.time(17), "12-1 PM (30 min)", "lift;fridge"],
    ["Small", "Bo", 3.5, None, None, None, "12:00-12:45", None, 2],
    ["Total", None, 15, 1200],
]


def test_read_instance_workbook_with_vehicle_worksheet(save_file):
    make_workbook(Fleet=VANS, Orders=ORDERS).save("a.xlsx")
    instance = pf.read_instance("a.xlsx")
    assert instance.demands.tolist() == [[0, 0], [1.5, 300], [4, 50]]
    assert instance.time_windows[1:].tolist() == [[[8, 10], [14, 16]], [[-inf, inf]] * 2]
    assert (instance.skills[1], instance.priorities.tolist()) == ({"fridge", "lift"}, [0, 2, 0])
    small = {"capacity": (3.5, inf), "time_window": (-inf, inf), "breaks": [(12, 12, 0.75)]}
    assert instance.vehicles == (
        Vehicle(
            0, 0, (8, 1200), (7, 17), skills={"fridge", "lift"}, breaks=[(12, 13, 0.5)], name="Big"
        ),
        Vehicle(**small, name="Small 1"),
        Vehicle(**small, name="Small 2"),
    )
    assert (
        instance.source.is_fleet and "unused columns: 'driver'" in instance.source.fleet_notes[-1]
    )
    assert pf.read_instance("a.xlsx", ignore=["fleet"]).vehicles is None


def test_read_instance_vehicle_worksheet_by_name_or_capacity_column(save_file):
    make_workbook(Orders=ORDERS, Monday=VANS).save("a.xlsx")
    assert len(pf.read_instance("a.xlsx").vehicles) == 3
    make_workbook(Orders=ORDERS, Monday=VANS, Tuesday=VANS[:3]).save("a.xlsx")
    with pytest.raises(ValueError, match=r"'Monday', 'Tuesday' could each list .* vehicles="):
        pf.read_instance("a.xlsx")
    assert len(pf.read_instance("a.xlsx", vehicles="tuesday", sheet="Orders").vehicles) == 1
    with pytest.raises(ValueError, match="'Friday' is not a file or one of the sheets"):
        pf.read_instance("a.xlsx", vehicles="Friday", sheet="Orders")


def test_read_instance_is_invariant_under_column_order(read_contents, save_file):
    def shuffle_columns(rows, rng):
        width = len(rows[0])
        order = rng.sample(range(width), width)
        return format_csv([[[*row, *[None] * width][c] for c in order] for row in rows])

    def read_fields(seed):
        rng = random.Random(seed)
        save_file(shuffle_columns(VANS[1:4], rng), "vans.csv")
        instance = read_contents(shuffle_columns(ORDERS, rng), vehicles="vans.csv")
        return instance.vehicles, instance.demands.tolist(), instance.time_windows.tolist()

    assert all(read_fields(seed) == read_fields(0) for seed in range(1, 15))


STOPS = "name,lat,lon,weight\nNorth,51,8,\nSouth,50,8,\nMill,50.5,8,4\n"


def test_read_instance_vehicle_table_with_field_names(read_contents, save_file):
    records = [
        {
            "name": "A",
            "start": "south",
            "end": 0,
            "capacity": 9,
            "time_window": ["08:00", "18:00"],
            "max_duration": 7.5,
            "max_distance (mi)": 100,
            "fixed_cost": 40,
            "distance_cost": 0.5,
            "skills": ["crane"],
            "break_earliest": "12:00",
            "break_latest": "13:00",
            "break_duration": 30,
        },
        {"name": "B", "start_lat": 52, "start_lon": 9, "end": "none"},
        {"name": "C", "start_lat": 52, "start_lon": 9},
    ]
    instance = read_contents(STOPS, vehicles=save_file(json.dumps(records), "vans.json"))
    first, second, third = instance.vehicles
    assert first == Vehicle(
        1, 0, 9, (8, 18), 7.5, first.max_distance, 40, 0.5, ["crane"], [(12, 13, 0.5)], "A"
    )
    assert first.max_distance == pytest.approx(160.9344)
    assert (second.start, second.end, third.start, third.end) == (3, None, 3, 3)
    assert (instance.names[3:], instance.points[3].tolist()) == (("Start of B",), [52, 9])


@pytest.mark.parametrize(
    ("vans", "message"),
    [
        ("name,capacity,speed\nA,9,40", "column 'speed' could be a constraint .* ignore="),
        ("name,capacity,Ruhe\nA,9,12:00", "column 'Ruhe' could be a constraint"),
        ("name,capacity (m3)\nA,9", "cannot match 'capacity .*' with the loads \\('weight'\\)"),
        ("name,capacity,max volume\nA,9,2", "cannot match"),
        ("name,start\nA,West", "line 2: .* 'West' names 0"),
        ("name,start\nA,Mill", "'4' in 'weight' would not be served"),
        ("name,start_lat\nA,50", "line 2: the start must be .* start_lat and start_lon"),
        ("name,max_duration\nA,480", "'480' in 'max_duration' has no unit"),
        ("name,break_duration\nA,30", "a break needs the columns"),
        ("name,breaks\nA,30", "line 2: '30' is not a time window"),
        ("name,count\nA,1e9", "count must be an integer"),
        ("name,capacity\nA,-1", "line 2: .*capacity"),
        ("Wagen,Nutzlast\nA,9", "found no header"),
    ],
)
def test_read_instance_invalid_vehicle_table_raises(read_contents, save_file, vans, message):
    with pytest.raises(ValueError, match=message):
        read_contents(STOPS, vehicles=save_file(vans, "vans.csv"))


def test_read_instance_load_dimensions_match_by_quantity_or_column_map(read_contents, save_file):
    stops = "x,y,a (kg),b\n0,0,0,0\n1,1,30,2\n"
    save_file("Wagen;Raum;Nutzlast\nA;8,5;900\n", "vans.csv")
    column_map = {"demand": ["a (kg)", "b"], "vehicle.capacity": ["Nutzlast", "Raum"]}
    assert read_contents(stops, vehicles="vans.csv", column_map=column_map).vehicles[
        0
    ].capacity == (
        900,
        8.5,
    )
    del column_map["vehicle.capacity"]
    save_file("capacity\n900/8.5\n", "vans.csv")
    assert read_contents(stops, vehicles="vans.csv", column_map=column_map).vehicles[
        0
    ].capacity == (
        900,
        8.5,
    )
    for vans, message in (
        ("max weight (t),max b\n1,2", "'max b'"),
        ("capacity (t),capacity\n1,2", "same unit"),
        ("capacity (kg)\n1", "'b' needs a capacity"),
    ):
        with pytest.raises(ValueError, match=message):
            read_contents(stops, vehicles=save_file(vans, "vans.csv"), column_map=column_map)


def test_read_instance_converts_cost_per_mile(read_contents, save_file):
    instance = read_contents(
        STOPS, vehicles=save_file("name,cost per mile\nA,1.609344\n", "vans.csv")
    )
    assert instance.vehicles[0].distance_cost == pytest.approx(1)


def test_read_instance_several_depots_get_their_own_vehicles(read_contents):
    text = "name,type,x,y,demand\nA,shop,1,0,5\nW,depot,0,0,0\nB,shop,9,0,5\nE,depot,10,0,0\n"
    plan = pf.solve_vrp(read_contents(text), capacity=8)
    routes = {
        (int(plan.starts[v]), *route.tolist(), int(plan.ends[v]))
        for v, route in enumerate(plan.routes)
        if len(route)
    }
    assert (plan.length, routes) == (4, {(1, 0, 1), (3, 2, 3)})
    with pytest.raises(ValueError, match="'5' in 'demand' would not be served"):
        read_contents(text.replace("B,shop", "B,depot"))


def test_read_instance_depot_without_a_vehicle_raises(read_contents, save_file):
    with pytest.raises(ValueError, match="line 2 is a depot, but no vehicle starts or ends there"):
        read_contents(
            STOPS.replace("North", "Depot"), vehicles=save_file("name,start\nA,South\n", "vans.csv")
        )


@pytest.mark.parametrize(
    "text",
    [
        "x,y,kg,pickup kg\n0,0,,\n1,0,4,\n2,0,,3\n",
        "x,y,kg,type\n0,0,,depot\n1,0,4,delivery\n2,0,3,Pick-up\n",
        "x,y,kg,job\n0,0,,\n1,0,4,D\n2,0,3,P\n",
    ],
)
def test_read_instance_pickups(read_contents, text):
    instance = read_contents(text)
    assert (instance.demands.tolist(), instance.pickups.tolist()) == ([0, 4, 0], [0, 0, 3])


@pytest.mark.parametrize(
    "text",
    [
        "x,y,shipment,demand,pickup\n0,0,,,\n1,0,S1,3,\n2,0,,4,\n3,0,S1,,3\n",
        "x,y,shipment,demand,action\n0,0,,,\n1,0,S1,,drop\n2,0,,4,drop\n3,0,S1,3,pickup\n",
        "x,y,shipment_id,demand\n0,0,,\n1,0,7,-3\n2,0,,4\n3,0,7,3\n",
    ],
)
def test_read_instance_shipments(read_contents, text):
    instance = read_contents(text)
    assert (instance.shipments, instance.demands.tolist()) == (((3, 1, 3),), [0, 0, 4, 0])
    assert instance.source.is_fleet


@pytest.mark.parametrize(
    "rows", ["1,0,S,3,\n2,0,S,3,", "1,0,S,3,\n2,0,S,,2", "1,0,S,3,\n2,0,S,,3\n3,0,S,3,"]
)
def test_solve_vrp_invalid_shipment_raises(read_contents, rows):
    with pytest.raises(ValueError, match="line 3: shipment 'S' must have one pickup row"):
        pf.solve_vrp(read_contents(f"x,y,shipment,demand,pickup\n0,0,,,\n{rows}\n"))


def test_solve_vrp_priority_words_raise(read_contents):
    with pytest.raises(ValueError, match=r"line 3: 'high' is not a number .*'priority'"):
        pf.solve_vrp(read_contents("x,y,priority\n0,0,\n1,1,high\n"))
