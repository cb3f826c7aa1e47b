"""The public `Vehicle`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ptrnet_fast.base import arrays, checks
from ptrnet_fast.solving import fleet_values
from ptrnet_fast.solving.validation import validate_integer

MAX_BREAKS = 8  # per vehicle

Break = tuple[float, float, float]


@dataclass(frozen=True)
class Vehicle:
    """One vehicle of a fleet. A limit that is None does not apply.

    Attributes:
        start: the index of the node at which the route starts.
        end: the index of the node at which it ends; None to finish at its last stop.
        capacity: a number, or one per load dimension.
        time_window: (earliest departure, latest finish); either may be None.
        max_duration: the longest time from departure to finish, waiting and breaks included.
        max_distance: the longest route.
        fixed_cost: the cost of using the vehicle at all.
        distance_cost: the cost per unit of distance.
        skills: strings or integers. The vehicle serves only nodes whose skills are among them.
        breaks: (earliest start, latest start, duration) for each break; stored sorted by time.
        name: the label of the vehicle in error messages and output files.
    """

    start: int = 0
    end: int | None = 0
    capacity: Any = None
    time_window: Any = None
    max_duration: float | None = None
    max_distance: float | None = None
    fixed_cost: float = 0.0
    distance_cost: float = 1.0
    skills: Any = ()
    breaks: Any = ()
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None):
            raise ValueError(f"a vehicle's name must be a string or None, got {self.name!r:.40}")
        label = f"with start={self.start!r:.40}" if self.name is None else repr(self.name)
        with checks.prefix_errors(f"vehicle {label}"):
            self._normalise_fields()
            check_breaks_fit(self.breaks, *self.time_window or (-math.inf, math.inf))

    def _normalise_fields(self) -> None:
        fields = vars(self)
        fields["start"] = validate_integer(self.start, "start")
        if self.end is not None:
            fields["end"] = validate_integer(self.end, "end")
        if self.capacity is not None:
            fields["capacity"] = fleet_values.validate_load(
                self.capacity, "capacity", allow_infinity=True
            )
        if self.time_window is not None:
            fields["time_window"] = fleet_values.validate_window(self.time_window, "time_window")
        for name in "max_duration", "max_distance":
            if fields[name] is not None:
                fields[name] = fleet_values.validate_amount(fields[name], name, allow_infinity=True)
        for name in "fixed_cost", "distance_cost":
            fields[name] = fleet_values.validate_amount(fields[name], name)
        fields["skills"] = fleet_values.validate_skills(self.skills, "skills")
        fields["breaks"] = _validate_breaks(self.breaks)


def check_breaks_fit(breaks: Iterable[Break], shift_start: float, shift_end: float) -> None:
    """Raise unless all `breaks` can be taken, in order, between `shift_start` and `shift_end`."""
    time = shift_start
    for earliest, latest, duration in breaks:
        start = max(time, earliest)
        time = start + duration
        if start > latest or time > shift_end:
            raise ValueError(
                f"the break ({earliest:g}, {latest:g}, {duration:g}) conflicts with an earlier "
                f"one in breaks, or with the time window ({shift_start:g}, {shift_end:g})"
            )


def _validate_breaks(values: Any) -> tuple[Break, ...]:
    if values is None:
        return ()
    breaks = []
    for value in islice(values if isinstance(values, Iterable) else [values], MAX_BREAKS + 1):
        if arrays.get_shape(value) != (3,):
            raise ValueError(
                f"breaks must be a list of (earliest, latest, duration), got {value!r:.40} in it"
            )
        window = fleet_values.validate_window(value[:2], "a break")
        breaks.append((*window, fleet_values.validate_amount(value[2], "a break's duration")))
    if len(breaks) > MAX_BREAKS:
        raise ValueError(f"breaks exceed the limit of {MAX_BREAKS}")
    return tuple(sorted(breaks))
