"""Argument handling of `solve_vrp`: batches, overrides of an instance, `initial` and `now`."""

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import Any

from ptrnet_fast.base import arrays, checks
from ptrnet_fast.solving import batching
from ptrnet_fast.solving.fleet_instance import (
    FleetInstance,
    Plan,
    is_vehicle_list,
    validate_vehicle_count,
)
from ptrnet_fast.solving.fleet_values import MAX_AMOUNT
from ptrnet_fast.solving.instance import Instance
from ptrnet_fast.solving.matrices import validate_matrix
from ptrnet_fast.solving.validation import validate_integer, validate_number
from ptrnet_fast.solving.vehicle import Vehicle

# In a batch, a value with more axes than these has an entry for each instance.
_SHARED_AXES = {
    "capacity": 1,
    "demands": 1,
    "durations": 2,
    "initial": 2,
    "pickups": 1,
    "priorities": 1,
    "service_times": 1,
    "time_windows": 2,
}


def is_per_instance(name: str, value: Any) -> bool:
    """Return whether, in a batch, the value of parameter `name` has an entry for each instance."""
    if isinstance(value, list | tuple) and value:
        if name == "vehicles":
            return not isinstance(value[0], Vehicle)
        if name == "shipments":
            shape = arrays.get_shape(value[0])
            return value[0] is None or len(shape) > 1 or shape == (0,)
        if name == "skills":
            rows = (row for row in value if isinstance(row, list | tuple))
            return any(_is_skill_set(item) for row in rows for item in row)
        if name == "initial" and any(isinstance(item, Plan) for item in value):
            return True
    if name == "shipments":
        return getattr(value, "ndim", 0) > 2
    return batching.get_depth(value) > _SHARED_AXES.get(name, 0)


def _is_skill_set(item: Any) -> bool:
    return item is None or (isinstance(item, Iterable) and not isinstance(item, str))


def make_fleet_instance(base: Instance | dict[str, Any], settings: dict[str, Any]) -> FleetInstance:
    """Return `base` as a `FleetInstance`, overridden by the `settings` that are not None."""
    changes = {name: value for name, value in settings.items() if value is not None}
    if not isinstance(base, Instance):
        return FleetInstance(**base | changes)
    base_type: type[Instance] = Instance
    if isinstance(base, FleetInstance):
        if not changes:
            return base
        base_type = FleetInstance
        changes |= _derive_fleet_changes(base, changes)
    if "symmetric" not in changes:
        # The matrices of `base` are complete, so only new durations can have an empty triangle.
        changes["symmetric"] = False
        if "durations" in changes:
            changes["durations"] = validate_matrix(changes["durations"], "durations")[0]
    values = {field.name: getattr(base, field.name) for field in fields(base_type) if field.init}
    return FleetInstance(**values | changes)


def _derive_fleet_changes(base: FleetInstance, changes: dict[str, Any]) -> dict[str, Any]:
    """Return the further changes that keep the fleet of `base` consistent with `changes`."""
    vehicles: Any = changes.get("vehicles")
    if isinstance(vehicles, Vehicle):
        vehicles = [vehicles]
    if is_vehicle_list(vehicles):
        derived = {"depot": changes.get("depot")}
        if all(getattr(vehicle, "capacity", None) is not None for vehicle in vehicles):
            derived["capacity"] = changes.get("capacity")
        return derived
    capacity_shape = arrays.get_shape(changes.get("capacity"))
    if not (listed := base.get_listed_vehicles()):
        return {"vehicles": vehicles} if capacity_shape else {}

    if vehicles is not None:
        listed = _resize_fleet(listed, validate_integer(vehicles, "vehicles"))
    elif capacity_shape:
        listed = _resize_fleet(listed, capacity_shape[0])
    if "capacity" in changes:
        listed = _replace_fields(listed, lambda _: {"capacity": None})
    if "depot" in changes:
        if len(base.depots) > 1:
            raise ValueError(
                f"depot={changes['depot']!r:.40} cannot replace the instance's "
                f"{len(base.depots)} depots; pass vehicles as a list of Vehicle"
            )
        depot = changes["depot"]
        listed = _replace_fields(
            listed, lambda vehicle: {"start": depot, "end": None if vehicle.end is None else depot}
        )
    return {"vehicles": listed}


def _resize_fleet(vehicles: tuple[Vehicle, ...], count: int) -> tuple[Vehicle, ...]:
    if count == len(vehicles):
        return vehicles
    if len(set(vehicles)) > 1:
        raise ValueError(
            f"a count of {count} vehicles cannot replace the instance's {len(vehicles)}, which "
            "differ; pass vehicles as a list of Vehicle"
        )
    return vehicles[:1] * validate_vehicle_count(count)


def _replace_fields(
    vehicles: tuple[Vehicle, ...], get_changes: Callable[[Vehicle], dict[str, Any]]
) -> tuple[Vehicle, ...]:
    copies = {vehicle: replace(vehicle, **get_changes(vehicle)) for vehicle in set(vehicles)}
    return tuple(copies[vehicle] for vehicle in vehicles)


def check_solvable(instance: FleetInstance, now: Any) -> None:
    """Raise if the search would ignore or misread a field of `instance`."""
    if instance.fixed_edges is not None and len(instance.fixed_edges):
        raise ValueError(f"solve_vrp does not support fixed_edges, got {len(instance.fixed_edges)}")
    loads = instance.demands, instance.pickups, instance.shipments
    if instance.capacity is not None and all(value is None for value in loads):
        raise ValueError(
            "capacity needs demands, pickups or shipments, which are all None; pass demands=1 to "
            "count stops"
        )
    if instance.metric == "haversine" and instance.durations is None and instance.speed is None:
        times = [instance.time_windows, instance.service_times, instance.max_duration, now]
        for vehicle in instance.get_listed_vehicles():
            times += [vehicle.time_window, vehicle.max_duration, vehicle.breaks or None]
        if any(value is not None for value in times):
            raise ValueError(
                "with metric='haversine', times need speed or durations; both are None"
            )


def validate_now(now: Any, initial: Any) -> float:
    if not abs(time := validate_number(now, "now")) <= MAX_AMOUNT:
        raise ValueError(f"now must be a finite time, got {time:g}")
    if not isinstance(initial, Plan):
        raise ValueError(
            f"now={time:g} needs the Plan in progress as initial, got {type(initial).__name__}"
        )
    return time


def validate_initial_routes(initial: Any, instance: FleetInstance) -> list[list[int]]:
    """Return the routes of `initial` without depots, truncated to the vehicle count."""
    if initial is None or (isinstance(initial, str) and initial == "auto"):
        return []
    if isinstance(initial, str) or not isinstance(initial, Plan | Iterable):
        raise ValueError(f"initial must be a Plan or its routes, got {initial!r:.40}")
    routes = []
    node_count = len(instance)
    depots = set(instance.depots.tolist())
    visited = set()
    for vehicle, route in enumerate(initial.routes if isinstance(initial, Plan) else initial):
        if batching.get_depth(route) != 1:
            raise ValueError(
                f"initial must be a Plan, or a list of stops for each vehicle, got {route!r:.40} "
                f"for vehicle {vehicle}"
            )
        if len(route) > node_count + 1:
            raise ValueError(
                f"initial[{vehicle}] has {len(route):,} stops, but the instance has {node_count:,}"
            )
        stops = checks.as_indices(route, f"initial[{vehicle}]").tolist()
        routes.append([stop for stop in stops if stop not in depots])
        for stop in routes[-1]:
            if not 0 <= stop < node_count:
                raise ValueError(
                    f"initial has stop {stop}, but the stops are 0 to {node_count - 1}"
                )
            if stop in visited:
                raise ValueError(f"initial visits {instance.format_stop(stop)} twice")
            visited.add(stop)
    return routes[: len(instance.get_listed_vehicles()) or instance.vehicles]
