"""The cells of an Excel workbook's worksheets, through openpyxl."""

import datetime
import io
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from ptrnet_fast.io.tables.grid import Grid, Row
from ptrnet_fast.io.times import format_time

MAX_CELLS = 50_000_000

_EXCEL_DAY_ZERO = datetime.datetime(1899, 12, 31)


class _ContentError(ValueError):
    """An error in the contents of a well-formed workbook."""


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            yield
    except (MemoryError, _ContentError):
        raise
    except Exception as error:  # openpyxl propagates any exception of its zip and XML parsers
        raise ValueError(f"the workbook is corrupt ({error})") from error


class Workbook:
    """A workbook whose worksheets are parsed on demand."""

    def __init__(self, data: bytes) -> None:
        import zipfile  # both are slow to import

        import openpyxl

        with _translate_errors():
            self._book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            # openpyxl reports fullCalcOnLoad as true even if the attribute is absent.
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                part = next(name for name in archive.namelist() if name.endswith("workbook.xml"))
                match = re.search(rb'fullCalcOnLoad="(?:1|true)"', archive.read(part))
        self._needs_calculation = match is not None
        self.titles: list[str] = [sheet.title for sheet in self._book.worksheets]
        if not self.titles:
            raise ValueError("the workbook has no worksheet")

    def read_grid(self, title: str, hidden_rows: str | None, max_rows: int | None = None) -> Grid:
        """Return a worksheet's non-empty rows, with merged ranges filled in."""
        with _translate_errors():
            sheet = self._book[title]
            with sheet._get_source() as source:
                parser = _make_parser(source, sheet)
                rows = _read_rows(parser, sheet, max_rows)
            grid = Grid(rows)
            _mark_uncalculated_formulas(rows, parser.formulas, self._needs_calculation)
            for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
                _fill_merged_range(grid, rows, *merged.bounds)
        hidden_lines = [
            line
            for line, _ in rows
            if parser.row_dimensions.get(str(line), {}).get("hidden") in ("1", "true")
        ]
        if hidden_lines and hidden_rows is None:
            raise ValueError(
                f"row {hidden_lines[0]} is hidden or filtered out ({len(hidden_lines):,} in all); "
                'pass hidden_rows="skip" or hidden_rows="include"'
            )
        if hidden_rows == "skip":
            grid.skipped_lines |= dict.fromkeys(hidden_lines, "hidden")
            rows[:] = [row for row in rows if row[0] not in grid.skipped_lines]
        return grid


def _make_parser(source: Any, sheet: Any) -> Any:
    """Return openpyxl's streaming parser, extended to record formulas that have no result.

    The public read-only API hides merged ranges and hidden rows, and returns either formulas or
    their cached values. The parser gives all of these in one pass.
    """
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    class Parser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: Any) -> Any:
            cell = super().parse_cell(element)
            if (formula := element.find(FORMULA_TAG)) is not None:
                cached_text = element.findtext("{*}v") or ""
                is_text = element.get("t") == "str"
                result = "0" if cached_text == "0" else "value" if cached_text or is_text else ""
                self.formulas.append((cell["row"], cell["column"] - 1, formula.text, result))
                cell["value"] = cell["value"] if result else "="
            return cell

    book = sheet.parent
    parser = Parser(
        source,
        sheet._shared_strings,
        data_only=True,
        epoch=book.epoch,
        date_formats=book._date_formats,
        timedelta_formats=book._timedelta_formats,
    )
    parser.formulas = []
    return parser


def _read_rows(parser: Any, sheet: Any, max_rows: int | None) -> list[Row]:
    """Return the non-empty rows, padded to the same width."""
    from openpyxl.cell.read_only import ReadOnlyCell

    @cache
    def get_number_format(style_id: int) -> str:
        return ReadOnlyCell(sheet, 1, 1, None, style_id=style_id).number_format or ""

    rows: list[Row] = []
    width = 0
    for line, cells in parser.parse():
        texts: list[str] = []
        for cell in cells:
            if (value := cell["value"]) is not None and value != "":
                texts += [""] * (cell["column"] - len(texts))
                is_text = isinstance(value, str)
                text = (
                    value
                    if is_text
                    else _format_value(value, get_number_format(cell["style_id"] or 0))
                )
                texts[cell["column"] - 1] = text
        if texts:
            rows.append((line, texts))
            width = max(width, len(texts))
        if len(rows) * width > MAX_CELLS:
            raise _ContentError(f"row {line}: the cells exceed the limit of {MAX_CELLS:,}")
        if len(rows) == max_rows:
            break
    for _, texts in rows:
        texts += [""] * (width - len(texts))
    return rows


def _mark_uncalculated_formulas(
    rows: list[Row], formulas: list[tuple[int, int, str | None, str]], needs_calculation: bool
) -> None:
    """Replace each missing or placeholder result by its formula, which no column parser accepts.

    XlsxWriter stores 0 as the result of every formula, and requests a calculation on load.
    """
    calculated_columns = {column for _, column, _, result in formulas if result == "value"}
    cells_by_line = dict(rows) if formulas else {}
    for line, column, formula, result in formulas:
        if not result or (needs_calculation and column not in calculated_columns):
            cells_by_line[line][column] = f"={formula or ''}"


def _fill_merged_range(
    grid: Grid, rows: list[Row], min_column: int, min_line: int, max_column: int, max_line: int
) -> None:
    """Copy a merged range's value to its other rows and, unless it is a title, its columns."""
    first = bisect_left(rows, min_line, key=lambda row: row[0])
    end = bisect_right(rows, max_line, key=lambda row: row[0])
    if first == end or rows[first][0] != min_line or min_column > len(rows[first][1]):
        return
    text = rows[first][1][min_column - 1]
    is_title = re.search(r"[^\W\d]{3}", text)
    columns = range(min_column - 1, min_column if is_title else min(max_column, len(rows[0][1])))
    for line, cells in rows[first:end]:
        for column in columns:
            if (line, column) in grid.merged_cells:
                raise _ContentError(f"row {line}: merged ranges overlap")
            cells[column] = text
            if end - first > 1:
                grid.merged_cells.add((line, column))


def _format_value(value: Any, number_format: str) -> str:
    """Return a cell's text, with a number's full precision and leading zeros."""
    if isinstance(value, float):
        return str(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and number_format.startswith("00") and not number_format.strip("0"):
        return str(value).zfill(len(number_format))
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EXCEL_DAY_ZERO, value)
    if isinstance(value, datetime.datetime):
        has_time = "h" in number_format.lower() or value.time() != datetime.time()
        if value.year > 1900 or not has_time:
            return format_time(0, value + datetime.timedelta(seconds=0.5))[
                : None if has_time else 10
            ]
        value -= _EXCEL_DAY_ZERO  # a time of 24 hours or more in a format without [h]
    if isinstance(value, datetime.timedelta):
        return format_time(value / datetime.timedelta(hours=1))
    return str(value)
