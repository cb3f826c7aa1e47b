"""A checker and a brute-force solver for fleet plans, which share no logic with the package."""

import bisect
import itertools
import math
from types import SimpleNamespace

import numpy as np

TOLERANCE = 1e-9
UNBOUNDED = (-math.inf, math.inf)


def is_close(actual, expected):
    return math.isclose(actual, expected, rel_tol=1e-9, abs_tol=TOLERANCE)


def parse_windows(row):
    """Return a node's entry of `time_windows` as a sorted list of windows."""
    if row is None:
        return [UNBOUNDED]
    return sorted(map(fill_window, row if np.ndim(row[0]) else [row]))


def fill_window(window):
    bounds = zip(UNBOUNDED if window is None else window, UNBOUNDED, strict=True)
    return tuple(float(default if bound is None else bound) for bound, default in bounds)


class PlanChecker:
    """The arguments of `solve_vrp`, with defaults filled in."""

    def __init__(self, points=None, distances=None, **options):
        self.options = options
        if distances is None:
            norm = {"manhattan": 1, "chebyshev": np.inf}.get(options.get("metric"), 2)
            points = np.asarray(points, float)
            distances = np.linalg.norm(points[:, None] - points, norm, axis=2)
        distances = np.asarray(distances, float)
        self.size = len(distances)
        durations = options.get("durations", distances / options.get("speed", 1))
        self.durations = np.asarray(durations, float).tolist()
        self.distances = np.where(np.isfinite(distances + durations), distances, np.inf).tolist()
        self.objective = options.get("objective", "distance")

        listed = options.get("vehicles") if isinstance(options.get("vehicles"), list) else None
        ends = [node for vehicle in listed or [] for node in (vehicle.start, vehicle.end)]
        self.depots = set(ends or [options.get("depot", 0)]) - {None}
        self.stops = [node for node in range(self.size) if node not in self.depots]
        self.service = self.get_node_values("service_times").tolist()
        self.priorities = self.get_node_values("priorities").tolist()
        self.windows = list(map(parse_windows, options.get("time_windows", [None] * self.size)))
        self.skills = [set(row or ()) for row in options.get("skills", [None] * self.size)]
        self.shipments = list(options.get("shipments", []))
        demands = self.get_node_values("demands").reshape(self.size, -1)
        pickups = self.get_node_values("pickups").reshape(self.size, -1)
        amounts = [np.ravel(amount) for _, _, amount in self.shipments]
        width = max(map(len, [demands[0], pickups[0], *amounts]))
        self.demands = np.broadcast_to(demands, (self.size, width))
        self.load_changes = pickups - self.demands
        for (pickup, delivery, _), amount in zip(self.shipments, amounts, strict=True):
            self.load_changes[pickup] += amount
            self.load_changes[delivery] -= amount

        capacity = options.get("capacity", math.inf)
        self.is_unlimited = "vehicles" not in options and not np.ndim(capacity)
        count = len(listed) if listed else options.get("vehicles", max(len(self.stops), 1))
        capacities = list(capacity) if np.ndim(capacity) else [capacity] * count
        count = len(capacities)
        keys = list(zip(listed or [None] * count, capacities, strict=True))
        descriptions = {key: self.describe_vehicle(*key) for key in set(keys)}
        self.vehicles = [descriptions[key] for key in keys]

    def get_node_values(self, name):
        values = np.asarray(self.options.get(name, 0), float)
        if values.ndim == 0:
            return np.array([0 if node in self.depots else values for node in range(self.size)])
        return values

    def describe_vehicle(self, vehicle, default_capacity):
        def get_field(name, default):
            value = getattr(vehicle, name, None)
            return default if value is None else value

        depot = self.options.get("depot", 0)
        start = get_field("start", depot)
        end = (vehicle.end if vehicle else depot) if self.options.get("closed", True) else None
        shift = fill_window(get_field("time_window", None))
        ((opening, latest_start),) = self.windows[start]
        earliest_start = max(opening, shift[0])
        return SimpleNamespace(
            key=(vehicle, default_capacity),
            start=start,
            end=end,
            capacity=np.asarray(get_field("capacity", default_capacity), float),
            earliest_start=0 if earliest_start == -math.inf else earliest_start,
            latest_start=latest_start,
            latest_finish=min(shift[1], math.inf if end is None else self.windows[end][0][1]),
            max_duration=min(
                get_field("max_duration", math.inf), self.options.get("max_duration", math.inf)
            ),
            max_distance=get_field("max_distance", math.inf),
            fixed_cost=get_field("fixed_cost", 0),
            distance_cost=get_field("distance_cost", 1),
            skills=set(get_field("skills", ())),
            breaks=sorted(get_field("breaks", ())),
        )

    def get_vehicle(self, index):
        return self.vehicles[0 if self.is_unlimited else index]

    def get_arcs(self, vehicle, route):
        end = [] if vehicle.end is None else [vehicle.end]
        return list(itertools.pairwise([vehicle.start, *route, *end])) if route else []

    def compute_length(self, vehicle, route):
        """Return the distance; infinity if either matrix forbids an arc."""
        return sum(self.distances[a][b] for a, b in self.get_arcs(vehicle, route))

    def compute_peak_load(self, route, undelivered=()):
        initial_load = self.demands[[*route, *undelivered]].sum(0)
        return initial_load + self.load_changes[list(route)].cumsum(0).max(0, initial=0)

    def has_ordered_shipments(self, route):
        positions = {stop: position for position, stop in enumerate(route)}
        return all(
            positions.get(pickup, math.inf) < positions.get(delivery, -1)
            for pickup, delivery, _ in self.shipments
            if pickup in positions or delivery in positions
        )

    def has_skills(self, vehicle, route):
        return all(self.skills[stop] <= vehicle.skills for stop in route)

    def check(self, plan):
        """Assert that `plan` is feasible, and that each of its fields is correct."""
        routes = [route.tolist() for route in plan.routes]
        assert all(route.dtype == np.int64 for route in plan.routes)
        assert sorted([*itertools.chain(*routes), *plan.unserved]) == self.stops
        assert self.is_unlimited or len(routes) == len(self.vehicles)
        assert set(plan.undelivered) <= set(plan.unserved)
        for index, route in enumerate(routes):
            self.check_route(plan, index, route)
            if route:
                self.check_schedule(plan, index, route)
        assert is_close(plan.length, plan.lengths.sum())
        assert is_close(plan.cost, plan.costs.sum())
        if self.options.get("now") is None:
            for stop, reason in plan.unserved.items():
                self.check_reason(stop, reason)
        else:
            self.check_replan(self.options["initial"], plan, self.options["now"])

    def check_route(self, plan, index, route):
        vehicle = self.get_vehicle(index)
        length = self.compute_length(vehicle, route)
        cost = vehicle.fixed_cost + vehicle.distance_cost * length if route else 0
        undelivered = [stop for stop, carrier in plan.undelivered.items() if carrier == index]
        load = self.compute_peak_load(route, undelivered)
        assert plan.starts[index] == vehicle.start
        assert plan.ends[index] == (-1 if vehicle.end is None else vehicle.end)
        assert length < math.inf and length <= vehicle.max_distance + TOLERANCE
        assert is_close(plan.lengths[index], length) and is_close(plan.costs[index], cost)
        assert np.abs(plan.loads[index] - load).max() <= TOLERANCE
        assert (plan.loads[index] <= vehicle.capacity).all()
        assert self.has_ordered_shipments(route) and self.has_skills(vehicle, route)
        assert len(plan.arrivals[index]) == len(route)
        assert len(plan.breaks[index]) == (len(vehicle.breaks) if route else 0)

    def check_schedule(self, plan, index, route):
        vehicle = self.get_vehicle(index)
        departure = plan.departures[index]
        finish = plan.finishes[index]
        assert vehicle.earliest_start <= departure <= vehicle.latest_start
        assert finish <= vehicle.latest_finish + TOLERANCE
        assert finish - departure <= vehicle.max_duration + TOLERANCE

        breaks = []
        previous_end = vehicle.earliest_start
        for start, (earliest, latest, duration) in zip(
            plan.breaks[index], vehicle.breaks, strict=True
        ):
            assert earliest <= start <= latest and start >= previous_end - TOLERANCE
            previous_end = start + duration
            breaks.append((start, previous_end))
        arrivals = plan.arrivals[index].tolist()
        nodes = [vehicle.start, *route]
        services = [
            (start, start + self.service[node])
            for node, start in zip(nodes, [departure, *arrivals], strict=True)
        ]
        if vehicle.end is None:
            assert is_close(finish, services[-1][1])
        else:
            services.append((finish, finish))
        for (start, end), (break_start, break_end) in itertools.product(services, breaks):
            assert break_end <= start + TOLERANCE or break_start >= end - TOLERANCE

        # Only breaks and re-planning can delay a service beyond the first time that it could start.
        has_no_idle_time = not breaks and self.options.get("now") is None
        arcs = self.get_arcs(vehicle, route)
        for position, (a, b) in enumerate(arcs):
            ready = services[position][1]
            start = services[position + 1][0]
            rest = sum(end - begin for begin, end in breaks if ready < (begin + end) / 2 < start)
            arrival = ready + self.durations[a][b] + rest
            windows = self.windows[b] if position < len(route) else [UNBOUNDED]
            assert start >= arrival - TOLERANCE * max(1, abs(arrival) / 1000)
            assert any(opening <= start <= closing for opening, closing in windows)
            if has_no_idle_time:
                starts = [max(arrival, low) for low, high in windows if arrival <= high + TOLERANCE]
                assert is_close(start, min(starts))

    def check_reason(self, stop, reason):
        job = next((list(row[:2]) for row in self.shipments if stop in row[:2]), [stop])
        vehicles = self.vehicles[:1] if self.is_unlimited else self.vehicles
        skilled = [vehicle for vehicle in vehicles if self.has_skills(vehicle, job)]
        load = self.compute_peak_load(job)
        suitable = [vehicle for vehicle in skilled if np.all(load <= vehicle.capacity + TOLERANCE)]
        assert ("skills" in reason) == (not skilled)
        assert ("too heavy" in reason) == bool(skilled and not suitable)
        if "unreachable" in reason:
            assert all(self.evaluate_route(vehicle, job) is None for vehicle in suitable)

    def check_replan(self, previous, plan, now):
        """Assert that `plan` continues `previous` from time `now`."""
        for index, route in enumerate(plan.routes):
            vehicle = self.get_vehicle(index)
            route = route.tolist()
            old_route = previous.routes[index].tolist() if index < len(previous.routes) else []
            if not old_route or previous.departures[index] > now:
                assert not route or plan.departures[index] >= now
                continue
            begun_count = int((previous.arrivals[index] <= now).sum())
            fixed = old_route[: begun_count + 1]
            assert route[: len(fixed)] == fixed
            assert plan.departures[index] == previous.departures[index]
            begun = slice(begun_count)
            assert np.array_equal(plan.arrivals[index][begun], previous.arrivals[index][begun])
            assert (plan.arrivals[index][begun_count:] >= now).all()
            begun_breaks = previous.breaks[index][previous.breaks[index] <= now]
            assert np.array_equal(plan.breaks[index][: len(begun_breaks)], begun_breaks)
            assert (plan.breaks[index][len(begun_breaks) :] >= now).all()
            assert self.find_cargo(plan, index) == self.find_cargo(previous, index)
            if len(route) > len(fixed):
                # The vehicle leaves its last fixed stop no sooner than it learns where to go.
                travel_time = self.durations[fixed[-1]][route[len(fixed)]]
                assert plan.arrivals[index][len(fixed)] >= now + travel_time - TOLERANCE
                if begun_count == len(old_route) and vehicle.end is not None:
                    assert now <= previous.arrivals[index][-1] + self.service[fixed[-1]]

    def find_cargo(self, plan, index):
        """Return the stops whose demands vehicle `index` loads at its start."""
        undelivered = [stop for stop, carrier in plan.undelivered.items() if carrier == index]
        stops = [*plan.routes[index].tolist(), *undelivered]
        return {stop for stop in stops if self.demands[stop].any()}

    def simulate_route(self, vehicle, route, windows, slots, departure):
        """Return the earliest (departure, finish) from `departure` on, or None if a bound fails.

        `windows` has one window for each stop. `slots` has, for each break, the index of the arc on
        which it is taken: -1 is before the departure, and the arc count is after the finish.
        """

        def take_breaks(slot, time):
            """Return when the breaks of `slot` end, and their total duration."""
            total = 0
            if slot not in slots:
                return time, total
            for (earliest, latest, duration), own_slot in zip(vehicle.breaks, slots, strict=True):
                if own_slot == slot:
                    time = max(time, earliest)
                    time = math.inf if time > latest + TOLERANCE else time + duration
                    total += duration
            return time, total

        time = departure = max(departure, take_breaks(-1, vehicle.earliest_start)[0])
        if departure > vehicle.latest_start + TOLERANCE:
            return None
        arcs = self.get_arcs(vehicle, route)
        for slot, ((a, b), window) in enumerate(zip(arcs, [*windows, UNBOUNDED], strict=False)):
            ready = time + self.service[a]
            break_end, break_total = take_breaks(slot, ready)
            time = max(ready + self.durations[a][b] + break_total, break_end, window[0])
            if time > window[1] + TOLERANCE:
                return None
        finish = time + (self.service[route[-1]] if vehicle.end is None else 0)
        if finish > vehicle.latest_finish + TOLERANCE:
            return None
        return (departure, finish) if take_breaks(len(arcs), finish)[0] < math.inf else None

    def compute_earliest_finish(self, vehicle, route):
        """Try every choice of windows and break slots. Return infinity if none is feasible."""
        best = math.inf
        slot_range = range(-1, len(self.get_arcs(vehicle, route)) + 1)
        for windows in itertools.product(*(self.windows[stop] for stop in route)):
            for slots in itertools.combinations_with_replacement(slot_range, len(vehicle.breaks)):
                times = self.simulate_route(vehicle, route, windows, slots, -math.inf)
                if times and times[1] - times[0] > vehicle.max_duration:
                    departure = times[1] - vehicle.max_duration
                    times = self.simulate_route(vehicle, route, windows, slots, departure)
                if times and times[1] - times[0] <= vehicle.max_duration + TOLERANCE:
                    best = min(best, times[1])
        return best

    def evaluate_route(self, vehicle, route, deadline=math.inf):
        """Return (bottleneck objective, cost) of a route, or None if it is infeasible.

        The route must also finish before `deadline`.
        """
        length = self.compute_length(vehicle, route)
        if length == math.inf or length > vehicle.max_distance + TOLERANCE:
            return None
        if not self.has_ordered_shipments(route):
            return None
        if (finish := self.compute_earliest_finish(vehicle, route)) >= deadline:
            return None
        if (self.compute_peak_load(route) > vehicle.capacity + TOLERANCE).any():
            return None
        bottleneck = {"distance": 0, "makespan": finish, "balance": length}[self.objective]
        return bottleneck, vehicle.fixed_cost + vehicle.distance_cost * length

    def enumerate_orders(self, vehicle):
        """Return, for each set of stops, its orders by length, except some infeasible ones."""
        orders = {}

        def extend(route, last, time):
            for stop in self.stops:
                if stop in route or self.distances[last][stop] == math.inf:
                    continue
                arrival = time + self.service[last] + self.durations[last][stop]
                if arrival <= max(closing for _, closing in self.windows[stop]) + TOLERANCE:
                    longer = (*route, stop)
                    length = self.compute_length(vehicle, longer)
                    orders.setdefault(frozenset(longer), []).append((length, longer))
                    extend(longer, stop, max(arrival, self.windows[stop][0][0]))

        extend((), vehicle.start, vehicle.earliest_start)
        return {stops: [route for _, route in sorted(rows)] for stops, rows in orders.items()}

    def enumerate_routes(self, vehicle, orders):
        """Return (stops, bottleneck, cost) for the routes that can be part of an optimal plan."""
        routes = []
        for stops, candidates in orders.items():
            load = self.demands[list(stops)].sum(0)
            if (load > vehicle.capacity + TOLERANCE).any() or not self.has_skills(vehicle, stops):
                continue
            best_bottleneck = math.inf
            for route in candidates:
                if values := self.evaluate_route(vehicle, route, best_bottleneck):
                    routes.append((stops, *values))
                    best_bottleneck = values[0]
                    if self.objective != "makespan":
                        break
        return routes

    def compute_optimum(self):
        """Return the `compute_score` of an optimal plan, from every order of every subset."""
        orders = {}
        cache = {}
        for vehicle in self.vehicles:
            if (key := (vehicle.start, vehicle.end, vehicle.earliest_start)) not in orders:
                orders[key] = self.enumerate_orders(vehicle)
            if vehicle.key not in cache:
                cache[vehicle.key] = self.enumerate_routes(vehicle, orders[key])

        def solve_with_bound(bound):
            plans = {frozenset(): 0}
            for vehicle in self.vehicles:
                costs = {}
                for stops, bottleneck, cost in cache[vehicle.key]:
                    if bottleneck <= bound + TOLERANCE:
                        costs[stops] = min(cost, costs.get(stops, math.inf))
                for served, total in list(plans.items()):
                    for stops, cost in costs.items():
                        if served.isdisjoint(stops):
                            union = served | stops
                            plans[union] = min(plans.get(union, math.inf), total + cost)
            return min((*self.score_coverage(served), total) for served, total in plans.items())

        *coverage, cost = solve_with_bound(math.inf)
        if self.objective == "distance" or coverage[1] == len(self.stops):
            return *coverage, 0, cost
        bounds = sorted({route[1] for routes in cache.values() for route in routes})
        index = bisect.bisect_left(
            bounds, True, key=lambda bound: list(solve_with_bound(bound)[:2]) == coverage
        )
        return *coverage, bounds[index], solve_with_bound(bounds[index])[2]

    def score_coverage(self, served):
        unserved = [stop for stop in self.stops if stop not in served]
        return math.fsum(self.priorities[stop] for stop in unserved), len(unserved)

    def compute_score(self, plan):
        """Return (unserved priority, unserved count, bottleneck objective or 0, cost)."""
        served = set(self.stops) - set(plan.unserved)
        bottleneck = 0
        if served and self.objective != "distance":
            bottleneck = plan.makespan if self.objective == "makespan" else plan.lengths.max()
        return *self.score_coverage(served), bottleneck, plan.cost
