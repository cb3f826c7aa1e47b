"""Parsing of a cost matrix, which may be square or triangular, with or without labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ptrnet_fast.io.cost_tables.matrix_layout import (
    MISSING_ARC_CELLS,
    MatrixLayout,
    get_skip_reason,
    get_triangle_slope,
)
from ptrnet_fast.io.numbers import detect_decimal_mark, is_number, parse_number, parse_numbers
from ptrnet_fast.io.source import FileInstance, Options, Source, format_list, quote_text
from ptrnet_fast.io.tables.grid import (
    SAMPLE_WIDTH,
    Grid,
    format_columns,
    get_cell,
    get_summary_type,
    trim_cells,
)
from ptrnet_fast.solving.instance import MAX_MATRIX_CITIES, Floats, Instance, check_node_count


@dataclass(frozen=True)
class _MatrixRow:
    number: int
    label: str
    values: Floats  # NaN for a blank cell or a missing arc
    filled: np.ndarray  # whether each cell is non-blank
    word_count: int  # of cells such as inf or null


def _iter_rows(grid: Grid, layout: MatrixLayout) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each row's line number, label and cost cells."""
    for line, raw in grid.iter_rows(layout.separator):
        first_cells = trim_cells(raw[:SAMPLE_WIDTH]) or trim_cells(raw)
        if line < layout.first_line or not first_cells:
            continue
        if reason := get_skip_reason(grid, first_cells):
            grid.skipped_lines[line] = reason
            continue
        label = "" if layout.label_column is None else get_cell(raw, layout.label_column).strip()
        if layout.columns is None:
            yield line, label, raw[layout.first_column :]
            continue
        if any(map(is_number, raw[max(layout.columns[-1], layout.label_column or 0) + 1 :])):
            raise ValueError(
                f"{grid.format_line(line)} has more numbers than the header has labels"
            )
        yield line, label, [raw[column] for column in layout.columns if column < len(raw)]


def _parse_rows(grid: Grid, layout: MatrixLayout, options: Options) -> list[_MatrixRow]:
    def locate(line: int, column: int) -> str:
        label = get_cell(layout.column_labels or [], column)
        name = quote_text(label) if label else layout.first_column + column + 1
        return f"{grid.format_line(line)}, column {name}"

    blocks = ((cells, partial(locate, line)) for line, _, cells in _iter_rows(grid, layout))
    decimal = detect_decimal_mark(blocks, layout.separator, options.decimal)
    lines: list[_MatrixRow] = []
    max_width = 0
    unread_count = _get_stated_size(layout) ** 2
    for line, label, cells in _iter_rows(grid, layout):
        unread_count -= len(trim_cells(cells)) if layout.count_row else 1
        if unread_count < 0:  # until the stated size is reached, a row may span several lines
            check_node_count(max(len(cells), len(lines)) - 2, matrix=True)
        values = parse_numbers(cells, decimal, partial(locate, line), MISSING_ARC_CELLS)
        if (values < 0).any():
            column = int((values < 0).argmax())
            if column != len(lines):  # the diagonal may hold anything
                raise ValueError(
                    f"{locate(line, column)}: a cost is negative; use inf for a missing arc"
                )
        is_filled = ~np.isnan(values)
        word_count = 0
        for column in np.flatnonzero(~is_filled).tolist():
            is_filled[column] = bool(cells[column].strip())
            word_count += len(cells[column].strip(" -")) > 1
        lines.append(_MatrixRow(line, label, values, is_filled, word_count))
        max_width = max(max_width, len(cells))
        if len(lines) > max_width + 3 and not layout.has_matching_labels and unread_count < 0:
            raise _make_shape_error(grid, layout, "there are more rows than columns")
    return lines


def _get_stated_size(layout: MatrixLayout) -> int:
    stated = parse_number(layout.count_row[1][0], ".") if layout.count_row else None
    return int(stated) if stated and 0 < stated <= MAX_MATRIX_CITIES else 0


def _make_shape_error(grid: Grid, layout: MatrixLayout, cause: str) -> ValueError:
    first = next(
        cells for line, cells in grid.sample_rows(layout.separator) if line == layout.first_line
    )
    names = (
        first if layout.column_labels is None else [""] * layout.first_column + layout.column_labels
    )
    return ValueError(
        f"{grid.format_line(layout.first_line)}: cannot tell which columns are the "
        f"coordinates, and for a matrix {cause}; {format_columns(names)}; "
        "name the coordinates in columns="
    )


def read_matrix(grid: Grid, layout: MatrixLayout, options: Options) -> Instance:
    options.reject_table_options("a matrix")
    lines = _parse_rows(grid, layout, options)
    for line, _ in grid.sample_rows(layout.separator):
        if line < layout.first_line and line != layout.header_line:
            grid.skipped_lines[line] = "above the numbers"
    labelled = layout.has_matching_labels and layout.column_labels is not None
    matrix, names = (
        _assemble_by_label(grid, layout, lines)
        if labelled
        else _assemble_by_position(grid, layout, lines, options)
    )
    if layout.count_row and parse_number(layout.count_row[1][0], ".") != len(matrix):
        raise ValueError(
            f"{grid.format_line(layout.count_row[0])} counts "
            f"{quote_text(layout.count_row[1][0])} stops, but the matrix has {len(matrix):,}"
        )
    # A triangle of words such as null is stated, not left out, so it is no distance chart.
    triangle_size = len(matrix) * (len(matrix) - 1) // 2
    if options.symmetric is not False and sum(line.word_count for line in lines) < triangle_size:
        matrix = _mirror_chart(matrix)
    return FileInstance(
        distances=matrix,
        symmetric=options.symmetric,
        names=names,
        source=Source(notes=grid.describe_skipped_lines()),
    )


def _stack_rows(grid: Grid, layout: MatrixLayout, lines: list[_MatrixRow], width: int) -> Floats:
    """Return the rows padded to `width`, with an upper triangle's rows right-aligned."""
    block = np.full((len(lines), width), np.nan)
    slope = get_triangle_slope([int(line.filled.sum()) for line in lines])
    for row, line in zip(block, lines, strict=True):
        values = line.values[:width]
        if slope < 0 and line.filled[:1].any():
            values = values[line.filled[:width]]
            row[width - len(values) :] = values
        elif len(values) < width and layout.separator and not slope:
            raise ValueError(
                f"{grid.format_line(line.number)} has {len(values)} costs, not {width}"
            )
        else:
            row[: len(values)] = values
    return block


def _assemble_by_position(
    grid: Grid, layout: MatrixLayout, lines: list[_MatrixRow], options: Options
) -> tuple[Floats, tuple[str, ...] | None]:
    counts = [int(line.filled.sum()) for line in lines]
    size = _get_stated_size(layout)
    if (slope := get_triangle_slope(counts)) and min(counts) <= 1:
        rows = [line.values[line.filled] for line in lines if line.filled.any()]
        matrix = _expand_triangle(rows, slope, size or len(lines) * (min(counts) == 0))
    elif size and sum(counts) == size**2 and layout.label_column is None:
        matrix = np.concatenate([line.values[line.filled] for line in lines]).reshape(size, size)
    else:
        width = max(len(np.trim_zeros(line.filled, "b")) for line in lines)
        if width != len(lines):
            raise _make_shape_error(
                grid, layout, f"there are {len(lines)} rows and {width} columns"
            )
        matrix = _stack_rows(grid, layout, lines, width)
        is_constant = len(np.unique(np.nan_to_num(matrix.diagonal()))) == 1
        if not (is_constant or options.metric or np.array_equal(matrix, matrix.T, equal_nan=True)):
            raise _make_shape_error(
                grid, layout, 'its diagonal varies (metric="explicit" allows that)'
            )
    labels = (
        [line.label for line in lines] if layout.label_column is not None else layout.column_labels
    )
    # Numeric row labels under other column labels are only a running number.
    if labels and layout.column_labels and all(map(is_number, labels)):
        labels = layout.column_labels if len(layout.column_labels) == len(labels) else labels
    if labels and len(labels) != len(matrix):
        raise ValueError(f"there are {len(labels)} labels for a matrix of {len(matrix)} stops")
    return matrix, tuple(labels) if labels else None


def _expand_triangle(rows: list[Floats], slope: int, stated: int) -> Floats:
    """Return a half-filled matrix. The rows' ends are its diagonal if all are 0 or the maximum."""
    ends = np.array([row[-1 if slope > 0 else 0] for row in rows])
    values = np.concatenate(rows)
    is_greatest = (ends == ends[0]).all() and (values >= ends[0]).sum() == len(ends)
    has_diagonal = not np.nan_to_num(ends).any() or (is_greatest and stated != len(rows) + 1)
    size = len(rows) + (not has_diagonal)
    lower = np.tri(size, k=0 if has_diagonal else -1, dtype=bool)
    matrix = np.full((size, size), np.nan)
    np.fill_diagonal(matrix, 0)
    matrix[lower if slope > 0 else lower.T] = values
    return matrix


def _mirror_chart(matrix: Floats) -> Floats:
    """Return `matrix` made symmetric if one of its triangles is entirely NaN."""
    for view in matrix, matrix.T:
        if all(np.isnan(row[:index]).all() for index, row in enumerate(view)):
            return np.where(np.tri(len(view), dtype=bool), view.T, view)
    return matrix


def _assemble_by_label(
    grid: Grid, layout: MatrixLayout, lines: list[_MatrixRow]
) -> tuple[Floats, tuple[str, ...]]:
    header_labels = list(layout.column_labels or ())
    block = _stack_rows(grid, layout, lines, len(header_labels))
    if _is_summary(lines[-1].label, block):
        grid.skipped_lines[lines[-1].number] = "a total"
        lines, block = lines[:-1], block[:-1]
    if _is_summary(header_labels[-1], block.T):
        header_labels, block = header_labels[:-1], block[:, :-1]

    row_labels = [line.label for line in lines]
    names = row_labels
    # A triangle may lack its empty row and column.
    if get_triangle_slope([int(line.filled.sum()) for line in lines]):
        if row_labels[:-1] == header_labels[1:] or row_labels == header_labels[1:]:
            names = [header_labels[0], *row_labels]
        elif row_labels[1:] == header_labels[:-1] or row_labels == header_labels[:-1]:
            names = [*row_labels, header_labels[-1]]
    fold = str.casefold if len(set(map(str.casefold, names))) == len(names) else str
    position = {fold(name): index for index, name in enumerate(names)}
    for labels in row_labels, header_labels:
        if len(set(labels)) < len(labels):
            repeated = next(label for i, label in enumerate(labels) if labels.index(label) < i)
            raise ValueError(f"the label {quote_text(repeated)} appears twice")
    if unmatched := [label for label in header_labels if fold(label) not in position]:
        raise ValueError(f"the header has {format_list(unmatched)}, but no row has that label")
    if names is row_labels and len(header_labels) < len(row_labels):
        line = next(line for line in lines if fold(line.label) not in set(map(fold, header_labels)))
        raise ValueError(
            f"{grid.format_line(line.number)}: no column is labelled {quote_text(line.label)}"
        )
    matrix = np.full((len(names), len(names)), np.nan)
    rows, columns = (
        [position[fold(label)] for label in labels] for labels in (row_labels, header_labels)
    )
    matrix[np.ix_(rows, columns)] = block
    return matrix, tuple(names)


def _is_summary(label: str, block: Floats) -> bool:
    """Return whether the last row is labelled as, and equals, the total or mean of the others."""
    summary_type = get_summary_type(label)
    if summary_type is None or len(block) < 3:
        return False
    expected = np.nansum(block[:-1], 0) / (len(block) - 1 if summary_type == "mean" else 1)
    return bool(np.allclose(np.where(np.isnan(block[-1]), expected, block[-1]), expected, 1e-3))
