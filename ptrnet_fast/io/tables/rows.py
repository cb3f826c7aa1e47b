"""Selection of the data rows below a header. A row that could be a stop is never skipped."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import dropwhile, islice, takewhile
from operator import itemgetter

from ptrnet_fast.io.numbers import Block, is_number, parse_number
from ptrnet_fast.io.source import quote_text
from ptrnet_fast.io.tables import grid as grids
from ptrnet_fast.io.tables.grid import SPACES, Grid, get_cell, get_summary_type, trim_cells
from ptrnet_fast.io.tables.header import Header, clean_header_cells, could_be_value
from ptrnet_fast.solving.instance import MAX_POINTS

_MAX_SUMMARY_ROWS = 3


@dataclass
class Table:
    """The data rows of a grid, stored by column. `lines` has each row's line number."""

    grid: Grid
    separator: str
    names: list[str]
    columns: list[list[str]]
    lines: list[int]
    own_columns: Collection[int] = ()  # in a route table, those that write_solution computed
    _samples: dict[int, list[str]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.lines)

    def format_row(self, row: int) -> str:
        return self.grid.format_line(self.lines[row])

    def get_block(self, column: int) -> Block:
        return self.columns[column], self.format_row

    def select_rows(self, rows: list[int]) -> "Table":
        columns = [[column[row] for row in rows] for column in self.columns]
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows])

    def sample_cells(self, column: int) -> list[str]:
        """Return distinct lower-case cells: all of them, unless the column has hundreds."""
        if column not in self._samples:
            distinct = dict.fromkeys(self.columns[column][:1000])
            distinct = distinct if len(distinct) > 200 else dict.fromkeys(self.columns[column])
            texts = (cell[:200].strip().lower() for cell in islice(distinct, 1000))
            self._samples[column] = list(filter(None, texts))
        return self._samples[column]

    def group_rows(
        self, column: int, normalise: Callable[[str], str] = str
    ) -> dict[str, list[int]]:
        groups: dict[str, list[int]] = {}
        for row, cell in enumerate(self.columns[column]):
            groups.setdefault(normalise(cell.strip()), []).append(row)
        return groups

    def make_cell_error(self, row: int, column: int, message: str) -> ValueError:
        cell = quote_text(self.columns[column][row].strip())
        return ValueError(f"{self.format_row(row)}: {cell} {message}")


def read_rows(grid: Grid, header: Header, max_rows: int = MAX_POINTS) -> Table:
    """Collect the rows below `header`."""
    reader = _RowReader(grid, header)
    probe_column = header.value_columns[0] if header.value_columns else 0
    width = len(header.names)
    for line, raw in takewhile(lambda row: row[0] <= header.line, grid.iter_rows(header.separator)):
        width = reader.read_preamble_row(line, raw)
    all_cells = grid.split_regular_rows(header.separator, header.line, width, max_rows)
    probe_cells = all_cells[probe_column::width]
    are_numbers = all(probe_cells) and "".join(map(itemgetter(-1), probe_cells)).isdigit()
    if are_numbers:
        lines = list(range(header.line + 1, header.line + 1 + len(probe_cells)))
    else:
        all_cells, lines = reader.read_body(probe_column, max_rows)
    reader.validate_row_count(len(lines))
    names = header.names + [""] * (width - len(header.names))
    table = Table(grid, header.separator, names, [all_cells[c::width] for c in range(width)], lines)
    if not are_numbers:
        _reject_quoted_rows(table, header)
    return table


class _RowReader:
    """Reads row by row, and classifies the rows that are not plainly data."""

    def __init__(self, grid: Grid, header: Header) -> None:
        self.grid = grid
        self.header = header
        self.width = len(header.names)
        self.prefixed_rows: list[tuple[int, str]] = []
        self.short_rows: list[tuple[int, int]] = []

    def read_preamble_row(self, line: int, raw: list[str]) -> int:
        """Process the header or a row above it, and return the table's width."""
        cells = trim_cells(raw)
        if line == self.header.line and self.header.separator != SPACES:
            self.width = max(self.width, len(raw))  # includes unnamed columns
        elif cells and line < self.header.line and any(self.header.names):
            if self.header.content != "edges" and self.header.matches_row(cells):
                raise ValueError(
                    f"{self.grid.format_line(line)} could be a stop, but is above the header on "
                    f"{self.grid.format_line(self.header.line)}; move it or remove it"
                )
            self.grid.skipped_lines[line] = "above the header"
        return self.width

    def read_body(self, probe_column: int, max_rows: int) -> tuple[list[str], list[int]]:
        """Return the cells of all data rows in order, and the rows' line numbers."""
        all_cells: list[str] = []
        lines: list[int] = []
        width, prefixes = self.width, grids.COMMENT_PREFIXES
        rows = self.grid.iter_rows(self.header.separator)
        for line, raw in dropwhile(lambda row: row[0] <= self.header.line, rows):
            is_regular = len(raw) == width and raw[probe_column][-1:].isdigit()
            if not is_regular or raw[0].startswith(prefixes):
                raw = self._read_irregular_row(line, raw, is_first=not lines)
            if raw:
                all_cells += raw
                lines.append(line)
                if len(lines) > max_rows + _MAX_SUMMARY_ROWS:
                    location = self.grid.format_line(line)
                    raise ValueError(f"{location}: the rows exceed the limit of {max_rows:,}")
        return all_cells, lines

    def _read_irregular_row(self, line: int, raw: list[str], is_first: bool) -> list[str]:
        """Return the row padded to the table's width, or [] if it is not data."""
        if not (cells := trim_cells(raw)):
            return []
        if reason := self._get_skip_reason(cells, is_first):
            self.grid.skipped_lines[line] = reason
            return []
        if self.grid.has_comment_prefix(cells[0]) and 0 not in self.header.value_columns:
            self.prefixed_rows.append((line, cells[0]))
        excess = len(raw) - self.width
        if self.header.separator == SPACES:
            raw = self._align_spaced_row(line, cells)
        elif len(cells) > self.width or (
            # An unquoted separator may have shifted the coordinates into a blank last column.
            excess > 0 and len(raw) != self._modal_width and self.header.matches_row(raw[excess:])
        ):
            raise self._make_width_error(line, len(raw))
        return raw[: self.width] + [""] * (self.width - len(raw))

    def _get_skip_reason(self, cells: list[str], is_first: bool) -> str | None:
        header = self.header
        has_prefix = self.grid.has_comment_prefix(cells[0])
        if header.matches_row(cells) and not has_prefix:
            return None
        unprefixed = clean_header_cells(cells, header.separator)
        if unprefixed == header.names:
            return "a repeated header"
        if grids.is_rule(cells):
            return "a rule"
        values = [get_cell(cells, column) for column in header.value_columns]
        if is_first and values and grids.are_units(values):
            are_words = all(cell.strip("-") for cell in values)  # dashes may be missing values
            if grids.are_units(cells) or (are_words and not grids.count_numbers(cells)):
                return "units"
        readings = (each for each in (cells, unprefixed) if len(each) <= self.width)
        if not has_prefix or any(map(header.matches_row, readings)):
            return None
        has_values = re.match(r"#\d", cells[0]) or any(map(could_be_value, filter(None, values)))
        return "a comment" if re.match("[#%/]+( |$)", cells[0]) or not has_values else None

    def _align_spaced_row(self, line: int, cells: list[str]) -> list[str]:
        """Allow missing or extra cells only where they cannot shift the coordinates."""
        last = self.width - 1
        columns = self.header.value_columns
        if len(cells) < self.width and columns == list(range(len(columns))):
            self.short_rows.append((line, len(cells)))
        elif len(cells) > self.width and last not in columns and not is_number(cells[last]):
            return [*cells[:last], " ".join(cells[last:])]
        elif len(cells) != self.width and not get_summary_type(cells[0], is_exact=True):
            raise self._make_width_error(line, len(cells))
        return cells

    @cached_property
    def _modal_width(self) -> int:
        """The most common row width. Some writers end each row but the header with a separator."""
        rows = (r for r in self.grid.iter_rows(self.header.separator) if r[0] > self.header.line)
        widths = Counter(len(cells) for _, cells in islice(rows, 20) if any(cells))
        return max(widths, key=lambda width: (widths[width], -width), default=self.width)

    def _make_width_error(self, line: int, cell_count: int) -> ValueError:
        message = f"{self.grid.format_line(line)} has {cell_count} cells, not {self.width}"
        if any(self.header.names):
            header_line = self.grid.format_line(self.header.line)
            message += (
                f" like the header on {header_line} ({grids.format_columns(self.header.names)})"
            )
        return ValueError(f"{message}; quote any cell that contains {self.header.separator!r}")

    def validate_row_count(self, row_count: int) -> None:
        if self.short_rows and len(self.short_rows) == row_count:
            raise self._make_width_error(*self.short_rows[0])
        if 0 < len(self.prefixed_rows) < row_count:  # a prefix on every row is part of the names
            line, cell = self.prefixed_rows[0]
            raise ValueError(
                f"{self.grid.format_line(line)} could be a comment or a stop named "
                f"{quote_text(cell)}; remove the line, or quote the name"
            )


def _reject_quoted_rows(table: Table, header: Header) -> None:
    """Raise if two stray quotes have joined data rows into one cell."""
    for column in table.columns if table.separator.strip(SPACES) else ():
        for row, cell in enumerate(column) if "\n" in "".join(column) else ():
            inner_rows = (text.split(table.separator) for text in cell.split("\n")[1:])
            if any(len(c) == len(table.columns) and header.matches_row(c) for c in inner_rows):
                raise ValueError(f"{table.format_row(row)}: a quoted cell spans a row of data")


def drop_summary_rows(table: Table, value_columns: list[int], decimal: str) -> None:
    """Drop final rows that are labelled as, and equal, the total or mean of the other rows."""

    def is_aggregate(column: int, row: int, data_count: int, divisor: int = 1) -> bool:
        cell = table.columns[column][row].strip()
        values = [parse_number(text, decimal) for text in table.columns[column][:data_count]]
        if (actual := parse_number(cell, decimal)) is None or None in values:
            return False
        expected = sum(filter(None, values)) / divisor
        digit_count = len(re.sub(r"\D.*", "", cell.partition(decimal)[2]))
        return abs(actual - expected) <= 0.51 * 10.0**-digit_count + 1e-9 * abs(expected)

    def is_summary(row: int, data_count: int) -> bool:
        cells = [column[row].strip() for column in table.columns]
        if (label := next(filter(get_summary_type, cells), None)) is None:
            return False
        if filled := [column for column in value_columns if cells[column] not in ("", label)]:
            divisor = data_count if get_summary_type(label) == "mean" else 1
            return all(is_aggregate(column, row, data_count, divisor) for column in filled)
        return bool(get_summary_type(re.sub(r"[\d()]|\b(stops|rows)\b", "", label).strip(), True))

    min_data_count = 2 if value_columns else 1
    for data_count in range(max(len(table) - _MAX_SUMMARY_ROWS, min_data_count), len(table)):
        if all(is_summary(row, data_count) for row in range(data_count, len(table))):
            table.grid.skipped_lines |= dict.fromkeys(table.lines[data_count:], "a total")
            table.columns = [cells[:data_count] for cells in table.columns]
            table.lines = table.lines[:data_count]
            return
    last = len(table) - 1
    is_unnamed = last > 2 and any(
        not cells[last] and cells.count("") == 1 for cells in table.columns
    )
    if is_unnamed and value_columns and all(is_aggregate(c, last, last) for c in value_columns):
        raise ValueError(
            f"{table.format_row(last)} could be a stop or the total of the other rows; "
            "give it a name, or label it Total"
        )
