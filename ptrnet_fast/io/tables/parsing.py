"""Construction of an instance from a table of stops and its `TableSchema`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ptrnet_fast.base import checks
from ptrnet_fast.io import numbers
from ptrnet_fast.io import source as sources
from ptrnet_fast.io.coordinates import PAIR, convert_angles
from ptrnet_fast.io.source import Options, Source, get_source, quote_text
from ptrnet_fast.io.tables import column_names as vocabulary
from ptrnet_fast.io.tables import inference, vehicles
from ptrnet_fast.io.tables import schema as schemas
from ptrnet_fast.io.tables.constraints import ColumnParser, parse_loads
from ptrnet_fast.io.tables.grid import Grid
from ptrnet_fast.io.tables.header import Header
from ptrnet_fast.io.tables.route_table import RouteTable, split_route_table
from ptrnet_fast.io.tables.rows import Table, drop_summary_rows, read_rows
from ptrnet_fast.io.tables.schema import COORDINATE_ROLES, LOAD_ROLES, TableSchema
from ptrnet_fast.io.times import Calendar
from ptrnet_fast.solving.fleet_instance import MAX_STOPS
from ptrnet_fast.solving.instance import SPHERICAL, Floats, Instance, find_invalid_lat_lon
from ptrnet_fast.solving.vehicle import Vehicle

_DEPOT_NAME = r"(?i)\b(?:depot|warehouse)\b"
_DEPOT_HINT = "select the depot with depot=, or add one with depot_at="


def read_stops(
    grid: Grid, header: Header, options: Options, vehicle_grid: Grid | None = None
) -> Instance | list[Instance]:
    """Read the stops below `header`. Only the route table of a batch gives a list."""
    with checks.prefix_errors(grid.format_line(header.line)):
        schema = inference.infer_coordinates(grid, header, options)
    value_columns = schema.get_columns(*COORDINATE_ROLES) or header.value_columns
    table = read_rows(grid, replace(header, value_columns=value_columns))
    if not table:
        raise ValueError(f"there is no stop below the header on {grid.format_line(header.line)}")
    if not vocabulary.is_route_header(table.names):
        return _StopParser(table, schema, options, None).build_instance(vehicle_grid)
    instances = []
    for route in split_route_table(table, options, vehicle_grid is not None):
        schema = inference.infer_coordinates(grid, header, route.options)
        parser = _StopParser(route.table, schema, route.options, route)
        instances.append(parser.build_instance(vehicle_grid))
    return instances if table.names[0] == "instance" else instances[0]


def _parse_points(table: Table, schema: TableSchema) -> Floats | None:
    is_spherical = schema.metric in SPHERICAL
    columns = [table.columns[column] for column in schema.get_columns(*COORDINATE_ROLES)]
    if not columns:
        return None
    if "coordinates" in schema.roles:
        points = _parse_pairs(table, schema.roles["coordinates"][0], is_spherical)
    else:
        if is_spherical:
            columns = list(map(convert_angles, columns, ("NS", "EW"), [schema.decimal] * 2))
        axes = [numbers.parse_numbers(cells, schema.decimal, table.format_row) for cells in columns]
        points = np.column_stack(axes)
    if is_spherical and (row := find_invalid_lat_lon(points)) is not None:
        raise ValueError(
            f"{table.format_row(row)}: {points[row].tolist()} is not a latitude and longitude in "
            'degrees; give their order in columns=, or pass metric="euclidean" for x and y'
        )
    return points


def _parse_pairs(table: Table, column: int, is_spherical: bool) -> Floats:
    matches = []
    for row, cell in enumerate(table.columns[column]):
        if not (match := PAIR.fullmatch(cell.strip())):
            raise table.make_cell_error(row, column, "is not two coordinates")
        matches.append(match.groups(" "))
    texts = [text for match in matches for text in match[1:]]
    points = numbers.parse_numbers(texts, ".", lambda i: table.format_row(i // 2)).reshape(-1, 2)
    order = vocabulary.get_pair_order(table.names[column])
    brackets = {match[0][0].lower() for match in matches}
    if is_spherical and not order and brackets != {"p"}:  # well-known text has the longitude first
        is_polar = not -60 < np.median(points[:, 0]) < 72
        if brackets & {"[", "p"} or is_polar or find_invalid_lat_lon(points) is not None:
            message = (
                "could have the latitude or the longitude first; name the column 'lat lon' or "
                "'lon lat', or pass metric=\"euclidean\" for x and y"
            )
            raise table.make_cell_error(0, column, message)
        return points
    return points[:, ::-1] if is_spherical and order != "lat lon" else points


class _StopParser:
    """Builds one instance. Errors that cannot affect a tour are deferred through its `Source`."""

    def __init__(
        self, table: Table, schema: TableSchema, options: Options, route: RouteTable | None
    ) -> None:
        columns = schema.get_columns(*COORDINATE_ROLES)
        blocks = map(table.get_block, columns if len(columns) > 1 else ())
        is_degrees = schema.metric in SPHERICAL
        decimal = numbers.detect_decimal_mark(blocks, table.separator, options.decimal, is_degrees)
        drop_summary_rows(table, columns, decimal)
        self.table = table
        self.options = options
        self.route = route
        self.schema = inference.infer_schema(table, replace(schema, decimal=decimal), options)
        self.points = _parse_points(table, self.schema)
        self.suspects = inference.find_suspect_columns(table, self.schema)
        self.notes = self._describe_columns()
        self.fields: dict[str, Any] = dict(route.fields) if route else {}
        self.errors: dict[str, Any] = {}

    @contextmanager
    def _defer_errors(self, source_field: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.errors.setdefault(source_field, str(error))

    def _describe_columns(self) -> list[str]:
        schema, points = self.schema, self.points
        notes = [", ".join(schema.describe_roles(COORDINATE_ROLES))] if points is not None else []
        notes += schema.describe_roles(("name", "location")) + schema.describe_unused_columns()
        if points is None:
            return notes
        if schema.metric in SPHERICAL and not (is_set := points.any(1)).all():
            notes.append(f"{self.table.format_row(int(is_set.argmin()))} is at 0, 0: not geocoded?")
        if self.options.metric is None and len(schema.get_columns("x", "y", "z")) == 2:
            in_range = any(find_invalid_lat_lon(each) is None for each in (points, points[:, ::-1]))
            if in_range and (points % 1).any() and np.abs(points).max() > 1:
                notes.append('read as planar; for latitude and longitude, pass metric="haversine"')
        return notes

    def _insert_row(self, row: int, name: str, point: list[float]) -> None:
        """Insert a node that the file lacks: the caller's depot or a vehicle's own start."""
        if self.points is None or self.points.shape[1] != 2:
            raise ValueError(f"{quote_text(name)} at {point} needs stops with two coordinates")
        self.points = np.insert(self.points, row, point, 0)
        axes = self.schema.get_columns("x", "y", "lat", "lon")
        cells = dict(zip(axes, map(repr, point), strict=False))
        cells |= dict.fromkeys(self.schema.get_columns("name"), name)
        for column, column_cells in enumerate(self.table.columns):
            column_cells.insert(row, cells.get(column, ""))
        self.table.lines.insert(row, 0)

    def _parse_vehicles(self, parser: ColumnParser) -> list[Vehicle]:
        depots = list(self.schema.depots or (0,))
        index = {"depot": depots} | inference.index_stops(self.table, self.schema) | {"": depots}

        def find_node(label: str, point: list[float]) -> int:
            key = label.casefold()
            if point:  # a route table already has this row
                key = key if key in index else repr(point)
                if key not in index:
                    index[key] = [len(self.table)]
                    self._insert_row(len(self.table), label, point)
            is_index = re.fullmatch(r"\d{1,9}", key) and int(key) < len(self.table)
            if len(rows := index.get(key, [int(key)] if is_index else [])) != 1:
                name = quote_text(label)
                raise ValueError(f"start and end must name one stop, but {name} names {len(rows)}")
            return rows[0]

        return vehicles.parse_vehicles(parser, self.schema, find_node)

    def _make_calendar(self, parsers: list[ColumnParser]) -> Calendar | None:
        """Return a calendar if times are in hours, or None if they share the costs' unit."""
        texts = set().union(*(parser.get_time_texts(schemas.TIME_ROLES) for parser in parsers))
        has_unit = any(parser.schema.time_units for parser in parsers)
        has_clock_times = not all(map(numbers.is_number, texts))
        is_on_roads = self.schema.metric in SPHERICAL
        if self.options.matrix is not None:
            is_on_roads = get_source(self.options.matrix).seconds is not None
        needs_unit = is_on_roads and not (self.route and self.route.has_plain_times)
        return Calendar(texts) if texts and (has_unit or has_clock_times or needs_unit) else None

    def _reject_suspects(self, category: str, description: str, roles: str) -> None:
        if columns := self.suspects.get(category):
            raise ValueError(
                f"{self.schema.format_names(columns)} could be {description}; assign a role "
                f"({roles}) in column_map=, or list each in ignore="
            )

    def _parse_constraints(self, parser: ColumnParser, depots: list[int]) -> None:
        schema, fields = self.schema, self.fields
        self._reject_suspects("window", "time windows", "earliest, latest or window")
        if (windows := parser.parse_windows()) is not None:
            fields["time_windows"] = windows if windows.shape[1] > 1 else windows[:, 0]
        with self._defer_errors("fleet_error"):
            self._reject_suspects("limit", "a constraint", "service, skills, priority or depot")
            for column in schema.get_columns("service"):
                fields["service_times"] = np.nan_to_num(parser.parse_durations(column))
            for column in schema.get_columns("priority"):
                fields["priorities"] = np.nan_to_num(parser.parse_numbers(column))
            if any(skills := parser.parse_skills()):
                fields["skills"] = skills
        with self._defer_errors("fleet_error" if "shipment" in schema.roles else "load_error"):
            for role in (role for role in LOAD_ROLES if role not in schema.mapped_roles):
                if len(columns := schema.get_columns(role)) > 1 and self.options.vehicles is None:
                    raise ValueError(
                        f"{schema.format_names(columns)} could each be the {role}; list all but "
                        "one in ignore=, or order the load dimensions in column_map="
                    )
            if schema.get_columns(*LOAD_ROLES, "shipment"):
                fields |= parse_loads(parser, depots)
        with self._defer_errors("load_error"):
            self._reject_suspects("load", "a load", "demand or pickup")

    def _validate_depots(self, depots: list[int]) -> None:
        """Raise if a depot could be an order, unless it is the only one and was marked as such."""
        table, schema = self.table, self.schema
        roles = (*LOAD_ROLES, "shipment", *(() if schema.depots else ["service"]))
        order_columns = schema.get_columns(*roles) + self.suspects.get("load", [])

        def find_order_cells(row: int) -> list[int]:
            return [c for c in order_columns if re.search("[1-9=]", table.columns[c][row])]

        for depot in set(depots) - set(schema.depots if len(schema.depots) == 1 else ()):
            if columns := find_order_cells(depot):
                message = f"in {schema.format_names(columns[:1])} would not be served, because "
                message += f"stop {depot} is taken as a depot; {_DEPOT_HINT}"
                raise table.make_cell_error(depot, columns[0], message)
        if unused := set(schema.depots) - set(depots):
            location = table.format_row(min(unused))
            raise ValueError(f"{location} is a depot, but no vehicle starts or ends there")
        for column in schema.get_columns("name") if depots == [0] and not schema.depots else ():
            text = "".join(names := table.columns[column]).lower()
            if ("depot" in text or "warehouse" in text) and not re.search(_DEPOT_NAME, names[0]):
                for row, name in enumerate(names):
                    if re.search(_DEPOT_NAME, name) and not find_order_cells(row):
                        message = f"or the first row could be the depot; {_DEPOT_HINT}"
                        raise table.make_cell_error(row, column, message)

    def build_instance(self, vehicle_grid: Grid | None) -> Instance:
        schema, options = self.schema, self.options
        if options.depot_at is not None:
            self._insert_row(0, "Depot", list(options.depot_at))
        parsers = [ColumnParser(self.table, schema, options)]
        vehicle_context = f"vehicles={quote_text(options.vehicles or '')}"
        if vehicle_grid is not None:
            with checks.prefix_errors(vehicle_context):
                parsers.append(vehicles.load_vehicle_table(vehicle_grid, options))
        calendar = self._make_calendar(parsers)
        for parser in parsers:
            parser.calendar = calendar

        notes = schema.describe_roles((*schemas.CONSTRAINT_ROLES, "depot"))
        depots = list(schema.depots or (0,))
        if vehicle_grid is not None:
            with checks.prefix_errors(vehicle_context):
                fleet = self.fields["vehicles"] = self._parse_vehicles(parsers[1])
            depots = sorted({node for v in fleet for node in (v.start, v.end) if node is not None})
            roles = parsers[1].schema.describe_roles(parsers[1].schema.roles)
            roles += parsers[1].schema.describe_unused_columns()
            notes.append(f"{len(fleet):,} vehicles with {', '.join(roles)}")
        elif len(depots) > 1:  # as many vehicles at each depot as could be needed
            count = max(min(len(self.table) - len(depots), MAX_STOPS // len(depots)), 1)
            self.fields["vehicles"] = [v for d in depots for v in [Vehicle(d, d)] * count]
        elif schema.depots:
            self.fields["depot"] = depots[0]
        self._parse_constraints(parsers[0], depots)
        with self._defer_errors("fleet_error" if schema.depots or vehicle_grid else "depot_error"):
            self._validate_depots(depots)
        if calendar and calendar.origin:
            notes.append(f"times are hours from {calendar.origin.isoformat(' ', 'minutes')}")
        if calendar and set(schema.get_columns("service")) - schema.time_units.keys():
            notes.append("plain service times taken as minutes")
        return self._construct_instance(self._make_source(notes, calendar))

    def _make_source(self, fleet_notes: list[str], calendar: Calendar | None) -> Source:
        table = self.table
        roles = {column: role for role, columns in self.schema.roles.items() for column in columns}
        columns = tuple(
            (name or roles.get(column, f"column {column + 1}"), cells)
            for column, (name, cells) in enumerate(zip(table.names, table.columns, strict=True))
            if (name or any(cells)) and column not in table.own_columns
        )
        needs_fleet = self.fields.keys() & {"time_windows", "shipments", "vehicles"}
        return Source(
            notes=(*self.notes, *table.grid.describe_skipped_lines()),
            columns=columns,
            schema=self.schema,
            has_points=self.points is not None,
            is_fleet=bool(needs_fleet or (self.route and self.route.is_fleet)),
            fleet_notes=tuple(fleet_notes),
            in_hours=calendar is not None,
            time_origin=calendar.origin if calendar else None,
            **self.errors,
        )

    def _construct_instance(self, source: Source) -> Instance:
        # Without coordinates, the points are zeros until the matrix is joined.
        points = np.zeros((len(self.table), 2)) if self.points is None else self.points
        if self.route and self.schema.metric == "geo":
            points = sources.convert_to_geo(points)
        common: dict[str, Any] = {"points": points, "metric": self.schema.metric}
        common["fixed_edges"] = self.fields.pop("fixed_edges", None)
        for column in self.schema.get_columns("name"):
            common["names"] = tuple(map(str.strip, self.table.columns[column]))
        if source.is_fleet and source.fleet_error:
            raise ValueError(source.fleet_error)
        try:
            if self.fields or source.is_fleet:
                return sources.FileFleetInstance(**common, **self.fields, source=source)
        except ValueError as error:
            if source.is_fleet:
                raise
            source = replace(source, fleet_error=source.fleet_error or str(error))
        return sources.FileInstance(**common, source=source)
