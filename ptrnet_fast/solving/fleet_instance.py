"""The input and result types of `solve_vrp`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.base import arrays
from ptrnet_fast.solving import fleet_values
from ptrnet_fast.solving.fleet_values import MAX_AMOUNT, MAX_LOAD_DIMENSIONS, Load, Skills
from ptrnet_fast.solving.instance import Floats, Instance
from ptrnet_fast.solving.matrices import validate_matrix
from ptrnet_fast.solving.validation import validate_index, validate_integer, validate_number
from ptrnet_fast.solving.vehicle import Vehicle

MAX_STOPS = 100_000
"""The maximum number of nodes besides the depot, and of vehicles."""

_AMOUNT_NOUNS = {
    "demands": "demand",
    "pickups": "pickup",
    "service_times": "service time",
    "priorities": "priority",
}


class Shipment(NamedTuple):
    """A load that one vehicle carries from node `pickup` to node `delivery`."""

    pickup: int
    delivery: int
    amount: Load


@dataclass(frozen=True, eq=False, kw_only=True)
class FleetInstance(Instance):
    """An `Instance` with vehicles and constraints. None means no such constraint.

    Arrays have an entry for each node, depots included. They are validated and stored as float64.
    A scalar applies to every node that is not a depot.

    Attributes:
        depot: the start and end node of a counted fleet; by default 0. With a list of `Vehicle`,
            it is the first vehicle's start.
        vehicles: a count; None for unlimited, or for one per entry of `capacity`; or a sequence
            of `Vehicle`, which is stored as a tuple.
        capacity: a scalar or [vehicles], for one load dimension. It applies to each vehicle that
            has no capacity of its own.
        demands: [N] or [N, D], loaded at the start of the route. A depot's are ignored.
        pickups: [N] or [N, D], carried to the end of the route. A depot's are ignored.
        shipments: (pickup node, delivery node, amount) for each shipment.
        time_windows: the earliest and latest start of service, as [N, 2] or with a list of windows
            per node. Several windows are stored as [N, W, 2], padded by repeating the last. A
            depot's window bounds departure and return.
        service_times: [N]. A depot's entry is spent at the start of each route from it.
        skills: for each node, the set of skills that its vehicle must have.
        priorities: [N]. The plan maximises their sum over the served nodes.
        durations: [N, N] travel times, validated as `distances` is.
        speed: distance per unit of time, if `durations` is None.
        max_duration: the longest time from departure to finish, for every vehicle.
        depots: int64, the sorted start and end nodes of all vehicles. It is computed, not passed.
        load_shape: () if all loads and capacities are scalars, else (D,). It is computed too.
    """

    depot: Any = None
    vehicles: Any = None
    capacity: Any = None
    demands: Any = None
    pickups: Any = None
    shipments: Any = None
    time_windows: Any = None
    service_times: Any = None
    skills: Any = None
    priorities: Any = None
    durations: Any = None
    speed: float | None = None
    max_duration: float | None = None
    depots: NDArray[np.int64] = field(init=False, repr=False)
    load_shape: tuple[int, ...] = field(init=False, repr=False)

    # For each field that was passed as a scalar: the array that it became, and the scalar. A copy
    # with other depots broadcasts the scalar again, so a former depot does not keep its zero.
    _broadcasts: dict[str, tuple[Floats, float]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        symmetric = self.symmetric  # the argument, before it is replaced by the computed value
        super().__post_init__()
        if len(self) > MAX_STOPS + 1:
            raise ValueError(f"{len(self) - 1:,} stops exceed the limit of {MAX_STOPS:,}")
        fields = vars(self)
        fields["vehicles"], fields["capacity"] = _validate_fleet(self.vehicles, self.capacity)
        fields["depot"], fields["depots"] = self._validate_depots()
        if self.speed is not None:
            fields["speed"] = _validate_speed(self.speed)
        if self.max_duration is not None:
            fields["max_duration"] = fleet_values.validate_amount(
                self.max_duration, "max_duration", allow_infinity=True
            )
        self._normalise_amounts()
        if self.shipments is not None:
            fields["shipments"] = self._validate_shipments()
        if self.time_windows is not None:
            fields["time_windows"] = self._validate_windows()
        if self.skills is not None:
            fields["skills"] = self._validate_skills()
        if self.durations is not None:
            self._check_shape(self.durations, "durations", (len(self), len(self)))
            fields["durations"] = validate_matrix(self.durations, "durations", symmetric)[0]
        fields["load_shape"] = self._infer_load_shape()

    def check_single_route(self) -> None:
        """Raise if one route through all nodes would ignore a constraint of this instance."""
        names = "capacity", "shipments", "time_windows", "max_duration"
        constraints = [name for name in names if getattr(self, name) is not None]
        if self.vehicles not in (None, 1):
            constraints.insert(0, "vehicles")
        if constraints:
            raise ValueError(
                f"a single tour would ignore {', '.join(constraints)} of this FleetInstance; use "
                "solve_vrp, or pass its points or distances to ignore them"
            )

    def get_listed_vehicles(self) -> tuple[Vehicle, ...]:
        """Return `vehicles` if it is a sequence of `Vehicle`, else an empty tuple."""
        return self.vehicles if isinstance(self.vehicles, tuple) else ()

    def format_stop(self, stop: int) -> str:
        """Return the label of node `stop` in error messages."""
        return f"stop {stop}" if self.names is None else f"stop {self.names[stop]!r}"

    def format_vehicle(self, index: int) -> str:
        """Return the label of vehicle `index` in error messages."""
        vehicles = self.get_listed_vehicles()
        name = vehicles[index].name if index < len(vehicles) else None
        return f"vehicle {index}" if name is None else f"vehicle {index} ({name!r})"

    def _validate_depots(self) -> tuple[int, NDArray[np.int64]]:
        node_count = len(self)
        depot = validate_index(0 if self.depot is None else self.depot, "depot", node_count)
        if not (vehicles := self.get_listed_vehicles()):
            return depot, np.array([depot], np.int64)
        for index, vehicle in enumerate(vehicles):
            if not (0 <= vehicle.start < node_count and 0 <= (vehicle.end or 0) < node_count):
                label = self.format_vehicle(index)
                validate_index(vehicle.start, f"start of {label}", node_count)
                validate_index(vehicle.end, f"end of {label}", node_count)
        starts = {vehicle.start for vehicle in vehicles}
        if self.depot is not None and depot not in starts:
            raise ValueError(
                f"depot is {depot}, but no vehicle starts there; with a list of Vehicle, set "
                "each one's start and end instead"
            )
        ends = {vehicle.end for vehicle in vehicles if vehicle.end is not None}
        return vehicles[0].start, np.array(sorted(starts | ends), np.int64)

    def _normalise_amounts(self) -> None:
        fields = vars(self)
        broadcasts = {}
        for name in _AMOUNT_NOUNS:
            if (values := fields[name]) is None:
                continue
            if name in self._broadcasts and self._broadcasts[name][0] is values:
                values = self._broadcasts[name][1]
            if arrays.get_shape(values):
                fields[name] = self._validate_amounts(values, name)
                continue
            scalar = fleet_values.validate_amount(values, name)
            fields[name] = np.full(len(self), scalar)
            fields[name][self.depots] = 0
            fields[name].flags.writeable = False
            broadcasts[name] = fields[name], scalar
        fields["_broadcasts"] = broadcasts

    def _validate_amounts(self, values: Any, name: str) -> Floats:
        shape = arrays.get_shape(values)
        if name in ("demands", "pickups") and len(shape) == 2 and shape[0] == len(self):
            if not 1 <= shape[1] <= MAX_LOAD_DIMENSIONS:
                raise ValueError(
                    f"{name} must have 1 to {MAX_LOAD_DIMENSIONS} load dimensions, got {shape[1]:,}"
                )
        else:
            self._check_shape(values, name, (len(self),))
        amounts = fleet_values.convert_to_floats(values, name, math.nan, self.format_stop)
        if not (is_valid := (amounts >= 0) & (amounts <= MAX_AMOUNT)).all():
            index = np.unravel_index(is_valid.argmin(), shape)
            raise ValueError(
                f"{self.format_stop(int(index[0]))} has a {_AMOUNT_NOUNS[name]} of "
                f"{amounts[index]:g}; {name} must be finite and >= 0"
            )
        return amounts

    def _validate_shipments(self) -> tuple[Shipment, ...]:
        rows = self.shipments
        if arrays.is_tensor(rows):
            rows = arrays.as_array(rows, "shipments")
        if not isinstance(rows, Iterable):
            raise ValueError(f"shipments must be a list of (pickup, delivery, amount), got {rows}")
        # Each row takes two unused nodes or raises, so the loop is bounded by the node count.
        owners = dict.fromkeys(self.depots.tolist(), -1)
        node_count = len(self)
        shipments = []
        for index, row in enumerate(rows):
            shipments.append(shipment := _validate_shipment(row, index, node_count))
            for node in shipment[:2]:
                if node in owners:
                    raise self._make_reused_node_error(index, node, owners[node])
                owners[node] = index
        return tuple(shipments)

    def _make_reused_node_error(self, index: int, node: int, owner: int) -> ValueError:
        role = "a vehicle's start or end" if owner < 0 else f"already in shipments[{owner}]"
        return ValueError(
            f"shipments[{index}] has {self.format_stop(node)}, which is {role}; add a separate "
            "node at the same location"
        )

    def _validate_windows(self) -> Floats:
        windows = fleet_values.validate_node_windows(self.time_windows, len(self), self.format_stop)
        if windows.ndim == 3:
            has_several = (windows[self.depots, 0] != windows[self.depots, -1]).any(1)
            if has_several.any():
                depot = int(self.depots[has_several.argmax()])
                raise ValueError(
                    f"time_windows has several windows for {self.format_stop(depot)}, but a "
                    "vehicle's start or end takes one"
                )
        return windows

    def _validate_skills(self) -> tuple[Skills, ...]:
        rows = self.skills
        if not isinstance(rows, list | tuple) and getattr(rows, "ndim", 0) != 1:
            raise ValueError(f"skills must be a list with a set for each node, got {rows!r:.40}")
        self._check_entry_count(rows, "skills")
        return tuple(
            fleet_values.validate_skills(row, f"skills of {self.format_stop(node)}")
            for node, row in enumerate(rows)
        )

    def _infer_load_shape(self) -> tuple[int, ...]:
        """Return the shape of one load, after checking that all have the same dimension count."""
        # For each shape, the first parameter that has it.
        labels: dict[tuple[int, ...], str] = {}
        for name in "demands", "pickups":
            if (values := getattr(self, name)) is not None:
                labels.setdefault(values.shape[1:], name)
        for index, (_, _, amount) in enumerate(self.shipments or ()):
            if (shape := _get_load_shape(amount)) not in labels:
                labels[shape] = f"the amount of shipments[{index}]"
        for index, vehicle in enumerate(self.get_listed_vehicles()):
            if vehicle.capacity is None:
                continue
            if (shape := _get_load_shape(vehicle.capacity)) not in labels:
                labels[shape] = f"the capacity of {self.format_vehicle(index)}"
        if self.capacity is not None:
            labels.setdefault((), "capacity, unlike Vehicle.capacity,")
        load_shape = max(labels, default=())
        for shape, label in labels.items():
            if math.prod(shape) != math.prod(load_shape):
                raise ValueError(
                    f"{labels[load_shape]} has {load_shape[0]} load dimensions, but {label} has "
                    f"{math.prod(shape)}"
                )
        return load_shape

    def _check_shape(self, values: Any, name: str, shape: tuple[int, ...]) -> None:
        if arrays.get_shape(values) != shape:
            raise ValueError(
                f"{name} must be of shape {list(shape)}, with the depot's entry, "
                f"got {list(arrays.get_shape(values))}"
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """A feasible route for each vehicle. Every list and array is in vehicle order.

    Attributes:
        routes: int64 stops in visiting order, without the start and end nodes. An idle vehicle
            has an empty route.
        length: the total distance.
        lengths: float64 [vehicles], the distance of each route.
        costs: float64 [vehicles]: `fixed_cost` plus `distance_cost` times the length; 0 if idle.
        loads: float64 [vehicles] or [vehicles, D], the peak load of each route.
        arrivals: for each route, float64 times at which service starts, after any wait.
        breaks: for each route, the float64 start time of each of its vehicle's breaks.
        departures: float64 [vehicles], when each route starts.
        finishes: float64 [vehicles], when each reaches its end node or, if it is open, completes
            its last service.
        unserved: the reason for each stop that is on no route.
        undelivered: after re-planning with `now`, the vehicle that carries the demand of each
            unserved stop whose demand is already on board.
        starts: int64 [vehicles], the start node of each route.
        ends: int64 [vehicles], the end node of each route, or -1 if it is open.
        depot: the instance's `depot`.
        metric: the metric of the lengths.
        closed: the `closed` argument of `solve_vrp`.
    """

    routes: list[NDArray[np.int64]]
    length: float
    lengths: Floats
    loads: Floats
    arrivals: list[Floats]
    departures: Floats
    finishes: Floats
    unserved: dict[int, str]
    depot: int
    metric: str
    closed: bool
    costs: Any = None
    breaks: Any = None
    starts: Any = None
    ends: Any = None
    undelivered: dict[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Give the fields that are None the values of a counted fleet."""
        fields = vars(self)
        vehicle_count = len(self.routes)
        if self.costs is None:
            fields["costs"] = self.lengths
        if self.breaks is None:
            fields["breaks"] = [np.empty(0)] * vehicle_count
        if self.starts is None:
            fields["starts"] = np.full(vehicle_count, self.depot, np.int64)
        if self.ends is None:
            fields["ends"] = np.full(vehicle_count, self.depot if self.closed else -1, np.int64)

    @property
    def cost(self) -> float:
        """The total of `costs`."""
        return float(self.costs.sum())

    @property
    def makespan(self) -> float:
        """When the last used vehicle finishes. If all are idle, the earliest start of any."""
        finishes = self.finishes.tolist()
        used = (time for time, route in zip(finishes, self.routes, strict=True) if len(route))
        return float(max(used, default=min(finishes, default=0.0)))


def _get_load_shape(load: Load) -> tuple[int, ...]:
    return (len(load),) if isinstance(load, tuple) else ()


def _validate_speed(value: Any) -> float:
    if not 1 / MAX_AMOUNT < (speed := validate_number(value, "speed")) < MAX_AMOUNT:
        raise ValueError(f"speed must be positive and finite, got {speed:g}")
    return speed


def _validate_shipment(row: Any, index: int, node_count: int) -> Shipment:
    try:
        pickup, delivery, amount = row.tolist() if isinstance(row, np.ndarray) else row
    except (TypeError, ValueError):
        raise ValueError(
            f"shipments[{index}] must be (pickup, delivery, amount), got {row!r:.40}"
        ) from None
    # Valid Python numbers skip the general checks, which would take a third of a 2 ms re-plan.
    if not (type(pickup) is int and 0 <= pickup < node_count):
        pickup = validate_index(pickup, f"the pickup of shipments[{index}]", node_count)
    if not (type(delivery) is int and 0 <= delivery < node_count):
        delivery = validate_index(delivery, f"the delivery of shipments[{index}]", node_count)
    if type(amount) in (int, float) and 0 <= amount <= MAX_AMOUNT:
        amount = float(amount)
    else:
        amount = fleet_values.validate_load(amount, f"the amount of shipments[{index}]")
    return tuple.__new__(Shipment, (pickup, delivery, amount))


def is_vehicle_list(vehicles: Any) -> bool:
    """Return whether the `vehicles` argument is a sequence, as opposed to a count or None."""
    return isinstance(vehicles, list | tuple)


def _validate_fleet(vehicles: Any, capacity: Any) -> tuple[Any, float | Floats | None]:
    """Return the normalised `vehicles` and `capacity`."""
    count = None
    if isinstance(vehicles, Vehicle):
        vehicles = [vehicles]
    if is_vehicle_list(vehicles):
        count = validate_vehicle_count(len(vehicles))
        vehicles = tuple(vehicles)
        for index, vehicle in enumerate(vehicles):
            if not isinstance(vehicle, Vehicle):
                raise ValueError(f"vehicles[{index}] must be a Vehicle, got {vehicle!r:.40}")
        if capacity is not None and all(vehicle.capacity is not None for vehicle in vehicles):
            raise ValueError(
                f"capacity={capacity!r:.40} would be ignored, since every vehicle has its own"
            )
    elif vehicles is not None:
        count = vehicles = validate_vehicle_count(validate_integer(vehicles, "vehicles"))
    if capacity is None:
        return vehicles, None
    if not (shape := arrays.get_shape(capacity)):
        return vehicles, fleet_values.validate_amount(capacity, "capacity", allow_infinity=True)
    if len(shape) > 1:
        raise ValueError(
            f"capacity must be a scalar or of shape [vehicles], got {list(shape)}; for several "
            "load dimensions, use Vehicle.capacity"
        )
    if count not in (None, validate_vehicle_count(shape[0])):
        raise ValueError(f"vehicles is {count}, but capacity has {shape[0]} entries")
    capacity = fleet_values.convert_to_floats(capacity, "capacity", math.inf, "vehicle {}".format)
    if not (is_valid := capacity >= 0).all():
        index = int(is_valid.argmin())
        raise ValueError(f"capacity of vehicle {index} must be >= 0, got {capacity[index]:g}")
    return vehicles or shape[0], capacity


def validate_vehicle_count(count: int) -> int:
    if not 1 <= count <= MAX_STOPS:
        raise ValueError(f"vehicles must be from 1 to {MAX_STOPS:,}, got {count}")
    return count
