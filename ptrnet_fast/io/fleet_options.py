"""Application of the command's fleet options to an instance that was read from a file."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ptrnet_fast.io.source import FileFleetInstance, attach_source, get_source
from ptrnet_fast.solving.fleet_instance import FleetInstance
from ptrnet_fast.solving.instance import Instance
from ptrnet_fast.solving.vehicle import Vehicle
from ptrnet_fast.solving.vrp import make_fleet_instance

Capacity = tuple[float, ...]
"""One number for each load dimension."""


def apply_fleet_options(
    instance: Instance,
    vehicle_count: int | None,
    capacities: Sequence[Capacity],
    max_duration: float | None,
    depot: int | None,
) -> FileFleetInstance:
    """Return `instance` as a fleet problem with these settings, so that output files record them.

    `capacities` is empty, or has one entry for all vehicles or one for each.
    """
    source = get_source(instance)
    if error_message := source.get_fleet_error(bool(capacities), not depot):
        raise ValueError(error_message)
    fleet = make_fleet_instance(instance, {"max_duration": max_duration, "depot": depot})
    vehicles = fleet.get_listed_vehicles()
    if vehicles and vehicle_count is not None:
        raise ValueError(
            f"vehicles={vehicle_count} conflicts with the vehicles or the depots that the file "
            "lists; list each vehicle in a table instead"
        )
    overrides: dict[str, Any] = {"vehicles": vehicle_count}
    if capacities:
        overrides |= _make_capacity_overrides(fleet, vehicle_count, capacities)
    fleet = make_fleet_instance(fleet, overrides)
    instance.validate_fleet(fleet)
    return attach_source(fleet, source)


def _make_capacity_overrides(
    fleet: FleetInstance, vehicle_count: int | None, capacities: Sequence[Capacity]
) -> dict[str, Any]:
    if fleet.demands is None and fleet.pickups is None and not fleet.shipments:
        raise ValueError(
            "capacity= needs demands, but the file has no demand column; "
            "give one the role demand in column_map="
        )
    vehicles = fleet.get_listed_vehicles()
    if any(vehicle.capacity is not None for vehicle in vehicles):
        raise ValueError("capacity= conflicts with the capacities of the vehicles that are listed")
    (dimension_count,) = fleet.load_shape or (1,)
    for capacity in capacities:
        if len(capacity) != dimension_count:
            raise ValueError(
                f"capacity= needs {dimension_count} number(s) for each vehicle, one per load "
                f"column and joined as in 1200/8, got {'/'.join(map('{:g}'.format, capacity))}"
            )
    if dimension_count == 1:
        values = [capacity for (capacity,) in capacities]
        overrides: dict[str, Any] = {"capacity": values if len(values) > 1 else values[0]}
        return overrides | ({"vehicles": vehicles} if vehicles else {})

    # `FleetInstance.capacity` has one dimension, so several need a list of vehicles.
    if not vehicles:
        count = len(capacities) if len(capacities) > 1 else fleet.vehicles or len(fleet)
        count = count if vehicle_count is None else min(vehicle_count, len(fleet))
        vehicles = (Vehicle(fleet.depot, fleet.depot),) * count
    if len(capacities) not in (1, len(vehicles)):
        raise ValueError(f"capacity= has {len(capacities)} entries for {len(vehicles)} vehicles")
    pairs = list(zip(vehicles, itertools.cycle(capacities), strict=False))
    distinct = {pair: replace(pair[0], capacity=pair[1]) for pair in set(pairs)}
    return {"vehicles": [distinct[pair] for pair in pairs]}
