"""Inference of the parts of a `TableSchema` that the caller did not set."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, permutations

from ptrnet_fast.io.numbers import is_number, parse_plain_numbers
from ptrnet_fast.io.source import Options, format_list, quote_text
from ptrnet_fast.io.tables import column_names as vocabulary
from ptrnet_fast.io.tables import schema as schemas
from ptrnet_fast.io.tables.column_names import contains_word, split_words
from ptrnet_fast.io.tables.grid import SAMPLE_ROWS, Grid, are_units, format_columns
from ptrnet_fast.io.tables.header import Header
from ptrnet_fast.io.tables.rows import Table
from ptrnet_fast.io.tables.schema import LOAD_ROLES, WINDOW_ROLES, Roles, TableSchema
from ptrnet_fast.io.times import NO_TIME, UNIT_WORDS
from ptrnet_fast.solving.instance import SPHERICAL
from ptrnet_fast.solving.validation import validate_index

# These patterns match the lower-case cells of a column, joined by newlines.
PICKUP_CELL = r"pick[- ]?up|collect(?:ion)?|return"
TIME_OF_DAY = (
    r"(?<![\d:.])\d\d?(?::[0-5]\d(?!\d)|h[0-5]\d\b|h ?-|(?:\.\d\d)? ?[ap]\.?m\b(?!\.? ?[a-z]{3}))|"
    r"^(?:morning|afternoon|evening|[ap]m)$"
)
_VALUE = rf"^(?:=|[\[(]?[-+]?\.?\d[-+\d\s.,:;/'\])]*[a-z³3]{{0,7}}$)|{TIME_OF_DAY}"
_AMOUNT = r"^(?:=|[\[(]?[-+]?[\d .,;']+[\])]?[a-z³3]{0,7}$)"
_NUMBER_RANGE = r"(\d{1,4}(?:\.\d\d)?) ?- ?(\d{1,4}(?:\.\d\d)?)"
TRUE_CELLS = frozenset({"1", "1.0", "yes", "y", "true", "x"})
FALSE_CELLS = frozenset({"0", "0.0", "no", "n", "false", "-", ""})


def infer_coordinates(grid: Grid, header: Header, options: Options) -> TableSchema:
    """Return a schema with the coordinate roles and the metric, which no cell value affects."""
    mapped = schemas.resolve_column_map(header.names, options)
    roles = {role: mapped[role] for role in schemas.COORDINATE_ROLES if role in mapped}
    names = schemas.apply_column_map(header.names, options)
    if roles and options.columns:
        raise ValueError("columns= and column_map= both name coordinates; pass only one")
    if header.content == "labels":
        return TableSchema(header.names, {})
    if header.content == "pairs":
        return _infer_pair_column(grid, header, options)
    if options.columns:
        axes, columns = _order_selected_columns(header)
    elif schemas.get_coordinate_selectors(options):
        axes, columns = ("x", "y") if "x" in roles else ("lat", "lon"), header.value_columns
    else:
        axes, columns = _find_coordinate_columns(names, roles, options)
    metric = options.metric or ("haversine" if "lat" in axes else "euclidean")
    if metric in SPHERICAL and len(columns) == 3:
        raise ValueError(f'metric="{metric}" cannot use a third coordinate; name two in columns=')
    spherical_roles = ("lon", "lat") if "x" in axes else ("lat", "lon")
    role_names = spherical_roles if metric in SPHERICAL else ("x", "y", "z")
    roles = {role: [column] for role, column in zip(role_names, columns, strict=False)}
    return TableSchema(header.names, roles, metric=metric)


def _order_selected_columns(header: Header) -> tuple[tuple[str, ...], list[int]]:
    """Order the caller's `columns` by the axes that their names imply, if any."""
    columns = header.value_columns
    if len(set(columns)) < len(columns):
        raise ValueError(f"columns= repeats a column; {format_columns(header.names)}")
    candidates = vocabulary.find_coordinate_candidates([header.names[c] for c in columns[:2]])
    if not candidates:
        return (), columns
    axes, (first, second) = candidates.popitem()
    return axes, [columns[first[0]], columns[second[0]], *columns[2:]]


def _find_coordinate_columns(
    names: list[str], mapped: Roles, options: Options
) -> tuple[tuple[str, ...], list[int]]:
    def make_error(cause: str) -> ValueError:
        return ValueError(f"{cause}; name the coordinates in columns=; {format_columns(names)}")

    candidates = vocabulary.find_coordinate_candidates(names)
    candidates = {axes: c for axes, c in candidates.items() if mapped.keys() & axes} or candidates
    axes = min(candidates, key=lambda axes: candidates[axes][0][0])
    if vocabulary.is_route_header(names) and set(axes) <= set(names):  # ours precede the input's
        return axes, [names.index(n) for n in (*axes, "z")[: 2 + ("x" in axes)] if n in names]
    if len(candidates) > 1:
        if options.metric is None:
            raise make_error("there are x/y and lat/lon columns, and no metric= selects one")
        axes = ("lat", "lon") if options.metric in SPHERICAL else ("x", "y")
    groups = [mapped.get(axis, group) for axis, group in zip(axes, candidates[axes], strict=True)]
    if "x" in axes or "z" in mapped:
        x_words = split_words(names[groups[0][0]])
        z_words = set(vocabulary.COORDINATE_WORDS["z"])
        if "x" in x_words:
            z_words.add("".join("z" if word == "x" else word for word in x_words))
        z_columns = [c for c, name in enumerate(names) if "".join(split_words(name)) in z_words]
        for name in () if z_columns else names:
            if (match := re.fullmatch(r"(?i)z[\W_]+(\w+)", name)) and are_units([match[1]]):
                raise make_error(f"{quote_text(name)} could be z")
        groups += filter(None, [mapped.get("z", z_columns)])
    if repeated := [names[column] for group in groups if len(group) > 1 for column in group]:
        raise make_error(f"{format_list(repeated)} could each be a coordinate")
    return axes, [group[0] for group in groups]


def _infer_pair_column(grid: Grid, header: Header, options: Options) -> TableSchema:
    rows = [cells for _, cells in grid.sample_rows(header.separator)]
    headers = {column: replace(header, value_columns=[column]) for column in header.value_columns}
    columns = [column for column, each in headers.items() if any(map(each.matches_row, rows))]
    schema = TableSchema(header.names, {"coordinates": columns})
    if len(columns) > 1:
        raise ValueError(
            f"{schema.format_names(columns)} could each be the coordinates; name one in columns="
        )
    name = header.names[columns[0]]
    order = vocabulary.get_pair_order(name)
    if not (options.metric or order or vocabulary.GEOGRAPHIC_PAIR_WORDS & set(split_words(name))):
        raise ValueError(
            f"{schema.format_names(columns)} could hold x and y, or latitude and longitude; "
            'pass metric="euclidean" or metric="haversine"'
        )
    default_metric = "euclidean" if order == "x y" else "haversine"
    return replace(schema, metric=options.metric or default_metric)


def contains_cell(sample: list[str], pattern: str) -> bool:
    return re.search(pattern, "\n".join(sample), re.MULTILINE) is not None


def is_ordinary(name: str) -> bool:
    return re.search(vocabulary.ORDINARY_NAME, " ".join(split_words(name))) is not None


def complete_schema(table: Table, schema: TableSchema, options: Options) -> TableSchema:
    """Add the time units and the unused columns to a `schema` whose roles are final."""
    time_units = {}
    for column in schema.get_columns(*schemas.TIME_ROLES):
        words = split_words(table.names[column], keep_units=True)
        unit = next((UNIT_WORDS[w] for w in words if w in UNIT_WORDS), options.time_unit)
        if unit and (unit != "hhmm" or column not in schema.get_columns(*schemas.DURATION_ROLES)):
            time_units[column] = unit
    used = {*table.own_columns, *schema.get_columns(*schema.roles)}
    unused = [c for c, cells in enumerate(table.columns) if c not in used and any(cells)]
    return replace(schema, time_units=time_units, unused_columns=unused)


def infer_schema(table: Table, schema: TableSchema, options: Options) -> TableSchema:
    """Complete the `schema` that `infer_coordinates` returned."""
    mapped = schemas.resolve_column_map(table.names, options)
    roles = schema.roles | {r: c for r, c in mapped.items() if r not in schemas.COORDINATE_ROLES}
    ignored = {c for s in options.ignore for c in vocabulary.select_columns(table.names, [s])}
    if table.own_columns and "name" in table.names:
        roles["name"] = [table.names.index("name")]
    taken = {*table.own_columns, *ignored, *(c for columns in roles.values() for c in columns)}
    free = [
        c for c, cells in enumerate(table.columns) if c not in taken and any(map(str.strip, cells))
    ]
    inferred: Roles = {}
    for column in free:
        if role := _infer_role(table, column):
            inferred.setdefault(role, []).append(column)
    for role, columns in inferred.items():
        # A repeated role stays unassigned, so that find_suspect_columns reports its columns.
        if role not in roles and (len(columns) == 1 or role in (*LOAD_ROLES, "window", "skills")):
            roles[role] = sorted(columns, key=lambda c: vocabulary.get_quantity(table.names[c]))
            free = [column for column in free if column not in columns]
    if "name" not in roles and not table.own_columns:
        roles["name"] = list(islice(_rank_name_columns(table, free), 1))
    schema = TableSchema(table.names, roles, tuple(mapped), schema.metric, schema.decimal)
    depots = _infer_depots(table, schema, free, options)
    return complete_schema(table, replace(schema, depots=depots, ignored_columns=ignored), options)


def _infer_role(table: Table, column: int) -> str | None:
    name, cells = table.names[column], table.columns[column]
    if name.lower() in vocabulary.NAME_WORDS:
        return None
    sample = table.sample_cells(column)
    role = schemas.match_role(name, contains_cell(sample, _VALUE))
    if is_ordinary(name) and role != "shipment":
        return None
    are_flags = set(sample) <= TRUE_CELLS | FALSE_CELLS
    if role == "depot":
        return role if are_flags and not set(map(str.lower, cells)) <= TRUE_CELLS else None
    if role == "shipment":  # unique values are ordinary identifiers
        return role if len(set(filter(None, cells))) < len(cells) - cells.count("") else None
    if role in WINDOW_ROLES and are_flags and all(map(str.isalpha, sample)):
        return None
    has_pickups = contains_cell(sample, f"^(?:{PICKUP_CELL})$")
    are_initials = "p" in sample and set(sample) <= {"p", "d", "depot"}
    return role or ("type" if has_pickups or are_initials else None)


def _rank_name_columns(table: Table, free: list[int]) -> Iterator[int]:
    """Yield name columns, best first: by their own name, then by having no repeated cell."""
    for word in "name", "label":
        yield from (column for column in free if table.names[column].lower() == word)
    named = (c for w in vocabulary.NAME_WORDS for c in vocabulary.find_columns(table.names, {w}))
    candidates = [column for column in named if column in free]
    is_headerless = not any(table.names)
    candidates += (c for c in free if is_headerless or not (c and is_number(table.columns[c][0])))
    yield from (column for column in candidates if len(set(table.columns[column])) == len(table))
    yield from candidates


def index_stops(table: Table, schema: TableSchema) -> dict[str, list[int]]:
    """Return the rows of each case-folded name or, where no name matches, identifier."""
    identifiers = vocabulary.find_columns(table.names, ("id", "code", "label", "node"))
    index: dict[str, list[int]] = {}
    for column in [*schema.get_columns("name", "location"), *identifiers]:
        index = table.group_rows(column, str.casefold) | index
    return index


def _infer_depots(
    table: Table, schema: TableSchema, free: list[int], options: Options
) -> tuple[int, ...]:
    if options.depot is not None and options.depot_at is not None:
        raise ValueError(f"depot={options.depot!r:.40} and depot_at= both set the depot; pass one")
    if isinstance(options.depot, str):
        rows = index_stops(table, schema).get(options.depot.casefold(), [])
        if len(rows) != 1:
            name = quote_text(options.depot)
            raise ValueError(f"depot={name} must name one stop, but names {len(rows)}")
        return tuple(rows)
    if options.depot is not None or options.depot_at is not None:
        return (validate_index(options.depot or 0, "depot", len(table)),)
    depots: set[int] = set()
    for column in schema.get_columns("depot") or {*free, *schema.get_columns("name", "type")}:
        markers = {"depot", *(TRUE_CELLS if "depot" in schema.roles else ())}
        if "depot" in schema.roles or "depot" in "".join(table.columns[column]).lower():
            groups = table.group_rows(column, str.lower)
            rows = [row for marker in markers for row in groups.get(marker, ())]
            depots.update(rows if len(rows) < max(len(table), 2) else ())
    if not depots and "depot" in schema.mapped_roles:
        name = schema.format_names(schema.roles["depot"])
        raise ValueError(f"the 'depot' in column_map=, {name}, must mark some rows with 1 or yes")
    return tuple(sorted(depots))


def find_suspect_columns(table: Table, schema: TableSchema) -> Roles:
    """Return the columns without a role that could be a "window", a "load" or another "limit"."""
    columns = [column for column in schema.unused_columns if column not in schema.ignored_columns]
    for column in () if "name" in schema.mapped_roles else schema.get_columns("name"):
        if not contains_word(table.names[column], "|".join(vocabulary.NAME_WORDS)):
            columns.append(column)
    columns = [column for column in sorted(columns) if not is_ordinary(table.names[column])]
    suspects: Roles = {}
    for column in columns:
        if category := _classify_column(table.names[column], table.sample_cells(column), schema):
            suspects.setdefault(category, []).append(column)
    # Under any names, windows are two columns in which the depot's interval contains all others.
    parsed = {c: parse_plain_numbers(table.columns[c][:SAMPLE_ROWS]) for c in columns[:20]}
    numeric = {c: values for c, values in parsed.items() if values is not None}
    depot = min(schema.depots, default=0)
    for (first, earliest), (second, latest) in permutations(numeric.items(), 2):
        are_intervals = (earliest < latest).all() and earliest.max() > latest.min()
        is_hull = (earliest == earliest.min()) & (latest == latest.max())
        if are_intervals and is_hull[depot : depot + 1].any():
            suspects.setdefault("window", [first, second])
    return suspects


def _classify_column(name: str, cells: list[str], schema: TableSchema) -> str | None:
    sample = [cell for cell in cells if cell not in NO_TIME]
    ranges = (re.fullmatch(_NUMBER_RANGE, cell) for cell in sample)
    are_ranges = sample and all(m and float(m[1]) < float(m[2]) <= 2400 for m in ranges)
    is_window = contains_word(name, vocabulary.WINDOW_HINT) and contains_cell(sample, _VALUE)
    if are_ranges or is_window or contains_cell(sample, TIME_OF_DAY):
        return "window"
    if len(sample) > 1 and contains_word(name, "date|day") and schema.get_columns(*WINDOW_ROLES):
        return "window"  # the windows may lie on different days
    has_amounts = contains_cell(sample, _AMOUNT)
    is_duration = has_amounts and contains_word(name, vocabulary.DURATION_HINT)
    assigns_depots = len(sample) > 1 and contains_word(name, "depot")
    if is_duration or assigns_depots or contains_word(name, vocabulary.FLEET_HINT):
        return "limit"
    return "load" if has_amounts and contains_word(name, vocabulary.LOAD_HINT) else None
