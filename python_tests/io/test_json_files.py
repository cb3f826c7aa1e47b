"""Matrix responses of routing services, and JSON objects that wrap a list."""

import json

import numpy as np
import pytest
from file_samples import LOCATIONS, METRES, SECONDS, make_matrix_responses

import ptrnet_fast as pf

RESPONSES = make_matrix_responses()


def to_matrix(rows):
    return np.nan_to_num(np.array(rows, float), nan=np.inf)


@pytest.mark.parametrize("service", RESPONSES)
def test_read_instance_matrix_response(read_contents, service):
    text = json.dumps(RESPONSES[service])
    assert np.array_equal(read_contents(text).distances, to_matrix(SECONDS))
    instance = read_contents(text, cost="distances")
    assert np.allclose(instance.distances, to_matrix(METRES), rtol=1e-12)
    if service in ("osrm", "valhalla"):
        assert instance.points.tolist() == LOCATIONS

    assert pf.solve(instance).length == pytest.approx(7250)
    assert pf.solve_vrp(instance, vehicles=1, max_duration=600).makespan == 600
    assert pf.solve_vrp(instance, vehicles=1, max_duration=599).unserved
    with pytest.raises(ValueError, match="speed=40 does not apply"):
        pf.solve_vrp(instance, speed=40)


def test_read_instance_osrm_small_negative_values_become_zero(read_contents):
    durations = [[0, -0.3, 2], [4, 0, 1], [2, 1, 0]]
    response = {"code": "Ok", "durations": durations, "distances": [[0, -6.5, 20], *durations[1:]]}
    assert read_contents(json.dumps(response)).distances[0].tolist() == [0, 0, 2]
    assert read_contents(json.dumps(response), cost="distances").distances[0].tolist() == [0, 0, 20]
    with pytest.raises(ValueError, match="-500"):
        read_contents(json.dumps(response | {"durations": [[0, -500], [4, 0]]}))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (RESPONSES["google"] | {"status": "OVER_QUERY_LIMIT"}, "error 'OVER_QUERY_LIMIT'"),
        (RESPONSES["google"] | {"destination_addresses": list("abc")}, "not its destinations"),
        (RESPONSES["google-routes"][:-1], "no element for|not a square"),
        ([*RESPONSES["google-routes"], {"status": {"code": 8}}], "is the error"),
        ({"times": SECONDS[:2]}, r"must be square, got shape \[2, 3\]"),
        ({"times": SECONDS, "demands": [0, 1, 1]}, "'demands' may hold constraints"),
        ({"a": {"timeWindow": [1, 2]}, "matrix": SECONDS}, "'a' may hold constraints"),
        ({"origin": {"lat": 1, "lng": 2}, "stops": [{"x": 1, "y": 2}]}, "'origin' may .* GeoJSON"),
    ],
    ids=range(8),
)
def test_read_instance_invalid_json_raises(read_contents, document, message):
    with pytest.raises(ValueError, match=message):
        read_contents(json.dumps(document))


def test_read_instance_json_wrapper_accepts_harmless_and_ignored_keys(read_contents):
    text = json.dumps({"title": "May", "capacity": 9, "stops": [{"x": 1, "y": 2}]})
    instance = read_contents(text, ignore="capacity")
    assert instance.source.notes[0] == "key 'stops'; unused: 'title', 'capacity'"


def test_read_instance_google_duration_in_traffic_takes_precedence(read_contents):
    response = make_matrix_responses()["google"]
    response["rows"][0]["elements"][1]["duration_in_traffic"] = {"value": 170}
    assert read_contents(json.dumps(response)).distances[0, 1] == 170


def test_read_instance_response_with_one_way_arcs_is_not_mirrored(read_contents):
    instance = read_contents(json.dumps({"code": "Ok", "durations": [[0, 0], [7, 0]]}))
    assert instance.distances.tolist() == [[0, 0], [7, 0]]
