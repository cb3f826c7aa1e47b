"""Cordeau's text format for multi-depot problems, with or without time windows."""

import re

import numpy as np

from ptrnet_fast.io import solomon, tsplib
from ptrnet_fast.io.source import FileFleetInstance, Options, Source, quote_text
from ptrnet_fast.solving.fleet_instance import MAX_STOPS
from ptrnet_fast.solving.vehicle import Vehicle

_TYPE_NAMES = ("VRP", "PVRP", "MDVRP", "SDVRP", "VRPTW", "PVRPTW", "MDVRPTW", "SDVRPTW")

# "type vehicles customers depots", a "max_duration capacity" line for each depot, then a node.
_FIRST_LINES = re.compile(
    r"\s*[0-7](?:[ \t]+\d{1,9}){3}[ \t]*\n(?:\s*[\d.]+[ \t]+[\d.]+[ \t]*\n)++"
    r"\s*[01](?:[ \t]+[-\d.]+){6}"
)


def matches_format(text: str) -> bool:
    return _FIRST_LINES.match(text[:8192]) is not None


def read_problem(text: str, options: Options) -> FileFleetInstance:
    header, *rows = solomon.split_rows(text)
    problem_type, vehicles_per_depot, client_count, depot_count = map(int, header[1].split())
    type_name = _TYPE_NAMES[problem_type]
    if not type_name.startswith("MD"):
        raise ValueError(
            f"Cordeau's format is supported for types 2 (MDVRP) and 6 (MDVRPTW), "
            f"got {problem_type} ({type_name})"
        )
    if len(rows) != client_count + 2 * depot_count or not depot_count:
        raise ValueError(
            f"Cordeau's format needs {client_count + 2 * depot_count} lines after the first for "
            f"{client_count} customers and {depot_count} depots, got {len(rows)}"
        )
    if vehicles_per_depot * depot_count > MAX_STOPS:
        raise ValueError(f"{vehicles_per_depot * depot_count:,} vehicles exceed {MAX_STOPS:,}")

    vehicles = []
    for depot, row in enumerate(rows[:depot_count], client_count):
        limits = tsplib.parse_line(*row)
        if len(limits) != 2:
            raise ValueError(f"line {row[0]}: expected 2 numbers, got {quote_text(row[1])}")
        vehicle = Vehicle(depot, depot, capacity=limits[1], max_duration=limits[0] or None)
        vehicles += [vehicle] * vehicles_per_depot
    has_windows = type_name.endswith("TW")
    table = np.array([_parse_node(*row, has_windows) for row in rows[depot_count:]])
    return FileFleetInstance(
        points=table[:, 1:3],
        metric=options.metric or "euclidean",
        names=tuple(f"{node:.15g}" for node in table[:, 0]),
        vehicles=vehicles,
        service_times=table[:, 3],
        demands=table[:, 4],
        time_windows=table[:, 5:] if has_windows else None,
        source=Source(notes=(f"Cordeau's format ({type_name})",), is_fleet=True),
    )


def _parse_node(line_number: int, line: str, has_window: bool) -> list[float]:
    """Return node, x, y, service, demand and any window, without the visit patterns."""
    values = tsplib.parse_line(line_number, line)
    if len(values) < 7 or len(values) != 7 + values[6] + 2 * has_window:
        raise ValueError(
            f"line {line_number}: expected a node of Cordeau's format, got {quote_text(line)}"
        )
    return values[:5] + values[-2:] * has_window
