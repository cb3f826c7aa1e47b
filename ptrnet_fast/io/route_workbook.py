"""Routes as an `.xlsx` workbook: a summary, a worksheet for each driver, and the route table."""

import io
import re
import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.page import PageMargins

from ptrnet_fast.io import route_columns
from ptrnet_fast.io.routes import Route, Routes
from ptrnet_fast.io.source import GENERATOR, get_degrees, get_source, replace_control_characters
from ptrnet_fast.solving.fleet_instance import Plan

_SUMMARY_TITLE = "Summary"
_TABLE_TITLE = "Plan"
_MAX_TITLE_LENGTH = 31  # Excel's limit
_MAX_COLUMN_WIDTH = 40  # in characters; longer text wraps
_LINE_HEIGHT = 15  # in points
_MIN_UNIX_TIMESTAMP = 1e8  # seconds from this value are shown as dates in UTC
_MAP_URL = "https://www.google.com/maps/dir/?api=1&destination={:.6f},{:.6f}"
_COORDINATE_ROLES = ("x", "y", "z", "lat", "lon", "coordinates")

# Input text that is written as a number, because a spreadsheet displays it unchanged.
_CANONICAL_NUMBER = re.compile(r"(?:0|[1-9][0-9]{0,5})(?:\.[0-9]{0,2}[1-9])?")

_STYLES: dict[str, dict[str, Any]] = {
    "title": {"font": Font(name="Calibri", bold=True, size=14)},
    "header": {
        "font": Font(name="Calibri", bold=True, size=11, color="FFFFFF"),
        "fill": PatternFill("solid", fgColor="1F4E78"),
    },
    "body": {},
    "emphasis": {
        "font": Font(name="Calibri", bold=True, size=11),
        "fill": PatternFill("solid", fgColor="E7EEF6"),
    },
}
_LINK_FONT = Font(name="Calibri", size=11, color="0563C1", underline="single")
_BORDER = Border(bottom=Side("thin", color="BFBFBF"))
_ALIGNMENT = Alignment(horizontal="left", vertical="top", wrap_text=True)


class _Value(NamedTuple):
    """A cell value with a number format or a hyperlink, and its approximate display width."""

    value: Any
    number_format: str = "General"
    width: int = 8
    link: str | None = None


class _Row(NamedTuple):
    style: str
    values: Sequence[Any]


def format_routes(routes: Routes) -> bytes:
    writer = _Writer(routes)
    if isinstance(routes.result, Plan):
        writer.add_worksheet(_SUMMARY_TITLE, writer.make_summary_rows(routes.result))
    titles = {_SUMMARY_TITLE.casefold(), _TABLE_TITLE.casefold(), "history"}  # the last is Excel's
    for route in routes.routes:
        label = route.label if routes.is_fleet else "Route"
        title = _make_unique_title(label, titles)
        writer.add_worksheet(title, [_Row("title", [label]), *writer.make_driver_rows(route)])
    writer.add_route_table()
    buffer = io.BytesIO()
    writer.workbook.save(buffer)
    return buffer.getvalue()


def _make_unique_title(label: str, titles: set[str]) -> str:
    """Return a valid worksheet title that is not in `titles`, and add it to them."""
    base = re.sub(r"[\\/?*\[\]:\0-\x1f\U00010000-\U0010ffff]", " ", label)
    base = replace_control_characters(base[:_MAX_TITLE_LENGTH]).strip("' ") or "Vehicle"
    title = base
    if title.casefold() in titles:
        suffix = f" ({len(titles) - 2})"  # the route's number among those that are used
        while (title := base[: _MAX_TITLE_LENGTH - len(suffix)] + suffix).casefold() in titles:
            suffix += "+"
    titles.add(title.casefold())
    return title


class _Writer:
    def __init__(self, routes: Routes) -> None:
        self.routes = routes
        self.source = get_source(routes.instance)
        self.degrees = get_degrees(routes.instance)
        self.workbook = openpyxl.Workbook(write_only=True)
        self.workbook.properties.creator = GENERATOR
        self.workbook.properties.lastModifiedBy = GENERATOR
        self.stop_columns = self._select_stop_columns()
        self.load_names = self._get_load_names()
        unit = routes.distance_unit
        self.distance_scale = {"m": 1e-3, "s": 1 / 60}.get(unit, 1)
        self.distance_name = {"": "Distance", "s": "Travel (min)"}.get(unit, "Distance (km)")

    def _select_stop_columns(self) -> dict[str, Any]:
        """Return the columns that a driver needs: neither coordinates nor copies of the names."""
        instance = self.routes.instance
        columns = route_columns.make_stop_columns(self.routes)
        hidden = {"lat", "lon"} if self.degrees is not None else set()
        if (schema := self.source.schema) and hidden:
            hidden |= {schema.column_names[each] for each in schema.get_columns(*_COORDINATE_ROLES)}
        names = instance.names or [f"Stop {index}" for index in range(len(instance))]
        return {"Name": names} | {
            name + " (input)" * (name == "Name"): cells.tolist()
            if isinstance(cells, np.ndarray)
            else cells
            for name, cells in columns.items()
            if name not in hidden and tuple(map(str.strip, map(str, cells))) != instance.names
        }

    def _get_load_names(self) -> list[str]:
        """Return a label for each load dimension, such as ": Weight (kg)" or " 2"."""
        count = self.routes.dimension_count if self.routes.is_fleet else 0
        schema = self.source.schema
        columns = (schema.get_columns("demand") or schema.get_columns("pickup")) if schema else []
        if len(columns) == count:
            return [f": {schema.column_names[column]}" for column in columns]
        return [f" {number}" * (count > 1) for number in range(1, count + 1)]

    def _format_time(self, time: float, is_duration: bool = False) -> _Value:
        """Return a time of day, a date-time or a duration, rounded to the minute."""
        if (seconds_per_unit := self.routes.seconds_per_time_unit) is None:
            return _format_number(time)
        seconds = time * seconds_per_unit
        origin = self.source.time_origin
        if origin is None and seconds >= _MIN_UNIX_TIMESTAMP:
            origin = datetime(1970, 1, 1)
        if not 0 <= seconds < 1e10:
            return _format_number(time)
        offset = timedelta(minutes=round(seconds / 60))
        if origin is None or is_duration:
            return _Value(offset, "[h]:mm" if is_duration else "[hh]:mm")
        return _Value(origin.replace(tzinfo=None) + offset, "yyyy-mm-dd hh:mm", width=16)

    def _format_distance(self, distance: float) -> _Value:
        if self.routes.distance_unit:
            return _Value(round(distance * self.distance_scale, 1), "#,##0.0")
        return _format_number(distance)

    def _make_stop_values(self, node: int) -> list[Any]:
        return [_convert_number(cells[node]) for cells in self.stop_columns.values()]

    def _make_map_link(self, node: int) -> list[_Value]:
        if self.degrees is None:
            return []
        latitude, longitude = self.degrees[node].tolist()
        return [_Value("Map", link=_MAP_URL.format(latitude, (longitude + 180) % 360 - 180))]

    def make_driver_rows(self, route: Route) -> list[_Row]:
        routes = self.routes
        schedule = routes.make_schedule(route) if routes.is_fleet else None
        legs = schedule.legs if schedule else routes.compute_legs(route)
        header = [
            "Stop",
            *["Time"] * routes.has_times,
            *self.stop_columns,
            *(f"On board{name}" for name in self.load_names),
            self.distance_name,
            *["Map"] * (self.degrees is not None),
        ]
        rows = [_Row("header", header)]
        last = len(route.nodes) - 1
        for position in range(last + 2):
            for pause in schedule.breaks if schedule else ():
                if pause.position == position:
                    length = round(pause.duration * (routes.seconds_per_time_unit or 0) / 60)
                    text = f"{length} min" if length else f"{pause.duration:g}"
                    values: list[Any] = ["Break", self._format_time(pause.start), text]
                    rows.append(_Row("emphasis", values + [None] * (len(header) - 3)))
            if position > last:
                break
            node = int(route.nodes[position])
            label: int | str = position or "Start"
            if route.has_end and position == last:
                label = "Return" if node == route.nodes[0] else "End"
            values = [label]
            if schedule and routes.has_times:
                values.append(self._format_time(schedule.times[position]))
            values += self._make_stop_values(node)
            if schedule and schedule.loads is not None:
                values += map(_format_number, schedule.loads[position])
            values.append(self._format_distance(legs[position - 1]) if position else None)
            style = "body" if isinstance(label, int) else "emphasis"
            rows.append(_Row(style, values + self._make_map_link(node)))
        return rows

    def make_summary_rows(self, plan: Plan) -> list[_Row]:
        routes = self.routes
        has_costs = not np.array_equal(plan.costs, plan.lengths)
        header = [
            *("Vehicle", "Stops"),
            *("Departure", "Finish", "Duration") * routes.has_times,
            self.distance_name,
            *(label + name for name in self.load_names for label in ("Peak load", "Capacity")),
            *["Cost"] * has_costs,
        ]
        rows = [_Row("title", [routes.instance.title or "Plan"]), _Row("header", header)]

        def make_row(label: str, indices: list[int], loads: Iterable[Any]) -> list[Any]:
            departures = plan.departures[indices]
            finishes = plan.finishes[indices]
            times = (
                self._format_time(departures.min()),
                self._format_time(finishes.max()),
                self._format_time((finishes - departures).sum(), is_duration=True),
            )
            return [
                *(label, sum(len(plan.routes[index]) for index in indices)),
                *times * routes.has_times,
                self._format_distance(plan.lengths[indices].sum()),
                *loads,
                *[_format_number(plan.costs[indices].sum())] * has_costs,
            ]

        for route in routes.routes:
            index = route.vehicle - 1
            pairs = zip(plan.loads[index].ravel(), routes.get_capacity(route), strict=False)
            loads = [_format_number(value) for pair in pairs for value in pair]
            label = route.label
            rows.append(_Row("body", make_row(label, [index], loads[: 2 * len(self.load_names)])))
        if used := [route.vehicle - 1 for route in routes.routes]:
            rows.append(
                _Row("emphasis", make_row("Total", used, [None] * 2 * len(self.load_names)))
            )
        if plan.unserved:
            rows += [_Row("body", []), _Row("header", ["Unserved", "Reason"])]
            for stop, reason in plan.unserved.items():
                if stop in plan.undelivered:
                    carrier = routes.make_route(plan, plan.undelivered[stop])
                    reason += f"; on board {carrier.label}"
                rows.append(_Row("body", [self.stop_columns["Name"][stop], reason]))
        return rows

    def add_worksheet(self, title: str, rows: list[_Row]) -> None:
        """Add a formatted worksheet that prints on the width of one page."""
        worksheet = self.workbook.create_sheet(title)
        widths: dict[int, int] = {}
        for row in rows[1:]:
            for column, value in enumerate(row.values, 1):
                text = "" if value is None else str(value)
                if row.style == "header":  # wraps between words, onto about two lines
                    text = max(textwrap.wrap(text, 12, break_long_words=False) or [""], key=len)
                width = value.width if isinstance(value, _Value) else len(text)
                widths[column] = max(widths.get(column, 4), min(width, _MAX_COLUMN_WIDTH))
        for column, width in widths.items():
            worksheet.column_dimensions[get_column_letter(column)].width = width + 3
        # Spreadsheet programs do not all fit a row's height to wrapped text on loading.
        for number, row in enumerate(rows[1:], 2):
            line_counts = (
                _count_lines(value, widths[column] + 1)
                for column, value in enumerate(row.values, 1)
                if isinstance(value, str)
            )
            if (line_count := max(line_counts, default=1)) > 1:
                worksheet.row_dimensions[number].height = _LINE_HEIGHT * min(line_count, 25)
        worksheet.page_margins = PageMargins(left=0.4, right=0.4, top=0.5, bottom=0.5)
        worksheet.freeze_panes = "A3"
        worksheet.print_title_rows = "1:2"
        worksheet.page_setup.orientation = "landscape"
        worksheet.page_setup.fitToHeight = 0
        worksheet.sheet_properties.pageSetUpPr.fitToPage = True
        for row in rows:
            worksheet.append(
                [self._make_styled_cell(worksheet, each, row.style) for each in row.values]
            )
        worksheet.close()  # releases its temporary file

    def _make_styled_cell(self, worksheet: Any, value: Any, style: str) -> Any:
        value = value if isinstance(value, _Value) else _Value(value)
        cell = _make_cell(worksheet, value.value)
        for attribute, setting in _STYLES[style].items():
            setattr(cell, attribute, setting)
        if style != "title":
            cell.border = _BORDER
            cell.alignment = _ALIGNMENT
        cell.number_format = value.number_format
        if value.link:
            cell.hyperlink = value.link
            cell.font = _LINK_FONT
        return cell

    def add_route_table(self) -> None:
        """Add the unrounded table of the CSV format, which is what the readers use."""
        worksheet = self.workbook.create_sheet(_TABLE_TITLE)
        worksheet.freeze_panes = "A2"
        table = route_columns.make_table(self.routes)
        for column, name in enumerate(table, 1):
            worksheet.column_dimensions[get_column_letter(column)].width = max(len(name) + 3, 12)
        for row in (table, *zip(*table.values(), strict=True)):
            worksheet.append(
                [_make_cell(worksheet, each) if isinstance(each, str) else each for each in row]
            )


def _count_lines(text: str, width: int) -> int:
    if len(text) <= width and "\n" not in text:
        return 1
    return sum(len(textwrap.wrap(line, width)) or 1 for line in text[:2000].split("\n"))


def _make_cell(worksheet: Any, value: Any) -> Any:
    if not isinstance(value, str):
        return WriteOnlyCell(worksheet, value)
    cell = WriteOnlyCell(worksheet, replace_control_characters(value) or None)
    if cell.data_type in ("f", "e"):  # openpyxl takes "=1+1" for a formula and "#N/A" for an error
        cell.data_type = "s"
        cell.quotePrefix = True
    return cell


def _convert_number(cell: Any) -> Any:
    return float(cell) if isinstance(cell, str) and _CANONICAL_NUMBER.fullmatch(cell) else cell


def _format_number(value: float) -> _Value:
    """Round to two decimals, or to three significant digits for a value below 1."""
    if not np.isfinite(value):
        return _Value(None)
    return _Value(round(float(value), 2) if abs(value) >= 1 else float(f"{value:.3g}"))
