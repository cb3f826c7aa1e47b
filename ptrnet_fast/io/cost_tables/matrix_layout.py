"""Detection of a matrix in a grid, by recurring labels or by the shape of its numbers."""

import re
import sys
from dataclasses import dataclass

import numpy as np

from ptrnet_fast.io.numbers import is_number, parse_number
from ptrnet_fast.io.source import Options
from ptrnet_fast.io.tables.grid import (
    SAMPLE_WIDTH,
    SPACES,
    Grid,
    Row,
    are_units,
    count_numbers,
    get_cell,
    is_rule,
)
from ptrnet_fast.io.tables.header import clean_header_cells, could_be_value

MISSING_ARC_CELLS = frozenset(
    {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "x", "*", "inf", "+inf", "infinity", "∞"}
    | {"nan", "na", "n/a", "null", "none"}
)


@dataclass(frozen=True)
class MatrixLayout:
    """The position of a matrix in its grid."""

    separator: str
    first_line: int  # of the costs
    header_line: int  # of the column labels, or 0
    first_column: int = 0
    columns: list[int] | None = None  # of the costs; None for all from first_column
    column_labels: list[str] | None = None
    label_column: int | None = None
    count_row: Row | None = None  # states the number of stops
    has_matching_labels: bool = False


def _is_cost(cell: str) -> bool:
    return cell.lower() in MISSING_ARC_CELLS or is_number(cell)


def get_skip_reason(grid: Grid, cells: list[str]) -> str | None:
    """Return why a row is not part of the matrix, or None."""
    if is_rule(cells) and not all(map(_is_cost, cells)):
        return "a rule"
    if grid.has_comment_prefix(cells[0]) and cells[0].partition(" ")[0].strip("#%/") == "":
        return "a comment"
    return None


def find_labelled_layout(grid: Grid) -> MatrixLayout | None:
    """Return the layout under a header whose labels recur in one column."""
    for separator in grid.separators:
        rows = grid.sample_rows(separator)
        is_skipped = [bool(get_skip_reason(grid, cells)) for _, cells in rows[:33]]
        for index, (line, cells) in enumerate(rows[:20]):
            if len(cells) < 2:
                continue
            below = range(index + 1, min(index + 14, len(rows)))
            body = [rows[row] for row in below if not is_skipped[row]]
            if body and are_units(body[0][1]) and not body[0][1][0]:
                body = body[1:]
            if body and (layout := _match_labels(separator, (line, cells), body)):
                _reject_costs_as_labels(grid, layout, get_cell(cells, layout.label_column or 0))
                return layout
            if count_numbers(cells, 3) == 3:
                break
    return None


def _reject_costs_as_labels(grid: Grid, layout: MatrixLayout, corner: str) -> None:
    """Raise if the labels could be the first row and column of a symmetric matrix."""
    labels = layout.column_labels or []
    if not all(map(is_number, labels)):
        return
    are_whole = all(label.isdecimal() and len(label) < 20 for label in labels)
    is_named = corner and not re.search(r"^#.|\d$", corner)
    if not (is_named or (are_whole and labels == sorted(labels, key=int))):
        raise ValueError(
            f"{grid.format_line(layout.header_line)} could be labels or costs; "
            "put 'id' in its first cell if they are labels, and 0 if they are costs"
        )


def _match_labels(separator: str, header_row: Row, body: list[Row]) -> MatrixLayout | None:
    header = clean_header_cells(header_row[1], separator)
    labels = {cell.casefold() for cell in header if cell}
    first = body[0][1]
    for column in next(c for c, cell in enumerate(first) if cell), len(first) - 1:
        row_labels = {get_cell(cells, column).casefold() for _, cells in body}
        matches = len(labels & row_labels)
        if matches < 2 or 2 * matches <= max(len(body), min(len(labels) - 1, 10)):
            continue
        if (cells := _add_corner_cell(header, body, column, row_labels)) is None:
            return None
        others = [c for c, label in enumerate(cells) if label and c != column]
        matched = [c for c in others if cells[c].casefold() in row_labels]
        if 2 * sum(_holds_costs(body, c) for c in matched) > len(matched):
            columns = [c for c in others if c in matched or _holds_costs(body, c)]
            column_labels = [cells[c] for c in columns]
            return MatrixLayout(
                separator,
                body[0][0],
                header_row[0],
                0,
                columns,
                column_labels,
                column,
                has_matching_labels=True,
            )
    return None


def _add_corner_cell(
    header: list[str], body: list[Row], column: int, row_labels: set[str]
) -> list[str] | None:
    """Return `header` with a corner cell, which some writers omit; None if it holds costs."""
    first, corner = body[0][1], get_cell(header, column)
    sample = header[:SAMPLE_WIDTH]
    if _is_cost(corner) and 2 * sum(map(_is_cost, sample)) > len(sample):
        # The first row of a symmetric matrix recurs in its first column too. Labels differ in
        # that their corner is blank, or missing, and the diagonal is not.
        if len(first) == len(header) + 1 == len(body[1][1]):
            return ["", *header]
        return header if not corner and get_cell(first, column + 1) else None
    lacks_corner = column == 0 and corner.casefold() in row_labels and len(first) != len(header)
    return ["", *header] if lacks_corner else header


def _holds_costs(body: list[Row], column: int) -> bool:
    return any(_is_cost(get_cell(cells, column)) for _, cells in body[:3])


def find_plain_layout(grid: Grid, separator: str, options: Options) -> MatrixLayout | None:
    """Return the layout of a numeric block that is square, triangular or too wide for stops."""
    rows = [row for row in grid.sample_rows(separator) if not get_skip_reason(grid, row[1])]
    start = next((i for i, row in enumerate(rows) if _is_cost_row(row[1])), len(rows))
    while 0 < start < len(rows) and _precedes_in_triangle(rows[start - 1][1], rows[start][1]):
        start -= 1
    preamble, body = rows[:start], rows[start:]
    count = None
    if len(body) > 2 and _is_count_row(body[0][1], body[1][1]):
        count, body = body[0], body[1:]
    if len(body) < 2:
        return None

    first_column = min(next(c for c, cell in enumerate(cells) if cell) for _, cells in body)
    is_labelled = 2 * sum(not _is_cost(get_cell(cells, first_column)) for _, cells in body) > len(
        body
    )
    if not has_constant_diagonal(body, first_column + is_labelled):  # labels may be numbers too
        if has_constant_diagonal(body[1:], first_column + is_labelled):
            preamble, body = [*preamble, body[0]], body[1:]
        elif has_constant_diagonal(body, first_column + 1):
            is_labelled = True
    label_column, first_column = (
        (first_column, first_column + 1) if is_labelled else (None, first_column)
    )
    width = max(len(cells) for _, cells in body) - first_column
    if not _is_matrix([cells[first_column:] for _, cells in body], width, options):
        return None
    if options.metric is None and _has_counting_border([cells[first_column:] for _, cells in body]):
        raise ValueError(
            f"{grid.format_line(body[0][0])} and the first column could be labels or costs; "
            'put "id" in the corner if they are labels, or pass metric="explicit"'
        )

    # Spaces also split a title into cells, but rarely into as many as the matrix has.
    header_widths = range(
        max(width, 2), first_column + width + 1 if separator == SPACES else sys.maxsize
    )
    header_line, header = (
        preamble.pop() if preamble and len(preamble[-1][1]) in header_widths else (0, [])
    )
    for line, cells in preamble:
        if len(cells) in header_widths and any(map(could_be_value, filter(None, cells))):
            raise ValueError(
                f"{grid.format_line(line)} could be a row of the matrix, but is not all numbers"
            )
    column_labels = header[-width:] or None
    return MatrixLayout(
        separator, body[0][0], header_line, first_column, None, column_labels, label_column, count
    )


def _precedes_in_triangle(row: list[str], next_row: list[str]) -> bool:
    """Return whether `row`, which has few numbers or none, precedes `next_row` in a triangle."""
    if not all(map(_is_cost, row[1:SAMPLE_WIDTH])):
        return False
    if _is_cost(row[0]) or _is_cost(next_row[0]):
        return _is_cost(row[0]) and len(row) == len(next_row)
    return len(row) == len(next_row) - 1 and bool(len(row) > 1 or parse_number(next_row[1], "."))


def _is_count_row(first: list[str], second: list[str]) -> bool:
    """Return whether `first` is `N` or `N N`, and not the first row of a triangle."""
    if len(first) == 2:
        return first[0] == first[1] and len(second) > 3
    is_triangle = len(second) == 2 and _is_cost(second[0])
    return len(first) == 1 and is_number(first[0]) and not is_triangle


def has_constant_diagonal(rows: list[Row], first_column: int, min_length: int = 3) -> bool:
    """Return whether the diagonal that starts in column `first_column` repeats one cost."""
    width = max((len(cells) for _, cells in rows), default=0)
    cells = [get_cell(row[1], c) for row, c in zip(rows, range(first_column, width), strict=False)]
    return len(cells) >= min_length and len(set(cells)) == 1 and _is_cost(cells[0])


def _has_counting_border(rows: list[list[str]]) -> bool:
    """Return whether the first row and column count up, and the rest is not a linear metric."""
    header_labels, row_labels = rows[0][1 : len(rows)], [get_cell(cells, 0) for cells in rows[1:]]
    counts = ([str(base + i) for i in range(len(row_labels))] for base in (0, 1))
    return (
        len(row_labels) > 3
        and header_labels == row_labels
        and row_labels in counts
        and get_cell(rows[1], 2) != "1"
    )


def _is_cost_row(cells: list[str]) -> bool:
    """Return whether a row is mostly numbers, after an optional label."""
    filled = list(filter(None, cells))[:SAMPLE_WIDTH]
    min_count = 1 if _is_cost(filled[0]) else 2
    is_mostly_costs = 2 * sum(map(_is_cost, filled[1:])) >= len(filled) - 1
    return is_mostly_costs and count_numbers(filled) >= min_count


def _is_matrix(rows: list[list[str]], width: int, options: Options) -> bool:
    if len(rows) > 2 and get_triangle_slope([sum(map(bool, cells)) for cells in rows]):
        return True
    if 2 * sum(all(map(_is_cost, cells[:SAMPLE_WIDTH])) for cells in rows) <= len(rows):
        return False
    if width > 3:
        wide_rows = sum(len(cells) - cells.count("") > 3 for cells in rows)
        return 2 * wide_rows > len(rows) or len(rows) == width
    if len(rows) != width or options.metric is not None:
        return len(rows) == width and options.metric == "explicit"

    # Two or three rows of as many numbers could be stops.
    values = [
        [parse_number(get_cell(cells, c).replace(",", "."), ".") for c in range(width)]
        for cells in rows
    ]
    if any(values[i][i] for i in range(width)):
        return False
    is_symmetric = values == [list(column) for column in zip(*values, strict=True)]
    if width == 3 and (is_symmetric or [row[0] for row in values] != [0, 1, 2]):
        return True
    if width == 3 or (is_symmetric and values[0][1]):
        raise ValueError(
            f'these {width} rows could be a matrix or stops; pass metric="explicit" for a matrix, '
            "or name the coordinates in columns="
        )
    return False


def get_triangle_slope(counts: list[int]) -> int:
    """Return 1 for the row lengths of a lower triangle, -1 for an upper triangle, else 0."""
    steps = set(np.diff(counts).tolist())
    return int(steps.pop()) if steps in ({1}, {-1}) else 0
