"""Dispatch on the content of a grid: stops, a matrix or an edge list."""

from ptrnet_fast.io.cost_tables import matrix_layout
from ptrnet_fast.io.cost_tables.edge_list import read_edge_list
from ptrnet_fast.io.cost_tables.matrix import read_matrix
from ptrnet_fast.io.numbers import parse_number
from ptrnet_fast.io.source import Options
from ptrnet_fast.io.tables import headerless
from ptrnet_fast.io.tables.grid import Grid, format_columns, get_cell
from ptrnet_fast.io.tables.header import (
    Header,
    detect_label_separator,
    find_header,
    find_label_header,
)
from ptrnet_fast.io.tables.parsing import read_stops
from ptrnet_fast.io.tables.schema import get_coordinate_selectors
from ptrnet_fast.solving.instance import Instance


def read_table(
    grid: Grid, options: Options, vehicle_grid: Grid | None = None
) -> Instance | list[Instance]:
    def read_body(
        header: Header, options: Options, edge_count: int | None = None
    ) -> Instance | list[Instance]:
        if header.content != "edges":
            return read_stops(grid, header, options, vehicle_grid)
        options.reject_table_options("an edge list", allowed=("columns",))
        return read_edge_list(grid, header, options, edge_count)

    has_selectors = bool(get_coordinate_selectors(options))
    may_be_matrix = not has_selectors and options.matrix is None
    needs_no_coordinates = not has_selectors and options.matrix is not None
    if may_be_matrix and (layout := matrix_layout.find_labelled_layout(grid)):
        return read_matrix(grid, layout, options)
    header = find_header(grid, options)
    if header and header.content != "edges" and may_be_matrix and _has_zero_diagonal(grid, header):
        if options.metric != "explicit":
            raise ValueError(
                f"{grid.format_line(header.line)} could be the header of coordinates or of a "
                f"matrix; {format_columns(header.names)}; name the coordinates in columns=, "
                'or pass metric="explicit"'
            )
        header = None
    header = header or (find_label_header(grid, options) if needs_no_coordinates else None)
    if not header and (separator := headerless.detect_number_separator(grid)) is not None:
        if may_be_matrix and (layout := matrix_layout.find_plain_layout(grid, separator, options)):
            return read_matrix(grid, layout, options)
        return headerless.read_number_rows(grid, separator, options, read_body)
    return read_body(header or _infer_blank_header(grid, options, needs_no_coordinates), options)


def _has_zero_diagonal(grid: Grid, header: Header) -> bool:
    """Return whether the rows below `header` could be a matrix whose labels include X and Y."""
    rows = [row for row in grid.sample_rows(header.separator) if row[0] > header.line]
    return len(rows) <= len(header.names) and any(
        matrix_layout.has_constant_diagonal(rows, first_column, max(len(rows), 4))
        and parse_number(get_cell(rows[0][1], first_column), ".") == 0
        for first_column in (0, 1)
    )


def _infer_blank_header(grid: Grid, options: Options, needs_no_coordinates: bool) -> Header:
    separator = detect_label_separator(grid)
    if not (rows := grid.sample_rows(separator)):
        raise ValueError("the table is empty: there is no line with two coordinates")
    if needs_no_coordinates:
        return Header(separator, 0, [""] * max(len(cells) for _, cells in rows), "labels", [])
    for separator in grid.separators:
        if header := headerless.infer_text_header(grid, separator, options):
            return header
    line, cells = next((row for row in rows if len(row[1]) > 1), rows[0])
    raise ValueError(
        "found no line with two coordinates, and addresses are not geocoded; on "
        f"{grid.format_line(line)} {format_columns(cells)}; {headerless.COLUMNS_HINT}"
    )
