"""The native verifier, through which every plan passes before it is returned."""

import math

import pytest

from ptrnet_fast import Instance
from ptrnet_fast._C import vrp

DISTANCES = [[0, 1, 2], [1, 0, 1], [2, 1, 0]]
ANY_TIME = -math.inf, math.inf


def verify_route(route, vehicle, distances=DISTANCES, **fields):
    problem = vrp.ProblemData(
        instance=Instance(distances=distances),
        vehicles=[vrp.VehicleType(**vehicle)],
        clients=[1, 2],
        **fields,
    )
    return vrp.verify_routes(problem, [route])


@pytest.mark.parametrize(
    ("vehicle", "fields", "message"),
    [
        ({"capacity": [2]}, {"demands": [[0], [1], [1.000001]]}, "node 0: the load is 2.00000"),
        ({"capacity": [9, 1]}, {"pickups": [[0, 0], [1, 1], [1, 1]]}, "node 2: the load is 2,"),
        (
            {"capacity": [2]},
            {"demands": [[0], [0], [1]], "shipments": [[1, 2]], "shipment_amounts": [[2]]},
            "node 1: the load is 3,",
        ),
        (
            {"capacity": [3], "is_started": True, "initial_load": [1]},
            {"demands": [[0], [0], [2]], "pickups": [[0], [1], [0]], "locked_vehicles": [0] * 3},
            "node 1: the load is 4,",
        ),
        ({}, {"windows": [ANY_TIME, ANY_TIME, (0, 1.999)]}, "node 2: the start of service is 2,"),
        ({"latest_finish": 3.999}, {}, "the finish time is 4,"),
        ({"latest_finish": 4.5, "breaks": [(1, 2, 1)]}, {}, "the finish time is 5,"),
        ({"max_duration": 3.999}, {}, "the duration is .*, above its limit of 3.999"),
        ({"max_distance": 4.5, "initial_distance": 1}, {}, "the length is 4,"),
        ({}, {"distances": [[0, 1, 2], [1, 0, math.inf], [2, 1, 0]]}, "forbidden arcs"),
        ({"skills": [0]}, {"skills": [[2, 1]]}, "node 2: vehicle 0 may not serve it"),
        ({"is_started": True}, {"demands": [[0], [1], [0]]}, "node 1: vehicle 0 may not"),
        ({}, {"shipments": [[2, 1]]}, "node 1: its pickup does not precede it"),
    ],
)
def test_verify_routes_violation_raises(vehicle, fields, message):
    with pytest.raises(RuntimeError, match=message):
        verify_route([1, 2], vehicle, **fields)


def test_verify_routes_undelivered_shipment_raises():
    with pytest.raises(RuntimeError, match="node 1: its delivery does not follow it"):
        verify_route([1], {}, shipments=[[1, 2]])


def test_verify_routes_rounding_error_reports_limit():
    result = verify_route([1, 2], {"capacity": [0.3]}, demands=[[0], [0.1], [0.2]])
    assert 0.1 + 0.2 > 0.3
    assert result.loads.tolist() == [[0.3]]
