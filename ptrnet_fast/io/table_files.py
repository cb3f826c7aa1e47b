"""Entry points of the table reader for text, workbooks and JSON rows or records."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ptrnet_fast.base import checks
from ptrnet_fast.io import format_detection
from ptrnet_fast.io.source import Options, format_list, prepend_notes, quote_text
from ptrnet_fast.io.table_dispatch import read_table
from ptrnet_fast.io.tables import column_names as vocabulary
from ptrnet_fast.io.tables.grid import SAMPLE_ROWS, Grid, Row, TextGrid, count_numbers
from ptrnet_fast.io.tables.header import Header
from ptrnet_fast.io.tables.parsing import read_stops
from ptrnet_fast.io.tables.schema import get_coordinate_selectors
from ptrnet_fast.io.workbook import Workbook
from ptrnet_fast.solving.instance import Instance

_VEHICLE_TITLE = r"(?i)vehicles?|vans|trucks|lorries|robots|fleet"
_VEHICLE_COLUMN = "capacity|payload|shift|max (?:weight|volume|load)"
_MAX_NESTING_DEPTH = 3


def read_text(text: str, options: Options) -> Instance | list[Instance]:
    return read_table(TextGrid(text), options, _load_vehicle_file(options))


def read_rows(rows: list[list[Any]], options: Options) -> Instance | list[Instance]:
    """Read a JSON list of lists."""
    # In a matrix, null is a missing arc and must not be trimmed as a blank cell.
    cells = [["null" if value is None else _format_cell(value) for value in row] for row in rows]
    return read_table(Grid(list(enumerate(cells, 1)), "item"), options, _load_vehicle_file(options))


def read_records(
    records: list[dict[str, Any]], options: Options, axes: tuple[str, str] | None = None
) -> Instance | list[Instance]:
    """Read one stop from each record. `axes` are the keys of a point's coordinates, if known."""
    if not records:
        raise ValueError("the file has no points")
    grid = _make_record_grid(records, "point" if axes else "item")
    if axes is None or get_coordinate_selectors(options):
        return read_table(grid, options, _load_vehicle_file(options))
    _, names = next(grid.iter_rows(""))
    header = Header("", 0, names, "coordinates", [names.index(axis) for axis in axes])
    options = replace(options, column_map=(*options.column_map, *zip(axes, axes, strict=True)))
    return read_stops(grid, header, options, _load_vehicle_file(options))


def _format_cell(value: Any) -> str:
    if type(value) in (int, float):
        return repr(value)
    if value is None or isinstance(value, str):
        # JSON can encode half of a surrogate pair, which cannot be written to a file.
        return (value or "").encode(errors="replace").decode()
    return _format_cell(json.dumps(value, ensure_ascii=False))


def _flatten_record(record: dict[str, Any], depth: int = 1) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and depth < _MAX_NESTING_DEPTH:
            yield from ((f"{key}.{k}", v) for k, v in _flatten_record(value, depth + 1))
        else:
            yield key, value


def _make_record_grid(records: list[dict[str, Any]], row_noun: str) -> Grid:
    """Return a header on line 0 and a row for each record. Nested keys are joined by dots."""
    records = [dict(_flatten_record(r)) if dict in map(type, r.values()) else r for r in records]
    keys = list(dict.fromkeys(key for record in records for key in record))
    if len(keys) * len(records) > 100 * sum(map(len, records)) + 1_000_000:
        raise ValueError(f"the {row_noun}s have {len(keys):,} different keys and share few of them")
    rows = [list(map(_format_cell, map(record.get, keys))) for record in records]
    return Grid(list(enumerate([list(map(_format_cell, keys)), *rows])), row_noun)


def read_workbook(data: bytes, options: Options) -> Instance | list[Instance]:
    workbook = Workbook(data)
    samples = sample_worksheets(workbook) if len(workbook.titles) > 1 else {}
    for name in options.ignore:
        samples.pop(find_title(workbook, name) or "", None)
    title = options.sheet and _get_title(workbook, options.sheet)
    if not title and options.matrix is None and options.cost in workbook.titles:
        title, options = options.cost, replace(options, cost=None)
    route_title = find_route_worksheet(samples)
    title = title or route_title

    vehicle_title = options.vehicles and find_title(workbook, options.vehicles)
    if options.vehicles is None and options.metric != "explicit":
        others = {t: [] if route_title else rows for t, rows in samples.items() if t != title}
        vehicle_title = _find_vehicle_worksheet(others, may_be_all=bool(title))
    samples.pop(vehicle_title or "", None)
    title = title or _find_table_worksheet(samples, options) or workbook.titles[0]

    if vehicle_title:
        with checks.prefix_errors(f"sheet {quote_text(vehicle_title)}"):
            vehicle_grid: Grid | None = workbook.read_grid(vehicle_title, options.hidden_rows)
        options = replace(options, vehicles=vehicle_title)
    else:
        vehicle_grid = _load_vehicle_file(options, workbook.titles)
    label = f"sheet {quote_text(title)}"
    with checks.prefix_errors(label):
        result = read_table(workbook.read_grid(title, options.hidden_rows), options, vehicle_grid)
    unused = [] if route_title else [each for each in samples if each != title]
    notes = [label, f"unused sheets: {format_list(unused)}"] if unused else [label]
    return result if isinstance(result, list) else prepend_notes(result, *notes)


def sample_worksheets(workbook: Workbook) -> dict[str, list[Row]]:
    """Return the first rows of each non-empty worksheet."""
    grids = {title: workbook.read_grid(title, "include", SAMPLE_ROWS) for title in workbook.titles}
    return {title: rows for title, grid in grids.items() if (rows := grid.sample_rows(""))}


def find_title(workbook: Workbook, name: str) -> str | None:
    return next((t for t in workbook.titles if t.casefold() == name.casefold()), None)


def _get_title(workbook: Workbook, selector: str) -> str:
    if (index := vocabulary.select_column(workbook.titles, selector)) is None:
        raise ValueError(
            f"sheet={quote_text(selector)} is not one of {format_list(workbook.titles)}"
        )
    return workbook.titles[index]


def find_route_worksheet(samples: dict[str, list[Row]]) -> str | None:
    """Return the title of the route table in a workbook that `write_solution` wrote."""
    titles = [title for title, rows in samples.items() if vocabulary.is_route_header(rows[0][1])]
    return titles[0] if len(titles) == 1 else None


def _find_vehicle_worksheet(samples: dict[str, list[Row]], may_be_all: bool) -> str | None:
    """Return the worksheet that has a title or a column name such as "Vehicles" or "capacity"."""
    titles = [title for title in samples if re.fullmatch(_VEHICLE_TITLE, title.strip())] or [
        title
        for title, rows in samples.items()
        if any(
            vocabulary.contains_word(c, _VEHICLE_COLUMN)
            for _, cells in rows[:5]
            for c in cells[:50]
            if cells[1:]
        )
    ]
    if len(titles) == len(samples) and not may_be_all:
        return None
    if len(titles) > 1:
        raise ValueError(
            f"the sheets {format_list(titles)} could each list the vehicles; name one in "
            "vehicles=, or list them in ignore="
        )
    return titles[0] if titles else None


def _find_table_worksheet(samples: dict[str, list[Row]], options: Options) -> str | None:
    titles = list(samples)
    if options.matrix is None:
        numeric = [
            t for t in titles if sum(count_numbers(cells) > 1 for _, cells in samples[t]) > 1
        ]
        titles = numeric or titles
    if len(titles) > 1:
        raise ValueError(
            f"the sheets {format_list(titles)} could each be the table; name one in sheet=, "
            "or in cost= for the file in matrix="
        )
    return titles[0] if titles else None


def load_text_or_workbook(path: Path, encoding: str | None) -> str | Workbook:
    container, data = format_detection.load_file(path)
    if container == "xlsx":
        return Workbook(data)
    if container != "text":
        raise ValueError(f"expected a table, got a .{container} file")
    text = format_detection.decode_text(data, encoding)
    format_detection.reject_invalid_bytes(text, encoding)
    return text


def _load_vehicle_file(options: Options, titles: list[str] | None = None) -> Grid | None:
    if options.vehicles is None:
        return None
    label = f"vehicles={quote_text(options.vehicles)}"
    if not Path(options.vehicles).exists():
        raise ValueError(
            f"{label} is not a file"
            + (f" or one of the sheets {format_list(titles)}" if titles else "")
        )
    with checks.prefix_errors(label):
        content = load_text_or_workbook(Path(options.vehicles), options.encoding)
        if isinstance(content, Workbook):
            samples = sample_worksheets(content)
            title = _find_vehicle_worksheet(samples, may_be_all=True) or next(iter(samples), None)
            return content.read_grid(title or content.titles[0], options.hidden_rows)
        if not re.match(r"\s*\[\s*\{", content):
            return TextGrid(content)
        try:
            records = json.loads(content)
        except RecursionError as error:
            raise ValueError("the JSON nesting exceeds the recursion limit") from error
        if not all(isinstance(record, dict) for record in records):
            raise ValueError("the JSON list must hold an object for each vehicle")
        return _make_record_grid(records, "item")
