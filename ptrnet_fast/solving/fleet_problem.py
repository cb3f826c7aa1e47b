"""Conversion of a `FleetInstance` to the native `ProblemData`, and of a `Result` to a `Plan`."""

import math
from dataclasses import dataclass
from itertools import groupby, repeat
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast._C import vrp
from ptrnet_fast.base import checks
from ptrnet_fast.solving.fleet_instance import FleetInstance, Plan
from ptrnet_fast.solving.instance import Floats
from ptrnet_fast.solving.vehicle import Vehicle, check_breaks_fit

Fields: TypeAlias = dict[str, Any]
"""The keyword arguments of a native `VehicleType` or `ProblemData`, or of a `Plan`."""

OBJECTIVES = {name.lower(): value for name, value in vrp.Objective.__members__.items()}

REASONS = {
    vrp.UnservedReason.SKILLS: "no vehicle has its skills",
    vrp.UnservedReason.DEPARTED: "every suitable vehicle has departed",
    vrp.UnservedReason.CAPACITY: "too heavy for any vehicle",
    vrp.UnservedReason.NO_PATH: "unreachable: no road leads there and back",
    vrp.UnservedReason.TIME_WINDOW: "unreachable in its time window",
    vrp.UnservedReason.VEHICLE_WINDOW: "unreachable within the depot's time window",
    vrp.UnservedReason.MAX_DURATION: "unreachable within max_duration",
    vrp.UnservedReason.MAX_DISTANCE: "unreachable within max_distance",
    vrp.UnservedReason.BREAKS: "unreachable with the vehicle's breaks",
    vrp.UnservedReason.FLEET_FULL: "no room in the fleet",
}
_SHIFT_REASON = "unreachable within the vehicle's time_window"

_DEFAULT_VEHICLE = Vehicle()


@dataclass
class FleetProblem:
    """The arguments of `ProblemData`, in a form that re-planning can reduce.

    Attributes:
        instance: the validated input.
        closed: the `closed` argument of `solve_vrp`.
        vehicle_types: the arguments of each `VehicleType`. A run of equal vehicles has one entry.
        fields: the other arguments of `ProblemData`.
    """

    instance: FleetInstance
    closed: bool
    vehicle_types: list[Fields]
    fields: Fields

    def make_native(self) -> vrp.ProblemData:
        vehicles = [vrp.VehicleType(**fields) for fields in self.vehicle_types]
        return vrp.ProblemData(instance=self.instance, vehicles=vehicles, **self.fields)

    def make_plan(self, result: vrp.Result) -> Plan:
        """Convert the `result` of solving `make_native()`."""
        return self.assemble_plan(self.read_result(result))

    def read_result(self, result: vrp.Result) -> Fields:
        """Return the fields of `Plan` that `result` holds, with `loads` as [vehicles, D]."""
        reasons = REASONS
        if result.unserved and any(v.time_window for v in self.instance.get_listed_vehicles()):
            reasons = REASONS | {vrp.UnservedReason.VEHICLE_WINDOW: _SHIFT_REASON}
        loads = result.loads
        if loads.shape[1] < math.prod(self.instance.load_shape):  # capacities without loads
            loads = np.zeros((len(loads), *self.instance.load_shape))
        return {
            "routes": result.routes,
            "arrivals": result.arrivals,
            "breaks": result.breaks,
            "lengths": result.lengths,
            "costs": result.costs,
            "loads": loads,
            "departures": result.departures,
            "finishes": result.finishes,
            "unserved": {stop: reasons[reason] for stop, reason in result.unserved},
        }

    def assemble_plan(self, fields: Fields) -> Plan:
        """Complete the `fields` that `read_result` returns."""
        instance = self.instance
        if not instance.load_shape:
            fields["loads"] = fields["loads"][:, 0]
        if vehicles := instance.get_listed_vehicles():
            ends = [v.end if self.closed and v.end is not None else -1 for v in vehicles]
            fields["starts"] = np.array([vehicle.start for vehicle in vehicles], np.int64)
            fields["ends"] = np.array(ends, np.int64)
        return Plan(
            **fields,
            length=float(fields["lengths"].sum()),
            depot=instance.depot,
            metric=instance.metric,
            closed=self.closed,
        )


def make_problem(
    instance: FleetInstance, closed: bool, objective: str, initial_routes: list[list[int]]
) -> FleetProblem:
    is_client = np.ones(len(instance), bool)
    is_client[instance.depots] = False
    fields = {
        "clients": is_client.nonzero()[0],
        "objective": OBJECTIVES[objective],
        "initial_routes": initial_routes,
        "lists_idle_vehicles": instance.vehicles is not None,
    }
    for name in "durations", "speed", "service_times", "priorities":
        if (value := getattr(instance, name)) is not None:
            fields[name] = value
    for name in "demands", "pickups":
        if (loads := getattr(instance, name)) is not None:
            fields[name] = loads.reshape(len(instance), -1)
    if instance.shipments:
        pickups, deliveries, amounts = zip(*instance.shipments, strict=True)
        fields["shipments"] = np.array([pickups, deliveries], np.int64).T
        fields["shipment_amounts"] = _stack_loads(amounts, instance.load_shape)
    if instance.time_windows is not None:
        fields["windows"], fields["window_offsets"] = _merge_windows(instance.time_windows)
    skill_indices: dict[str | int, int] = {}
    if instance.skills is not None:
        requirements = [
            (node, skill_indices.setdefault(skill, len(skill_indices)))
            for node, skills in enumerate(instance.skills)
            for skill in sorted(skills, key=repr)  # a set's order differs between processes
        ]
        fields["skills"] = np.array(requirements, np.int64).reshape(-1, 2)
    vehicle_types = _make_vehicle_types(instance, closed, skill_indices)
    if instance.vehicles is None:
        vehicle_types[0]["count"] = len(instance) + len(initial_routes)
    return FleetProblem(instance, closed, vehicle_types, fields)


def _stack_loads(loads: tuple[Any, ...], load_shape: tuple[int, ...]) -> Floats:
    """Return scalars or tuples as [len(loads), D]."""
    if load_shape == (1,):  # scalars and 1-tuples may be mixed
        loads = tuple(load[0] if isinstance(load, tuple) else load for load in loads)
    return np.array(loads, np.float64).reshape(len(loads), -1)


def _merge_windows(windows: Floats) -> tuple[Floats, NDArray[np.int64] | None]:
    """Return each node's disjoint windows in CSR form, with no offsets if each node has one."""
    if windows.ndim == 2:
        return windows, None
    earliest = windows[..., 0]
    latest = np.maximum.accumulate(windows[..., 1], axis=1)
    is_first = np.ones(earliest.shape, bool)
    is_first[:, 1:] = earliest[:, 1:] > latest[:, :-1]
    is_last = np.roll(is_first, -1, axis=1)
    offsets = np.concatenate([[0], is_first.sum(1).cumsum()])
    return np.column_stack([earliest[is_first], latest[is_last]]), offsets


def _make_vehicle_types(
    instance: FleetInstance, closed: bool, skill_indices: dict[str | int, int]
) -> list[Fields]:
    """Return the arguments of a `VehicleType` for each run of equal vehicles."""
    capacity = instance.capacity
    capacities = capacity.tolist() if isinstance(capacity, np.ndarray) else None
    if not (vehicles := instance.get_listed_vehicles()):
        fields = _describe_vehicle(instance, None, None if capacities else capacity, closed, {})
        if capacities is None:
            return [fields | {"count": instance.vehicles}]
        runs = groupby(capacities)
        return [fields | {"capacity": (value,), "count": len(list(run))} for value, run in runs]

    vehicle_types: list[Fields] = []
    previous = None
    for index, pair in enumerate(zip(vehicles, capacities or repeat(capacity), strict=False)):
        if pair != previous:
            vehicle_types.append(_describe_vehicle(instance, *pair, closed, skill_indices))
            _check_schedule(instance, index, vehicle_types[-1])
        vehicle_types[-1]["count"] += 1
        previous = pair
    return vehicle_types


def _describe_vehicle(
    instance: FleetInstance,
    vehicle: Vehicle | None,
    default_capacity: float | None,
    closed: bool,
    skill_indices: dict[str | int, int],
) -> Fields:
    """Return the arguments of `VehicleType`, with the limits of its depots folded in.

    `vehicle` is None in a counted fleet. The result has a count of 0.
    """
    start = instance.depot if vehicle is None else vehicle.start
    end = instance.depot if vehicle is None else vehicle.end
    vehicle = vehicle or _DEFAULT_VEHICLE
    if not closed:
        end = None
    earliest_start, latest_start = _get_depot_window(instance, start)
    shift_start, shift_end = vehicle.time_window or (-math.inf, math.inf)
    earliest_start = max(earliest_start, shift_start)
    latest_finish = min(_get_depot_window(instance, end)[1], shift_end)
    if earliest_start == -math.inf:
        earliest_start = min(0.0, latest_start, latest_finish)
    capacity = default_capacity if vehicle.capacity is None else vehicle.capacity
    if not isinstance(capacity, tuple):
        capacity = () if capacity is None else (capacity,)
    has_loads = instance.shipments or instance.demands is not None or instance.pickups is not None
    service_times = instance.service_times
    return {
        "count": 0,
        "start": start,
        "end": end,
        "capacity": capacity if has_loads else (),
        "earliest_start": earliest_start,
        "latest_start": latest_start,
        "latest_finish": latest_finish,
        "max_duration": min(_get_limit(vehicle.max_duration), _get_limit(instance.max_duration)),
        "max_distance": _get_limit(vehicle.max_distance),
        "start_service": 0.0 if service_times is None else service_times.item(start),
        "fixed_cost": vehicle.fixed_cost,
        "distance_cost": vehicle.distance_cost,
        "skills": sorted(skill_indices[key] for key in vehicle.skills if key in skill_indices),
        "breaks": vehicle.breaks,
    }


def _get_limit(limit: float | None) -> float:
    return math.inf if limit is None else limit


def _get_depot_window(instance: FleetInstance, depot: int | None) -> tuple[float, float]:
    if depot is None or instance.time_windows is None:
        return -math.inf, math.inf
    window = instance.time_windows[depot]
    return window.item(0), window.item(1)


def _check_schedule(instance: FleetInstance, index: int, fields: Fields) -> None:
    """Raise if the windows of vehicle `index` and its depots leave it no time to work."""
    earliest_start = fields["earliest_start"]
    if earliest_start > (latest := min(fields["latest_start"], fields["latest_finish"])):
        raise ValueError(
            f"{instance.format_vehicle(index)} cannot depart before {earliest_start:g}, but its "
            f"time_window or the time_windows of its start or end close at {latest:g}"
        )
    if fields["breaks"]:
        with checks.prefix_errors(instance.format_vehicle(index)):
            check_breaks_fit(fields["breaks"], earliest_start, math.inf)
