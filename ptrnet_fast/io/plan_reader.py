"""Reading a plan that `write_solution` wrote as a table, for use as `initial`."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ptrnet_fast.base import checks
from ptrnet_fast.base.atomic import StrPath
from ptrnet_fast.io import table_files
from ptrnet_fast.io.numbers import detect_decimal_mark, parse_numbers
from ptrnet_fast.io.source import Source, get_degrees, get_source, quote_text
from ptrnet_fast.io.tables.column_names import is_route_header
from ptrnet_fast.io.tables.grid import Grid, TextGrid
from ptrnet_fast.io.tables.header import Header
from ptrnet_fast.io.tables.route_table import get_computed_columns, unescape_formulas
from ptrnet_fast.io.tables.rows import Table, read_rows
from ptrnet_fast.io.times import parse_time
from ptrnet_fast.solving.fleet_instance import MAX_STOPS, FleetInstance, Plan
from ptrnet_fast.solving.instance import Instance
from ptrnet_fast.solving.vehicle import Vehicle

Columns = dict[str, list[str]]
Field = tuple[Sequence[Hashable], Sequence[Hashable]]  # by row of the plan, and by node


class _Fields(NamedTuple):
    """The values that both the plan's rows and the instance's nodes have."""

    names: list[Field]
    positions: list[Field]
    others: list[Field]


@dataclass(frozen=True)
class _Route:
    nodes: Sequence[int] = ()
    arrivals: Sequence[float] = ()
    breaks: Sequence[float] = ()
    departure: float = 0.0
    finish: float = 0.0


def read_plan(path: StrPath, instance: Instance, now: float | None = None) -> Plan:
    """Read a plan's `.csv` or `.xlsx` file in the node and vehicle indices of `instance`.

    Stops are matched by name and coordinates, and vehicles by name, so `instance` may add, remove
    or reorder them. The result has the routes and times that `initial` needs; its lengths and
    loads are zero. With `now`, a stop or vehicle that was used by then must still exist.
    """
    listed = instance.get_listed_vehicles() if isinstance(instance, FleetInstance) else ()
    cutoff = -math.inf if now is None else now
    with checks.prefix_errors(path):
        table = _load_route_table(Path(path))
        columns = {
            name: list(map(str.strip, cells))
            for name, cells in zip(table.names, table.columns, strict=True)
        }
        fields = _pair_fields(table, columns, instance)
        nodes = _match_nodes(fields, columns, instance)
        vehicle_rows = _group_rows(table, columns)
        vehicles = _match_vehicles(vehicle_rows, columns, fields, listed)
        routes = [_Route()] * max(len(listed), max(vehicles.values(), default=0) + 1)
        for number, rows in vehicle_rows.items():
            route = _parse_route(table, columns, rows, nodes, get_source(instance), cutoff)
            if number in vehicles:
                routes[vehicles[number]] = route
            elif route.nodes and route.departure <= cutoff:
                raise _make_removal_error(table, rows[0], "vehicle", cutoff)
    reasons = columns.get("unserved", ())
    ends = [-1 if vehicle.end is None else vehicle.end for vehicle in listed]
    return Plan(
        routes=[np.array(route.nodes, np.int64) for route in routes],
        arrivals=[np.array(route.arrivals, float) for route in routes],
        breaks=[np.array(route.breaks, float) for route in routes],
        departures=np.array([route.departure for route in routes]),
        finishes=np.array([route.finish for route in routes]),
        length=0.0,
        lengths=np.zeros(len(routes)),
        loads=np.zeros(len(routes)),
        unserved={nodes[row]: text for row, text in enumerate(reasons) if text and row in nodes},
        depot=getattr(instance, "depot", 0),
        metric=instance.metric,
        closed=True,
        starts=np.array([vehicle.start for vehicle in listed]) if listed else None,
        ends=np.array(ends) if listed else None,
    )


def _parse_route(
    table: Table,
    columns: Columns,
    rows: list[int],
    nodes: dict[int, int],
    source: Source,
    now: float,
) -> _Route:
    """Parse one vehicle's rows, of which the first is its start node."""

    def parse_times(row: int, name: str) -> list[float]:
        cells = filter(None, columns[name][row].split(";")) if name in columns else ()
        with checks.prefix_errors(table.format_row(row)):
            return [parse_time(cell, source, name) for cell in cells]

    if columns["stop"][rows[0]] != "0":
        raise ValueError(f"{table.format_row(rows[0])}: the route must start with stop 0")
    arrivals = {}
    for row in rows:
        if len(times := parse_times(row, "arrival")) != 1 and len(rows) > 1:
            raise ValueError(f"{table.format_row(row)}: expected one arrival, got {len(times)}")
        arrivals[row] = max(times, default=0.0)
        if row not in nodes and row != rows[0] and arrivals[row] <= now:
            raise _make_removal_error(table, row, "stop", now)
    kept_rows = [row for row in rows if row in nodes]
    return _Route(
        nodes=[nodes[row] for row in kept_rows],
        arrivals=[arrivals[row] for row in kept_rows],
        breaks=parse_times(rows[0], "breaks"),
        departure=arrivals[rows[0]],
        finish=max([*parse_times(rows[0], "finish"), *arrivals.values()]),
    )


def _make_removal_error(table: Table, row: int, noun: str, now: float) -> ValueError:
    return ValueError(
        f"{table.format_row(row)}: this {noun} is used before now={now:g}, but the problem no "
        "longer has it; keep served stops, departed vehicles and their starts in the input"
    )


def _load_route_table(path: Path) -> Table:
    content = table_files.load_text_or_workbook(path, None)
    if isinstance(content, str):
        grid: Grid = TextGrid(content)
    else:
        title = table_files.find_route_worksheet(table_files.sample_worksheets(content))
        grid = content.read_grid(title, "include") if title else Grid([])
    for separator in grid.separators:
        for line, names in grid.sample_rows(separator):
            if (
                is_route_header(names)
                and names[0] != "instance"
                and {"vehicle", "arrival"} <= set(names)
            ):
                table = read_rows(
                    grid, Header(separator, line, names, "labels", [names.index("index")])
                )
                unescape_formulas(table)
                return table
    raise ValueError("expected one plan's table, with the columns vehicle, stop, index and arrival")


def _group_rows(table: Table, columns: Columns) -> dict[int, list[int]]:
    """Return each vehicle number's rows in visiting order, without the row of its end node."""
    visits = []
    for row, (vehicle, stop) in enumerate(zip(columns["vehicle"], columns["stop"], strict=True)):
        if vehicle and stop != "end":
            if (
                not all(c.isdecimal() and len(c) < 9 for c in (vehicle, stop))
                or not 0 < int(vehicle) <= MAX_STOPS
            ):
                raise ValueError(
                    f"{table.format_row(row)}: vehicle and stop must be numbers, "
                    f"got {quote_text(vehicle)} and {quote_text(stop)}"
                )
            visits.append((int(vehicle), int(stop), row))
    groups: dict[int, list[int]] = {}
    for number, _, row in sorted(visits):
        groups.setdefault(number, []).append(row)
    return groups


def _match_vehicles(
    vehicle_rows: dict[int, list[int]], columns: Columns, fields: _Fields, listed: Sequence[Vehicle]
) -> dict[int, int]:
    """Return the current index of each vehicle number whose vehicle exists at the same start."""
    if not listed:
        return {number: number - 1 for number in vehicle_rows}
    is_named = "vehicle_name" in columns and all(vehicle.name for vehicle in listed)
    start_fields = fields.positions or fields.names
    if len({vehicle.start for vehicle in listed}) == 1:
        start_fields = []  # the only depot may have had its coordinates corrected
    groups: dict[Hashable, dict[int, None]] = {}  # ordered sets of interchangeable vehicles
    for index, vehicle in enumerate(listed):
        start = tuple(values[vehicle.start] for _, values in start_fields)
        groups.setdefault((vehicle.name if is_named else "", start), {})[index] = None
    row_groups = {}
    for number, (row, *_) in vehicle_rows.items():
        start = tuple(values[row] for values, _ in start_fields)
        row_groups[number] = groups.get(
            (columns["vehicle_name"][row] if is_named else "", start), {}
        )
    indices = {number: number - 1 for number, group in row_groups.items() if number - 1 in group}
    for number, index in indices.items():
        del row_groups[number][index]
    for number, group in row_groups.items():
        if number not in indices and group:
            indices[number] = group.popitem()[0]
    return indices


def _pair_fields(table: Table, columns: Columns, instance: Instance) -> _Fields:
    degrees = get_degrees(instance)
    points = instance.points if degrees is None else degrees
    axes = () if points is None else "xyz"[: points.shape[1]] if degrees is None else ("lat", "lon")
    names: list[Field] = []
    if instance.names and "name" in columns:
        names.append((columns["name"], instance.names))
    positions: list[Field] = []
    if all(axis in columns for axis in axes):
        blocks = [(columns[axis], table.format_row) for axis in axes]
        decimal = detect_decimal_mark(
            blocks, table.separator, "," if table.separator == ";" else "."
        )
        for axis, (cells, locate) in enumerate(blocks):
            values = parse_numbers(cells, decimal, locate)
            positions.append((values.round(6).tolist(), points[:, axis].round(6).tolist()))
    own_names = get_computed_columns(False, True) | {"name", *axes}
    others: list[Field] = [
        (columns[name], [cell.strip() for cell in cells])
        for name, cells in get_source(instance).columns
        if name in columns and name not in own_names
    ]
    return _Fields(names, positions, others)


def _match_nodes(shared: _Fields, columns: Columns, instance: Instance) -> dict[int, int]:
    """Return the node of each client's row, using the most specific key that matches."""
    names, positions, others = shared
    index: list[Field] = [(columns["index"], list(map(str, range(len(instance)))))]
    rows = [row for row, stop in enumerate(columns["stop"]) if stop not in ("0", "end")]
    free_nodes = set(range(len(instance))) - set(getattr(instance, "depots", np.empty(0)).tolist())
    nodes: dict[int, int] = {}
    identity = [*names, *positions]
    for fields in (
        [*identity, *others, *index],
        [*identity, *others],
        [*identity, *index],
        identity,
        names,
    ):
        candidates: dict[Hashable, list[int]] = {}
        for node in sorted(free_nodes, reverse=True):
            candidates.setdefault(tuple(values[node] for _, values in fields), []).append(node)
        keys = {
            row: tuple(values[row] for values, _ in fields)
            for row in rows
            if fields and row not in nodes
        }
        counts = Counter(keys.values())
        for row, key in keys.items():
            # A name alone identifies a stop whose address was corrected, if it is unique.
            if (group := candidates.get(key)) and (
                fields is not names or len(group) == counts[key] == 1
            ):
                nodes[row] = group.pop()
                free_nodes.remove(nodes[row])
    if rows and not nodes:
        raise ValueError(f"none of the plan's {len(rows):,} stops is in the problem")
    return nodes
