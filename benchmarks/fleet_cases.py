"""The instances of the fleet benchmarks: VRPLIB files, generated towns and a generated shop."""

import itertools
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import vrplib
from numpy.typing import NDArray

import ptrnet_fast as pf

Integers = NDArray[np.int64]
Routes = list[list[int]]  # in vehicle order, without the depots

TOWN_WIDTH = 24  # in intersections
TOWN_SIZES = (100, 5), (150, 15), (200, 8), (250, 20)  # stops and vehicles


@dataclass(frozen=True)
class Case:
    """An instance in integers, which the peers require. The depots are its first nodes.

    Attributes:
        demands: [N, D].
        vehicles: closed routes only. If `is_unlimited`, they are equal and are enough for the
            peers, which slow down with vehicles that they do not need.
    """

    name: str
    distances: Integers
    demands: Integers
    vehicles: tuple[pf.Vehicle, ...]
    service_times: Integers
    is_unlimited: bool = False
    durations: Integers | None = None
    windows: Integers | None = None
    shipments: tuple[tuple[int, int, int], ...] = ()
    skills: tuple[frozenset[int], ...] | None = None
    best_known: float | None = None

    @property
    def travel_times(self) -> Integers:
        return self.distances if self.durations is None else self.durations

    @property
    def depot_count(self) -> int:
        return 1 + max(max(vehicle.start, vehicle.end or 0) for vehicle in self.vehicles)

    def make_arguments(self) -> dict[str, Any]:
        """Return the arguments of `solve_vrp`."""
        fleet: dict[str, Any] = {"vehicles": self.vehicles}
        if self.is_unlimited:
            fleet = {"capacity": self.vehicles[0].capacity[0]}
        return fleet | {
            "distances": self.distances.astype(float),
            "durations": None if self.durations is None else self.durations.astype(float),
            "demands": self.demands,
            "shipments": self.shipments or None,
            "time_windows": self.windows,
            "service_times": self.service_times,
            "skills": self.skills,
        }

    def compute_cost(self, routes: Routes | None) -> float:
        """Return the cost of `routes`; infinity unless they are feasible and serve every stop."""
        clients = list(range(self.depot_count, len(self.demands)))
        if routes is None or sorted(itertools.chain(*routes)) != clients:
            return math.inf
        vehicles = self.vehicles[:1] * len(routes) if self.is_unlimited else self.vehicles
        if len(routes) > len(vehicles):
            return math.inf
        cost = 0.0
        for route, vehicle in zip(routes, vehicles, strict=False):
            if not route:
                continue
            if not (self._fits_load(route, vehicle) and self._fits_time(route, vehicle)):
                return math.inf
            if self.skills and not all(self.skills[stop] <= vehicle.skills for stop in route):
                return math.inf
            length = self.distances[[vehicle.start, *route], [*route, vehicle.end]].sum()
            cost += vehicle.fixed_cost + vehicle.distance_cost * float(length)
        return cost

    def _fits_load(self, route: list[int], vehicle: pf.Vehicle) -> bool:
        positions = {stop: position for position, stop in enumerate(route)}
        changes = -self.demands[route]
        for pickup, delivery, amount in self.shipments:
            if pickup in positions:
                if positions.get(delivery, -1) < positions[pickup]:
                    return False
                changes[positions[pickup]] += amount
                changes[positions[delivery]] -= amount
        peak = self.demands[route].sum(0) + changes.cumsum(0).max(0, initial=0)
        return bool((peak <= vehicle.capacity).all())

    def _fits_time(self, route: list[int], vehicle: pf.Vehicle) -> bool:
        """Check windows and `max_duration`. Breaks are not scheduled here."""
        if self.windows is None:
            return True
        departure, latest_finish = vehicle.time_window or self.windows[vehicle.start]
        time = departure
        waiting = 0
        slack = math.inf  # by how much the departure can be delayed
        for a, b in itertools.pairwise([vehicle.start, *route, vehicle.end]):
            arrival = time + self.service_times[a] + self.travel_times[a, b]
            time = max(arrival, self.windows[b, 0])
            if time > self.windows[b, 1]:
                return False
            waiting += time - arrival
            slack = min(slack, waiting + self.windows[b, 1] - time)
        duration = time - departure - min(waiting, slack)
        return time <= latest_finish and duration <= (vehicle.max_duration or math.inf)


def read_case(path: Path) -> Case:
    """Read a VRPLIB file, with arcs rounded as for the best known cost in its `.sol` file."""
    data = vrplib.read_instance(path)
    exact = data["edge_weight"]
    node_count = len(exact)
    best_known = vrplib.read_solution(path.with_suffix(".sol"))["cost"]
    if data["type"] in ("PDPTW", "MDVRPTW", "SDVRPTW"):
        scale = 1000
        distances = np.round(scale * exact)
    elif data["type"] == "HFVRP":  # the best known cost is unrounded, and in hundreds
        scale = 10  # VROOM's costs have 32 bits
        distances = np.round(scale * exact)
        best_known *= 100 * scale
    elif "time_window" in data:
        scale = 10
        distances = np.floor(scale * exact + 1e-6)
        best_known = round(scale * best_known)
    else:
        scale = 1
        distances = np.floor(exact + 0.5)

    shipments = ()
    if (table := data.get("pickup_and_delivery")) is not None:
        data |= {"time_window": table[:, 1:3], "service_time": table[:, 3]}
        rows = enumerate(table.tolist())
        shipments = tuple((node, row[5] - 1, scale * row[0]) for node, row in rows if row[5])
    demands = scale * data.get("demand", np.zeros(node_count, np.int64))
    service_times = scale * np.broadcast_to(data.get("service_time", 0), node_count)
    service_times[0] = 0
    vehicles, skills = _read_vehicles(data, scale)
    return Case(
        name=path.stem,
        distances=distances.astype(np.int64),
        demands=demands[:, None],
        vehicles=vehicles,
        service_times=service_times,
        is_unlimited="vehicles" not in data,
        windows=scale * data["time_window"] if "time_window" in data else None,
        shipments=shipments,
        skills=skills,
        best_known=best_known,
    )


def _read_vehicles(
    data: dict[str, Any], scale: int
) -> tuple[tuple[pf.Vehicle, ...], tuple[frozenset[int], ...] | None]:
    """Return the vehicles and the nodes' skills. A restricted client needs a skill of its own."""
    count = data.get("vehicles") or int(1.3 * data["demand"].sum() / data["capacity"]) + 3

    def get_column(key: str, default: int) -> list[int]:
        return np.broadcast_to(data.get(key, default), count).tolist()

    allowed = [{node - 1 for node in row} for row in data.get("vehicles_allowed_clients", [])]
    restricted = set.union(*allowed) - set.intersection(*allowed) if allowed else set()
    max_duration = data.get("vehicles_max_duration")
    vehicles = tuple(
        pf.Vehicle(
            start=depot - 1,
            end=depot - 1,
            capacity=(scale * capacity,),
            max_duration=max_duration and scale * max_duration,
            fixed_cost=scale * fixed_cost,
            distance_cost=distance_cost,
            skills=skills & restricted,
        )
        for depot, capacity, fixed_cost, distance_cost, skills in zip(
            get_column("vehicles_depot", 1),
            get_column("capacity", 0),
            get_column("vehicles_fixed_cost", 0),
            get_column("vehicles_unit_distance_cost", 1),
            allowed or [set()] * count,
            strict=True,
        )
    )
    skills = tuple(frozenset({node} & restricted) for node in range(data["dimension"]))
    return vehicles, skills if restricted else None


def make_town(stop_count: int, vehicle_count: int, has_windows: bool, seed: int) -> Case:
    """Generate stops on a grid of mostly one-way streets, for a fleet that is 99% full.

    With windows it is 95% full, and they surround the visits of a planted plan.
    """
    rng = np.random.default_rng([seed, stop_count])
    cells = rng.choice(TOWN_WIDTH**2, stop_count + 1, replace=False)
    metres, seconds = (
        _compute_shortest_paths(arcs)[np.ix_(cells, cells)] for arcs in _make_streets(rng)
    )
    demands = np.concatenate([[0], rng.integers(1, 30, stop_count)])
    capacity = math.ceil(demands.sum() / vehicle_count / (0.95 if has_windows else 0.99))
    service_times = np.zeros(stop_count + 1, np.int64)
    vehicles = (pf.Vehicle(capacity=(capacity,)),) * vehicle_count
    case = Case(f"town-{stop_count}", metres, demands[:, None], vehicles, service_times)
    if not has_windows:
        return case

    # Each vehicle of the planted plan takes a sector around the depot, in nearest-neighbour order.
    north, east = np.divmod(cells, TOWN_WIDTH)
    by_angle = 1 + np.argsort(np.arctan2(north - north[0], east - east[0])[1:])
    sectors = (demands[by_angle].cumsum() - 1) * vehicle_count // demands.sum()
    service_times[1:] = 120
    arrivals = np.zeros(stop_count + 1, np.int64)
    horizon = 0
    for vehicle in range(vehicle_count):
        current = 0
        unvisited = by_angle[sectors == vehicle].tolist()
        capacity = max(capacity, int(demands[unvisited].sum()))
        while unvisited:
            nearest = unvisited.pop(seconds[current, unvisited].argmin())
            arrivals[nearest] = (
                arrivals[current] + service_times[current] + seconds[current, nearest]
            )
            current = nearest
        horizon = max(horizon, arrivals[current] + service_times[current] + seconds[current, 0])
    earliest = np.maximum(arrivals - rng.integers(horizon // 3, size=stop_count + 1), 0)
    windows = np.column_stack([earliest, earliest + horizon // 3])
    windows[0] = 0, horizon
    vehicles = (pf.Vehicle(capacity=(capacity,)),) * vehicle_count
    return replace(case, durations=seconds, windows=windows, vehicles=vehicles)


def _make_streets(rng: np.random.Generator) -> tuple[Integers, Integers]:
    """Return metres and seconds between adjacent intersections. Main streets are two-way."""
    grid = np.arange(TOWN_WIDTH**2).reshape(TOWN_WIDTH, TOWN_WIDTH)
    metres, seconds = np.full((2, grid.size, grid.size), 10**8, np.int32)
    for index, street in itertools.chain(enumerate(grid), enumerate(grid.T)):
        is_main = index % 8 == 0 or index == TOWN_WIDTH - 1
        lengths = rng.integers(100, 400, TOWN_WIDTH - 1)
        directions = [(street[:-1], street[1:]), (street[1:], street[:-1])]
        for arcs in directions if is_main else [directions[rng.integers(2)]]:
            metres[arcs] = lengths
            seconds[arcs] = lengths // (14 if is_main else 7)
    return metres, seconds


def _compute_shortest_paths(arcs: Integers) -> Integers:
    np.fill_diagonal(arcs, 0)
    for via in range(len(arcs)):
        np.minimum(arcs, arcs[:, via, None] + arcs[via], out=arcs)
    return arcs.astype(np.int64)


def make_shop(order_count: int, seed: int) -> Case:
    """Generate a day of orders by weight and volume, with slots, for six vans with lunch breaks.

    Units are metres, seconds, kilograms and litres. The orders fill about 80% of the fleet.
    """
    hour = 3600
    rng = np.random.default_rng([seed, order_count])
    points = rng.normal(0, 5000, (order_count + 1, 2))
    distances = np.round(1.3 * np.linalg.norm(points[:, None] - points, axis=2)).astype(np.int64)
    demands = rng.integers([5, 50], [76, 551], (order_count + 1, 2)) * 120 // order_count
    earliest = hour * rng.choice([8, 10, 12, 14], order_count + 1)
    windows = np.column_stack([earliest, earliest + 3 * hour])
    windows[rng.random(order_count + 1) < 0.3] = 8 * hour, 17 * hour
    service_times = np.full(order_count + 1, 360)
    demands[0] = 0
    windows[0] = 7 * hour, 18 * hour
    service_times[0] = 0
    shift = {"time_window": (8 * hour, 17 * hour), "breaks": [(12 * hour, 13 * hour, hour // 2)]}
    small_van = pf.Vehicle(capacity=(800, 5500), fixed_cost=20_000, **shift)
    large_van = pf.Vehicle(capacity=(1400, 11_000), fixed_cost=35_000, **shift)
    vehicles = (small_van,) * 4 + (large_van,) * 2
    durations = distances * hour // 30_000
    return Case(
        f"shop-{seed}", distances, demands, vehicles, service_times, False, durations, windows
    )
