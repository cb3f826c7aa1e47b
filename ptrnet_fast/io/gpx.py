"""Stops from GPX, and routes as GPX, through gpxpy."""

import re
from typing import Any

from ptrnet_fast.io.route_columns import make_table
from ptrnet_fast.io.routes import Routes
from ptrnet_fast.io.source import GENERATOR, Options, replace_control_characters
from ptrnet_fast.io.table_files import read_records
from ptrnet_fast.solving.instance import Instance


def read_problem(text: str, options: Options) -> Instance | list[Instance]:
    import gpxpy  # slow to import

    if match := re.search("<!(DOCTYPE|ENTITY)", text):
        raise ValueError(f"the file declares an XML {match[1]}, which GPX does not use")
    try:
        # `text` is already decoded, so its declared encoding must not be applied again.
        document = gpxpy.parse(re.sub(r"\A\s*<\?xml[^>]*>", "", text))
    except gpxpy.gpx.GPXException as error:
        raise ValueError(f"the file is not valid GPX ({error})") from error
    route_points = [point for route in document.routes for point in route.points]
    segments = [segment for track in document.tracks for segment in track.segments]
    track_points = [point for segment in segments for point in segment.points]
    points: list[Any] = document.waypoints or route_points or track_points
    is_own_output = document.creator == GENERATOR and all(point.source for point in points)
    if route_points and document.waypoints and not is_own_output:
        positions = {(point.latitude, point.longitude) for point in points}
        if any((point.latitude, point.longitude) not in positions for point in route_points):
            raise ValueError(
                f"the stops could be the {len(points)} waypoints or the {len(route_points)} route "
                "points; remove one of the two"
            )

    records = []
    for point in points:
        record = {"name": point.name, "lat": point.latitude, "lon": point.longitude}
        if is_own_output:
            trailing = {"leg": None, "running_distance": None, "metric": document.keywords}
            record = {"stop": None, "index": point.source} | record | trailing
        else:
            record |= {"elevation": point.elevation, "description": point.description}
            record = {key: value for key, value in record.items() if value is not None}
        records.append(record)
    return read_records(records, options, ("lat", "lon"))


def format_routes(routes: Routes) -> str:
    """Return a waypoint for each stop, described by its table row, and a route for each vehicle."""
    from gpxpy import gpx

    degrees = routes.get_map_points()
    degrees[degrees[:, 1] == 180, 1] = -180  # GPX 1.1 requires -180 <= longitude < 180
    positions = degrees.tolist()
    names = routes.instance.names or [f"Stop {index}" for index in range(len(positions))]
    names = list(map(replace_control_characters, names))
    document = gpx.GPX()
    document.creator = GENERATOR
    document.keywords = routes.metric
    document.name = replace_control_characters(routes.instance.title)

    table = make_table(routes)
    described_columns = [name for name in table if name not in ("index", "name", "lat", "lon")]
    waypoints = {}
    for row, index in enumerate(table["index"]):
        if index not in waypoints:  # a depot has a row for each of its routes
            cells = ((name, table[name][row]) for name in described_columns)
            text = "\n".join(f"{name}: {cell}" for name, cell in cells if cell not in (None, ""))
            latitude, longitude = positions[index]
            waypoint = gpx.GPXWaypoint(latitude, longitude, name=names[index])
            waypoint.description = replace_control_characters(text)
            waypoint.source = str(index)
            waypoints[index] = waypoint
    document.waypoints = list(waypoints.values())

    for route in routes.routes:
        label = replace_control_characters(route.name or f"Vehicle {route.vehicle}")
        gpx_route = gpx.GPXRoute(label if routes.is_fleet else document.name)
        gpx_route.points = [
            gpx.GPXRoutePoint(positions[index][0], positions[index][1], name=names[index])
            for index in route.nodes.tolist()
        ]
        document.routes.append(gpx_route)
    return document.to_xml("1.1") + "\n"
