"""The route table: a row for each visit, as written to CSV, workbooks, GeoJSON and GPX."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptrnet_fast.io.numbers import parse_plain_numbers
from ptrnet_fast.io.routes import Route, Routes, round_numbers
from ptrnet_fast.io.source import get_degrees, get_source
from ptrnet_fast.io.tables.route_table import get_computed_columns
from ptrnet_fast.io.times import format_time
from ptrnet_fast.solving.fleet_instance import FleetInstance, Plan
from ptrnet_fast.solving.instance import Floats, Instance, Solution

Table = dict[str, list[Any]]
"""The cells of each column, by column name: text, numbers, or None for a blank."""

Row = dict[str, Any]


def make_table(routes: Routes, is_batch: bool = False) -> Table:
    """Return each visit's position, then its stop's columns, then its times, loads and leg."""
    if isinstance(routes.result, Plan):
        leading, trailing = _make_plan_columns(routes, routes.result)
    else:
        leading, trailing = _make_tour_columns(routes, routes.result)
    if routes.metric not in ("euclidean", "haversine"):  # these follow from the column names
        trailing["metric"] = [routes.metric] * len(leading["index"])
    order = np.array(leading["index"], np.int64)
    for name, cells in make_stop_columns(routes, is_batch).items():
        array = cells if isinstance(cells, np.ndarray) else np.array(cells, object)
        leading[name] = array[order].tolist()
    return leading | trailing


def get_dimension_names(prefix: str, dimension_count: int) -> list[str]:
    """Return `prefix`, `prefix_2`, `prefix_3` and so on."""
    return [prefix, *(f"{prefix}_{number}" for number in range(2, dimension_count + 1))]


def _make_tour_columns(routes: Routes, solution: Solution) -> tuple[Table, Table]:
    tour = solution.tour
    leading: Table = {"stop": list(range(1, len(tour) + 1)), "index": tour.tolist()}
    legs = routes.compute_legs(routes.routes[0]) if len(tour) else np.empty(0)
    trailing = _make_distance_columns(legs, len(tour))
    if (edges := routes.instance.fixed_edges) is not None:
        fixed_arcs = set(map(tuple, edges.tolist()))
        if routes.instance.symmetric:
            fixed_arcs |= {(head, tail) for tail, head in fixed_arcs}
        arcs = zip(tour.tolist(), np.roll(tour, -1).tolist(), strict=True)
        trailing["fixed"] = ["yes" if arc in fixed_arcs else None for arc in arcs]
    return leading, trailing


def _make_plan_columns(routes: Routes, plan: Plan) -> tuple[Table, Table]:
    """Each route starts with its start node as stop 0. Idle vehicles and unserved stops follow."""
    rows = [row for route in routes.routes for row in _make_route_rows(routes, plan, route)]
    rows += _make_idle_rows(routes, plan)
    rows += [{"index": stop, "unserved": reason} for stop, reason in plan.unserved.items()]

    def make_columns(required: Sequence[str], names: Sequence[str]) -> Table:
        columns = {name: [row.get(name) for row in rows] for name in names}
        return {
            name: cells
            for name, cells in columns.items()
            if name in required or any(cell is not None for cell in cells)
        }

    loads = get_dimension_names("load", routes.dimension_count)
    capacities = get_dimension_names("capacity", routes.dimension_count)
    leading_names = "vehicle", "stop", "index"
    trailing = make_columns(
        ("arrival", "load", "leg", "running_distance"),
        (
            *("arrival", *loads, *capacities, "leg", "running_distance"),
            *("vehicle_name", "finish", "breaks", "unserved"),
        ),
    )
    if (vehicles := routes.fleet.vehicles) is not None:
        trailing["fleet"] = ["listed" if isinstance(vehicles, tuple) else vehicles] * len(rows)
    return make_columns(leading_names, leading_names), trailing


def _make_route_rows(routes: Routes, plan: Plan, route: Route) -> list[Row]:
    """The return to the start node has no row: it is the last stop's leg, and `finish`."""
    schedule = routes.make_schedule(route)
    index = route.vehicle - 1
    nodes = route.nodes.tolist()
    row_count = len(nodes) - (route.has_end and nodes[0] == nodes[-1])
    columns: Table = {
        "stop": [*range(len(nodes) - route.has_end), "end"],
        "index": nodes,
        "arrival": _format_times(routes, schedule.times),
        **_make_distance_columns(schedule.legs, row_count),
    }
    if schedule.loads is None:  # the loads were not part of the instance
        columns["load"] = [round_numbers(plan.loads[index].ravel())[0]] + [None] * row_count
    else:
        names = get_dimension_names("load", routes.dimension_count)
        columns |= zip(names, map(round_numbers, schedule.loads.T), strict=True)
    vehicle_cells = _make_vehicle_cells(routes, route)
    rows = [
        vehicle_cells | {name: cells[row] for name, cells in columns.items()}
        for row in range(row_count)
    ]
    (rows[0]["finish"],) = _format_times(routes, plan.finishes[index : index + 1])
    rows[0]["breaks"] = ";".join(map(str, _format_times(routes, plan.breaks[index]))) or None
    return rows


def _make_vehicle_cells(routes: Routes, route: Route) -> Row:
    names = get_dimension_names("capacity", routes.dimension_count)
    capacities = zip(names, routes.get_capacity(route).tolist(), strict=True)
    cells = {name: capacity for name, capacity in capacities if capacity < np.inf}
    return {"vehicle": route.vehicle, "vehicle_name": route.name, **cells}


def _make_idle_rows(routes: Routes, plan: Plan) -> list[Row]:
    """Return the rows that keep idle vehicles' depots and differing capacities in the table."""
    rows: list[Row] = []
    missing = set(routes.depots.tolist())
    missing -= {int(route.nodes[end]) for route in routes.routes for end in (0, -1)}
    capacity = routes.fleet.capacity
    is_mixed = len(np.unique(capacity)) > 1 if np.ndim(capacity) else False
    for index, start in enumerate(plan.starts.tolist()):
        if not len(plan.routes[index]) and (is_mixed or start in missing):
            cells = _make_vehicle_cells(routes, routes.make_route(plan, index))
            (departure,) = _format_times(routes, plan.departures[index : index + 1])
            rows.append(cells | {"stop": 0, "index": start, "arrival": departure})
            missing.discard(start)
    return rows + [
        {"stop": 0 if depot == plan.depot else "end", "index": depot} for depot in sorted(missing)
    ]


def _format_times(routes: Routes, times: Floats) -> list[Any]:
    source = get_source(routes.instance)
    if source.in_hours:
        return [format_time(time, source.time_origin) for time in times.tolist()]
    return round_numbers(times)


def _make_distance_columns(legs: Floats, row_count: int) -> Table:
    """Return the leg from each stop to the next, and the cumulative distance on arrival."""
    cumulative = np.append(0.0, np.cumsum(legs))
    return {
        "leg": [*round_numbers(legs), None][:row_count],
        "running_distance": round_numbers(cumulative[:row_count]),
    }


def make_stop_columns(routes: Routes, is_batch: bool = False) -> dict[str, Any]:
    """Return the name and coordinate columns, then the input's columns, in node order.

    An input column that equals a name or coordinate column replaces it. One whose name is
    reserved gets the suffix " (input)".
    """
    instance = routes.instance
    standard: dict[str, Any] = {"name": instance.names} if instance.names else {}
    if (degrees := get_degrees(instance)) is not None:
        standard |= zip(("lat", "lon"), degrees.T, strict=True)
    elif instance.points is not None:
        standard |= zip("xyz", instance.points.T, strict=False)

    input_columns = [each for each in get_source(instance).columns if len(each[1]) == len(instance)]
    columns = dict(standard)
    reserved = get_computed_columns(is_batch, routes.is_fleet)
    reserved |= {"name", "z"} if "x" in standard else {"name"}
    for name, cells in input_columns or _make_constraint_columns(instance).items():
        if name in standard and _has_equal_values(cells, standard[name]):
            del standard[name]
        else:
            while name in columns or name in reserved:
                name += " (input)"
        columns[name] = cells
    return columns


def _has_equal_values(cells: Sequence[str], values: Any) -> bool:
    if isinstance(values, tuple):
        return tuple(map(str.strip, cells)) == values
    numbers = parse_plain_numbers(cells)
    return numbers is not None and np.array_equal(numbers, values)


def _make_constraint_columns(instance: Instance) -> dict[str, list[str]]:
    """Return the constraints of an instance that was not read from a table, as table columns."""
    if not isinstance(instance, FleetInstance):
        return {}
    source = get_source(instance)

    def format_number(value: float) -> str:
        return repr(value).removesuffix(".0") if np.isfinite(value) else ""

    def format_time_cell(value: float) -> str:
        return (
            format_time(value) if source.in_hours and np.isfinite(value) else format_number(value)
        )

    columns = {}
    for prefix, field in ("demand", instance.demands), ("pickup", instance.pickups):
        if field is not None or instance.shipments:
            loads = np.zeros((len(instance), *(instance.load_shape or (1,))))
            loads += 0 if field is None else field.reshape(len(instance), -1)
            for pickup, delivery, amount in instance.shipments or ():
                loads[pickup if prefix == "pickup" else delivery] += amount
            names = get_dimension_names(prefix, loads.shape[1])
            for name, values in zip(names, loads.T.tolist(), strict=True):
                columns[name] = list(map(format_number, values))
    if instance.shipments:
        columns["shipment"] = [""] * len(instance)
        for number, (pickup, delivery, _) in enumerate(instance.shipments, 1):
            columns["shipment"][pickup] = columns["shipment"][delivery] = str(number)
    if (windows := instance.time_windows) is not None and windows.ndim == 2:
        columns["earliest"] = list(map(format_time_cell, windows[:, 0].tolist()))
        columns["latest"] = list(map(format_time_cell, windows[:, 1].tolist()))
    elif windows is not None:
        columns["window"] = [
            "; ".join(dict.fromkeys("-".join(map(format_time_cell, each)) for each in node_windows))
            for node_windows in windows.tolist()
        ]
    if instance.service_times is not None:
        columns["service"] = list(map(format_time_cell, instance.service_times.tolist()))
    if instance.priorities is not None:
        columns["priority"] = list(map(format_number, instance.priorities.tolist()))
    if instance.skills is not None:
        columns["skills"] = [";".join(sorted(map(str, skills))) for skills in instance.skills]
    return columns
