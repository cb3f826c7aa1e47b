"""Parsing of the constraint columns of stops and vehicles, by their `TableSchema`."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from ptrnet_fast.io import numbers, times
from ptrnet_fast.io.source import Options, format_list, quote_text
from ptrnet_fast.io.tables.column_names import get_quantity
from ptrnet_fast.io.tables.inference import PICKUP_CELL
from ptrnet_fast.io.tables.rows import Table
from ptrnet_fast.io.tables.schema import LOAD_ROLES, WINDOW_ROLES, TableSchema
from ptrnet_fast.solving.instance import Floats

T = TypeVar("T")
Windows = list[tuple[float, float]]

_BLANKS = frozenset({"", "-"})


@dataclass
class ColumnParser:
    """Parses one table's columns. `calendar` is set if and only if times are converted to hours."""

    table: Table
    schema: TableSchema
    options: Options
    calendar: times.Calendar | None = None

    @contextmanager
    def annotate_errors(self, *columns: int) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            hint = "to leave a column unused, list it in ignore="
            raise ValueError(f"{error} (in {self.schema.format_names(columns)}; {hint})") from error

    def detect_decimal_mark(self, column: int) -> str:
        columns = [column, *self.schema.get_columns("x", "y", "lat", "lon")]
        blocks = list(map(self.table.get_block, columns))
        return numbers.detect_amount_mark(blocks, self.table.separator, self.options.decimal)

    def parse_numbers(self, column: int) -> Floats:
        """Parse a column of numbers, with NaN for a blank cell."""
        cells, locate = self.table.get_block(column)
        with self.annotate_errors(column):
            return numbers.parse_numbers(cells, self.detect_decimal_mark(column), locate, _BLANKS)

    def parse_cells(self, column: int, parse: Callable[[str, str], T]) -> list[T]:
        """Call `parse(cell, decimal mark)` once for each distinct cell."""
        cells = self.table.columns[column]
        results: dict[str, T] = {}
        with self.annotate_errors(column):
            decimal = self.detect_decimal_mark(column)
            for cell in dict.fromkeys(cells):
                try:
                    if cell.startswith("="):
                        raise ValueError(f"{quote_text(cell)} {numbers.UNCALCULATED_FORMULA}")
                    results[cell] = parse(cell, decimal)
                except ValueError as error:
                    location = self.table.format_row(cells.index(cell))
                    raise ValueError(f"{location}: {error}") from error
        return list(map(results.__getitem__, cells))

    def parse_time(self, cell: str, decimal: str, column: int, is_latest: bool) -> float:
        text = times.normalise_time_text(cell)
        if text in times.NO_TIME:
            return math.inf if is_latest else -math.inf
        unit = self.schema.time_units.get(column)
        if (value := numbers.parse_number(text, decimal)) is None:
            value = self.calendar.parse_hours(text, is_latest) if self.calendar else None
        elif unit:
            value = times.convert_to_hours(value, unit)
        elif self.calendar and value:  # zero is the same in every unit
            raise ValueError(f"{quote_text(text)} has no unit; {times.UNIT_HINT}")
        if value is None:
            raise ValueError(f"{quote_text(cell)} is not a time such as 08:30 or 8:30 AM")
        return value

    def parse_duration(
        self, cell: str, decimal: str, column: int, default_unit: str = "min"
    ) -> float:
        """Parse a duration, with NaN for a blank cell."""
        text = times.normalise_time_text(cell)
        if text in times.NO_TIME:
            return math.nan
        if (value := numbers.parse_number(text, decimal)) is None:
            if (value := times.parse_duration(text, decimal)) is None:
                raise ValueError(f"{quote_text(cell)} is not a duration such as 10, 10 min or 0:10")
            return value
        unit = self.schema.time_units.get(column, default_unit)
        return value / times.UNITS_PER_HOUR.get(unit, 60) if self.calendar else value

    def parse_durations(self, column: int, default_unit: str = "min") -> Floats:
        """Parse a column of durations. Plain numbers in `default_unit` must be plausible."""
        parse = partial(self.parse_duration, column=column, default_unit=default_unit)
        values = np.array(self.parse_cells(column, parse))
        cells = set(self.table.sample_cells(column)) - times.NO_TIME - {"0"}
        plain = set(filter(numbers.is_number, cells))
        if self.calendar and plain and column not in self.schema.time_units and (values > 0).any():
            low, high = (1 / 60, 3) if default_unit == "min" else (0, 24.5)
            positive = np.sort(values[values > 0])
            if plain != cells or not low <= positive[len(positive) // 2] < high:
                raise ValueError(
                    f"{quote_text(min(plain))} in {self.schema.format_names([column])} has no "
                    f"unit, and may not be in {default_unit}; {times.UNIT_HINT}, or put the unit "
                    "in the column name"
                )
        return values

    def parse_times(self, column: int, is_latest: bool) -> list[float]:
        parse = partial(self.parse_time, column=column, is_latest=is_latest)
        return self.parse_cells(column, parse)

    def parse_window_cell(self, cell: str, decimal: str, column: int) -> Windows:
        if (ranges := times.split_windows(cell)) is None:
            raise ValueError(f"{quote_text(cell)} is not a time window such as 08:00-12:00")
        parse = partial(self.parse_time, decimal=decimal, column=column)
        return [(parse(a, is_latest=False), parse(b, is_latest=True)) for a, b in ranges]

    def parse_windows(self) -> Floats | None:
        """Return [N, W, 2] time windows, in which a row with fewer repeats one, or None."""
        earliest, latest, ranges = map(self.schema.get_columns, WINDOW_ROLES)
        columns = earliest + latest + ranges
        is_unpaired = len(earliest + latest) > 1 and len(earliest) != len(latest)
        if is_unpaired or (ranges and columns != ranges):
            raise ValueError(
                f"{self.schema.format_names(columns)} must be window columns, or pairs of earliest "
                "and latest; set them in column_map=, and list the others in ignore="
            )
        unlimited = np.tile([-math.inf, math.inf], (len(self.table), 1))
        layers = [unlimited.copy() for _ in earliest or latest]
        for end, end_columns in enumerate((earliest, latest)):
            for layer, column in zip(layers, end_columns, strict=False):
                layer[:, end] = self.parse_times(column, bool(end))
        for column in ranges:
            rows = self.parse_cells(column, partial(self.parse_window_cell, column=column))
            for index in range(max(map(len, rows))):
                layers.append(np.array([r[index] if r[index:] else unlimited[0] for r in rows]))
        windows = np.stack(layers or [unlimited], 1)
        if not (is_limited := np.isfinite(windows).any(2, keepdims=True)).any():
            return None
        with self.annotate_errors(*columns):
            if (is_reversed := (windows[..., 0] > windows[..., 1]).any(1)).any():
                raise ValueError(
                    f"{self.table.format_row(int(is_reversed.argmax()))}: the time window closes "
                    "before it opens; write 2 PM as 14:00, and 2 AM on the next day as 26:00"
                )
            times.reject_ambiguous_times(self.get_time_texts(WINDOW_ROLES), bool(self.calendar))
        first_windows = np.take_along_axis(windows, is_limited.argmax(1)[:, None], 1)
        return np.where(is_limited, windows, first_windows)

    def get_time_texts(self, roles: Collection[str]) -> set[str]:
        """Return the normalised times in the columns of `roles`, with windows split in two."""
        texts: set[str] = set()
        for role in roles:
            for cell in set().union(
                *(self.table.columns[c] for c in self.schema.get_columns(role))
            ):
                ranges = times.split_windows(cell) if role in ("window", "breaks") else None
                texts.update(map(times.normalise_time_text, chain(*ranges) if ranges else [cell]))
        return texts - times.NO_TIME

    def parse_skills(self) -> list[frozenset[str]]:
        def split_skills(cell: str, _: str) -> frozenset[str]:
            skills = (part.strip(" \"'").casefold() for part in re.split(r"[,;|+\n\[\]{}]", cell))
            return frozenset(skills) - {"", "-", "none"}

        columns = [self.parse_cells(c, split_skills) for c in self.schema.get_columns("skills")]
        return [frozenset().union(*row) for row in zip(*columns, strict=True)]


def align_dimensions(names: list[str], load_names: list[str], is_ordered: bool) -> list[int]:
    """Return the load dimension of each column, by the quantity in its name or else by order."""
    quantities = [get_quantity(name)[0] for name in names]
    loads = [get_quantity(name)[0] for name in load_names]
    order = [loads.index(each) if loads.count(each) == 1 else -1 for each in quantities]
    unmatched = sorted(set(range(len(loads))) - set(order))
    if order.count(-1) == len(unmatched) == 1:  # such as "capacity" and "weight"
        index = order.index(-1)
        order[index] = -1 if quantities[index] and loads[unmatched[0]] else unmatched[0]
    if len(set(order) - {-1}) < len(names):
        if not is_ordered or len(names) != len(loads):
            raise ValueError(
                f"cannot match {format_list(names)} with the loads ({format_list(load_names)}); "
                "list the columns of 'demand' and of 'pickup' or 'vehicle.capacity' in the same "
                "order in column_map=, or use ignore="
            )
        order = list(range(len(names)))
    for pair in zip(names, map(load_names.__getitem__, order), strict=True):
        if len({get_quantity(name)[1] for name in pair} - {""}) > 1:
            raise ValueError(f"{format_list(pair)} must have the same unit")
    return order


def _parse_load_columns(parser: ColumnParser, role: str, dimensions: list[int]) -> Floats:
    """Return [N, D] amounts from the columns of `role`, with NaN for a blank cell."""
    table, columns = parser.table, parser.schema.get_columns(role)
    is_ordered = columns == dimensions or set(LOAD_ROLES) <= set(parser.schema.mapped_roles)
    names = [table.names[column] for column in columns]
    order = align_dimensions(names, [table.names[column] for column in dimensions], is_ordered)
    amounts = np.zeros((len(table), len(dimensions) or 1))
    for column, dimension in zip(columns, order, strict=True):
        amounts[:, dimension] = parser.parse_numbers(column)
        for row in np.flatnonzero(amounts[:, dimension] > 0) if table.grid.merged_cells else ():
            if (table.lines[row], column) in table.grid.merged_cells:
                message = f"is merged over several rows, so it could be their total {role}"
                raise table.make_cell_error(int(row), column, f"{message}; unmerge it")
    return amounts


def parse_loads(parser: ColumnParser, depots: Collection[int]) -> dict[str, Any]:
    """Return the `demands`, `pickups` and `shipments` of a `FleetInstance`."""
    table, schema = parser.table, parser.schema
    dimensions = schema.get_columns("demand") or schema.get_columns("pickup")
    demands = _parse_load_columns(parser, "demand", dimensions)
    pickups = np.nan_to_num(_parse_load_columns(parser, "pickup", dimensions))
    groups = table.group_rows(schema.roles["shipment"][0]) if "shipment" in schema.roles else {}
    groups = {key: rows for key, rows in groups.items() if key not in _BLANKS}

    needs_demand = np.asarray(~pickups.any(1))
    needs_demand[[r for r in chain(depots, *groups.values()) if 0 <= r < len(table)]] = False
    if (is_missing := np.isnan(demands) & needs_demand[:, None]).any():
        row, dimension = np.argwhere(is_missing)[0]
        with parser.annotate_errors(dimensions[dimension]):
            raise ValueError(f"{table.format_row(row)}: expected a demand, but the cell is empty")
    demands = np.nan_to_num(demands)
    is_pickup = np.asarray(pickups.any(1))
    for column in schema.get_columns("type"):
        for cell, rows in table.group_rows(column, str.lower).items():
            if re.fullmatch(f"p|{PICKUP_CELL}", cell):  # the demand of such a row is collected
                rows = [row for row in rows if not is_pickup[row]]
                pickups[rows], demands[rows] = demands[rows], pickups[rows]
                is_pickup[rows] = True

    shipments = []
    for key, rows in groups.items():
        is_signed = (demands[rows] < 0).any()  # a positive pickup and a negative delivery
        starts = [row for row in rows if is_pickup[row] or (is_signed and demands[row].sum() > 0)]
        amounts = np.abs(demands[rows]) + pickups[rows]
        if len(rows) != 2 or len(starts) != 1 or len({tuple(a) for a in amounts if a.any()}) > 1:
            with parser.annotate_errors(*schema.roles["shipment"]):
                raise ValueError(
                    f"{table.format_row(rows[0])}: shipment {quote_text(key)} must have one "
                    "pickup row and one delivery row, with the same load"
                )
        shipments.append((starts[0], sum(rows) - starts[0], amounts.max(0).squeeze().tolist()))
        demands[rows] = pickups[rows] = 0
    fields: dict[str, Any] = {"shipments": shipments} if shipments else {}
    for role, amounts in zip(LOAD_ROLES, (demands, pickups), strict=True):
        if amounts.any() or role in schema.roles:
            fields[f"{role}s"] = amounts if len(dimensions) > 1 else amounts[:, 0]
    return fields
