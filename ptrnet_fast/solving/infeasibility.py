"""Diagnosis of a matrix on which the search found no route."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.solving.instance import Instance, NoRouteError, Solution

MAX_LISTED_STOPS = 10


def make_no_route_error(
    instance: Instance, solution: Solution, start: int | None, end: int | None, proven: bool = False
) -> NoRouteError:
    """Name the stops that make a route impossible, or else the missing arcs of `solution`.

    `proven` is whether the search has proved that no route exists.
    """
    has_arc = instance.distances < np.inf
    np.fill_diagonal(has_arc, False)
    stops, template = _find_obstruction(has_arc, solution.closed, start, end)
    if len(stops) > 0:
        reason = template.format(_format_stops(stops, instance))
        return NoRouteError(f"there is no route (proven): {reason}", stops, proven=True)
    positions = np.flatnonzero(solution.legs == np.inf)
    arcs = np.column_stack([solution.tour[positions], np.roll(solution.tour, -1)[positions]])
    arc_list = ", ".join(
        f"from {_format_stops(arc[:1], instance)} to {_format_stops(arc[1:], instance)}"
        for arc in arcs[:MAX_LISTED_STOPS]
    )
    verdict = (
        "there is no route (proven by exhaustive search)"
        if proven
        else "no route was found, but one may exist (not proven; try another seed or a time_limit)"
    )
    detail = f"the best tour needs a missing arc {arc_list}{_format_omitted_count(len(arcs))}"
    return NoRouteError(f"{verdict}: {detail}", np.unique(arcs), proven)


def _find_obstruction(
    has_arc: NDArray[np.bool_], closed: bool, start: int | None, end: int | None
) -> tuple[NDArray[np.int64], str]:
    """Return stops whose degree or connectivity rules out every route, and a message template."""
    has_edge = has_arc | has_arc.T
    degrees = has_edge.sum(1)
    endpoints = [city for city in (start, end) if city is not None and not closed]
    # Each row: the violating stops; those exempt on a path; how many more a path allows.
    degree_checks: list[tuple[Any, Any, int, str]] = [
        (degrees == 0, [], 0, "no arc leads to or from {}"),
        (~has_arc.any(0), start, start is None, "no arc leads to {}"),
        (~has_arc.any(1), end, end is None, "no arc leads from {}"),
        (
            degrees < min(2, len(degrees) - 1),
            endpoints,
            2 - len(endpoints),
            "only one stop is adjacent to {}",
        ),
    ]
    for is_violating, exempt_stops, allowed_count, template in degree_checks:
        if not closed and exempt_stops is not None:
            is_violating[exempt_stops] = False
        if is_violating.sum() > (0 if closed else allowed_count):
            return np.flatnonzero(is_violating), template

    first, last = (start or 0, start or 0) if closed else (start, end)
    for adjacency, origin, template in [
        (has_edge, degrees.argmax(), "no arc connects {} with the other stops"),
        (has_arc, first, f"{{}} cannot be reached from stop {first}"),
        (has_arc.T, last, f"stop {last} cannot be reached from {{}}"),
    ]:
        if origin is not None and len(stops := _find_unreachable(adjacency, origin)) > 0:
            return stops, template
    return np.empty(0, np.int64), ""


def _find_unreachable(adjacency: NDArray[np.bool_], origin: int) -> NDArray[np.int64]:
    reached = frontier = np.arange(len(adjacency)) == origin
    while frontier.any():
        frontier = adjacency[frontier].any(0) & ~reached
        reached = reached | frontier
    return np.flatnonzero(~reached)


def _format_stops(stops: NDArray[np.int64], instance: Instance) -> str:
    names = instance.names
    labels = [f"{i} ({names[i]!r})" if names else str(i) for i in stops[:MAX_LISTED_STOPS].tolist()]
    return f"stop{'s' * (len(stops) > 1)} {', '.join(labels)}{_format_omitted_count(len(stops))}"


def _format_omitted_count(count: int) -> str:
    return f" and {count - MAX_LISTED_STOPS} more" if count > MAX_LISTED_STOPS else ""
