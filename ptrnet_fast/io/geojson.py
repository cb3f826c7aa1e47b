"""Stops from GeoJSON points, and routes as GeoJSON (RFC 7946)."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptrnet_fast.io.route_columns import make_table
from ptrnet_fast.io.routes import Routes
from ptrnet_fast.io.source import GENERATOR, Options, prepend_notes, quote_text
from ptrnet_fast.io.table_files import read_records
from ptrnet_fast.io.tables.column_names import is_route_header
from ptrnet_fast.solving.instance import SPHERICAL, Floats, Instance, check_node_count

_LINE_TYPES = ("LineString", "MultiLineString")
_COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#17becf")


def read_problem(document: dict[str, Any], options: Options) -> Instance | list[Instance]:
    is_projected = _is_projected(document.get("crs"), options.metric)
    x_key, y_key = ("x", "y") if is_projected else ("lon", "lat")
    features = document.get("features") if document["type"] == "FeatureCollection" else [document]
    if not isinstance(features, list):
        raise ValueError(f"'features' must be a list, got {type(features).__name__}")
    records = []
    line_count = 0
    for number, feature in enumerate(features, 1):
        geometry, properties = _split_feature(feature, number)
        if geometry.get("type") in _LINE_TYPES:
            line_count += 1
            continue
        # Points that we wrote repeat their coordinates as properties. In other files, properties
        # with those names may differ from the geometry.
        if not is_route_header(properties):
            properties = {
                f"{key} (input)" if key in (x_key, y_key) else key: value
                for key, value in properties.items()
            }
        for position in _get_positions(geometry, number):
            altitude = {"altitude": position[2]} if len(position) > 2 else {}
            records.append(properties | {x_key: position[0], y_key: position[1]} | altitude)
        check_node_count(len(records))
    result = read_records(records, options, ("x", "y") if is_projected else ("lat", "lon"))
    if line_count and not isinstance(result, list):
        return prepend_notes(result, f"skipped {line_count:,} line feature{'s' * (line_count > 1)}")
    return result


def _is_projected(crs: Any, metric: str | None) -> bool:
    """Return whether a `crs` member denotes planar coordinates, not longitude and latitude."""
    if not crs or metric in SPHERICAL:
        return False
    properties = crs.get("properties") if isinstance(crs, dict) else {"name": crs}
    properties = properties if isinstance(properties, dict) else {}
    name = str(properties.get("name") or properties.get("code") or json.dumps(crs))
    if re.search(r"CRS:?84$|EPSG:+4326$", name):
        return False
    if metric is not None:
        return True

    import pyproj  # slow to import

    try:
        # Only identifiers: a PROJ string could make the library open other files.
        system = pyproj.CRS.from_user_input(name if re.fullmatch(r"[\w:./]{1,99}", name) else "")
    except pyproj.exceptions.CRSError:
        system = None
    if system is not None and system.is_projected:
        return True
    if system is not None and system.is_geographic and system.axis_info[0].unit_name == "degree":
        return False
    raise ValueError(
        f"crs {quote_text(name)} is not a known system in degrees or a projection; pass "
        'metric="haversine" for longitudes and latitudes, or metric="euclidean" for a plane'
    )


def _split_feature(feature: Any, number: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a feature's geometry and its properties, which include its id."""
    if isinstance(feature, dict):
        geometry = feature.get("geometry") if feature.get("type") == "Feature" else feature
        properties = feature.get("properties") or {}
        if isinstance(geometry, dict) and isinstance(properties, dict):
            if "id" in feature and "id" not in properties:
                properties = properties | {"id": feature["id"]}
            return geometry, properties
    raise ValueError(f"feature {number} has no geometry, or its properties are not an object")


def _get_positions(geometry: dict[str, Any], number: int) -> list[list[Any]]:
    geometry_type = geometry.get("type")
    if geometry_type not in ("Point", "MultiPoint"):
        raise ValueError(
            f"feature {number} is a {quote_text(str(geometry_type))}; only points are stops"
        )
    coordinates = geometry.get("coordinates")
    positions = [coordinates] if geometry_type == "Point" else coordinates
    if not isinstance(positions, list) or not all(
        isinstance(position, list) and len(position) > 1 for position in positions
    ):
        raise ValueError(
            f"feature {number} must have a longitude and a latitude, got {coordinates!r:.40}"
        )
    return positions


def format_routes(routes: Routes) -> str:
    """Return a line feature for each route, and a point feature for each row of the route table."""
    positions = routes.get_map_points()[:, ::-1]
    features = []
    for index, route in enumerate(routes.routes):
        if len(route.nodes) > 1:
            properties: dict[str, Any] = {"vehicle": route.vehicle} if routes.is_fleet else {}
            properties |= {"vehicle_name": route.name} if route.name else {}
            style = {"length": route.length, "stroke": _COLOURS[index % len(_COLOURS)]}
            features.append(_make_feature(_make_line(positions[route.nodes]), properties | style))
    table = make_table(routes)
    for cells in zip(*table.values(), strict=True):
        row = dict(zip(table, cells, strict=True))
        position = positions[row["index"]].tolist()
        row["lon"], row["lat"] = position
        features.append(_make_feature({"type": "Point", "coordinates": position}, row))
    lines = ",\n".join(
        json.dumps(feature, ensure_ascii=False, allow_nan=False) for feature in features
    )
    header = f'"type": "FeatureCollection", "generator": "{GENERATOR}"'
    return f'{{{header}, "features": [\n{lines}\n]}}\n'


def _make_feature(geometry: dict[str, Any], properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _make_line(positions: Floats) -> dict[str, Any]:
    parts = list(_split_at_antimeridian(positions))
    if len(parts) == 1:
        return {"type": "LineString", "coordinates": parts[0]}
    return {"type": "MultiLineString", "coordinates": parts}


def _split_at_antimeridian(positions: Floats) -> Iterator[list[list[float]]]:
    """Split a line at each leg that crosses longitude 180, as RFC 7946 recommends."""
    part: list[list[float]] = []
    first_index = 0
    for leg in np.flatnonzero(np.abs(np.diff(positions[:, 0])) > 180).tolist():
        (lon, lat), (next_lon, next_lat) = positions[leg : leg + 2].tolist()
        boundary = math.copysign(180, lon)
        lon_span = (next_lon + 2 * boundary - lon) or 1
        crossing_lat = lat + (next_lat - lat) * (boundary - lon) / lon_span
        yield [*part, *positions[first_index : leg + 1].tolist(), [boundary, crossing_lat]]
        part = [[-boundary, crossing_lat]]
        first_index = leg + 1
    yield part + positions[first_index:].tolist()
