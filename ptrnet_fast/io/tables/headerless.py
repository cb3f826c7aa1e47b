"""Tables without a header, which are read only if their cells allow a single interpretation."""

import re
from collections import Counter
from collections.abc import Callable, Sized
from dataclasses import replace
from typing import TypeVar

from ptrnet_fast.io.coordinates import PAIR
from ptrnet_fast.io.numbers import is_number
from ptrnet_fast.io.source import Options, format_list, quote_text
from ptrnet_fast.io.tables.column_names import select_columns
from ptrnet_fast.io.tables.grid import (
    COMMENT_PREFIXES,
    SAMPLE_WIDTH,
    SPACES,
    Grid,
    Row,
    count_numbers,
    format_columns,
    get_cell,
    is_rule,
)
from ptrnet_fast.io.tables.header import MISSING_VALUE, Header, could_be_value
from ptrnet_fast.io.tables.schema import get_coordinate_selectors

T = TypeVar("T", bound=Sized)

COLUMNS_HINT = (
    "name the coordinates in columns=, or pass matrix=; "
    'for an edge list, pass metric="explicit" and name from, to and cost in columns='
)
_JOINED_NUMBERS = r"\d\s*[;|\t]\s*[-+]?\d|\d,\d+\.\d|\.\d+,\s*[-+]?\d"


def detect_number_separator(grid: Grid) -> str | None:
    """Return the separator that splits most rows into numbers."""
    rows = {
        s: [r for r in grid.sample_rows(s) if count_numbers(r[1]) >= 2] for s in grid.separators
    }
    max_count = max(map(len, rows.values()))
    candidates = [separator for separator in rows if 2 * len(rows[separator]) > max_count]
    for separator in candidates:
        pattern = _JOINED_NUMBERS + r"|^\d+ +[-+]?\d+$" * (separator == ",")  # as in "1,5 2,5"
        joined_count = sum(
            any(re.search(pattern, cell) and not is_number(cell) for cell in cells[:SAMPLE_WIDTH])
            for _, cells in rows[separator]
        )
        if len(candidates) == 1 or 2 * joined_count <= len(rows[separator]):
            return separator
    if candidates:
        raise ValueError(
            f"{grid.format_line(rows[candidates[0]][0][0])} has numbers between {candidates[0]!r} "
            f"and between {candidates[1]!r}; add a header that names the columns"
        )
    return None


def read_number_rows(
    grid: Grid,
    separator: str,
    options: Options,
    read_body: Callable[[Header, Options, int | None], T],
) -> T:
    """Infer a header for rows of numbers, and return `read_body(header, options, edge_count)`."""
    rows = grid.sample_rows(separator)
    data = [row for row in rows if count_numbers(row[1]) >= 2 and not _is_prose(grid, row[1])]
    if not data:
        raise ValueError("every line with two numbers is a comment")
    width = Counter(len(cells) for _, cells in data).most_common(1)[0][0]
    preamble = [row for row in rows if row < data[0]]
    count_row = _skip_preamble(grid, preamble, separator, width, options)
    first_line, first = data[0]
    if preamble and preamble[-1][0] == first_line - 1 and separator != SPACES:
        _reject_name_only_row(grid, separator, preamble[-1], first)
    edge_count = None
    if len(data) > 1 and first == ["", *map(str, range(width - 1))]:  # pandas' default header
        grid.skipped_lines[data.pop(0)[0]] = "column numbers"
    elif options.metric == "explicit" and (len(first), width) == (2, 3) and _are_counts(first):
        count_row, edge_count = data.pop(0), int(first[1])
        grid.skipped_lines[first_line] = "the counts"
    width = width if separator == SPACES else max(width, len(data[0][1]))
    columns = _find_value_columns(grid, data, width, options)

    header_line = max((line for line, _ in rows if line < data[0][0]), default=0)
    header = Header(
        separator,
        header_line,
        [""] * width,
        "edges" if options.metric == "explicit" else "coordinates",
        columns,
    )
    is_selected = bool(get_coordinate_selectors(options))
    numbered = (
        options if is_selected else replace(options, columns=tuple(str(c + 1) for c in columns))
    )
    instance = read_body(header, numbered, edge_count)
    stop_count = len(instance) - (options.depot_at is not None)
    if count_row and int(count_row[1][0]) != stop_count:
        raise ValueError(
            f"{grid.format_line(count_row[0])} counts {count_row[1][0]} stops, "
            f"but there are {stop_count:,}"
        )
    # `N 2` may be the table's shape, and `0,1` above fractions may number its columns.
    are_fractions = len(data) > 3 and all("." in cell for _, cells in data[1:] for cell in cells)
    is_shape = stop_count > 4 and first == [str(stop_count - 1), "2"]
    if not (is_selected or count_row) and (is_shape or (first == ["0", "1"] and are_fractions)):
        raise ValueError(
            f"{grid.format_line(first_line)} could be a stop or a header; {format_columns(first)}; "
            "remove it, or pass the column numbers in columns= if it is a stop"
        )
    return instance


def _are_counts(cells: list[str]) -> bool:
    return all(cell.isdecimal() and len(cell) < 10 for cell in cells)


def _is_prose(grid: Grid, cells: list[str]) -> bool:
    """Return whether a row is a comment such as `# made on 3 May 2025`."""
    is_comment = cells[0] in COMMENT_PREFIXES and grid.has_comment_prefix(cells[0])
    return is_comment and len(cells) - count_numbers(cells) > 2


def _is_title(grid: Grid, cells: list[str], separator: str, width: int) -> bool:
    """Return whether a row above the data can be neither a stop nor a header."""
    is_comment = grid.has_comment_prefix(cells[0]) and not MISSING_VALUE.fullmatch(cells[0])
    if is_rule(cells) or (is_comment and count_numbers([cells[0].lstrip("#%/ "), *cells[1:]]) < 2):
        return True
    if separator == SPACES:
        return len(cells) != width and not could_be_value(cells[-1])
    text, *others = filter(None, cells)
    last_words = re.split(r"[\s;|]+", text[-200:])[-2:]  # of a stop with another separator
    is_prose = re.search(r"[^\W\d]{3}", text) and not all(map(could_be_value, last_words))
    return not others and bool(is_prose or not re.search(r"\d", text))


def _reject_name_only_row(grid: Grid, separator: str, title: Row, first: list[str]) -> None:
    """Raise for `Oslo,,` directly above `Bergen,60.39,5.32`, which may be failed geocoding."""
    line, cells = title
    raw = next(raw for number, raw in grid.iter_rows(separator, strict=False) if number == line)
    name = get_cell(first, len(cells) - 1)
    is_like_first = len(raw) >= len(first) and name and not is_number(name)
    if is_like_first and not (is_rule(cells) or grid.has_comment_prefix(cells[0])):
        raise ValueError(
            f"{grid.format_line(line)} could be a title or a stop without coordinates; "
            "remove it, or add a header below it"
        )


def _skip_preamble(
    grid: Grid, rows: list[Row], separator: str, width: int, options: Options
) -> Row | None:
    """Skip the rows above the data, and return the one that states the stop count, if any."""
    count_row = None
    for line, cells in rows:
        location = grid.format_line(line)
        typos = [cell for cell in cells if could_be_value(cell) and not is_number(cell)]
        if len(cells) == 1 and _are_counts(cells) and count_row is None:
            count_row = line, cells
            grid.skipped_lines[line] = "the count"
        elif _is_prose(grid, cells) or _is_title(grid, cells, separator, width):
            grid.skipped_lines[line] = "a title"
        elif typos and (count_numbers(cells) or all(typos)):
            raise ValueError(f"{location}: {quote_text(typos[0])} is not a number")
        elif count_numbers(cells):
            raise ValueError(f"{location} could be a stop, but has only one coordinate")
        elif selectors := get_coordinate_selectors(options):
            raise ValueError(
                f"{location} lacks the columns {format_list(selectors)}; {format_columns(cells)}"
            )
        else:
            raise ValueError(
                f"{location} is neither a stop nor a header with x and y, or lat and lon; "
                f"{format_columns(cells)}; {COLUMNS_HINT}"
            )
    return count_row


def _find_value_columns(grid: Grid, data: list[Row], width: int, options: Options) -> list[int]:
    location, first = grid.format_line(data[0][0]), data[0][1]
    if selectors := get_coordinate_selectors(options):
        columns = select_columns([""] * width, selectors)
        if len(set(columns)) < max(len(selectors), 2):
            raise ValueError(
                f"there is no header, so columns= must be two or three numbers from 1 to {width}, "
                f"got {format_list(selectors)}; on {location} {format_columns(first)}"
            )
        return columns
    # A majority vote, so that a typo is reported on its line and does not change the columns.
    votes = Counter(
        c for _, row in data for c, cell in enumerate(row[:SAMPLE_WIDTH]) if is_number(cell)
    )
    columns = [column for column in sorted(votes) if 2 * votes[column] >= len(data)]
    expected_count = 3 if options.metric == "explicit" else 2
    if len(columns) == expected_count + 1:
        ids = [get_cell(cells, columns[0]) for _, cells in data]
        if any(ids == [str(base + i) for i in range(len(ids))] for base in (0, 1)):
            columns = columns[1:]
    if len(columns) != expected_count or columns[-1] >= width:
        raise ValueError(
            f"{location}: cannot tell which columns are the coordinates; {format_columns(first)}; "
            'name them in columns=, or pass metric="explicit" for a matrix or an edge list'
        )
    return columns


def infer_text_header(grid: Grid, separator: str, options: Options) -> Header | None:
    """Return a blank header for rows with a coordinate pair, or with two names and a cost."""
    if not (rows := grid.sample_rows(separator)):
        return None
    line, first = rows[0]
    columns = [column for column, cell in enumerate(first) if PAIR.fullmatch(cell)]
    if len(columns) == 1 and options.columns in ((), (str(columns[0] + 1),)):
        return Header(separator, line - 1, [""] * len(first), "pairs", columns)
    edges = [cells for _, cells in rows]
    if all(len(e) == 3 and is_number(e[2]) for e in edges) and options.columns in (
        (),
        tuple("123"),
    ):
        recurring_names = {e[0] for e in edges if e[0] != e[1]} & {e[1] for e in edges}
        if recurring_names or options.metric == "explicit":
            return Header(separator, 0, [""] * 3, "edges", [2])
    return None
