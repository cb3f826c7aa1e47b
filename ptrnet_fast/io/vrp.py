"""VRPLIB instances. The TSPLIB reader parses their entries and their geometry."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.base import checks
from ptrnet_fast.io import tsplib
from ptrnet_fast.io.source import FileFleetInstance, Options, quote_text
from ptrnet_fast.io.tsplib import Entry
from ptrnet_fast.solving.fleet_instance import validate_vehicle_count
from ptrnet_fast.solving.instance import Floats, Instance
from ptrnet_fast.solving.validation import validate_integer
from ptrnet_fast.solving.vehicle import Vehicle

_TYPES = (
    *("CVRP", "ACVRP", "DCVRP", "VRP", "CVRPTW", "VRPTW", "TSPTW"),
    *("HFVRP", "MDVRP", "MDVRPTW", "PDPTW", "SDVRPTW"),
)
_NODE_SECTIONS = ("DEMAND_SECTION", "TIME_WINDOW_SECTION", "SERVICE_TIME_SECTION")
_SHIPMENT_SECTION = "PICKUP_AND_DELIVERY_SECTION"
_ALLOWED_CLIENTS_SECTION = "VEHICLES_ALLOWED_CLIENTS_SECTION"

# For each field of `Vehicle`, the keyword of a shared value. With "_SECTION", each vehicle has one.
_VEHICLE_KEYWORDS = {
    "max_duration": "VEHICLES_MAX_DURATION",
    "max_distance": "VEHICLES_MAX_DISTANCE",
    "fixed_cost": "VEHICLES_FIXED_COST",
    "distance_cost": "VEHICLES_UNIT_DISTANCE_COST",
}
_VEHICLE_SECTIONS = (
    *(f"{keyword}_SECTION" for keyword in _VEHICLE_KEYWORDS.values()),
    *("CAPACITY_SECTION", "VEHICLES_DEPOT_SECTION", _ALLOWED_CLIENTS_SECTION),
)
_KEYWORDS = (
    *tsplib.GEOMETRY_KEYWORDS,
    *_VEHICLE_KEYWORDS.values(),
    *_VEHICLE_SECTIONS,
    *("CAPACITY", "VEHICLES", "SALESMEN", "DISTANCE", "DEPOT_SECTION"),
)

# The best known solutions of files with these sections are for unrounded or truncated distances.
_UNROUNDED_SECTIONS = (
    "TIME_WINDOW_SECTION",
    _SHIPMENT_SECTION,
    "VEHICLES_FIXED_COST_SECTION",
    "VEHICLES_UNIT_DISTANCE_COST_SECTION",
)


def is_fleet_problem(entries: dict[str, Entry]) -> bool:
    problem_type = entries["TYPE"].value.upper() if "TYPE" in entries else ""
    sections = *_NODE_SECTIONS, _SHIPMENT_SECTION
    return "VRP" in problem_type or any(keyword in entries for keyword in sections)


def read_problem(entries: dict[str, Entry], options: Options) -> FileFleetInstance:
    problem_type = tsplib.get_choice(entries, "TYPE", _TYPES) if "TYPE" in entries else "CVRP"
    # Other problem types give the columns of the shipment section other meanings.
    has_shipments = problem_type == "PDPTW"
    node_keywords = [_SHIPMENT_SECTION] if has_shipments else [*_NODE_SECTIONS, "SERVICE_TIME"]
    tsplib.reject_unknown_keywords(entries, (*_KEYWORDS, *node_keywords))
    is_unrounded = any(keyword in entries for keyword in _UNROUNDED_SECTIONS)
    fields = tsplib.read_geometry(entries, options, exact_euc_2d=is_unrounded)
    source = replace(fields.pop("source"), is_fleet=True)
    nodes = np.array(tsplib.get_node_numbers(Instance(**fields)))
    fields |= _read_shipments(entries, nodes) if has_shipments else _read_clients(entries, nodes)

    vehicle_count = _read_vehicle_count(entries, 1 if problem_type == "TSPTW" else None)
    vehicle_ids = np.arange(1, (vehicle_count or len(nodes)) + 1)
    fields["capacity"] = _parse_values(entries, "CAPACITY", vehicle_ids)
    columns = _read_vehicle_columns(entries, vehicle_ids, fields)
    depots = _read_depots(entries, nodes, vehicle_ids)
    columns["start"] = columns["end"] = depots
    if _ALLOWED_CLIENTS_SECTION in entries:
        fields["skills"], columns["skills"] = _read_allowed_clients(entries, nodes, vehicle_ids)
    if not np.ndim(columns.get("max_duration", 0)):
        fields["max_duration"] = columns.pop("max_duration", None)
    if len(columns) == 2 and not np.ndim(depots):  # a count and one depot describe the fleet
        return FileFleetInstance(**fields, source=source, depot=depots, vehicles=vehicle_count)
    vehicles = _make_vehicles(columns, len(vehicle_ids))
    return FileFleetInstance(**fields, source=source, vehicles=vehicles)


def _read_clients(entries: dict[str, Entry], nodes: NDArray[np.int64]) -> dict[str, Any]:
    return {
        "demands": _parse_section(entries, "DEMAND_SECTION", nodes),
        "time_windows": _parse_section(entries, "TIME_WINDOW_SECTION", nodes, value_count=2),
        "service_times": _parse_values(entries, "SERVICE_TIME", nodes),
    }


def _read_shipments(entries: dict[str, Entry], nodes: NDArray[np.int64]) -> dict[str, Any]:
    """Parse rows of demand, earliest, latest, service time, pickup node and delivery node."""
    line = tsplib.get_entry(entries, _SHIPMENT_SECTION).line
    table = np.asarray(_parse_section(entries, _SHIPMENT_SECTION, nodes, value_count=6))
    rows = dict(zip(nodes.tolist(), table[:, [0, 4, 5]].tolist(), strict=True))
    indices = {node: index for index, node in enumerate(rows)}
    shipments = []
    for node, (amount, pickup, delivery) in rows.items():
        if not (amount or pickup or delivery):
            continue
        expected = [-amount, node, 0] if delivery else [-amount, 0, node]
        if (pickup and delivery) or rows.get(pickup or delivery) != expected:
            raise ValueError(
                f"line {line}: in {_SHIPMENT_SECTION}, node {node} (demand {amount:g}, pickup "
                f"{pickup:g}, delivery {delivery:g}) needs a partner that names it and has the "
                "opposite demand"
            )
        if delivery:
            shipments.append((indices[node], indices[delivery], amount))
    return {"shipments": shipments, "time_windows": table[:, 1:3], "service_times": table[:, 3]}


def _read_vehicle_count(entries: dict[str, Entry], default: int | None) -> int | None:
    counts = {}
    for keyword in "VEHICLES", "SALESMEN":
        if (count := _parse_scalar(entries, keyword)) is not None:
            with checks.prefix_errors(f"line {entries[keyword].line}"):
                counts[keyword] = validate_vehicle_count(validate_integer(count, keyword))
    if len(set(counts.values())) > 1:
        raise ValueError(f"line {entries['SALESMEN'].line}: the vehicle counts differ: {counts}")
    row_counts = (len(entries[key].rows) for key in _VEHICLE_SECTIONS if key in entries)
    return next(iter(counts.values()), next(row_counts, default))


def _read_vehicle_columns(
    entries: dict[str, Entry], vehicle_ids: NDArray[np.int64], fields: dict[str, Any]
) -> dict[str, Any]:
    """Return a scalar or [vehicles] for each limit and cost of `Vehicle` that the file has."""
    columns = {
        name: values
        for name, keyword in _VEHICLE_KEYWORDS.items()
        if (values := _parse_values(entries, keyword, vehicle_ids)) is not None
    }
    if distance := _parse_scalar(entries, "DISTANCE"):
        # In Christofides' instances, which have no windows, service counts towards DISTANCE.
        counts_service = fields["time_windows"] is None and np.any(fields["service_times"])
        name = "max_duration" if counts_service else "max_distance"
        columns[name] = np.minimum(columns.get(name, distance), distance)
    return columns


def _read_depots(
    entries: dict[str, Entry], nodes: NDArray[np.int64], vehicle_ids: NDArray[np.int64]
) -> int | list[int]:
    """Return the index of the only depot, or else of each vehicle's."""
    section = entries.get("DEPOT_SECTION")
    depots: set[float] = {nodes.item(0)}
    if section is not None:
        depots = {node for row in section.rows for node in tsplib.parse_line(*row)} - {-1}
    indices: dict[float, int] = {node: index for index, node in enumerate(nodes.tolist())}
    line = 1 if section is None else section.line
    if not depots or not depots <= indices.keys():
        unknown = f"node {min(depots - indices.keys()):g}" if depots else "none"
        raise ValueError(f"line {line}: DEPOT_SECTION must list existing nodes, got {unknown}")
    assigned = _parse_section(entries, "VEHICLES_DEPOT_SECTION", vehicle_ids)
    if assigned is None:
        if len(depots) > 1:
            raise ValueError(
                f"line {line}: without VEHICLES_DEPOT_SECTION there must be one depot, "
                f"got {len(depots)}"
            )
        return indices[depots.pop()]
    if mismatches := depots.symmetric_difference(assigned.tolist()):
        raise ValueError(
            f"line {entries['VEHICLES_DEPOT_SECTION'].line}: node {min(mismatches):g} must be in "
            "both VEHICLES_DEPOT_SECTION and DEPOT_SECTION, or in neither"
        )
    return [indices[node] for node in assigned.tolist()]


def _read_allowed_clients(
    entries: dict[str, Entry], nodes: NDArray[np.int64], vehicle_ids: NDArray[np.int64]
) -> tuple[list[set[int]], list[set[int]]]:
    """Return the skills of the nodes and of the vehicles.

    Each distinct set of vehicles that may serve some node becomes one skill.
    """
    section = entries[_ALLOWED_CLIENTS_SECTION]
    rows = sorted((tsplib.parse_line(*row), row[0]) for row in section.rows)
    if [values[0] for values, _ in rows] != vehicle_ids.tolist():
        raise _make_row_id_error(section, _ALLOWED_CLIENTS_SECTION, len(vehicle_ids))
    allowed_vehicles: dict[float, list[int]] = {node: [] for node in nodes.tolist()}
    for vehicle, (values, line) in enumerate(rows):
        for node in set(values[1:]):
            if node not in allowed_vehicles:
                raise ValueError(f"line {line}: the file has no node {node:g}")
            allowed_vehicles[node].append(vehicle)
    skills = {
        vehicles: skill
        for skill, vehicles in enumerate(dict.fromkeys(map(tuple, allowed_vehicles.values())))
    }
    vehicle_skills: list[set[int]] = [set() for _ in rows]
    for vehicles, skill in skills.items():
        for vehicle in vehicles:
            vehicle_skills[vehicle].add(skill)
    return [{skills[tuple(vehicles)]} for vehicles in allowed_vehicles.values()], vehicle_skills


def _make_vehicles(columns: dict[str, Any], count: int) -> list[Vehicle]:
    """Return `count` vehicles from `columns`, each of which is a scalar or [count]."""
    if not any(map(np.ndim, columns.values())):
        return [Vehicle(**columns)] * count
    rows = zip(*(np.broadcast_to(values, count) for values in columns.values()), strict=True)
    vehicles = []
    for number, row in enumerate(rows, 1):
        with checks.prefix_errors(f"row {number} of the vehicle sections"):
            vehicles.append(Vehicle(**dict(zip(columns, row, strict=True))))
    return vehicles


def _parse_values(
    entries: dict[str, Entry], keyword: str, row_ids: NDArray[np.int64]
) -> Floats | float | None:
    """Return the section of `keyword` if the file has one, else its scalar."""
    values = _parse_section(entries, f"{keyword}_SECTION", row_ids)
    return _parse_scalar(entries, keyword) if values is None else values


def _parse_scalar(entries: dict[str, Entry], keyword: str) -> float | None:
    if (entry := entries.get(keyword)) is None:
        return None
    values = tsplib.parse_line(entry.line, entry.value)
    if len(values) != 1:
        raise ValueError(
            f"line {entry.line}: {keyword} must be one number, got {quote_text(entry.value)}"
        )
    return values[0]


def _parse_section(
    entries: dict[str, Entry], keyword: str, row_ids: NDArray[np.int64], value_count: int = 1
) -> Floats | None:
    """Return a section's values in the order of `row_ids`."""
    if (section := entries.get(keyword)) is None:
        return None
    table = tsplib.parse_node_rows(section, value_count, f"{value_count} more")
    if not np.array_equal(np.sort(table[:, 0]), np.sort(row_ids)):
        raise _make_row_id_error(section, keyword, len(row_ids))
    table = table[np.argsort(table[:, 0])[np.argsort(np.argsort(row_ids))]]
    return table[:, 1] if value_count == 1 else table[:, 1:]


def _make_row_id_error(section: Entry, keyword: str, row_count: int) -> ValueError:
    return ValueError(f"line {section.line}: {keyword} must list each of {row_count} numbers once")
