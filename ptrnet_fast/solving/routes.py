"""Validation of a route's endpoints and initial tour against its instance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.base import arrays, checks
from ptrnet_fast.solving.instance import Instance, Solution
from ptrnet_fast.solving.validation import validate_index


def validate_endpoints(
    city_count: int, start: Any, end: Any, closed: bool
) -> tuple[int | None, int | None]:
    """Return `start` and `end` as indices. The end of a closed tour is None."""
    start = None if start is None else validate_index(start, "start", city_count)
    end = None if end is None else validate_index(end, "end", city_count)
    if closed and end is not None and end != (start or 0):
        raise ValueError(
            f"end={end} requires closed=False; with closed=True, end must be None or equal "
            f"start ({start or 0})"
        )
    if closed or (start is not None and city_count == 1):
        return start, None
    if start is not None and start == end:
        raise ValueError(f"start and end are the same city ({start}), which requires closed=True")
    return start, end


def check_fixed_edges_allow_path(instance: Instance, start: int | None, end: int | None) -> None:
    """Raise if no open path from `start` to `end` contains all of `instance.fixed_edges`."""
    edges = instance.fixed_edges
    if len(edges) == len(instance):
        raise ValueError(f"the {len(edges)} fixed_edges form a cycle, which requires closed=True")
    for name, city, column in ("start", start, 1), ("end", end, 0):
        is_inner = (edges == city).sum() > 1 if instance.symmetric else city in edges[:, column]
        if city is not None and is_inner:
            side = "before" if name == "start" else "after"
            raise ValueError(
                f"{name}={city} conflicts with fixed_edges, which put a city {side} it"
            )
    if start is None or end is None:
        return
    adjacency: dict[int, list[int]] = {}
    for a, b in edges.tolist():
        adjacency.setdefault(a, []).append(b)
        adjacency.setdefault(b, []).append(a)
    path = [-1, start]
    while successors := [city for city in adjacency.get(path[-1], []) if city != path[-2]]:
        path += successors
    if path[-1] == end and len(path) - 1 < len(instance):
        raise ValueError(
            f"fixed_edges connect start={start} to end={end} through only {len(path) - 1} of the "
            f"{len(instance)} cities"
        )


def validate_initial_tour(initial: Any, city_count: int) -> NDArray[np.int64]:
    """Return `initial` as distinct city indices. Its last entry may repeat its first."""
    values = initial.tour if isinstance(initial, Solution) else initial
    shape = arrays.get_shape(values)
    if len(shape) != 1:
        raise ValueError(f"initial must be a list of cities, got shape {list(shape)}")
    if shape[0] > city_count + 1:
        raise ValueError(f"initial has {shape[0]:,} entries, but there are {city_count:,} cities")
    tour = checks.as_indices(arrays.as_array(values, "initial"), "initial")
    if len(tour) > 1 and tour[0] == tour[-1]:
        tour = tour[:-1]
    if len(tour) > 0:
        if (outside := (tour < 0) | (tour >= city_count)).any():
            raise ValueError(
                f"initial has city {tour[outside][0]}, but the cities are 0 to {city_count - 1}"
            )
        if (visit_counts := np.bincount(tour)).max() > 1:
            raise ValueError(f"initial visits city {visit_counts.argmax()} more than once")
    return np.array(tour, np.int64)
