"""Routes as a CSV table."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from ptrnet_fast.io.numbers import is_number, parse_plain_numbers
from ptrnet_fast.io.route_columns import Table, make_table
from ptrnet_fast.io.routes import Routes
from ptrnet_fast.io.tables.route_table import FORMULA, TRAILING_COLUMNS

_FORMULA_IN_JOINED_CELLS = re.compile(r"\0['\s]*[-=+@]")


def format_routes(batch: Sequence[Routes], is_batch: bool) -> str:
    tables = [make_table(routes, is_batch) for routes in batch]
    table = _concatenate_tables(tables) if is_batch else tables[0]
    text = io.StringIO()
    text.write("\ufeff")  # Excel detects UTF-8 only by the byte-order mark
    writer = csv.writer(text)
    writer.writerow(_escape_formulas(list(table)))
    writer.writerows(zip(*map(_escape_formulas, table.values()), strict=True))
    return text.getvalue()


def _concatenate_tables(tables: list[Table]) -> Table:
    """Stack the tables under the union of their columns, after an `instance` column."""
    names = dict.fromkeys(name for table in tables for name in table)
    result: Table = {"instance": []}
    result |= {name: [] for name in sorted(names, key=lambda name: name in TRAILING_COLUMNS)}
    for index, table in enumerate(tables):
        row_count = len(table["index"])
        for name, cells in result.items():
            cells += table.get(name) or [index if name == "instance" else None] * row_count
    return result


def _escape_formulas(cells: list[Any]) -> list[Any]:
    """Prefix an apostrophe to each text cell that a spreadsheet would evaluate."""
    cell_types = set(map(type, cells))
    if cell_types <= {int, float}:
        return cells
    texts = cells if cell_types == {str} else [cell for cell in cells if isinstance(cell, str)]
    has_formula = _FORMULA_IN_JOINED_CELLS.search("\0" + "\0".join(texts))
    if not has_formula or parse_plain_numbers(texts) is not None:
        return cells
    return [
        f"'{cell}"
        if isinstance(cell, str) and FORMULA.match(cell) and not is_number(cell)
        else cell
        for cell in cells
    ]
