"""An edge list: one row for each edge, with its source, target and cost."""

from dataclasses import replace

import numpy as np

from ptrnet_fast.io.cost_tables.matrix_layout import MISSING_ARC_CELLS
from ptrnet_fast.io.numbers import detect_decimal_mark, is_number, parse_numbers
from ptrnet_fast.io.source import FileInstance, Options, Source, format_list, quote_text
from ptrnet_fast.io.tables import column_names as vocabulary
from ptrnet_fast.io.tables.grid import Grid, format_columns, get_cell
from ptrnet_fast.io.tables.header import Header
from ptrnet_fast.io.tables.inference import FALSE_CELLS, TRUE_CELLS
from ptrnet_fast.io.tables.rows import Table, drop_summary_rows, read_rows
from ptrnet_fast.solving.instance import Instance, check_node_count

MAX_EDGES = 25_000_000


def read_edge_list(
    grid: Grid, header: Header, options: Options, expected_count: int | None = None
) -> Instance:
    """Read the edges below `header` as a matrix instance."""
    oneway_columns = vocabulary.find_columns(header.names, {"oneway", "directed"})
    source, target, cost = _find_columns(grid, header, options, oneway_columns)
    table = read_rows(grid, replace(header, content="edges", value_columns=[cost]), MAX_EDGES)
    decimal = detect_decimal_mark([table.get_block(cost)], header.separator, options.decimal)
    if table and not table.columns[target][-1].strip():
        drop_summary_rows(table, [cost], decimal)
    costs = parse_numbers(table.columns[cost], decimal, table.format_row, MISSING_ARC_CELLS)
    costs[np.isnan(costs)] = np.inf
    if (costs < 0).any():
        raise table.make_cell_error(int((costs < 0).argmax()), cost, "is a negative cost")
    if expected_count not in (None, len(costs)):
        raise ValueError(
            f"the first line counts {expected_count} edges, but there are {len(costs):,}"
        )

    names, sources, targets = _index_nodes(table, source, target)
    matrix = np.full((len(names), len(names)), np.nan)
    matrix[sources, targets] = costs
    if (differs := matrix[sources, targets] != costs).any():
        row = int(differs.argmax())
        edge = f"{quote_text(names[sources[row]])} to {quote_text(names[targets[row]])}"
        raise ValueError(
            f"{table.format_row(row)}: the edge from {edge} is listed again at another cost"
        )

    lacks_reverse = np.isnan(matrix[targets, sources])
    has_reverse_edges = not (lacks_reverse | (sources == targets)).all()
    is_directed = np.full(
        len(costs), has_reverse_edges if options.symmetric is None else not options.symmetric
    )
    for column in oneway_columns[:1]:
        flags = [cell.strip().lower() for cell in table.columns[column]]
        for flag in sorted(set(flags) - TRUE_CELLS - FALSE_CELLS):
            raise table.make_cell_error(flags.index(flag), column, "is not yes or no")
        is_directed = np.array([flag in TRUE_CELLS for flag in flags])
    is_mirrored = lacks_reverse & ~is_directed
    matrix[targets[is_mirrored], sources[is_mirrored]] = costs[is_mirrored]
    np.fmin(matrix, np.inf, out=matrix)  # an edge that is not listed does not exist
    np.fill_diagonal(matrix, 0)
    if (
        is_directed.any()
        and not oneway_columns
        and (is_sink := np.isfinite(matrix).sum(1) == 1).any()
    ):
        raise ValueError(
            f"no edge is listed from {quote_text(names[is_sink.argmax()])} in this directed list; "
            "list each edge in each of its directions, or add a column named oneway"
        )
    direction = "directed" if is_directed.any() else "undirected"
    cost_name = quote_text(header.names[cost] or str(cost + 1))
    note = f"{len(costs):,} {direction} edges with costs from {cost_name}"
    return FileInstance(
        distances=matrix,
        symmetric=bool(options.symmetric),
        names=names,
        source=Source(notes=(note, *grid.describe_skipped_lines())),
    )


def _find_columns(
    grid: Grid, header: Header, options: Options, oneway_columns: list[int]
) -> list[int]:
    """Return the source, target and cost columns."""
    names = header.names
    if options.columns or not any(names):
        return vocabulary.select_columns(names, options.columns or tuple("123"))
    rows = [cells for line, cells in grid.sample_rows(header.separator) if line > header.line]
    numeric = [c for c in header.value_columns if any(is_number(get_cell(row, c)) for row in rows)]
    costs = [column for column in numeric if column not in oneway_columns]
    costs = [
        c for c in costs if vocabulary.COST_WORDS & set(vocabulary.split_words(names[c]))
    ] or costs
    if (
        len(costs := vocabulary.select_columns(names, [options.cost]) if options.cost else costs)
        != 1
    ):
        raise ValueError(
            f"{grid.format_line(header.line)}: cannot tell which column of the edge list is the "
            f"cost; {format_columns(names)}; name it in cost="
        )
    return [*(vocabulary.find_edge_endpoints(names) or ()), *costs]


def _index_nodes(
    table: Table, source: int, target: int
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """Return the node names, in numeric order or else as they appear, and each edge's endpoints."""
    pairs = zip(table.columns[source], table.columns[target], strict=True)
    cells = [cell for pair in pairs for cell in pair]
    labels = {cell: cell.strip() for cell in dict.fromkeys(cells)}
    for cell in (cell for cell, label in labels.items() if not label):
        raise ValueError(f"{table.format_row(cells.index(cell) // 2)}: the edge lacks an endpoint")
    if not (names := list(dict.fromkeys(labels.values()))):
        raise ValueError("the edge list has no edges")
    check_node_count(len(names), matrix=True)
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(name.casefold(), name)) != name and len(name) > 1:
            raise ValueError(
                f"{format_list([other, name])} could be one stop or two; use one spelling"
            )
    if all(name.isdecimal() and len(name) < 20 for name in names):
        names.sort(key=int)
    name_indices = {name: index for index, name in enumerate(names)}
    cell_indices = {cell: name_indices[label] for cell, label in labels.items()}
    indices = np.fromiter(map(cell_indices.__getitem__, cells), np.int64, len(cells))
    return tuple(names), indices[0::2], indices[1::2]
