"""The interpretation of a table's columns, and the parts of it that the caller sets."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ptrnet_fast.io.source import Options, format_list, quote_text
from ptrnet_fast.io.tables import column_names as vocabulary
from ptrnet_fast.io.tables.grid import format_columns
from ptrnet_fast.io.times import UNIT_WORDS

Roles = dict[str, list[int]]

COORDINATE_ROLES = ("x", "y", "z", "lat", "lon", "coordinates")
WINDOW_ROLES = ("earliest", "latest", "window")
BREAK_ROLES = ("break_earliest", "break_latest", "break_duration")
DURATION_ROLES = ("service", "max_duration", "break_duration")
TIME_ROLES = (*WINDOW_ROLES, *DURATION_ROLES, *BREAK_ROLES[:2], "breaks")
LOAD_ROLES = ("demand", "pickup")
CONSTRAINT_ROLES = (*LOAD_ROLES, *WINDOW_ROLES, "service", "skills", "priority", "shipment", "type")
VEHICLE_PREFIX = "vehicle."
_ROLES = ("name", "location", "depot", *COORDINATE_ROLES, *CONSTRAINT_ROLES)
_REPEATABLE_ROLES = (*LOAD_ROLES, *WINDOW_ROLES, "skills", "capacity")


@dataclass(frozen=True)
class TableSchema:
    """Everything that parsing needs to know about a table besides its cells.

    Attributes:
        column_names: as in the header; empty for a column that has no name.
        roles: the column indices of each role. Load columns are in the order of their dimensions.
        mapped_roles: the roles that the caller set.
        metric: the metric of the coordinates.
        decimal: their decimal mark.
        time_units: for each time column that has one, the unit of its plain numbers.
        depots: the row indices of the depots; empty if the first row is only assumed to be one.
        unused_columns: the columns that have cells but no role.
        ignored_columns: those among them that the caller listed in `ignore`.
    """

    column_names: list[str]
    roles: Roles
    mapped_roles: Collection[str] = ()
    metric: str = "euclidean"
    decimal: str = "."
    time_units: dict[int, str] = field(default_factory=dict)
    depots: tuple[int, ...] = ()
    unused_columns: Sequence[int] = ()
    ignored_columns: Collection[int] = ()

    def get_columns(self, *roles: str) -> list[int]:
        return [column for role in roles for column in self.roles.get(role, ())]

    def format_names(self, columns: Sequence[int]) -> str:
        """Format column names for a message, each with its unit of time if it has one."""
        labels = []
        for column in columns[:20]:
            name, unit = self.column_names[column], self.time_units.get(column)
            label = quote_text(name) if name else f"column {column + 1}"
            labels.append(f"{label} in {unit}" if unit else label)
        return ", ".join(labels) + f" and {len(columns) - 20:,} more" * (len(columns) > 20)

    def describe_roles(self, roles: Collection[str]) -> list[str]:
        return [f"{r} from {self.format_names(self.roles[r])}" for r in roles if self.roles.get(r)]

    def describe_unused_columns(self) -> list[str]:
        names = self.format_names(self.unused_columns)
        return [f"unused columns: {names}"] if names else []


def match_role(name: str, is_numeric: bool, patterns: dict[str, str] | None = None) -> str | None:
    """Return the role that a column name implies, by default in a table of stops."""
    words = vocabulary.split_words(name)
    phrases = " ".join(words), " ".join(word for word in words if word not in UNIT_WORDS)
    items = [*(patterns or vocabulary.STOP_PATTERNS).items()]
    items += vocabulary.NUMERIC_STOP_PATTERNS.items() if is_numeric and not patterns else ()
    return next((role for p in phrases for role, regex in items if re.fullmatch(regex, p)), None)


def get_coordinate_selectors(options: Options) -> tuple[str, ...]:
    """Return the caller's coordinate columns, if `columns` or `column_map` names all of them."""
    mapped = dict(options.column_map)
    for roles in ("x", "y", "z"), ("x", "y"), ("lat", "lon"), ("coordinates",):
        if not options.columns and all(role in mapped for role in roles):
            return tuple(mapped[role] for role in roles)
    return options.columns


def apply_column_map(names: Sequence[str], options: Options) -> list[str]:
    """Return `names` with each mapped column named for its role and each ignored one blank."""
    overrides = [*(("", selector) for selector in options.ignore), *options.column_map]
    new_names = {
        vocabulary.select_column(names, selector): role
        for role, selector in overrides
        if not role.startswith(VEHICLE_PREFIX)
    }
    return [new_names.get(column, name) for column, name in enumerate(names)]


def resolve_column_map(names: list[str], options: Options, prefix: str = "") -> Roles:
    """Return the columns of the roles in `column_map` for stops or, with `prefix`, for vehicles."""
    known_roles = vocabulary.VEHICLE_PATTERNS if prefix else _ROLES
    roles: Roles = {}
    for key, selector in options.column_map:
        if key.startswith(VEHICLE_PREFIX) != bool(prefix):
            continue
        role = key.removeprefix(prefix).replace("time_window", "window")
        column = vocabulary.select_column(names, selector)
        if role not in known_roles:
            cause = f"the roles are {', '.join(prefix + known for known in known_roles)}"
        elif column is None:
            cause = f"the table has no such column; {format_columns(names)}"
        elif any(column in columns for columns in roles.values()):
            cause = "that column already has a role"
        elif role in roles and role not in _REPEATABLE_ROLES:
            cause = f"that role already has the column {format_list([names[roles[role][0]]])}"
        else:
            roles.setdefault(role, []).append(column)
            continue
        raise ValueError(
            f"column_map= maps {quote_text(key)} to {quote_text(selector)}, but {cause}"
        )
    return roles
