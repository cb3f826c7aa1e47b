"""Reading a plan's table back as `initial`, for a problem that has changed since."""

import pytest

import ptrnet_fast as pf
from ptrnet_fast.io.plan_reader import read_plan

PLAN = """vehicle,vehicle_name,stop,index,name,x,y,order,latest,arrival,breaks,leg,running_distance
1,Big,0,0,Yard,0,0,,18:00,08:00,12:15,30,0
1,Big,2,2,'=Mill,30,0,b,,09:10:30,,30,30
1,Big,1,1,'=Mill,30,0,a,,09:00,,0,30
2,Small,0,0,Yard,0,0,,18:00,10:00,,30,0
2,Small,1,3,Farm,0,30,c,,11:00,,30,30
"""
ORDERS = """name,x,y,order,latest
Yard,0,0,,18:00
Barn,5,5,new,
Farm,0,31,c,
=Mill,30,0,b,
=Mill,30,0,a,
"""


def test_read_plan_matches_reordered_stops_and_vehicles(read_contents, save_file):
    instance = read_contents(ORDERS, vehicles=save_file("name\nSmall\nSpare\nBig\n", "vans.csv"))
    plan = read_plan(save_file(PLAN, "plan.csv"), instance, now=11)
    assert [route.tolist() for route in plan.routes] == [[2], [], [4, 3]]
    assert [times.tolist() for times in plan.arrivals] == [[11], [], [9, 9.175]]
    assert (plan.departures.tolist(), plan.breaks[2].tolist()) == ([10, 0, 8], [12.25])


@pytest.mark.parametrize(
    ("orders", "vans", "message"),
    [
        (ORDERS.replace("Farm", "Dairy"), "Big\nSmall", "line 6: this stop is used before now=11"),
        (ORDERS, "Big", "line 5: this vehicle is used before now=11"),
    ],
    ids=["stop", "vehicle"],
)
def test_read_plan_removal_before_now_raises(read_contents, save_file, orders, vans, message):
    instance = read_contents(orders, vehicles=save_file(f"name\n{vans}\n", "vans.csv"))
    plan = read_plan(save_file(PLAN, "plan.csv"), instance, now=9.5)
    assert [route.tolist() for route in plan.routes if len(route)] == [[4, 3]]
    with pytest.raises(ValueError, match=message):
        read_plan("plan.csv", instance, now=11)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ORDERS, "expected one plan's table"),
        (PLAN.replace("09:00", "soon"), "line 4: arrival must be a time"),
        (PLAN.replace("2,Small,0", "2,Small,5"), "must start with stop 0"),
        (PLAN.replace("2,Small,1", "two,Small,1"), "line 6: vehicle and stop must be numbers"),
        (PLAN.replace("Mill", "Inn").replace("Farm", "Pub"), "none of the plan's 3 stops"),
    ],
    ids=range(5),
)
def test_read_plan_invalid_table_raises(read_contents, save_file, text, message):
    with pytest.raises(ValueError, match=f"plan.csv: .*{message}"):
        read_plan(save_file(text, "plan.csv"), read_contents(ORDERS))


def test_read_instance_plan_table_accepts_new_rows(read_contents):
    instance = read_contents(PLAN + ",,,,Barn,5,5,new,15:00,,,,\n")
    assert instance.names == ("Yard", "=Mill", "=Mill", "Farm", "Barn")
    assert instance.time_windows[4, 1] == 15


def test_read_instance_plan_table_restores_or_requires_its_fleet(read_contents):
    header = "vehicle,stop,index,x,y,demand,capacity,leg,running_distance,fleet\n"
    rows = "1,0,0,0,0,0,8,5,0,{0}\n1,1,1,3,4,2,8,5,5,{0}\n2,0,0,0,0,0,4,,0,{0}\n"
    assert read_contents(header + rows.format(2)).capacity.tolist() == [8, 4]
    instance = read_contents(header + rows.format(3).replace(",4,,0", ",8,,0"))
    assert (instance.vehicles, instance.capacity) == (3, 8)
    for fleet in 3, "listed":
        with pytest.raises(ValueError, match="pass their table as vehicles="):
            read_contents(header + rows.format(fleet))


@pytest.mark.parametrize(
    "vans", [None, "name,start,start_x,start_y\nA,West,,\nB,,99,0\nC,East,,\n"]
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_read_plan_keeps_served_stops_and_starts_after_new_orders(
    read_contents, save_file, vans, suffix
):
    header = "name,type,x,y,demand,earliest,latest\n"
    rows = "West,depot,0,0,,8:00,18:00\nEast,depot,50,0,,8:00,18:00\n"
    rows += "".join(f"S{x},,{x},5,1,9:00,9:30\n" for x in (1, 51, 98))
    options = {"vehicles": save_file(vans, "vans.csv")} if vans else {}

    def list_visits(instance, plan):
        routes = zip(plan.starts, plan.routes, plan.arrivals, strict=True)
        return {
            (instance.names[start], instance.names[stop], round(time, 3))
            for start, stops, times in routes
            for stop, time in zip(stops, times, strict=True)
        }

    morning = read_contents(header + rows, **options)
    plan = pf.solve_vrp(morning, speed=50, effort=0)
    pf.write_solution(f"plan.{suffix}", morning, plan)
    noon = read_contents(header + "New,pickup,52,9,1,13:00,14:00\n" + rows, **options)
    initial = pf.read_plan(f"plan.{suffix}", noon, now=11)
    new_plan = pf.solve_vrp(noon, speed=50, effort=0, initial=initial, now=11)
    assert list_visits(morning, plan) <= list_visits(noon, new_plan)
    assert len(list_visits(morning, plan)) == 3
