"""TSPLIB instances and tours (Reinelt, "TSPLIB 95"), with LKH-3's additional weight types."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.io.numbers import parse_plain_numbers
from ptrnet_fast.io.source import FileInstance, Options, Source, convert_from_geo, quote_text
from ptrnet_fast.solving.instance import (
    COORDINATE_COUNTS,
    Floats,
    Instance,
    Solution,
    check_node_count,
    find_invalid_lat_lon,
)

_WEIGHT_TYPES = (
    *("EUC_2D", "EUC_3D", "MAX_2D", "MAX_3D", "MAN_2D", "MAN_3D", "CEIL_2D"),
    *("GEO", "ATT", "XRAY1", "XRAY2", "EXPLICIT"),
    *("EXACT_2D", "EXACT_3D", "FLOOR_2D", "FLOOR_3D", "CEIL_3D"),
)
_ROUNDING_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "euc": lambda distances: np.floor(distances + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}

GEOMETRY_KEYWORDS = (
    *("NAME", "COMMENT", "TYPE", "DIMENSION", "SCALE", "EDGE_WEIGHT_TYPE", "EDGE_WEIGHT_FORMAT"),
    *("NODE_COORD_TYPE", "DISPLAY_DATA_TYPE", "BEST_KNOWN", "OPTIMUM"),
    *("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION"),
)
"""The keywords that `read_geometry` uses, and those that cannot affect the problem."""

# Maps each triangular layout to (fills the upper triangle in row order, includes the diagonal).
# One triangle in column order equals the other in row order.
_TRIANGULAR_LAYOUTS = {
    f"{half}{'_DIAG' * has_diagonal}_{order}": ((half == "UPPER") == (order == "ROW"), has_diagonal)
    for half in ("UPPER", "LOWER")
    for has_diagonal in (False, True)
    for order in ("ROW", "COL")
}

_KEYWORD_LINE = re.compile(r"(?!nan\b|inf)([a-z][a-z_]*)\s*[:=]?\s*(.*)", re.IGNORECASE)


@dataclass
class Entry:
    """A keyword's line number and value, and its data rows as (line number, text)."""

    line: int
    value: str
    rows: list[tuple[int, str]] = field(default_factory=list)


def matches_format(text: str) -> bool:
    keywords = r"^[ \t]*(EDGE_WEIGHT_TYPE\b|\w+_SECTION[ \t:]*$|DIMENSION[ \t]*:)"
    return re.search(keywords, text[:65536], re.IGNORECASE | re.MULTILINE) is not None


def parse_entries(text: str, ignore: Collection[str] = ()) -> dict[str, Entry]:
    """Split a file into its entries, by upper-case keyword, without those in `ignore`."""
    entries: dict[str, Entry] = {}
    section = None
    for line_number, raw_line in enumerate(text.split("\n"), 1):
        line = raw_line.strip()
        if not line or line[0] == "#" or line.startswith("```"):
            continue
        if not (line[0].isalpha() and (match := _KEYWORD_LINE.fullmatch(line))):
            if section is None:
                raise ValueError(
                    f"line {line_number}: {quote_text(line)} is outside any data section"
                )
            section.rows.append((line_number, line))
            continue
        keyword = match[1].upper()
        entry = Entry(line_number, match[2])
        if keyword == "EOF":
            break
        if keyword in entries and keyword != "COMMENT":
            raise ValueError(f"line {line_number}: {keyword} appears twice")
        if section and not (keyword.endswith("_SECTION") or ":" in line):
            raise ValueError(f"line {line_number}: expected numbers, got {quote_text(line)}")
        if keyword == "DIMENSION":
            check_node_count(_parse_dimension(entry))  # before the remaining lines are parsed
        entries[keyword] = entry
        section = entry if keyword.endswith("_SECTION") else None
        if section and entry.value:
            section.rows.append((line_number, entry.value))
    for keyword in ignore:
        entries.pop(keyword.upper(), None)
    return entries


def _parse_dimension(entry: Entry) -> int:
    if not entry.value.isdecimal() or len(entry.value) > 30:
        raise ValueError(
            f"line {entry.line}: DIMENSION must be an integer, got {quote_text(entry.value)}"
        )
    return int(entry.value)


def get_entry(entries: dict[str, Entry], keyword: str) -> Entry:
    if keyword not in entries:
        raise ValueError(f"{keyword} is missing")
    return entries[keyword]


def get_choice(entries: dict[str, Entry], keyword: str, choices: tuple[str, ...]) -> str:
    """Return the value of `keyword`, which must be one of `choices`."""
    entry = get_entry(entries, keyword)
    # Some published files append a remark to the value.
    value = entry.value.upper().replace("\t", " ").split(" ")[0]
    if value not in choices:
        raise ValueError(
            f"line {entry.line}: {keyword} {value[:40]} is not supported, only {', '.join(choices)}"
        )
    return value


def reject_unknown_keywords(entries: dict[str, Entry], known: Collection[str]) -> None:
    """Raise for a keyword that is not in `known`, since it may be a constraint."""
    for keyword, entry in entries.items():
        if keyword not in known:
            raise ValueError(
                f"line {entry.line}: {keyword[:40]} is not supported; "
                f'pass ignore="{keyword[:40]}" to solve without it'
            )


def parse_line(line_number: int, line: str) -> list[float]:
    """Parse a line of finite, whitespace-separated numbers."""
    try:
        values = [float(token) for token in line.split()]
    except ValueError as error:
        raise ValueError(f"line {line_number}: {str(error)[:100]}") from error
    if not all(map(math.isfinite, values)):
        raise ValueError(f"line {line_number}: {quote_text(line)} has a NaN or infinite number")
    return values


def parse_node_rows(section: Entry, value_count: int, description: str) -> Floats:
    """Parse rows of a node number and `value_count` values into [rows, 1 + value_count]."""
    width = 1 + value_count
    rows = [line.split() for _, line in section.rows]
    values = parse_plain_numbers([token for row in rows for token in row])
    is_rectangular = all(len(row) == width for row in rows)
    if is_rectangular and values is not None and not (values[::width] % 1).any():
        return values.reshape(-1, width)
    table = []
    for line_number, line in section.rows:
        row = parse_line(line_number, line)
        if len(row) != width or not row[0].is_integer():
            raise ValueError(
                f"line {line_number}: expected a node number and {description}, "
                f"got {quote_text(line)}"
            )
        table.append(row)
    return np.array(table).reshape(-1, width)


def _parse_coordinates(
    section: Entry, node_count: int, axis_count: int
) -> tuple[Floats, tuple[str, ...]]:
    """Return the points and the node numbers, in file order."""
    table = parse_node_rows(section, axis_count, f"{axis_count} coordinates")
    nodes = tuple(map(str, map(int, table[:, 0].tolist())))
    if len(set(nodes)) < len(nodes):
        first_rows = np.unique(table[:, 0], return_index=True)[1]
        row = np.setdiff1d(np.arange(len(nodes)), first_rows)[0]
        raise ValueError(f"line {section.rows[row][0]}: node {nodes[row]} appears twice")
    if len(nodes) != node_count:
        raise ValueError(
            f"line {section.line}: the section has {len(nodes)} nodes but DIMENSION is {node_count}"
        )
    return table[:, 1:], nodes


def _parse_matrix(section: Entry, layout: str, node_count: int) -> Floats:
    check_node_count(node_count, matrix=True)
    rows = []
    for line_number, line in section.rows:
        row = parse_plain_numbers(line.split())
        rows.append(np.array(parse_line(line_number, line)) if row is None else row)
    values = np.concatenate([np.empty(0), *rows])

    is_upper, has_diagonal = _TRIANGULAR_LAYOUTS.get(layout, (False, False))
    is_full = layout == "FULL_MATRIX"
    triangle_size = node_count * (node_count + (1 if has_diagonal else -1)) // 2
    expected_count = node_count**2 if is_full else triangle_size
    if len(values) != expected_count:
        raise ValueError(
            f"line {section.line}: the section has {len(values)} numbers, "
            f"but {layout} with DIMENSION {node_count} needs {expected_count}"
        )
    lower = np.tri(node_count, k=0 if has_diagonal else -1, dtype=bool)
    is_given = np.ones_like(lower) if is_full else lower.T if is_upper else lower
    if (is_negative := (values < 0) & ~np.eye(node_count, dtype=bool)[is_given]).any():
        index = is_negative.argmax()
        row_index = np.searchsorted(np.cumsum([len(row) for row in rows]), index, "right")
        raise ValueError(
            f"line {section.rows[row_index][0]}: the distance {values[index]:g} is negative"
        )
    matrix = np.zeros((node_count, node_count))
    matrix[is_given] = values
    return np.where(is_given, matrix, matrix.T)


def read_geometry(
    entries: dict[str, Entry], options: Options, exact_euc_2d: bool = False
) -> dict[str, Any]:
    """Return the `FileInstance` fields that define the nodes and their distances.

    `options.metric` replaces the file's weight type. With `exact_euc_2d`, an EUC_2D file that has
    no SCALE is not rounded.
    """
    weight_type = get_choice(entries, "EDGE_WEIGHT_TYPE", _WEIGHT_TYPES).lower()
    node_count = _parse_dimension(get_entry(entries, "DIMENSION"))
    if weight_type == "explicit":
        fields = _read_explicit_weights(entries, node_count)
        fields["metric"] = options.metric or weight_type
        fields["symmetric"] = options.symmetric
    else:
        if exact_euc_2d and weight_type == "euc_2d" and "SCALE" not in entries:
            weight_type = "exact_2d"
        fields = _read_node_coordinates(entries, node_count, weight_type, options.metric)
    name = entries["NAME"].value if "NAME" in entries else ""
    return {"source": Source(), "title": name.encode(errors="replace").decode()} | fields


def _read_explicit_weights(entries: dict[str, Entry], node_count: int) -> dict[str, Any]:
    layout = get_choice(entries, "EDGE_WEIGHT_FORMAT", ("FULL_MATRIX", *_TRIANGULAR_LAYOUTS))
    distances = _parse_matrix(get_entry(entries, "EDGE_WEIGHT_SECTION"), layout, node_count)
    points = None
    if display := entries.get("DISPLAY_DATA_SECTION") or entries.get("NODE_COORD_SECTION"):
        is_3d = display.rows and len(display.rows[0][1].split()) == 4
        points, nodes = _parse_coordinates(display, node_count, 3 if is_3d else 2)
        points = points[np.argsort([float(node) for node in nodes])]
    return {"points": points, "distances": distances}


def _read_node_coordinates(
    entries: dict[str, Entry], node_count: int, weight_type: str, metric: str | None
) -> dict[str, Any]:
    section = get_entry(entries, "NODE_COORD_SECTION")
    axis_count = (
        COORDINATE_COUNTS[weight_type][0]
        if weight_type in COORDINATE_COUNTS
        else int(weight_type[-2])
    )
    points, names = _parse_coordinates(section, node_count, axis_count)
    if weight_type == "geo" and metric == "haversine":
        points = convert_from_geo(points)
    is_geo = weight_type == "geo" and metric in (None, "geo")
    if is_geo and (row := find_invalid_lat_lon(points)) is not None:
        raise ValueError(
            f"line {section.rows[row][0]}: {points[row].tolist()} is not a latitude and longitude "
            'in degrees, as GEO requires; metric="euc_2d" reads planar coordinates'
        )
    fields = {"points": points, "names": names}
    if metric is not None or weight_type.startswith("exact"):
        return fields | {"metric": metric or "euclidean"}

    scale = _parse_scale(entries)
    rounding = _ROUNDING_FUNCTIONS.get(weight_type.partition("_")[0])
    if rounding is None:
        if scale != 1:
            line = entries["SCALE"].line
            raise ValueError(f"line {line}: SCALE is not supported with {weight_type.upper()}")
        return fields | {"metric": weight_type}
    precision = "integers" if scale == 1 else f"multiples of {1 / scale:g}"
    note = f'distances are rounded to {precision}; metric="euclidean" gives unrounded costs'
    fields["source"] = Source(notes=(note,))
    if scale == 1 and weight_type in COORDINATE_COUNTS:
        return fields | {"metric": weight_type}

    # The search has no such metric, so the distances are tabulated.
    check_node_count(node_count, matrix=True)
    distances = np.empty((node_count, node_count))
    for row, point in enumerate(points):
        distances[row] = rounding(scale * np.linalg.norm(points - point, axis=1)) / scale
    return fields | {"distances": distances}


def _parse_scale(entries: dict[str, Entry]) -> float:
    """Return LKH-3's SCALE: distances are rounded to multiples of its reciprocal."""
    if (entry := entries.get("SCALE")) is None:
        return 1.0
    values = parse_line(entry.line, entry.value)
    if len(values) != 1 or not 1 <= values[0] <= 1e15:
        raise ValueError(
            f"line {entry.line}: SCALE must be from 1 to 1e15, got {quote_text(entry.value)}"
        )
    return values[0]


def read_problem(entries: dict[str, Entry], options: Options) -> FileInstance:
    """Build a TSP or ATSP instance."""
    if "TOUR_SECTION" in entries and "EDGE_WEIGHT_TYPE" not in entries:
        raise ValueError("the file is a tour, not a problem; use it for initial=")
    if "TYPE" in entries:
        get_choice(entries, "TYPE", ("TSP", "ATSP"))
    known = (*GEOMETRY_KEYWORDS, "FIXED_EDGES_SECTION", "TOUR_SECTION")
    reject_unknown_keywords(entries, known)
    instance = FileInstance(**read_geometry(entries, options))
    if section := entries.get("FIXED_EDGES_SECTION"):
        endpoints = _parse_node_list(section, instance)
        if len(endpoints) % 2:
            raise ValueError(
                f"line {section.line}: FIXED_EDGES_SECTION must list pairs of nodes, "
                f"got {len(endpoints)} nodes"
            )
        instance = replace(instance, fixed_edges=endpoints.reshape(-1, 2))
    if "TOUR_SECTION" in entries:
        source = replace(instance.source, tour=parse_tour(entries, instance))
        instance = replace(instance, source=source)
    return instance


def get_node_numbers(instance: Instance) -> list[int]:
    """Return `instance.names` as integers if they are distinct integers, else 1 to N."""
    names = instance.names or ()
    nodes = [int(name) for name in names if name.isascii() and name.isdecimal() and len(name) < 16]
    return nodes if len(set(nodes)) == len(instance) else list(range(1, len(instance) + 1))


def _parse_node_list(section: Entry, instance: Instance) -> NDArray[np.int64]:
    """Return the indices of the nodes that `section` lists before its terminating -1."""
    index_by_node = {float(node): index for index, node in enumerate(get_node_numbers(instance))}
    indices: list[int] = []
    for line_number, line in section.rows:
        for node in parse_line(line_number, line):
            if node == -1:
                return np.array(indices, np.int64)
            if node not in index_by_node:
                raise ValueError(f"line {line_number}: the problem has no node {node:.15g}")
            indices.append(index_by_node[node])
    return np.array(indices, np.int64)


def parse_tour(entries: dict[str, Entry], instance: Instance) -> NDArray[np.int64]:
    """Return the first tour of TOUR_SECTION, which may visit a subset of the nodes."""
    section = get_entry(entries, "TOUR_SECTION")
    tour = _parse_node_list(section, instance)
    if len(tour) > 1 and tour[0] == tour[-1]:
        tour = tour[:-1]
    if len(np.unique(tour)) < len(tour):
        node = get_node_numbers(instance)[np.bincount(tour).argmax()]
        raise ValueError(f"line {section.line}: the tour visits node {node} twice")
    if "DIMENSION" in entries and _parse_dimension(entries["DIMENSION"]) != len(tour):
        dimension = entries["DIMENSION"].value
        raise ValueError(
            f"line {section.line}: the tour has {len(tour)} nodes but DIMENSION is {dimension}"
        )
    return tour


def format_tour(instance: Instance, solution: Solution) -> str:
    nodes = get_node_numbers(instance)
    lines = [
        f"NAME : {' '.join(instance.title.split())}.tour",
        f"COMMENT : {'Closed tour' if solution.closed else 'Open path'}, "
        f"length {solution.length:.15g}",
        "TYPE : TOUR",
        f"DIMENSION : {len(instance)}",
        "TOUR_SECTION",
        *(str(nodes[index]) for index in solution.tour.tolist()),
        "-1",
        "EOF",
    ]
    return "\n".join(lines) + "\n"
