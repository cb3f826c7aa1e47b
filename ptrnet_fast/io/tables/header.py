"""Detection of a table's header row and separator."""

import itertools
import re
from dataclasses import dataclass, replace
from typing import Literal

from ptrnet_fast.io.coordinates import PAIR, is_angle
from ptrnet_fast.io.source import Options
from ptrnet_fast.io.tables import column_names as vocabulary
from ptrnet_fast.io.tables.grid import SPACES, Grid, Row, count_numbers, get_cell
from ptrnet_fast.io.tables.schema import apply_column_map, get_coordinate_selectors, match_role

MISSING_VALUE = re.compile(
    r"|[-?]+|#n/a|#[a-z/0]+[!?]|n/?a|nan|null|none|inf|unknown|error|failed", re.IGNORECASE
)
_PROSE_WORDS = {"and", "with", "of", "the", "are", "by", "for", "as"}


@dataclass(frozen=True)
class Header:
    """The row that names the columns. `value_columns` may hold the coordinates or costs."""

    separator: str
    line: int
    names: list[str]
    content: Literal["coordinates", "pairs", "edges", "labels"]
    value_columns: list[int]

    def matches_row(self, cells: list[str]) -> bool:
        """Return whether `cells` has values of the expected type in `value_columns`."""
        values = [get_cell(cells, column) for column in self.value_columns]
        if self.content == "pairs":
            return any(map(PAIR.fullmatch, values))
        if self.content == "coordinates":
            return count_numbers(values) >= 2 or sum(map(is_angle, values)) >= 2
        return count_numbers(values) >= 1


def clean_header_cells(cells: list[str], separator: str) -> list[str]:
    """Remove a comment prefix and, in space-separated text, join each unit to its name."""
    first = cells[0].lstrip("#%/ ")
    if separator != SPACES:
        return [first or cells[0], *cells[1:]]
    names: list[str] = []
    for cell in filter(None, [first, *cells[1:]]):
        names.append(f"{names.pop()} {cell}" if names and cell[0] in "([" else cell)
    return names


def could_be_value(cell: str) -> bool:
    """Return whether `cell` is a number, a mistyped number or a missing-value marker."""
    return bool(re.match(r"\W{0,2}\d", cell) or MISSING_VALUE.fullmatch(cell))


def _parse_header(row: Row, separator: str, options: Options) -> Header | None:
    line, cells = row
    selectors = get_coordinate_selectors(options)
    if not selectors and not re.search(r"[^\W\d_eE]", "".join(cells)):
        return None
    names = clean_header_cells(cells, separator)
    if separator == SPACES and _PROSE_WORDS & {name.lower() for name in names}:
        return None
    if selectors:
        return _select_header(Header(separator, line, names, "coordinates", []), selectors, options)
    mapped_names = apply_column_map(names, options)
    endpoints = None if options.matrix else vocabulary.find_edge_endpoints(mapped_names)
    candidates = vocabulary.find_coordinate_candidates(mapped_names).values()
    columns = sorted({column for axes in candidates for axis in axes for column in axis})
    locates_endpoints = endpoints and len(columns) > 2 and not set(endpoints) & set(columns)
    if columns and not locates_endpoints:
        return Header(separator, line, names, "coordinates", columns)
    if vocabulary.is_route_header(names):
        return Header(separator, line, names, "labels", [names.index("index")])
    if endpoints:
        others = [column for column in range(len(names)) if column not in endpoints]
        return Header(separator, line, names, "edges", others)
    columns = [c for c, name in enumerate(mapped_names) if vocabulary.is_pair_name(name)]
    # A title that was split at a separator which it lacks is not a one-column header.
    can_hold_pairs = separator in (",", "") or (separator != SPACES and len(names) > 1)
    return Header(separator, line, names, "pairs", columns) if can_hold_pairs and columns else None


def _select_header(header: Header, selectors: tuple[str, ...], options: Options) -> Header | None:
    columns = vocabulary.select_columns(header.names, selectors)
    names = [header.names[column] for column in columns]
    is_by_number = set(map(str.casefold, selectors)) != set(map(str.casefold, names))
    if not names or (is_by_number and any(could_be_value(n) or PAIR.fullmatch(n) for n in names)):
        return None
    is_edge_list = options.metric == "explicit" or vocabulary.find_edge_endpoints(names) == (0, 1)
    if len(columns) == 3 and is_edge_list:
        return replace(header, content="edges", value_columns=columns[2:])
    return replace(header, content="coordinates" if names[1:] else "pairs", value_columns=columns)


def find_header(grid: Grid, options: Options) -> Header | None:
    """Return the last row that names coordinates or edges above the first row that has them."""
    lines: dict[int, dict[str, Row]] = {}
    for separator in grid.separators:
        for row in grid.sample_rows(separator):
            lines.setdefault(row[0], {})[separator] = row
    candidates: list[Header] = []
    for _, splits in sorted(lines.items()):
        for header in candidates:
            if header.separator in splits and header.matches_row(splits[header.separator][1]):
                return header
        headers = [_parse_header(row, separator, options) for separator, row in splits.items()]
        if any(headers):
            candidates = sorted(filter(None, headers), key=lambda header: header.content == "pairs")
    for header in (each for each in candidates if each.content == "coordinates"):
        # np.savetxt writes a space-separated header above rows with any separator.
        for separator in grid.separators if header.separator == SPACES else ():
            below = [cells for line, cells in grid.sample_rows(separator) if line > header.line]
            if below and len(below[0]) == len(header.names) and header.matches_row(below[0]):
                return replace(header, separator=separator)
        return header  # no row matches it, and parsing will report the first invalid cell
    return None


def detect_label_separator(grid: Grid) -> str:
    """Return the separator of a table of names or addresses, which is never a space."""
    for separator in grid.separators:
        rows = grid.sample_rows(separator)
        if separator != SPACES and 2 * sum(len(cells) > 1 for _, cells in rows) > len(rows):
            return separator
    return grid.separators[0]


def find_label_header(grid: Grid, options: Options) -> Header | None:
    """Return the header of stops without coordinates, by its names or by the row below it."""
    separator = detect_label_separator(grid)
    rows = grid.sample_rows(separator)
    width = max((len(cells) for _, cells in rows), default=0)
    labels = {name.casefold() for name in getattr(options.matrix, "names", None) or ()}

    def is_data(cells: list[str]) -> bool:
        return bool(count_numbers(cells) or labels & set(map(str.casefold, cells)))

    for (line, cells), (_, next_cells) in itertools.pairwise(rows):
        if is_data(cells):
            break
        words = {"".join(vocabulary.split_words(cell)) for cell in cells}
        is_known = words & set(vocabulary.NAME_WORDS) or any(match_role(c, True) for c in cells)
        if (is_known or is_data(next_cells)) and sum(map(bool, cells)) >= min(width, 2):
            return Header(separator, line, clean_header_cells(cells, separator), "labels", [])
    return None
