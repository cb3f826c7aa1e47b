"""Matrix responses of routing services: OSRM, GraphHopper, Valhalla and Google.

Each service's parser returns a `_Response` in seconds and the service's distance unit.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptrnet_fast.io.constraint_keys import reject_constraint_keys
from ptrnet_fast.io.source import (
    FileInstance,
    Options,
    Source,
    format_list,
    quote_text,
)
from ptrnet_fast.solving.instance import Floats, Instance, check_node_count, find_invalid_lat_lon

_METRES_PER_UNIT = {"kilometers": 1000.0, "km": 1000.0, "miles": 1609.344, "mi": 1609.344, "m": 1.0}
_TOP_LEVEL_TABLES = {"durations": "durations", "times": "durations", "distances": "distances"}
_METADATA_KEYS = ("sources", "destinations", "metadata", "weights", "hints", "info")

# OSRM returns slightly negative seconds and metres for two locations on one road segment.
_MIN_NEGATIVE_VALUE = -100.0


@dataclass(frozen=True)
class _Response:
    """A response's "durations" and "distances" as rows, with None for a missing arc.

    Attributes:
        metres_per_unit: of the distances, or None if their unit is unknown.
        locations: (latitude, longitude) of each row.
    """

    service: str
    tables: dict[str, Any]
    metres_per_unit: float | None = 1.0
    locations: Floats | None = None
    names: tuple[str, ...] | None = None


def matches_format(document: Any) -> bool:
    if isinstance(document, list):
        keys = {"originIndex", "destinationIndex"}
        return any(isinstance(item, dict) and keys & item.keys() for item in document[:2])
    keys = {"code", "sources_to_targets", "origin_addresses", *_TOP_LEVEL_TABLES}
    return "type" not in document and bool(keys & document.keys())


def read_problem(document: Any, options: Options) -> Instance:
    """Use the durations as costs, unless `options.cost` selects the distances."""
    options.reject_table_options("a matrix response")
    try:
        response = _parse_response(document, options)
    except (KeyError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"the matrix response is malformed ({error!r:.100})") from error
    tables = response.tables
    cost = (options.cost or "").lower().replace("times", "durations")
    selected = [key for key in ("durations", "distances") if key in tables and key.startswith(cost)]
    if not selected:
        raise ValueError(
            f"the response has no table of {options.cost or 'costs'}; "
            f"it has {format_list([*tables]) or 'none'}"
        )
    seconds = _validate_table(tables["durations"], "durations") if "durations" in tables else None
    if selected[0] == "durations":
        costs = seconds
        unit = "s"
    else:
        costs = _validate_table(tables["distances"], "distances") * (response.metres_per_unit or 1)
        unit = "m" if response.metres_per_unit else ""
    note = f"{response.service} {selected[0]}" + f" in {unit}" * bool(unit)
    hint = ' (cost="distances" selects the distances)' if len(selected) > 1 else ""
    source = Source(
        notes=(note + hint,),
        degrees=response.locations is not None,
        seconds=seconds,
        cost_unit=unit,
    )
    return FileInstance(
        points=response.locations,
        names=response.names,
        distances=costs,
        symmetric=bool(options.symmetric),  # a response states both directions
        source=source,
    )


def _validate_table(rows: Any, name: str) -> Floats:
    """Return a square matrix with inf for each missing arc."""
    if not isinstance(rows, list) or not rows:
        raise ValueError(f"{name} must be a matrix, got {rows!r:.40}")
    check_node_count(len(rows), matrix=True)
    try:
        matrix = np.array(rows, np.float64)  # None becomes NaN
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} must be a matrix of numbers ({error!s:.100})") from error
    if matrix.shape != (len(rows), len(rows)):
        raise ValueError(
            f"{name} must be square, got shape {list(matrix.shape)}; "
            "request the matrix with the same sources and destinations"
        )
    matrix[np.isnan(matrix)] = math.inf
    matrix[(matrix < 0) & (matrix >= _MIN_NEGATIVE_VALUE)] = 0
    return matrix


def _parse_response(document: Any, options: Options) -> _Response:
    if isinstance(document, list):
        return _parse_google_routes(document)
    if "origin_addresses" in document:
        return _parse_google_distance_matrix(document)
    if "sources_to_targets" in document:
        return _parse_valhalla(document)
    return _parse_top_level_tables(document, options)


def _parse_top_level_tables(document: dict[str, Any], options: Options) -> _Response:
    """Parse OSRM's table response, and those of GraphHopper and openrouteservice."""
    if document.get("code", "Ok") != "Ok":
        raise ValueError(f"the response is the error {quote_text(str(document['code']))}")
    unused = document.keys() - {*_TOP_LEVEL_TABLES, *_METADATA_KEYS}
    reject_constraint_keys({key: document[key] for key in sorted(unused)}, options.ignore)
    tables = {name: document[key] for key, name in _TOP_LEVEL_TABLES.items() if key in document}
    unit = document.get("metadata", {}).get("query", {}).get("units", "m")
    has_unit = bool(document.keys() & {"code", "times", "metadata", "info"})
    sources, destinations = (
        _get_locations(document.get(key)) for key in ("sources", "destinations")
    )
    _check_same_locations(sources, destinations)
    service = "GraphHopper's" if "times" in document else "OSRM's" if "code" in document else "the"
    return _Response(service, tables, _METRES_PER_UNIT[unit] if has_unit else None, sources)


def _parse_valhalla(document: dict[str, Any]) -> _Response:
    rows = document["sources_to_targets"]
    if isinstance(rows, dict):  # the concise form, for "verbose": false
        tables = {key: rows[key] for key in ("durations", "distances") if key in rows}
    else:
        elements = [element for row in rows for element in row]
        arcs = [(element["from_index"], element["to_index"]) for element in elements]
        tables = {
            name: _make_table(arcs, [element[key] for element in elements])
            for name, key in (("durations", "time"), ("distances", "distance"))
        }
    sources, targets = (_get_locations(document.get(key)) for key in ("sources", "targets"))
    _check_same_locations(sources, targets)
    return _Response("Valhalla's", tables, _METRES_PER_UNIT[document.get("units", "km")], sources)


def _parse_google_distance_matrix(document: dict[str, Any]) -> _Response:
    if document.get("status", "OK") != "OK":
        raise ValueError(f"the response is the error {quote_text(str(document['status']))}")
    names = document["origin_addresses"]
    _check_same_locations(names, document["destination_addresses"])
    rows = [row["elements"] for row in document["rows"]]
    for row in rows:
        for element in row:
            element["duration"] = element.get("duration_in_traffic", element.get("duration"))
    tables = {
        f"{key}s": [
            [element[key]["value"] if element["status"] == "OK" else None for element in row]
            for row in rows
        ]
        for key in ("duration", "distance")
    }
    names = tuple(name.encode(errors="replace").decode() for name in names)
    return _Response("Google's", tables, names=names)


def _parse_google_routes(elements: list[dict[str, Any]]) -> _Response:
    """Parse a computeRouteMatrix response, which is unordered and omits zero-valued fields."""
    arcs = [(each.get("originIndex", 0), each.get("destinationIndex", 0)) for each in elements]
    for arc, element in zip(arcs, elements, strict=True):
        if element.get("status", {}).get("code"):
            raise ValueError(f"the element for {arc} is the error {element['status']!r:.100}")
    tables = {}
    for name, key in ("durations", "duration"), ("distances", "distanceMeters"):
        if any(key in element for element in elements):
            values = [
                None
                if element.get("condition") == "ROUTE_NOT_FOUND"
                else float(str(element.get(key, 0)).removesuffix("s"))
                for element in elements
            ]
            tables[name] = _make_table(arcs, values)
    return _Response("Google's", tables)


def _make_table(arcs: list[tuple[int, int]], values: list[Any]) -> list[list[Any]]:
    """Arrange `values` by their (row, column) in `arcs`, which must cover a square exactly."""
    size = math.isqrt(len(arcs))
    value_by_arc = dict(zip(arcs, values, strict=True))
    try:
        rows = [[value_by_arc[row, column] for column in range(size)] for row in range(size)]
    except KeyError as error:
        raise ValueError(f"the response has no element for {error}") from error
    if size**2 != len(arcs):
        raise ValueError(
            f"the response's {len(arcs):,} elements are not a square matrix; "
            "request it with the same sources and destinations"
        )
    return rows


def _get_locations(waypoints: Any) -> Floats | None:
    """Return the waypoints' [N, 2] latitudes and longitudes, or None if any lacks them."""
    try:
        if isinstance(waypoints[0], list):  # older Valhalla versions nest the list
            waypoints = waypoints[0]
        pairs = [
            point["location"][::-1] if "location" in point else (point["lat"], point["lon"])
            for point in waypoints
        ]
        points = np.array(pairs, np.float64)
    except (KeyError, TypeError, ValueError, IndexError, OverflowError):
        return None
    return points if points.shape[1:] == (2,) and find_invalid_lat_lon(points) is None else None


def _check_same_locations(sources: Any, destinations: Any) -> None:
    if not (sources is None or destinations is None or np.array_equal(sources, destinations)):
        raise ValueError(
            f"the response's {len(sources)} sources are not its destinations, in the same order; "
            "request the matrix with one list for both"
        )
