"""Joining a list of stops with the cost matrix of another file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ptrnet_fast.io.source import Source, format_list, get_degrees, get_source, quote_text
from ptrnet_fast.io.tables.column_names import contains_word
from ptrnet_fast.io.tables.schema import CONSTRAINT_ROLES, COORDINATE_ROLES
from ptrnet_fast.solving.fleet_instance import FleetInstance
from ptrnet_fast.solving.instance import Floats, Instance, check_node_count

_IDENTIFIER_WORDS = "id|node|number|no|nr|index|customer|client|location|stop|site|point|name"
_LOCATION_HINT = (
    "give the column of matrix labels or row indices the role 'location' in column_map="
)
_EARTH_RADIUS_KM = 6371.0
_SAME_LOCATION_KM = 0.05
_MAX_SHARED_KM = 0.2
_MAX_SNAP_KM = 5.0  # how far a routing service may have moved a stop to reach a road


class _Match(NamedTuple):
    rows: list[int] | None  # each stop's row of the matrix, or None for the same order
    note: str
    label_column: str | None = None


def join_matrix(stops: Instance, matrix: Instance, matrix_name: str) -> Instance:
    """Return `stops` with the costs of `matrix`, matched by label, location or row order."""
    check_node_count(len(stops), matrix=True)
    rows, note, label_column = _match_rows(stops, matrix, matrix_name)

    def select_costs(costs: Floats) -> Floats:
        if rows is None:
            return costs
        selected: Floats = costs[np.ix_(rows, rows)]
        if len(set(rows)) < len(rows):
            selected[np.equal.outer(rows, rows)] = 0  # whatever the diagonal holds
        return selected

    source = _mark_column_used(get_source(stops), label_column)
    matrix_source = get_source(matrix)
    seconds = None if matrix_source.seconds is None else select_costs(matrix_source.seconds)
    points, degrees = stops.points, get_degrees(stops)
    if not source.has_points:
        points, degrees = None, get_degrees(matrix)
        degrees = degrees if degrees is None or rows is None else degrees[rows]
    changes: dict[str, Any] = {
        "points": points if degrees is None else degrees,
        "distances": select_costs(matrix.distances),
        "symmetric": False,  # the matrix is already validated
        "metric": "explicit",
        "source": replace(
            source,
            notes=(*source.notes, f"costs from {matrix_name}, {note}", *matrix_source.notes),
            has_points=True,
            degrees=degrees is not None,
            seconds=seconds,
            cost_unit=matrix_source.cost_unit,
        ),
    }
    if isinstance(stops, FleetInstance) and seconds is not None:
        changes["durations"] = seconds / 3600 if source.in_hours else seconds
    return replace(stops, **changes)


def _mark_column_used(source: Source, name: str | None) -> Source:
    if (schema := source.schema) is None:
        return source
    unused = [column for column in schema.unused_columns if schema.column_names[column] != name]
    new_schema = replace(schema, unused_columns=unused)
    notes = [note for note in source.notes if [note] != schema.describe_unused_columns()]
    return replace(source, schema=new_schema, notes=(*notes, *new_schema.describe_unused_columns()))


def _match_rows(stops: Instance, matrix: Instance, matrix_name: str) -> _Match:
    is_response = get_source(matrix).seconds is not None
    has_locations = get_degrees(matrix) is not None and get_source(stops).has_points
    match = _match_labels(stops, matrix, matrix_name, is_required=not is_response)
    match = match or (_match_locations(stops, matrix, matrix_name) if has_locations else None)
    if match is None and len(stops) != len(matrix):
        header_hint = ", or name a header's column 'name'" * (len(stops) == len(matrix) + 1)
        raise ValueError(
            f"there are {len(stops):,} stops, but {matrix_name} has {len(matrix):,}; "
            f"{_LOCATION_HINT}{header_hint}"
        )
    return match or _Match(None, "in the order of the stops")


def _make_normaliser(labels: Sequence[str]) -> Callable[[str], str]:
    """Return the loosest normalisation of labels under which `labels` stay distinct."""

    def normalise_number(text: str) -> str:
        """A spreadsheet may have retyped 01101 as 1101 or 1101.0."""
        return re.sub(r"^0*(\d+?)(?:[.,]0+)?$", r"\1", text.strip()).casefold()

    functions = (normalise_number, lambda text: text.strip().casefold())
    return next((f for f in functions if len(set(map(f, labels))) == len(labels)), str.strip)


def _get_label_columns(stops: Instance) -> tuple[list[tuple[str, Sequence[str]]], bool]:
    """Return the columns that could hold labels, and whether the caller selected that column."""
    source = get_source(stops)
    columns: list[tuple[str, Sequence[str]]] = list(source.columns)
    if (schema := source.schema) is None:
        return [("name", stops.names)] if stops.names else [], False
    if selected := schema.get_columns("location"):
        name = schema.column_names[selected[0]] or "location"
        return [column for column in columns if column[0] == name][:1], True
    excluded = [*schema.get_columns(*CONSTRAINT_ROLES, *COORDINATE_ROLES), *schema.ignored_columns]
    excluded_names = {schema.column_names[c] or f"column {c + 1}" for c in excluded}
    return [column for column in columns if column[0] not in excluded_names], False


def _match_labels(stops: Instance, matrix: Instance, name: str, is_required: bool) -> _Match | None:
    """Match by the column that has the most distinct labels of `matrix`."""
    columns, is_selected = _get_label_columns(stops)
    indices = tuple(map(str, range(len(matrix) + 1)))
    if not (labels := matrix.names or (indices[:-1] if is_selected else ())):
        return None
    is_numbered = labels in (indices[:-1], indices[1:])
    normalise = _make_normaliser(labels)
    label_rows = {normalise(label): row for row, label in enumerate(labels)}
    matches = [[label_rows.get(normalise(cell), -1) for cell in cells] for _, cells in columns]
    scores = [len(set(rows) - {-1}) for rows in matches]
    best_score = max(scores, default=0)
    best = [index for index, score in enumerate(scores) if score == best_score]
    complete = [index for index in best if -1 not in matches[index]]

    if not is_selected and (is_numbered or not is_required):
        # Small numbers match by chance, and a routing service rewrites addresses, so a column
        # counts only if it identifies every stop. Otherwise it must not contradict the row order.
        complete = [
            index
            for index in complete
            if best_score == len(stops)
            and (not is_numbered or contains_word(columns[index][0], _IDENTIFIER_WORDS))
        ]
        if not complete:
            for index in best if best_score >= (len(stops) - 1 if is_numbered else 1) else ():
                found = [(stop, row) for stop, row in enumerate(matches[index]) if row >= 0]
                offsets = {row - stop for stop, row in found}
                if offsets != {0} and (len(offsets) > 1 or not is_numbered):
                    raise ValueError(
                        f"{quote_text(columns[index][0])} contradicts the row order of {name}; "
                        f"{_LOCATION_HINT}, or list this one in ignore="
                    )
            return None
    if len({tuple(matches[index]) for index in complete}) > 1:
        names = format_list([columns[index][0] for index in complete])
        raise ValueError(f"{names} could each hold the labels of {name}; {_LOCATION_HINT}")
    if complete and (is_selected or best_score > 1 or len(stops) == 1):
        column_name = columns[complete[0]][0]
        return _Match(matches[complete[0]], f"matched by {quote_text(column_name)}", column_name)
    if not (is_selected or best_score or stops.names):
        return None
    cells = columns[best[0]][1] if best_score or is_selected else stops.names or ()
    missing = [cell.strip() for cell in cells if normalise(cell) not in label_rows]
    cause = f"has no row for {format_list(missing)}" if missing else "matches only one location"
    raise ValueError(f"{name} {cause}; its labels are {format_list(labels)}; {_LOCATION_HINT}")


def _to_unit_vectors(degrees: Floats) -> Floats:
    latitude, longitude = np.radians(degrees).T
    radius = np.cos(latitude)
    return np.column_stack(
        [radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)]
    )


def _match_locations(stops: Instance, matrix: Instance, name: str) -> _Match | None:
    """Match each stop with the nearest location of `matrix`, unless the row order fits as well."""
    degrees = get_degrees(stops)
    # Planar columns are compared too, since x and y may be longitude and latitude.
    stop_vectors = _to_unit_vectors(stops.points[:, 1::-1] if degrees is None else degrees)
    locations = _to_unit_vectors(matrix.points)

    def measure_km(vector: Floats) -> Floats:
        distances: Floats = _EARTH_RADIUS_KM * np.sqrt(np.maximum(2 - 2 * (locations @ vector), 0))
        return distances

    if len(stops) == len(matrix):
        offsets = _EARTH_RADIUS_KM * np.linalg.norm(stop_vectors - locations, axis=1)
        moved = np.flatnonzero(offsets > _SAME_LOCATION_KM).tolist()
        limits = (min(2 * measure_km(stop_vectors[stop]).min(), _MAX_SNAP_KM) for stop in moved)
        if all(offsets[stop] <= limit for stop, limit in zip(moved, limits, strict=True)):
            return _Match(None, "in the order of the stops, which its locations confirm")
    if degrees is None and measure_km(stop_vectors[0]).min() > _MAX_SNAP_KM:
        return None
    rows = []
    first_stops: dict[int, int] = {}
    for stop, vector in enumerate(stop_vectors):
        distances = measure_km(vector)
        rows.append(row := int(distances.argmin()))
        is_elsewhere = measure_km(locations[row]) > _SAME_LOCATION_KM
        if distances[row] > _MAX_SNAP_KM or (distances[is_elsewhere] < 2 * distances[row]).any():
            raise ValueError(
                f"stop {stop} does not match one location of {name} (the nearest is "
                f"{distances[row]:.3g} km away); {_LOCATION_HINT}"
            )
        # Distinct stops share a location only if both are close to it.
        other = first_stops.setdefault(row, stop)
        if _EARTH_RADIUS_KM * np.linalg.norm(vector - stop_vectors[other]) > _MAX_SHARED_KM:
            raise ValueError(
                f"stops {other} and {stop} both match location {row} of {name}; {_LOCATION_HINT}"
            )
    return _Match(rows, "matched by location")
