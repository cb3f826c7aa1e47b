"""Reader options, and the instance types that carry a file's metadata."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.solving.fleet_instance import FleetInstance
from ptrnet_fast.solving.instance import SPHERICAL, Floats, Instance

AnyInstance = TypeVar("AnyInstance", bound=Instance)

GENERATOR = "ptrnet-fast"
"""The program name that output files carry in their metadata."""

_TABLE_OPTIONS = ("columns", "column_map", "time_unit", "depot_at", "vehicles")
_MAX_LISTED_ITEMS = 12
_MAX_QUOTED_LENGTH = 40


@dataclass(frozen=True)
class Options:
    """The validated parameters of `read_instance`, as passed to each format's reader."""

    metric: str | None = None
    columns: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    cost: str | None = None
    depot: int | str | None = None
    depot_at: tuple[float, float] | None = None
    column_map: tuple[tuple[str, str], ...] = ()  # (role, column)
    ignore: tuple[str, ...] = ()
    time_unit: str | None = None
    hidden_rows: str | None = None
    decimal: str | None = None
    vehicles: str | None = None  # a worksheet's name or a path
    symmetric: bool | None = None
    speed: float | None = None
    matrix: Instance | None = None  # costs from another file; stops then need no coordinates

    def reject_table_options(self, format_name: str, allowed: Sequence[str] = ()) -> None:
        """Raise if an option is set that applies only to a table of stops."""
        for name in _TABLE_OPTIONS:
            if getattr(self, name) and name not in allowed:
                raise ValueError(
                    f"{name}= applies only to a table of stops, but this is {format_name}"
                )


@dataclass(frozen=True, eq=False)
class Source:
    """Metadata of the file that an instance was read from.

    Attributes:
        notes: how the file was interpreted: the columns used, the lines skipped and so on.
        columns: each table column as (column name, one cell for each stop), verbatim.
        has_points: False for stops without coordinates, until they are joined with a matrix.
        degrees: whether the points of a matrix instance are latitudes and longitudes.
        tour: the file's reference tour.
        seconds: travel times from a routing service's response.
        cost_unit: the unit of `distances`: "s", "m", or empty if the file does not state one.
        is_fleet: whether the file has constraints that a tour would break, or is in a fleet format.
        fleet_notes: which columns hold demands and times.
        fleet_error: an error in a column that `solve` does not use. `solve_vrp` raises it.
        load_error: the same for a load column, which matters only with a capacity.
        depot_error: the same for an assumed depot, which matters only if it is not replaced.
        in_hours: whether times were converted to hours.
        time_origin: the midnight that hour 0 stands for, if the times have dates.
        schema: the `TableSchema` of a table of stops.
    """

    notes: tuple[str, ...] = ()
    columns: tuple[tuple[str, list[str]], ...] = ()
    has_points: bool = True
    degrees: bool = False
    tour: NDArray[np.int64] | None = None
    seconds: Floats | None = None
    cost_unit: str = ""
    is_fleet: bool = False
    fleet_notes: tuple[str, ...] = ()
    fleet_error: str = ""
    load_error: str = ""
    depot_error: str = ""
    in_hours: bool = False
    time_origin: datetime | None = None
    schema: Any = None

    def get_fleet_error(self, has_capacity: bool, is_first_row_depot: bool) -> str:
        """Return the deferred error that applies to such a fleet, or an empty string."""
        return (
            self.fleet_error
            or self.load_error * has_capacity
            or self.depot_error * is_first_row_depot
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class FileInstance(Instance):
    """An `Instance` that was read from a file, with that file's metadata in `source`."""

    source: Source = field(default=Source(), repr=False)

    def validate_fleet(self, fleet: FleetInstance) -> None:
        """Raise if `fleet`, which was built from this instance, would misread the file."""
        has_capacity = fleet.capacity is not None or any(
            vehicle.capacity is not None for vehicle in fleet.get_listed_vehicles()
        )
        if error_message := self.source.get_fleet_error(has_capacity, 0 in fleet.depots):
            raise ValueError(error_message)
        vehicles = fleet.get_listed_vehicles()
        if self.source.cost_unit == "s" and any(each.max_distance for each in vehicles):
            raise ValueError(
                "a vehicle has a max_distance, but the costs are travel times in seconds; "
                'pass cost="distances"'
            )
        if fleet.speed is not None and self.source.seconds is not None:
            raise ValueError(f"speed={fleet.speed:g} does not apply: the matrix has travel times")
        if self.source.in_hours and fleet.speed is None and fleet.durations is None:
            hint = " (60 for a matrix of minutes)" * (fleet.distances is not None)
            hint += ", or list the time columns in ignore=" * bool(self.source.columns)
            raise ValueError(f"the file has times, so pass speed= as the distance per hour{hint}")


@dataclass(frozen=True, eq=False, kw_only=True)
class FileFleetInstance(FileInstance, FleetInstance):
    """A `FleetInstance` that was read from a file."""

    source: Source = field(default=Source(), repr=False)


def get_source(instance: Instance) -> Source:
    """Return the file metadata of `instance`, which is empty unless it was read from a file."""
    return instance.source if isinstance(instance, FileInstance) else Source()


def attach_source(instance: FleetInstance, source: Source) -> FileFleetInstance:
    """Return a copy of `instance` that carries `source`."""
    values = {each.name: getattr(instance, each.name) for each in fields(instance) if each.init}
    values["source"] = source
    return FileFleetInstance(**values)


def find_stop(instance: Instance, name: str, parameter: str) -> int:
    """Return the index of the one stop that is called `name`."""
    indices = [index for index, each in enumerate(instance.names or ()) if each == name]
    if len(indices) != 1:
        raise ValueError(
            f"{parameter}= must name one stop, but {len(indices)} are named {quote_text(name)}"
        )
    return indices[0]


def prepend_notes(instance: AnyInstance, *notes: str, **changes: Any) -> AnyInstance:
    """Return a copy of a `FileInstance` with `notes` before its own, and `changes` applied."""
    source = get_source(instance)
    changes["source"] = replace(source, notes=notes + source.notes)
    return replace(instance, **changes)


def get_degrees(instance: Instance) -> Floats | None:
    """Return [N, 2] latitudes and longitudes in decimal degrees, or None for other points."""
    points: Floats | None = instance.points
    if points is None or not (instance.metric in SPHERICAL or get_source(instance).degrees):
        return None
    return convert_from_geo(points) if instance.metric == "geo" else points


def convert_from_geo(points: Floats) -> Floats:
    """Convert TSPLIB's GEO coordinates (DDD.MM) to decimal degrees."""
    whole_degrees = np.trunc(points)
    return np.asarray(np.round(whole_degrees + (points - whole_degrees) / 0.6, 13))


def convert_to_geo(degrees: Floats) -> Floats:
    """Convert decimal degrees to TSPLIB's GEO coordinates (DDD.MM)."""
    whole_degrees = np.trunc(degrees)
    return np.asarray(np.round(whole_degrees + (degrees - whole_degrees) * 0.6, 11))


def quote_text(text: str) -> str:
    """Format user text for a message: truncated, quoted and with control characters escaped."""
    is_short = len(text) <= _MAX_QUOTED_LENGTH
    return repr(text if is_short else text[: _MAX_QUOTED_LENGTH - 3] + "...")


def format_list(texts: Sequence[str]) -> str:
    """Format user texts for a message as a truncated, comma-separated list."""
    omitted_count = len(texts) - _MAX_LISTED_ITEMS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(map(quote_text, texts[:_MAX_LISTED_ITEMS])) + suffix


def replace_control_characters(text: str) -> str:
    """Replace the characters that XML cannot represent with U+FFFD."""
    return re.sub("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "\N{REPLACEMENT CHARACTER}", text)
