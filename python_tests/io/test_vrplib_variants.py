"""The VRPLIB variants with shipments, several depots, vehicle costs and allowed clients."""

import pytest

import ptrnet_fast as pf

NODES = """DIMENSION: 5
EDGE_WEIGHT_TYPE: EUC_2D
NODE_COORD_SECTION
1 0 0
2 10 0
3 20 0
4 30 0
5 40.25 0
"""
DEMANDS = "DEMAND_SECTION\n1 0\n2 1\n3 1\n4 1\n5 1\n"
PDPTW = f"""TYPE: PDPTW
CAPACITY: 5
{NODES}PICKUP_AND_DELIVERY_SECTION
1 0 0 500 0 0 0
3 4 0 500 2 0 2
2 -4 0 400 3 3 0
4 5 0 500 0 0 5
5 -5 7 500 0 4 0
"""
MDVRP = f"""TYPE: MDVRP
CAPACITY: 2
{NODES}{DEMANDS}VEHICLES_DEPOT_SECTION
1 5
2 1
DEPOT_SECTION
1
5
"""
HFVRP = f"""TYPE: HFVRP
VEHICLES: 2
{NODES}{DEMANDS}CAPACITY_SECTION
1 3
2 4
VEHICLES_FIXED_COST_SECTION
2 100
1 7
VEHICLES_UNIT_DISTANCE_COST_SECTION
1 1
2 2
"""
SDVRPTW = f"""TYPE: SDVRPTW
VEHICLES_MAX_DURATION: 70
{NODES}VEHICLES_ALLOWED_CLIENTS_SECTION
2 2 4
1 3 5
"""


@pytest.fixture
def read_vrplib(tmp_path):
    def read_text(text):
        (path := tmp_path / "a.vrp").write_text(text)
        return pf.read_instance(path)

    return read_text


def test_read_instance_pdptw(read_vrplib):
    instance = read_vrplib(PDPTW)
    assert instance.shipments == ((2, 1, 4), (3, 4, 5))
    assert instance.time_windows[[1, 4]].tolist() == [[0, 400], [7, 500]]
    assert instance.service_times.tolist() == [0, 3, 2, 0, 0]
    assert pf.solve_vrp(instance).length == 80.5


def test_read_instance_several_depots(read_vrplib):
    plan = pf.solve_vrp(read_vrplib(MDVRP))
    assert plan.starts.tolist() == plan.ends.tolist() == [4, 0] and plan.length == 60


def test_read_instance_vehicle_costs(read_vrplib, tmp_path):
    instance = read_vrplib(HFVRP)
    plan = pf.solve_vrp(instance)
    assert plan.costs.tolist() == [7 + 80.5, 100 + 2 * 20]
    pf.write_solution(tmp_path / "a.sol", instance, plan)
    assert "Cost 227.5" in (tmp_path / "a.sol").read_text()
    assert pf.solve_vrp(instance, capacity=4).cost == 7 + 80.5


def test_read_instance_allowed_clients(read_vrplib):
    plan = pf.solve_vrp(read_vrplib(SDVRPTW))
    assert [sorted(route) for route in plan.routes] == [[2], [1, 3]]
    assert plan.unserved == {4: "unreachable within max_duration"}


def test_read_instance_salesmen_is_vehicle_count(read_vrplib):
    assert read_vrplib(f"SALESMEN: 2\n{NODES}{DEMANDS}").vehicles == 2


@pytest.mark.parametrize(
    ("extra", "served_count"),
    [
        ("", 3),
        ("SERVICE_TIME: 1\n", 2),
        ("SERVICE_TIME: 1\nTIME_WINDOW_SECTION\n1 0 999\n2 0 20\n3 200 300\n4 0 999\n5 0 999\n", 3),
    ],
)
def test_read_instance_distance_counts_service_only_without_windows(
    read_vrplib, extra, served_count
):
    plan = pf.solve_vrp(read_vrplib(f"TYPE: CVRP\nDISTANCE: 60\n{NODES}{extra}"))
    assert 4 - len(plan.unserved) == served_count


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PDPTW.replace("2 -4", "2 -3"), "line 11: .* node 2 .* opposite demand"),
        (PDPTW.replace("0 0 5\n", "0 0 9\n"), "node 4 .* delivery 9"),
        (PDPTW.replace("PDPTW", "CVRP"), "PICKUP_AND_DELIVERY_SECTION is not supported"),
        (PDPTW + DEMANDS, "DEMAND_SECTION is not supported"),
        (MDVRP.replace("1 5\n", "1 1\n"), "node 5 must be in both"),
        (MDVRP.replace("1\n5\n", "1\n6\n"), "DEPOT_SECTION must list existing nodes, got node 6"),
        (HFVRP.replace("2 100\n", ""), "VEHICLES_FIXED_COST_SECTION must list each of 2"),
        (HFVRP.replace("2 100", "2 -1"), "row 2 of the vehicle sections: .* fixed_cost"),
        (HFVRP.replace("VEHICLES: 2", "VEHICLES: 1e12"), "line 2: vehicles must be from 1 to"),
        (f"SALESMEN: 3\n{HFVRP}", "line 1: the vehicle counts differ"),
        (SDVRPTW.replace("2 2 4", "2 2 8"), "line 12: the file has no node 8"),
        (SDVRPTW.replace("2 2 4", "1 2 4"), "ALLOWED_CLIENTS_SECTION must list each of 2"),
    ],
    ids=range(12),
)
def test_read_instance_inconsistent_variant_raises(read_vrplib, text, message):
    with pytest.raises(ValueError, match=message):
        read_vrplib(text)
