"""A table with one row for each vehicle or vehicle type."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ptrnet_fast.base import checks
from ptrnet_fast.io import times
from ptrnet_fast.io.numbers import detect_amount_mark, parse_numbers
from ptrnet_fast.io.source import Options, format_list, get_source, quote_text
from ptrnet_fast.io.tables import column_names as vocabulary
from ptrnet_fast.io.tables import inference
from ptrnet_fast.io.tables import schema as schemas
from ptrnet_fast.io.tables.constraints import ColumnParser, align_dimensions
from ptrnet_fast.io.tables.grid import SPACES, Grid
from ptrnet_fast.io.tables.header import Header
from ptrnet_fast.io.tables.rows import drop_summary_rows, read_rows
from ptrnet_fast.io.tables.schema import BREAK_ROLES, VEHICLE_PREFIX, TableSchema
from ptrnet_fast.solving.fleet_instance import MAX_STOPS
from ptrnet_fast.solving.instance import SPHERICAL, Floats
from ptrnet_fast.solving.vehicle import Vehicle

NodeFinder = Callable[[str, list[float]], int]  # a node's index, by its label or its coordinates

_BREAK = r"(.+?),? ?(?:\((.+)\)|\b(?:for )?([\d.]+ ?(?:min\w*|h|hours?)))"
_OPEN_ENDS = ("none", "open", "anywhere", "last stop")
_METRES_PER_UNIT = {"km": 1000, "m": 1, "mi": 1609.344, "mile": 1609.344, "miles": 1609.344}


def _match_role(name: str) -> str | None:
    return schemas.match_role(name, False, vocabulary.VEHICLE_PATTERNS)


def _find_header(grid: Grid, options: Options) -> Header:
    """Return the row, among the first, that has the most names of vehicle roles."""
    selectors = {s.casefold() for key, s in options.column_map if key.startswith(VEHICLE_PREFIX)}
    candidates = []
    for separator in (each for each in grid.separators if each != SPACES):
        for line, names in grid.sample_rows(separator)[:10]:
            score = sum(bool(_match_role(n)) or n.casefold() in selectors for n in names[:100])
            candidates += [(score, Header(separator, line, names, "labels", []))] if score else []
    if not candidates:
        raise ValueError("found no header with names such as 'name', 'capacity' or 'start'")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def load_vehicle_table(grid: Grid, options: Options) -> ColumnParser:
    """Read the rows of a vehicle table and infer its schema."""
    table = read_rows(grid, _find_header(grid, options), MAX_STOPS)
    drop_summary_rows(table, [], ".")
    mapped = schemas.resolve_column_map(table.names, options, VEHICLE_PREFIX)
    ignored = {name.casefold() for name in options.ignore}
    roles = dict(mapped)
    for column, (name, cells) in enumerate(zip(table.names, table.columns, strict=True)):
        if name.casefold() in ignored or not any(cells) or column in chain(*mapped.values()):
            continue
        role = _match_role(name)
        has_times = inference.contains_cell(table.sample_cells(column), inference.TIME_OF_DAY)
        if has_times and role in ("start", "end"):
            role = "earliest" if role == "start" else "latest"
        is_suspect = role or (has_times and not inference.is_ordinary(name))
        if role and role not in mapped and (role not in roles or role in ("capacity", "skills")):
            roles.setdefault(role, []).append(column)
        elif role == "name":
            roles[role] = [column] if name.lower() == "name" and role not in mapped else roles[role]
        elif is_suspect or vocabulary.contains_word(name, vocabulary.VEHICLE_HINT):
            raise ValueError(
                f"column {quote_text(name)} could be a constraint but has no role; give it one, "
                "such as 'vehicle.capacity', in column_map=, or list it in ignore="
            )
    schema = inference.complete_schema(table, TableSchema(table.names, roles, mapped), options)
    return ColumnParser(table, schema, options)


def parse_vehicles(
    parser: ColumnParser, stops: TableSchema, find_node: NodeFinder
) -> list[Vehicle]:
    """Parse the vehicles that serve a table with the schema `stops`."""
    columns = _parse_columns(parser, stops)
    axes = ("start_lat", "start_lon") if "lat" in stops.roles else ("start_x", "start_y")
    vehicles: list[Vehicle] = []
    for row, values in enumerate(zip(*columns.values(), strict=True)):
        with checks.prefix_errors(parser.table.format_row(row)):
            fields = {k: v for k, v in zip(columns, values, strict=True) if v not in (None, "")}
            name = fields.get("name")
            count = fields.pop("count", 1)
            if count % 1 or not 0 <= count <= MAX_STOPS - len(vehicles):
                limit = f"at most {MAX_STOPS:,} vehicles in all"
                raise ValueError(f"count must be an integer, with {limit}, got {count:g}")
            start_roles = {role for role in fields if role.startswith("start")}
            if start_roles not in (set(), {"start"}, set(axes)):
                raise ValueError(f"the start must be either a stop's name, or {' and '.join(axes)}")
            point = [fields.pop(axis) for axis in axes if axis in fields]
            start = f"Start of {name or row + 1}" if point else fields.get("start", "")
            fields["start"] = find_node(start, point)
            end = fields.get("end", "")
            is_open = end.lower() in _OPEN_ENDS
            fields["end"] = None if is_open else find_node(end, []) if end else fields["start"]
            vehicle = Vehicle(**fields)
            names = [f"{name} {n + 1}" if name and count > 1 else name for n in range(int(count))]
            vehicles += (replace(vehicle, name=each) for each in names)
    if not vehicles:
        raise ValueError("the table has no vehicles")
    return vehicles


def _parse_columns(parser: ColumnParser, stops: TableSchema) -> dict[str, list[Any]]:
    """Return each row's value of each role, with None or an empty string for a blank cell."""
    columns: dict[str, list[Any]] = {"breaks": _parse_breaks(parser)}
    for role, (column, *_) in parser.schema.roles.items():
        if role in ("name", "start", "end"):
            columns[role] = [cell.strip() for cell in parser.table.columns[column]]
        elif role == "skills":
            columns[role] = parser.parse_skills()
        elif role == "capacity":
            columns[role] = _parse_capacities(parser, stops)
        elif role == "max_duration":
            columns[role] = _replace_nan(parser.parse_durations(column, "h"))
        elif role in ("max_distance", "distance_cost"):
            scale = _get_distance_scale(parser.table.names[column], stops.metric, parser.options)
            scale = scale if role == "max_distance" else 1 / scale
            columns[role] = _replace_nan(parser.parse_numbers(column) * scale)
        elif role not in schemas.TIME_ROLES:
            columns[role] = _replace_nan(parser.parse_numbers(column))
    if (windows := parser.parse_windows()) is not None:
        if windows.shape[1] > 1:
            raise ValueError("a vehicle must have one time window; put a pause in 'breaks'")
        columns["time_window"] = windows[:, 0].tolist()
    return columns


def _replace_nan(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


def _parse_capacities(parser: ColumnParser, stops: TableSchema) -> list[Any]:
    """Return each row's capacity, in the order of the stops' load dimensions."""
    columns = parser.schema.roles["capacity"]
    load_role = "demand" if "demand" in stops.roles else "pickup"
    loads = [stops.column_names[column] for column in stops.get_columns(load_role)]
    is_ordered = load_role in stops.mapped_roles
    quantity, _ = vocabulary.get_quantity(parser.table.names[columns[0]])
    if is_ordered and len(columns) == 1 < len(loads) and not quantity:
        return parser.parse_cells(columns[0], _parse_capacity_list)
    is_ordered = is_ordered and "capacity" in parser.schema.mapped_roles
    order = align_dimensions([parser.table.names[c] for c in columns], loads, is_ordered)
    if unlimited := [name for dimension, name in enumerate(loads) if dimension not in order]:
        raise ValueError(f"{format_list(unlimited)} needs a capacity column, or must be in ignore=")
    values = np.column_stack([parser.parse_numbers(columns[i]) for i in np.argsort(order)])
    values[np.isnan(values)] = math.inf
    return list((values if len(order) > 1 else values[:, 0]).tolist())


def _parse_capacity_list(cell: str, _: str) -> list[float] | None:
    """Parse one capacity for each dimension, as in `1200/8` or `[1200, 8]`."""
    texts = re.split(r"[/;|]|, ", cell.strip(" []()")) if cell.strip() else []
    blocks = [(texts, "dimension {}".format)]
    return (
        parse_numbers(texts, detect_amount_mark(blocks, ",", None), blocks[0][1]).tolist() or None
    )


def _get_distance_scale(name: str, metric: str, options: Options) -> float:
    """Return the size of the unit in a column name, in the unit of the instance's costs."""
    cost_unit = "km" if metric in SPHERICAL else ""
    cost_unit = cost_unit if options.matrix is None else get_source(options.matrix).cost_unit
    unit = next((w for w in vocabulary.split_words(name, True) if w in _METRES_PER_UNIT), None)
    if cost_unit == "s":
        raise ValueError(
            f"{quote_text(name)} is about distance, but the costs are seconds; "
            'pass cost="distances"'
        )
    return _METRES_PER_UNIT[unit] / _METRES_PER_UNIT[cost_unit] if unit and cost_unit else 1


def _parse_breaks(parser: ColumnParser) -> list[list[Any]]:
    """Parse cells such as `12:00-13:00 (30 min); 15:00-15:15`, or three columns for one break."""

    def parse_cell(cell: str, decimal: str) -> list[Any]:
        breaks: list[Any] = []
        for text in set(map(times.normalise_time_text, cell.split(";"))) - times.NO_TIME:
            match = re.fullmatch(_BREAK, text)
            duration = match and parser.parse_duration(match[2] or match[3], decimal, column)
            window = match[1] if match else text
            for start, end in parser.parse_window_cell(window, decimal, column):
                breaks.append((start, end, duration) if match else (start, start, end - start))
        return breaks

    rows: list[list[Any]] = [[] for _ in range(len(parser.table))]
    for column in parser.schema.get_columns("breaks"):
        rows = [list(breaks) for breaks in parser.parse_cells(column, parse_cell)]
    if columns := parser.schema.get_columns(*BREAK_ROLES):
        if len(columns) < 3:
            names = parser.schema.format_names(columns)
            raise ValueError(f"a break needs the columns {', '.join(BREAK_ROLES)}, got {names}")
        earliest = parser.parse_times(columns[0], is_latest=False)
        latest = parser.parse_times(columns[1], is_latest=True)
        durations = parser.parse_durations(columns[2]).tolist()
        for breaks, *fields in zip(rows, earliest, latest, durations, strict=True):
            breaks += [fields] if any(map(math.isfinite, fields)) else []
    return rows
