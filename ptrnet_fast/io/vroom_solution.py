"""Plans in VROOM's JSON output format."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ptrnet_fast.io.routes import Route, Routes, Schedule, round_numbers
from ptrnet_fast.io.source import GENERATOR, get_degrees, get_source
from ptrnet_fast.io.vroom import JsonObject, VroomSource
from ptrnet_fast.solving.fleet_instance import Plan
from ptrnet_fast.solving.instance import Floats

_IDENTITY_KEYS = ("type", "id", "description", "location", "location_index")
_SUMMED_KEYS = ("cost", "setup", "service", "duration", "waiting_time", "priority")
_OPTIONAL_SUMMED_KEYS = ("delivery", "pickup", "distance")


class _Event(NamedTuple):
    """A node's service or a break, in the instance's unit of time.

    Attributes:
        break_index: among the route's breaks, or None at a node.
        position: along the route, in nodes. It is fractional for a break on a leg.
        total_travel: the travel time since the start of the route.
    """

    break_index: int | None
    position: float
    arrival: float
    start: float
    duration: float
    total_travel: float


def _iter_events(
    schedule: Schedule, travel_times: list[float], service_times: list[float], has_end: bool
) -> Iterator[_Event]:
    """Yield a route's events in order. A vehicle drives until a break starts, then continues.

    VROOM's routes contain all their breaks, so a break at a depot moves the start or the end.
    """
    starts = schedule.times.tolist()
    if schedule.breaks:
        first_break, last_break = schedule.breaks[0], schedule.breaks[-1]
        starts[0] = min(starts[0], first_break.start)
        if has_end:
            starts[-1] = max(starts[-1], last_break.start + last_break.duration)
    clock = starts[0]
    total_travel = 0.0
    for position, travel_time in enumerate([0.0, *travel_times, 0.0]):
        remaining = travel_time
        for index, pause in enumerate(schedule.breaks):
            if position == min(max(pause.position, 1), len(starts) - has_end):
                driven = min(remaining, max(pause.start - clock, 0))
                remaining -= driven
                total_travel += driven
                offset = remaining / travel_time if travel_time else 1
                arrival = min(clock + driven, pause.start)
                yield _Event(
                    index, position - offset, arrival, pause.start, pause.duration, total_travel
                )
                clock = pause.start + pause.duration
        if position < len(starts):
            start = starts[position]
            total_travel += remaining
            arrival = min(clock + remaining, start)
            yield _Event(None, position, arrival, start, service_times[position], total_travel)
            clock = start + service_times[position]


def format_plan(routes: Routes, plan: Plan) -> str:
    writer = _Writer(routes, plan)
    results = [writer.make_route(route) for route in routes.routes]
    summary: JsonObject = {"routes": len(results), "unassigned": len(plan.unserved)}
    optional_keys = [key for key in _OPTIONAL_SUMMED_KEYS if results and key in results[0]]
    for key in (*_SUMMED_KEYS, *optional_keys):
        summary[key] = np.sum([result[key] for result in results] or [0], axis=0).tolist()
    document = {
        "code": 0,
        "generator": GENERATOR,
        "summary": summary | {"violations": []},
        "unassigned": [writer.identify_node(node) for node in plan.unserved],
        "routes": results,
    }
    return json.dumps(document, allow_nan=False) + "\n"


class _Writer:
    """Builds route objects. A problem from another format gets its node indices as ids."""

    def __init__(self, routes: Routes, plan: Plan) -> None:
        self.routes = routes
        self.plan = plan
        self.fleet = routes.fleet
        source = get_source(routes.instance)
        self.vroom = source if isinstance(source, VroomSource) else None
        self.nodes = self.vroom.nodes if self.vroom else self._describe_nodes()
        self.dimension_count = self.vroom.dimension_count if self.vroom else routes.dimension_count
        self.seconds_per_unit = routes.seconds_per_time_unit

    def _describe_nodes(self) -> list[JsonObject]:
        instance = self.fleet
        nodes: list[JsonObject] = [{"type": "job", "id": index} for index in range(len(instance))]
        for pickup, delivery, _ in instance.shipments or ():
            nodes[pickup]["type"] = "pickup"
            nodes[delivery]["type"] = "delivery"
        degrees = get_degrees(self.routes.instance)
        for index, node in enumerate(nodes):
            node["location_index"] = index
            if instance.names:
                node["description"] = instance.names[index]
            if degrees is not None:
                node["location"] = degrees[index, ::-1].tolist()
        return nodes

    def identify_node(self, node: int, step_type: str | None = None) -> JsonObject:
        """Return the keys that identify a task or, with `step_type`, a start or an end."""
        identity = _select_identity(self.nodes[node])
        if step_type:
            identity.pop("id", None)
            identity.pop("description", None)
            identity["type"] = step_type
        return identity

    def _convert_time(self, time: float) -> float:
        """Return whole seconds, or the instance's own unit if that is unknown."""
        return round(time * self.seconds_per_unit) if self.seconds_per_unit else round(time, 9)

    def make_route(self, route: Route) -> JsonObject:
        index = route.vehicle - 1
        vehicle: JsonObject = self.vroom.vehicles[index] if self.vroom else {"id": route.vehicle}
        steps = self._make_steps(route, vehicle.get("breaks"))
        stops = self.plan.routes[index]
        result: JsonObject = {"vehicle": vehicle["id"]}
        if description := vehicle.get("description") if self.vroom else route.name:
            result["description"] = description
        for key in "setup", "service", "waiting_time":
            result[key] = sum(step[key] for step in steps)
        result |= {key: steps[-1][key] for key in ("duration", "distance") if key in steps[-1]}
        cost = float(self.plan.costs[index])
        result["cost"] = round(cost) if self.vroom else cost
        priorities = self.fleet.priorities
        total_priority = np.zeros(1) if priorities is None else priorities[stops].sum(keepdims=True)
        (result["priority"],) = round_numbers(total_priority)
        if self.dimension_count:
            _, deliveries, pickups = self.routes.node_loads
            result["delivery"] = self._convert_load(deliveries[stops].sum(0))
            result["pickup"] = self._convert_load(pickups[stops].sum(0))
        return result | {"steps": steps, "violations": []}

    def _convert_load(self, load: Floats) -> list[Any]:
        return round_numbers(load[: self.dimension_count])

    def _compute_leg_metres(self, route: Route, legs: Floats) -> Floats | None:
        if self.vroom and self.vroom.metres is not None:
            return np.asarray(self.vroom.metres[route.nodes[:-1], route.nodes[1:]])
        scale = {"km": 1000, "m": 1}.get(self.routes.distance_unit)
        return legs * scale if scale else None

    def _make_steps(self, route: Route, break_objects: list[JsonObject] | None) -> list[JsonObject]:
        schedule = self.routes.make_schedule(route)
        travel_times = self.routes.compute_travel_times(route).tolist()
        service_times = [0.0] * len(route.nodes)
        if self.fleet.service_times is not None:
            service_times = self.fleet.service_times[route.nodes].tolist()
            service_times[-1] *= not route.has_end
        events = list(_iter_events(schedule, travel_times, service_times, route.has_end))

        steps: list[JsonObject] = []
        position = 0
        for event in events:
            if event.break_index is None:
                position = int(event.position)
                node = int(route.nodes[position])
                is_end = route.has_end and position == len(route.nodes) - 1
                step = self.identify_node(node, "end" if is_end else None if position else "start")
                step["setup"] = self.nodes[node].get("setup", 0)
            else:
                index = event.break_index
                pause = break_objects[index] if break_objects else {"id": index + 1}
                step = _select_identity(pause) | {"type": "break", "setup": 0}
            step["service"] = self._convert_time(event.duration) - step["setup"]
            step["arrival"] = self._convert_time(event.arrival)
            step["waiting_time"] = self._convert_time(event.start) - step["arrival"]
            step["duration"] = self._convert_time(event.total_travel)
            if self.dimension_count and schedule.loads is not None:
                step["load"] = self._convert_load(schedule.loads[position])
            steps.append(step | {"violations": []})

        if (leg_metres := self._compute_leg_metres(route, schedule.legs)) is not None:
            positions = [event.position for event in events]
            metres = np.interp(positions, range(len(route.nodes)), np.cumsum([0, *leg_metres]))
            for step, distance in zip(steps, metres.tolist(), strict=True):
                step["distance"] = round(distance)

        # VROOM locates a missing start at the first task, and a missing end at the last.
        if not self.nodes[route.nodes[0]]:
            steps[0] |= self.identify_node(route.nodes[1], "start")
        if not route.has_end:
            last = steps[-1]
            finish = sum(last[key] for key in ("arrival", "waiting_time", "setup", "service"))
            totals = {key: last[key] for key in last if key not in _IDENTITY_KEYS}
            times = {"arrival": finish, "waiting_time": 0, "setup": 0, "service": 0}
            steps.append(self.identify_node(route.nodes[-1], "end") | totals | times)
        return steps


def _select_identity(value: JsonObject) -> JsonObject:
    return {key: value[key] for key in _IDENTITY_KEYS if key in value}
