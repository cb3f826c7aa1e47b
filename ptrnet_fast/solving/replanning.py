"""Re-planning with `now`, by reduction to a problem without a history.

Each route of the plan in progress is split into a fixed prefix and a remainder. The native search
sees a departed vehicle as one that starts at the last node of its prefix, with its load on board.
The prefixes are then joined with the routes that the search returns.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate, repeat

import numpy as np

from ptrnet_fast._C import tsp, vrp
from ptrnet_fast.solving.fleet_instance import Plan
from ptrnet_fast.solving.fleet_problem import REASONS, Fields, FleetProblem
from ptrnet_fast.solving.fleet_values import Skills

_RELATIVE_TOLERANCE = 1e-12  # for comparisons with sums that are recomputed in another order


@dataclass
class _Prefix:
    """The fixed part of a departed vehicle's route.

    Attributes:
        stops: the stops whose service has begun, and the next one.
        arrivals: the start of each of their services.
        break_starts: the start of each break that has begun or precedes the last of `stops`.
        length: the distance from the vehicle's start to the last of `stops`.
        finish: when the last of those services ends.
        peak_load: [D], the greatest load up to then.
        is_complete: whether the vehicle can take no further stop. `break_starts`, `length` and
            `finish` then cover its whole route.
    """

    stops: list[int]
    arrivals: list[float]
    break_starts: list[float]
    length: float
    finish: float
    peak_load: list[float]
    is_complete: bool = False


class Replanner:
    """Reduces a `FleetProblem` to what remains of the plan `previous` at time `now`.

    It has the interface of `FleetProblem`: `make_native`, then `make_plan` on the result.
    """

    def __init__(self, problem: FleetProblem, previous: Plan, now: float) -> None:
        self._problem = problem
        self._instance = problem.instance
        self._previous = previous
        self._now = now
        self._vehicles = _split_vehicle_types(problem, len(previous.routes))
        self._prefixes: dict[int, _Prefix] = {}
        self._past_breaks: dict[int, list[float]] = {}  # of the vehicles that have not departed
        self._carriers: dict[int, int] = {}  # node -> the vehicle that has its demand on board
        self._active_vehicles: list[int] = []  # the index in `_vehicles` of each native type
        self._open_deliveries: dict[int, int] = {}  # delivery node -> its shipment, if picked up
        self._excluded_stops: set[int] = set()  # jobs whose demand is on a complete route

        # Python lists of shape [D][N], since NumPy calls on short routes would dominate a re-plan.
        fields = problem.fields
        zeros = np.zeros((len(self._instance), math.prod(self._instance.load_shape)))
        demands = fields.get("demands", zeros)
        load_changes = fields.get("pickups", zeros) - demands
        if self._instance.shipments:
            load_changes[fields["shipments"][:, 0]] += fields["shipment_amounts"]
            load_changes[fields["shipments"][:, 1]] -= fields["shipment_amounts"]
        self._demands = demands
        self._demand_columns: list[list[float]] = demands.T.tolist()
        self._load_change_columns: list[list[float]] = load_changes.T.tolist()
        self._undelivered: dict[int, list[int]] = {}
        for stop, vehicle in previous.undelivered.items():
            self._undelivered.setdefault(vehicle, []).append(stop)

    def make_native(self) -> vrp.ProblemData:
        routes = self._problem.fields["initial_routes"]
        departed = self._find_departed_vehicles()
        vehicle_types = []
        initial_routes = []
        for vehicle in range(len(self._vehicles)):
            route = routes[vehicle] if vehicle < len(routes) else []
            if vehicle in departed:
                self._prefixes[vehicle] = prefix = self._make_prefix(vehicle, route)
                fields = self._describe_departed_vehicle(vehicle, prefix)
                route = route[len(prefix.stops) :]
                if prefix.is_complete:
                    continue
            else:
                fields = self._describe_waiting_vehicle(vehicle)
            self._active_vehicles.append(vehicle)
            vehicle_types.append(fields)
            initial_routes.append(route)
        changes = self._remove_fixed_stops()
        changes["initial_routes"] = initial_routes
        changes["lists_idle_vehicles"] = True
        changes["objective_floor"] = self._compute_objective_floor()
        fields = self._problem.fields | changes
        return FleetProblem(
            self._instance, self._problem.closed, vehicle_types, fields
        ).make_native()

    def _find_departed_vehicles(self) -> set[int]:
        previous = self._previous
        departed = set()
        for vehicle, departure in enumerate(previous.departures.tolist()):
            if departure > self._now or len(previous.routes[vehicle]) == 0:
                continue
            if vehicle >= len(self._vehicles):
                raise ValueError(
                    f"vehicle {vehicle} of initial departed at {departure:g}, before "
                    f"now={self._now:g}, but vehicles has only {len(self._vehicles)}"
                )
            if (start := self._vehicles[vehicle]["start"]) != previous.starts.item(vehicle):
                raise self._make_error(
                    vehicle, f"departed from node {previous.starts[vehicle]}, not from {start}"
                )
            departed.add(vehicle)
        return departed

    def _make_error(self, vehicle: int, conflict: str) -> ValueError:
        label = self._instance.format_vehicle(vehicle)
        return ValueError(f"at now={self._now:g}, {label} of initial {conflict}")

    def _make_prefix(self, vehicle: int, route: list[int]) -> _Prefix:
        arrivals = self._previous.arrivals[vehicle].tolist()
        if len(route) != len(arrivals):
            raise self._make_error(vehicle, "has a stop that is now a vehicle's start or end")
        begun_count = bisect_right(arrivals, self._now)
        stops = route[: begun_count + 1]
        del arrivals[len(stops) :]
        break_starts = self._select_fixed_breaks(vehicle, arrivals[-1])
        if begun_count < len(stops):
            arrivals[-1] = self._reschedule_next_stop(vehicle, stops, arrivals, break_starts)

        cargo = route + self._undelivered.get(vehicle, [])
        for demands in self._demand_columns:
            self._carriers |= {stop: vehicle for stop in cargo[len(stops) :] if demands[stop]}
        peak_load = self._compute_peak_load(vehicle, stops, cargo)
        length = self._measure_path(vehicle, [self._vehicles[vehicle]["start"], *stops])
        finish = arrivals[-1] + self._get_service_time(stops[-1])
        return _Prefix(stops, arrivals, break_starts, length, finish, peak_load)

    def _compute_peak_load(self, vehicle: int, stops: list[int], cargo: list[int]) -> list[float]:
        """Return the greatest load along `stops`, after loading the demands of `cargo`."""
        peak_load = []
        for demands, changes, capacity in zip(
            self._demand_columns,
            self._load_change_columns,
            self._vehicles[vehicle]["capacity"] or repeat(math.inf),
            strict=False,
        ):
            initial_load = sum([demands[stop] for stop in cargo])
            load = max(accumulate([changes[stop] for stop in stops], initial=initial_load))
            if load > capacity * (1 + _RELATIVE_TOLERANCE):
                conflict = f"carries {load:g}, more than its capacity of {capacity:g}"
                raise self._make_error(vehicle, conflict)
            peak_load.append(min(load, capacity))
        return peak_load

    def _select_fixed_breaks(self, vehicle: int, last_arrival: float) -> list[float]:
        """Return the starts of the breaks that began by `now` or precede `last_arrival`."""
        starts: list[float] = []
        if not (breaks := self._vehicles[vehicle]["breaks"]):
            return starts
        for start, (earliest, latest, duration) in zip(
            self._previous.breaks[vehicle].tolist(), breaks, strict=False
        ):
            # A break's midpoint is clear of the rounding error at either of its ends.
            if start > self._now and start + duration / 2 > last_arrival:
                break
            if not earliest <= start <= latest:
                raise self._make_error(
                    vehicle, f"has a break at {start:g}, outside ({earliest:g}, {latest:g})"
                )
            starts.append(start)
        return starts

    def _reschedule_next_stop(
        self, vehicle: int, stops: list[int], arrivals: list[float], break_starts: list[float]
    ) -> float:
        """Return the planned start of the last of `stops`, delayed if the instance requires it."""
        instance = self._instance
        stop = stops[-1]
        origin = stops[-2] if len(stops) > 1 else self._vehicles[vehicle]["start"]
        origin_time = arrivals[-2] if len(stops) > 1 else self._previous.departures.item(vehicle)
        origin_time += self._get_service_time(origin)
        if instance.durations is None:
            travel_time = self._measure_path(vehicle, [origin, stop]) / (instance.speed or 1)
        else:
            travel_time = instance.durations.item(origin, stop)
        earliest = origin_time + travel_time
        breaks = self._vehicles[vehicle]["breaks"]
        for start, (_, _, duration) in zip(break_starts, breaks, strict=False):
            if start + duration / 2 > origin_time:
                earliest += duration
        arrival = arrivals[-1]
        if earliest - arrival > _RELATIVE_TOLERANCE * (abs(arrival) + abs(origin_time)):
            arrival = earliest

        if instance.skills and (skills := instance.skills[stop]):
            vehicles = instance.get_listed_vehicles()
            if not (vehicles and skills <= vehicles[vehicle].skills):
                conflict = f"lacks the skills of its next stop, {instance.format_stop(stop)}"
                raise self._make_error(vehicle, conflict)
        windows = [[-math.inf, math.inf]]
        if instance.time_windows is not None:
            windows = instance.time_windows[stop].reshape(-1, 2).tolist()
        for opening, closing in windows:
            if arrival <= closing and arrival < math.inf:
                return float(max(arrival, opening))
        raise self._make_error(
            vehicle,
            f"reaches its next stop, {instance.format_stop(stop)}, at {arrival:g}, which is "
            "outside its time_windows",
        )

    def _describe_departed_vehicle(self, vehicle: int, prefix: _Prefix) -> Fields:
        """Return its `VehicleType` arguments, and complete `prefix` if it can take no more."""
        fields = self._vehicles[vehicle]
        ready_time = self._find_ready_time(vehicle, prefix.break_starts, prefix.finish)
        departure = self._previous.departures.item(vehicle)
        latest_finish = min(fields["latest_finish"], departure + fields["max_duration"])
        # A route cannot pass through its end node, so a vehicle that is heading there is done.
        is_returning = fields["end"] is not None and self._now > prefix.finish
        is_off_duty = fields["end"] is None and ready_time > latest_finish
        has_stops_left = len(prefix.stops) < len(self._previous.routes[vehicle])
        if (is_returning or is_off_duty) and not has_stops_left:
            prefix.is_complete = True
            prefix.break_starts = self._previous.breaks[vehicle].tolist()
            if is_returning:
                prefix.length += self._measure_path(vehicle, [prefix.stops[-1], fields["end"]])
                prefix.finish = self._previous.finishes.item(vehicle)
        if (pickups := self._problem.fields.get("pickups")) is not None:
            fields = fields | {"initial_load": pickups.take(prefix.stops, 0).sum(0).tolist()}
        return fields | {
            "start": prefix.stops[-1],
            "is_started": True,
            "earliest_start": ready_time,
            "latest_start": math.inf,
            "latest_finish": latest_finish,
            "max_duration": math.inf,
            "start_service": 0.0,
            "breaks": fields["breaks"][len(prefix.break_starts) :],
            "initial_distance": prefix.length,
        }

    def _describe_waiting_vehicle(self, vehicle: int) -> Fields:
        """Return the `VehicleType` arguments of a vehicle that has not departed.

        A break that had to begin before `now` counts as taken at the depot.
        """
        fields = self._vehicles[vehicle]
        starts: list[float] = []
        if breaks := fields["breaks"]:
            if vehicle < len(self._previous.routes):
                starts = self._select_fixed_breaks(vehicle, -math.inf)
            past_count = max(
                (i for i, row in enumerate(breaks, 1) if row[1] < self._now), default=0
            )
            for earliest, _, _ in breaks[len(starts) : past_count]:
                previous_end = starts[-1] + breaks[len(starts) - 1][2] if starts else -math.inf
                starts.append(max(earliest, previous_end, fields["earliest_start"]))
            self._past_breaks[vehicle] = starts
        ready_time = self._find_ready_time(vehicle, starts, fields["earliest_start"])
        return fields | {"earliest_start": ready_time, "breaks": breaks[len(starts) :]}

    def _find_ready_time(self, vehicle: int, break_starts: list[float], earliest: float) -> float:
        """Return the first time from `earliest` and `now` that follows the given breaks."""
        if break_starts:
            _, _, duration = self._vehicles[vehicle]["breaks"][len(break_starts) - 1]
            earliest = max(earliest, break_starts[-1] + duration)
        return max(earliest, self._now)

    def _remove_fixed_stops(self) -> Fields:
        """Return the changes to the clients, loads and shipments that the prefixes imply."""
        positions = {
            stop: (vehicle, position)
            for vehicle, prefix in self._prefixes.items()
            for position, stop in enumerate(prefix.stops)
        }
        native_indices = {vehicle: index for index, vehicle in enumerate(self._active_vehicles)}
        self._excluded_stops = {
            stop for stop, vehicle in self._carriers.items() if vehicle not in native_indices
        }
        changes = self._reduce_shipments(positions) if self._instance.shipments else {}
        locked_vehicles = np.full(len(self._instance), -1, np.int64)
        for stop, vehicle in self._carriers.items():
            locked_vehicles[stop] = native_indices.get(vehicle, -1)
        is_client = np.ones(len(self._instance), bool)
        is_client[[*self._instance.depots.tolist(), *positions, *self._excluded_stops]] = False
        return changes | {"clients": is_client.nonzero()[0], "locked_vehicles": locked_vehicles}

    def _reduce_shipments(self, positions: dict[int, tuple[int, int]]) -> Fields:
        """Drop the shipments that are picked up; those on board become demands.

        `positions` has the vehicle and the index in its route of each fixed stop.
        """
        remaining = []
        for index, (pickup, delivery, _) in enumerate(self._instance.shipments):
            if delivery in positions:
                vehicle, position = positions[delivery]
                if not (vehicle, 0) <= positions.get(pickup, (-1, 0)) < (vehicle, position):
                    conflict = f"has the delivery of shipments[{index}] without its pickup"
                    raise self._make_error(vehicle, conflict)
            elif pickup in positions:
                vehicle = positions[pickup][0]
                carrier = self._carriers.setdefault(delivery, vehicle)
                if carrier != vehicle or self._prefixes[vehicle].is_complete:
                    conflict = f"has the pickup of shipments[{index}] without its delivery"
                    raise self._make_error(vehicle, conflict)
                self._open_deliveries[delivery] = index
            elif pickup in self._excluded_stops or delivery in self._excluded_stops:
                self._excluded_stops |= {pickup, delivery}
            else:
                remaining.append(index)
        fields = self._problem.fields
        amounts = fields["shipment_amounts"]
        demands = self._demands.copy()
        demands[list(self._open_deliveries)] += amounts[list(self._open_deliveries.values())]
        return {
            "demands": demands,
            "shipments": fields["shipments"].take(remaining, 0),
            "shipment_amounts": amounts.take(remaining, 0),
        }

    def _compute_objective_floor(self) -> float:
        """Return the makespan or the longest distance of the routes that are complete."""
        is_makespan = self._problem.fields["objective"] == vrp.Objective.MAKESPAN
        values = (
            prefix.finish if is_makespan else prefix.length
            for prefix in self._prefixes.values()
            if prefix.is_complete
        )
        return max(values, default=-math.inf)

    def _get_service_time(self, node: int) -> float:
        service_times = self._instance.service_times
        return 0.0 if service_times is None else service_times.item(node)

    def _measure_path(self, vehicle: int, nodes: list[int]) -> float:
        """Return the distance along `nodes`, which belong to the fixed route of `vehicle`."""
        metric_type, data = self._instance.get_metric_arguments()
        if self._instance.distances is None:
            return tsp.compute_route_length(
                metric_type, data.take(nodes, 0), np.arange(len(nodes)), False
            )
        if (length := float(data[nodes[:-1], nodes[1:]].sum())) == math.inf:
            raise self._make_error(vehicle, "is committed to an arc that distances forbids")
        return length

    def make_plan(self, result: vrp.Result) -> Plan:
        """Join the prefixes with the `result` of solving `make_native()`."""
        fields = self._problem.read_result(result)
        fields["unserved"] = unserved = self._explain_unserved(fields["unserved"])
        fields["undelivered"] = {
            stop: vehicle for stop, vehicle in self._carriers.items() if stop in unserved
        }
        for stop, vehicle in fields["undelivered"].items():
            if stop in self._open_deliveries:
                shipment = f"shipments[{self._open_deliveries[stop]}]"
                conflict = f"cannot deliver {shipment}, which it has on board: {unserved[stop]}"
                raise self._make_error(vehicle, conflict)
        self._restore_vehicle_indices(fields)
        for vehicle, starts in self._past_breaks.items():
            if len(fields["routes"][vehicle]):
                fields["breaks"][vehicle] = np.concatenate([starts, fields["breaks"][vehicle]])
        for vehicle, prefix in self._prefixes.items():
            self._prepend_prefix(fields, vehicle, prefix)
        return self._problem.assemble_plan(fields)

    def _explain_unserved(self, unserved: dict[int, str]) -> dict[int, str]:
        """Add the reasons that involve the complete routes, which the search did not see."""
        departed = REASONS[vrp.UnservedReason.DEPARTED]
        vehicles = self._instance.get_listed_vehicles()
        skill_sets: set[Skills] = {
            vehicles[vehicle].skills if vehicles else frozenset()
            for vehicle, prefix in self._prefixes.items()
            if prefix.is_complete
        }
        for stop, reason in unserved.items():
            if reason == REASONS[vrp.UnservedReason.SKILLS] or not self._active_vehicles:
                required = self._instance.skills[stop] if self._instance.skills else frozenset()
                is_skilled = any(required <= skills for skills in skill_sets)
                unserved[stop] = departed if is_skilled else REASONS[vrp.UnservedReason.SKILLS]
        return dict(sorted((unserved | dict.fromkeys(self._excluded_stops, departed)).items()))

    def _restore_vehicle_indices(self, fields: Fields) -> None:
        """Insert an idle route for each complete one, and drop unused spare vehicles."""
        complete = [vehicle for vehicle, prefix in self._prefixes.items() if prefix.is_complete]
        rows = list(range(len(fields["routes"])))
        if self._instance.vehicles is None:
            known_count = len(self._previous.routes) - len(complete)
            rows[known_count:] = [row for row in rows[known_count:] if len(fields["routes"][row])]
        elif not complete:
            return
        for vehicle in complete:
            rows.insert(vehicle, -1)
        for name, dtype in ("routes", np.int64), ("arrivals", np.float64), ("breaks", np.float64):
            values = [*fields[name], np.empty(0, dtype)]
            fields[name] = [values[row] for row in rows]
        for name in "lengths", "costs", "loads", "departures", "finishes":
            idle_row = np.zeros((1, *fields[name].shape[1:]))
            fields[name] = np.concatenate([fields[name], idle_row])[rows]

    def _prepend_prefix(self, fields: Fields, vehicle: int, prefix: _Prefix) -> None:
        description = self._vehicles[vehicle]
        is_open = description["end"] is None
        if prefix.is_complete or (is_open and len(fields["routes"][vehicle]) == 0):
            fields["finishes"][vehicle] = prefix.finish
        fields["routes"][vehicle] = np.array(
            prefix.stops + fields["routes"][vehicle].tolist(), np.int64
        )
        fields["arrivals"][vehicle] = np.array(
            prefix.arrivals + fields["arrivals"][vehicle].tolist()
        )
        if description["breaks"]:
            breaks = prefix.break_starts, fields["breaks"][vehicle]
            fields["breaks"][vehicle] = np.concatenate(breaks)
        fields["departures"][vehicle] = self._previous.departures[vehicle]
        fields["lengths"][vehicle] = length = fields["lengths"].item(vehicle) + prefix.length
        fields["costs"][vehicle] = description["fixed_cost"] + description["distance_cost"] * length
        fields["loads"][vehicle] = list(
            map(max, fields["loads"][vehicle].tolist(), prefix.peak_load)
        )


def _split_vehicle_types(problem: FleetProblem, known_count: int) -> list[Fields]:
    """Return a type for each vehicle, but one for all spare vehicles of an unlimited fleet.

    Those follow the `known_count` vehicles of the previous plan.
    """
    if problem.instance.vehicles is None:
        (fields,) = problem.vehicle_types
        spare = fields | {"count": len(problem.instance)}
        return [fields | {"count": 1}] * known_count + [spare]
    vehicles = []
    for fields in problem.vehicle_types:
        vehicles += [fields | {"count": 1}] * fields["count"]
    return vehicles
