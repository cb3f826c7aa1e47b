"""A solution or plan joined with its instance: the input of every writer and of the plot."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast._C import tsp
from ptrnet_fast.io.source import get_degrees, get_source
from ptrnet_fast.solving.fleet_instance import FleetInstance, Plan
from ptrnet_fast.solving.instance import SPHERICAL, Floats, Instance, Solution
from ptrnet_fast.solving.vrp import make_fleet_instance

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Route:
    """The route of one used vehicle, or a tour.

    Attributes:
        vehicle: its number, from 1.
        nodes: the start node, the stops and, if `has_end`, the end node.
        name: the vehicle's name, if it has one.
    """

    vehicle: int
    nodes: Indices
    length: float
    has_end: bool
    name: str | None = None

    @property
    def label(self) -> str:
        return self.name or f"vehicle {self.vehicle}"


class Break(NamedTuple):
    """A break before `route.nodes[position]`, or after the route if there is no such node."""

    position: int
    start: float
    duration: float


@dataclass(frozen=True)
class Schedule:
    """The state of a vehicle at each of its route's nodes.

    Attributes:
        times: the departure, the start of each service and, at an end node, the finish.
        loads: [nodes, D], on board on leaving each node. None if the instance has no loads.
        legs: [nodes - 1] distances.
    """

    times: Floats
    loads: Floats | None
    legs: Floats
    breaks: list[Break]


def check_mappable(instance: Instance) -> Floats:
    """Return the instance's latitudes and longitudes, or raise if it has none."""
    if (degrees := get_degrees(instance)) is None:
        raise ValueError(
            f"a map needs latitudes and longitudes, but the metric is {instance.metric}; "
            'pass metric="haversine" if the coordinates are degrees'
        )
    return degrees


def round_numbers(values: Floats) -> list[Any]:
    """Round to 13 significant digits of the largest value. Integers are returned as int."""
    largest = float(np.abs(values).max(initial=0))
    if not 1e-100 < largest < 1e15:
        return list(values.tolist() if largest else [0] * len(values))
    if not (values % 1).any():
        return list(values.astype(np.int64).tolist())
    return list(np.round(values, 12 - int(np.log10(largest))).tolist())


class Routes:
    """The used routes of `result`, which must be a solution of `instance`."""

    def __init__(self, instance: Instance, result: Solution | Plan) -> None:
        self.result = result
        self.metric = result.metric
        self.is_fleet = isinstance(result, Plan)
        # A solution from a matrix may be written with an instance that has only the coordinates.
        has_metric = result.metric in (instance.metric, "explicit")
        self.instance = instance if has_metric else replace(instance, metric=result.metric)
        if isinstance(result, Plan):
            self.depots = np.unique([result.depot, *result.starts, *result.ends[result.ends >= 0]])
            if self.fleet.get_listed_vehicles():  # with closed=False, no route has its end node
                self.depots = np.union1d(self.depots, self.fleet.depots)
            visited = np.concatenate([*result.routes, [*self.depots, *result.unserved]])
        else:
            visited = result.tour
        if not np.array_equal(np.sort(visited), np.arange(len(instance))):
            raise ValueError(
                f"solution must visit each of the instance's {len(instance)} stops once, "
                f"got {len(visited)} visits"
            )
        if isinstance(result, Plan):
            vehicles = [index for index, stops in enumerate(result.routes) if len(stops)]
            self.routes = [self.make_route(result, index) for index in vehicles]
        else:
            nodes = np.append(result.tour, result.tour[:1]) if result.closed else result.tour
            self.routes = [Route(1, nodes, result.length, result.closed)] if len(nodes) else []

    @cached_property
    def fleet(self) -> FleetInstance:
        """The instance of a plan, as a `FleetInstance`."""
        return make_fleet_instance(self.instance, {})

    @cached_property
    def dimension_count(self) -> int:
        """The number of load dimensions; 0 if the instance has no loads."""
        fleet = self.fleet
        has_loads = fleet.demands is not None or fleet.pickups is not None or fleet.shipments
        return int(np.prod(fleet.load_shape)) if has_loads else 0

    @property
    def distance_unit(self) -> str:
        """Either "km", "m" or "s", or empty if it is unknown."""
        return "km" if self.metric in SPHERICAL else get_source(self.instance).cost_unit

    @property
    def seconds_per_time_unit(self) -> int | None:
        source = get_source(self.instance)
        return 3600 if source.in_hours else None if source.seconds is None else 1

    @cached_property
    def has_times(self) -> bool:
        """Whether the plan's times are more than distances at the default speed of 1."""
        if not self.is_fleet:
            return False
        fleet = self.fleet
        values = fleet.time_windows, fleet.service_times, fleet.durations, fleet.speed
        vehicles = fleet.get_listed_vehicles()
        return (
            any(value is not None for value in values)
            or any(vehicle.time_window or vehicle.breaks for vehicle in vehicles)
            or self.seconds_per_time_unit is not None
        )

    def make_route(self, plan: Plan, vehicle_index: int) -> Route:
        end = plan.ends[vehicle_index : vehicle_index + 1]
        start = plan.starts[vehicle_index : vehicle_index + 1]
        nodes = np.concatenate([start, plan.routes[vehicle_index], end[end >= 0]])
        vehicles = self.fleet.get_listed_vehicles()
        name = vehicles[vehicle_index].name if vehicle_index < len(vehicles) else None
        return Route(
            vehicle_index + 1, nodes, plan.lengths.item(vehicle_index), end.item() >= 0, name
        )

    def get_map_points(self) -> Floats:
        """Return latitudes, and longitudes from -180 to 180."""
        degrees = check_mappable(self.instance).copy()
        is_outside = np.abs(degrees[:, 1]) > 180
        degrees[is_outside, 1] -= np.copysign(360, degrees[is_outside, 1])
        return degrees

    def get_capacity(self, route: Route) -> Floats:
        """Return the vehicle's capacity in each load dimension, with inf for no limit."""
        index = route.vehicle - 1
        vehicles = self.fleet.get_listed_vehicles()
        capacity = vehicles[index].capacity if index < len(vehicles) else None
        if capacity is None:
            capacity = self.fleet.capacity
            capacity = capacity[index] if np.ndim(capacity) else capacity
        return np.full(max(self.dimension_count, 1), np.inf if capacity is None else capacity)

    @cached_property
    def node_loads(self) -> tuple[Floats, Floats, Floats]:
        """[N, D] amounts: loaded at the start for a node, unloaded at it, and loaded at it."""
        fleet = self.fleet
        shape = len(fleet), self.dimension_count
        demands, loaded = (
            np.zeros(shape) + (0 if values is None else values.reshape(len(fleet), -1))
            for values in (fleet.demands, fleet.pickups)
        )
        demands[self.depots] = loaded[self.depots] = 0
        unloaded = demands.copy()
        for pickup, delivery, amount in fleet.shipments or ():
            loaded[pickup] += amount
            unloaded[delivery] += amount
        return demands, unloaded, loaded

    def compute_legs(self, route: Route) -> Floats:
        nodes = route.nodes
        result = self.result
        if isinstance(result, Solution) and len(result.legs) == len(nodes) - 1:
            return result.legs
        metric_type, data = self.instance.get_metric_arguments()
        if self.instance.distances is not None:
            return _select_arcs(data, nodes)
        points = data[nodes]
        pair = np.arange(2)
        return np.array(
            [
                tsp.compute_route_length(metric_type, points[index : index + 2], pair, False)
                for index in range(len(nodes) - 1)
            ]
        )

    def compute_travel_times(self, route: Route) -> Floats:
        fleet = self.fleet
        if fleet.durations is not None:
            return _select_arcs(fleet.durations, route.nodes)
        if fleet.speed is None and get_source(self.instance).in_hours:
            raise ValueError("travel times need the instance's speed; pass speed= to read_instance")
        return self.compute_legs(route) / (fleet.speed or 1)

    def make_schedule(self, route: Route) -> Schedule:
        plan = self.result
        assert isinstance(plan, Plan)
        index = route.vehicle - 1
        finish = [plan.finishes[index]] * route.has_end
        times = np.concatenate([[plan.departures[index]], plan.arrivals[index], finish])

        loads = None
        if self.dimension_count:
            demands, unloaded, loaded = self.node_loads
            undelivered = [stop for stop, each in plan.undelivered.items() if each == index]
            initial_load = demands[[*route.nodes, *undelivered]].sum(0)
            loads = initial_load + np.cumsum(loaded[route.nodes] - unloaded[route.nodes], axis=0)
            loads[loads < 1e-12 * loads.max(0)] = 0  # rounding error of the cumulative sum

        vehicles = self.fleet.get_listed_vehicles()
        durations = [each[2] for each in vehicles[index].breaks] if index < len(vehicles) else []
        breaks = []
        for start, duration in zip(plan.breaks[index].tolist(), durations, strict=False):
            # The midpoint is clear of the rounding error at either end of the break.
            position = int(np.searchsorted(times, start + duration / 2))
            breaks.append(Break(position, start, duration))
        return Schedule(times, loads, self.compute_legs(route), breaks)


def _select_arcs(matrix: Floats, nodes: Indices) -> Floats:
    """Return the entries along `nodes`. The diagonal counts as 0."""
    return np.where(nodes[:-1] == nodes[1:], 0.0, matrix[nodes[:-1], nodes[1:]])
