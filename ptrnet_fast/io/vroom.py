"""Problems in VROOM's JSON input format.

The nodes are the vehicles' distinct start and end locations, then the jobs, then the pickup and
the delivery of each shipment. With matrices, times stay in seconds. With coordinates, distances
are haversine kilometres and times are converted to hours, so that `speed` is in km/h.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ptrnet_fast.base import checks
from ptrnet_fast.io.source import FileFleetInstance, Options, Source, format_list
from ptrnet_fast.solving.instance import Floats, check_node_count
from ptrnet_fast.solving.vehicle import Vehicle

JsonObject = dict[str, Any]

_STEP_KEYS = {"id", "description", "location", "location_index", "setup", "service", "time_windows"}
_SUPPORTED_KEYS = {
    "problem": {"vehicles", "jobs", "shipments", "matrices", "matrix"},
    "job": _STEP_KEYS | {"delivery", "pickup", "amount", "skills", "priority"},
    "shipment": {"pickup", "delivery", "amount", "skills", "priority"},
    "pickup": _STEP_KEYS,
    "delivery": _STEP_KEYS,
    "vehicle": {
        *("id", "description", "profile", "type", "start", "start_index", "end", "end_index"),
        *("capacity", "costs", "skills", "time_window", "breaks", "speed_factor"),
        *("max_tasks", "max_travel_time", "max_distance"),
    },
    "costs": {"fixed", "per_hour", "per_km"},
    "break": {"id", "description", "time_windows", "service"},
    "profile": {"durations", "distances", "costs"},
}
_DEFAULT_RATES = (3600, 0)  # per_hour and per_km


@dataclass(frozen=True, eq=False)
class VroomSource(Source):
    """The parts of a VROOM problem that its solution repeats.

    Attributes:
        nodes: for each node, its JSON object with its "type". A vehicle's start or end has only
            "location" and "location_index".
        vehicles: each vehicle's JSON object, with "breaks" in the order of `Vehicle.breaks`.
        metres: the "distances" matrix between the nodes, if the problem has one.
        dimension_count: the number of load dimensions, without the one that counts tasks.
    """

    nodes: list[JsonObject] = field(default_factory=list)
    vehicles: list[JsonObject] = field(default_factory=list)
    metres: Floats | None = None
    dimension_count: int = 0


@dataclass(frozen=True)
class _CostModel:
    """How VROOM's costs and limits map to the instance's single distance measure.

    Attributes:
        fields: the instance's `points`, `distances`, `durations`, `metric` and `speed`.
        distance_costs: for each vehicle.
        limit_scales: the distance per unit of each vehicle key that `max_distance` can express.
    """

    fields: dict[str, Any]
    distance_costs: list[float]
    limit_scales: dict[str, float]
    cost_unit: str = ""
    metres: Floats | None = None


def matches_format(document: Any) -> bool:
    keys = document.keys() if isinstance(document, dict) else set()
    return "vehicles" in keys and ("jobs" in keys or "shipments" in keys)


def read_problem(document: JsonObject, options: Options) -> FileFleetInstance:
    options.reject_table_options("a VROOM problem")
    if options.matrix is not None:
        raise ValueError("matrix= does not apply to a VROOM problem; use its 'matrices' key")
    try:
        return _Reader(document, options).make_instance()
    except (TypeError, OverflowError) as error:
        raise ValueError(f"the VROOM problem has a value of the wrong type ({error})") from error


class _Reader:
    def __init__(self, document: JsonObject, options: Options) -> None:
        self.options = options
        self.problem = self._validate_object(document, "problem")
        self.vehicles = self._get_objects(self.problem, "vehicles", "vehicle")
        if not self.vehicles:
            raise ValueError("'vehicles' must have at least one vehicle, got none")
        self.tasks = self._get_objects(self.problem, "jobs", "job")
        self.shipments = self._get_objects(self.problem, "shipments", "shipment")
        for index, shipment in enumerate(self.shipments):
            shared = {key: shipment[key] for key in ("skills", "priority") if key in shipment}
            with checks.prefix_errors(f"shipments[{index}]"):
                for key in "pickup", "delivery":
                    self.tasks.append(self._validate_object(shipment.get(key), key) | shared)
        _check_ids(self.vehicles + self.tasks)
        for vehicle in self.vehicles:
            with checks.prefix_errors(_format_label(vehicle)):
                vehicle["costs"] = self._validate_object(vehicle.get("costs", {}), "costs")
                vehicle["breaks"] = self._get_objects(vehicle, "breaks", "break")
                _check_ids(vehicle["breaks"])

        self.matrices = self._select_matrices()
        self.location_key = "location_index" if self.matrices else "location"
        self.seconds_per_unit = 1 if self.matrices else 3600
        self.dimension_count = len(_get_numbers(self.vehicles[0], "capacity"))
        self.counts_tasks = any("max_tasks" in vehicle for vehicle in self.vehicles)
        self.depots: list[JsonObject] = []
        self.depot_indices: dict[Any, int] = {}

    def _validate_object(self, value: Any, object_type: str) -> JsonObject:
        """Return a copy without null and ignored keys, and with its type under "type"."""
        if not isinstance(value, dict):
            raise ValueError(f"a {object_type} must be an object, got {value!r:.40}")
        ignore = self.options.ignore
        result = {
            key: each for key, each in value.items() if each is not None and key not in ignore
        }
        if result.get("per_task_hour") == 0:
            del result["per_task_hour"]
        if unknown := sorted(result.keys() - _SUPPORTED_KEYS[object_type]):
            raise ValueError(
                f"the key {format_list(unknown)} is not supported; "
                "list it in ignore= to solve without it"
            )
        return result | {"type": object_type}

    def _get_objects(self, parent: JsonObject, key: str, object_type: str) -> list[JsonObject]:
        values = parent.get(key, [])
        if not isinstance(values, list):
            raise ValueError(f"{key!r} must be an array, got {values!r:.40}")
        objects = []
        for index, value in enumerate(values):
            with checks.prefix_errors(f"{key}[{index}]"):
                objects.append(self._validate_object(value, object_type))
        return objects

    def _get_common_value(self, key: str, default: Any) -> Any:
        values = {vehicle.get(key, default) for vehicle in self.vehicles}
        if len(values) > 1:
            listing = format_list(sorted(map(str, values)))
            raise ValueError(f"{key!r} must be the same for all vehicles, got {listing}")
        return values.pop()

    def _select_matrices(self) -> JsonObject:
        """Return the matrices of the vehicles' profile, or nothing if the problem has none."""
        profile = self._get_common_value("profile", "car")
        if "matrices" not in self.problem:
            return {"durations": self.problem["matrix"]} if "matrix" in self.problem else {}
        profiles = self.problem["matrices"]
        with checks.prefix_errors(f"matrices[{profile!r:.40}]"):
            value = profiles.get(profile) if isinstance(profiles, dict) else None
            matrices = self._validate_object(value, "profile")
            if "durations" not in matrices:
                raise ValueError("'durations' is missing")
        del matrices["type"]
        return matrices

    def make_instance(self) -> FileFleetInstance:
        endpoints = []
        for vehicle in self.vehicles:
            with checks.prefix_errors(_format_label(vehicle)):
                endpoints.append(self._add_endpoints(vehicle))
        task_fields = []
        for task in self.tasks:
            with checks.prefix_errors(_format_label(task)):
                task_fields.append(self._parse_task(task))
        self._check_setups()
        nodes = self.depots + self.tasks
        model = self._model_matrices(nodes) if self.matrices else self._model_coordinates(nodes)
        vehicles = []
        for index, vehicle in enumerate(self.vehicles):
            with checks.prefix_errors(_format_label(vehicle)):
                vehicles.append(self._make_vehicle(index, *endpoints[index], model))

        constraints: dict[str, Any] = {
            name: [default] * len(self.depots) + [fields[name] for fields in task_fields]
            for name, default in self._parse_task({}).items()
            if any(fields[name] != default for fields in task_fields)
        }
        unit = "matrices" if self.matrices else "coordinates, at speed= in km/h"
        source = VroomSource(
            notes=(f"a VROOM problem with {unit}",),
            degrees=model.fields["points"] is not None,
            seconds=model.fields.get("durations"),
            cost_unit=model.cost_unit,
            is_fleet=True,
            in_hours=not self.matrices,
            nodes=nodes,
            vehicles=self.vehicles,
            metres=model.metres,
            dimension_count=self.dimension_count,
        )
        return FileFleetInstance(
            **model.fields,
            **constraints,
            names=tuple(map(_get_name, nodes)),
            vehicles=vehicles,
            shipments=self._make_shipments(len(nodes) - 2 * len(self.shipments)) or None,
            source=source,
        )

    def _add_endpoints(self, vehicle: JsonObject) -> tuple[int, int | None]:
        """Return the vehicle's start and end nodes, which are added to `depots` if they are new."""
        suffix = "_index" if self.matrices else ""
        indices: list[int | None] = []
        for side in "start", "end":
            keys = {"location": side, "location_index": f"{side}_index"}
            node = {name: vehicle[key] for name, key in keys.items() if key in vehicle}
            if node or (side == "start" and not (self.matrices and "end_index" in vehicle)):
                if side + suffix not in vehicle:
                    raise ValueError(f"{side + suffix!r} is missing")
                self._validate_location(node)
            elif side == "end":
                indices.append(None)
                continue
            # A missing start is a node without a location, from which every arc is free.
            index = self.depot_indices.setdefault(repr(node), len(self.depots))
            if index == len(self.depots):
                self.depots.append(node)
            indices.append(index)
        return indices[0] or 0, indices[1]

    def _validate_location(self, node: JsonObject) -> None:
        if self.location_key not in node:
            reason = "with matrices" if self.matrices else "without matrices"
            raise ValueError(f"{self.location_key!r} is missing; it is required {reason}")
        if "location" in node:
            location = _get_numbers(node, "location", minimum=-360)
            if len(location) != 2 or abs(location[0]) > 360 or abs(location[1]) > 90:
                raise ValueError(f"a location must be [longitude, latitude], got {location!r:.40}")
        if self.matrices:
            index = node["location_index"]
            size = len(self.matrices["durations"])
            if type(index) is not int or not 0 <= index < size:
                raise ValueError(f"a location index must be 0 to {size - 1}, got {index!r:.40}")

    def _parse_task(self, task: JsonObject) -> dict[str, Any]:
        """Return each per-node field of `FleetInstance`. An empty `task` gives a depot's."""
        is_task = bool(task)
        if is_task:
            self._validate_location(task)
        has_legacy_amount = "amount" in task and not task.keys() & {"delivery", "pickup"}
        delivery = self._get_load(task, "amount" if has_legacy_amount else "delivery")
        action_seconds = _get_number(task, "service") + _get_number(task, "setup")
        return {
            "demands": delivery + [int(is_task)] * self.counts_tasks,
            "pickups": self._get_load(task, "pickup") + [0] * self.counts_tasks,
            "service_times": action_seconds / self.seconds_per_unit,
            "time_windows": self._parse_windows(task),
            "skills": _get_numbers(task, "skills"),
            "priorities": _get_number(task, "priority"),
        }

    def _get_load(self, parent: JsonObject, key: str) -> list[float]:
        load = _get_numbers(parent, key)
        if (load or key == "capacity") and len(load) != self.dimension_count:
            raise ValueError(
                f"{key!r} must have {self.dimension_count} entries, as the first vehicle's "
                f"'capacity' has, got {load!r:.40}"
            )
        return load or [0] * self.dimension_count

    def _parse_window(self, window: Any) -> tuple[float, float]:
        times = _get_numbers({"time window": window}, "time window")
        if len(times) != 2 or times[0] > times[1]:
            raise ValueError(f"a time window must be [start, end], got {window!r:.40}")
        return times[0] / self.seconds_per_unit, times[1] / self.seconds_per_unit

    def _parse_windows(self, parent: JsonObject) -> list[tuple[float, float]] | None:
        return [self._parse_window(window) for window in parent.get("time_windows", ())] or None

    def _check_setups(self) -> None:
        """A setup time is skipped after a task at the same location, which we cannot express."""
        start_key = "start_index" if self.matrices else "start"
        starts = [vehicle.get(start_key) for vehicle in self.vehicles]
        locations = [task[self.location_key] for task in self.tasks]
        counts = Counter(map(_to_hashable, starts + locations))
        for task, location in zip(self.tasks, locations, strict=True):
            if task.get("setup") and counts[_to_hashable(location)] > 1:
                raise ValueError(
                    f"{_format_label(task)}: 'setup' is supported only for a task that has its "
                    f"location to itself, but {location} is shared; add the time to 'service'"
                )

    def _make_shipments(self, first_node: int) -> list[tuple[int, int, Any]]:
        shipments = []
        for index, shipment in enumerate(self.shipments):
            with checks.prefix_errors(f"shipments[{index}]"):
                amount = self._get_load(shipment, "amount") + [0] * self.counts_tasks
            shipments.append((first_node + 2 * index, first_node + 2 * index + 1, amount or 0))
        return shipments

    def _get_rates(self) -> list[tuple[float, float]]:
        """Return each vehicle's cost (per hour, per km)."""
        per_hour, per_km = _DEFAULT_RATES
        return [
            (_get_number(costs, "per_hour", per_hour), _get_number(costs, "per_km", per_km))
            for costs in (vehicle["costs"] for vehicle in self.vehicles)
        ]

    def _get_speed_factor(self) -> float:
        self._get_common_value("speed_factor", 1)
        factor = _get_number(self.vehicles[0], "speed_factor", 1)
        if not 0 < factor <= 5:
            raise ValueError(f"'speed_factor' must be above 0 and at most 5, got {factor}")
        return factor

    def _model_coordinates(self, nodes: list[JsonObject]) -> _CostModel:
        fields: dict[str, Any] = {"points": _get_points(nodes), "metric": "haversine"}
        rates = self._get_rates()
        factor = self._get_speed_factor()
        if self.options.speed:
            fields["speed"] = speed = self.options.speed * factor
            distance_costs = [per_hour / speed + per_km for per_hour, per_km in rates]
            scales = {"max_distance": 1e-3, "max_travel_time": speed / 3600}
            return _CostModel(fields, distance_costs, scales)
        has_fixed_costs = any(vehicle["costs"].get("fixed") for vehicle in self.vehicles)
        has_time_limit = any("max_travel_time" in vehicle for vehicle in self.vehicles)
        if has_fixed_costs or has_time_limit or factor != 1 or set(rates) != {_DEFAULT_RATES}:
            raise ValueError(
                "without matrices, the vehicles' costs and limits depend on the speed; "
                "pass speed= in km/h when the file is read"
            )
        return _CostModel(fields, [1.0] * len(rates), {"max_distance": 1e-3})

    def _model_matrices(self, nodes: list[JsonObject]) -> _CostModel:
        check_node_count(len(nodes), matrix=True)
        matrices = {key: self._select_submatrix(key, nodes) for key in self.matrices}
        durations = matrices["durations"] / self._get_speed_factor()
        metres = matrices.get("distances")
        fields = {"points": _get_points(nodes), "durations": durations, "symmetric": False}
        rates = self._get_rates()
        if "costs" in matrices:
            if set(rates) != {_DEFAULT_RATES}:
                raise ValueError("'per_hour' and 'per_km' cannot be used with a 'costs' matrix")
            fields["distances"] = matrices["costs"]
            return _CostModel(fields, [1.0] * len(rates), {}, metres=metres)

        per_hour, per_km = next((rate for rate in rates if any(rate)), _DEFAULT_RATES)
        for rate in rates:
            if not math.isclose(rate[0] * per_km, rate[1] * per_hour):
                raise ValueError(
                    "'per_hour' and 'per_km' must have the same ratio for all vehicles, "
                    f"got {per_hour}:{per_km} and {rate[0]}:{rate[1]}"
                )
        if not per_km:
            fields["distances"] = durations
            has_time_limit = any("max_travel_time" in vehicle for vehicle in self.vehicles)
            distance_costs = [rate[0] / 3600 for rate in rates]
            unit = "" if has_time_limit else "s"
            return _CostModel(fields, distance_costs, {"max_travel_time": 1}, unit, metres)
        if metres is None:
            raise ValueError(f"'per_km' is {per_km}, which needs a 'distances' matrix")
        if not per_hour:
            fields["distances"] = metres
            distance_costs = [rate[1] / 1000 for rate in rates]
            return _CostModel(fields, distance_costs, {"max_distance": 1}, "m", metres)
        fields["distances"] = durations * (per_hour / 3600) + metres * (per_km / 1000)
        return _CostModel(fields, [rate[0] / per_hour for rate in rates], {}, metres=metres)

    def _select_submatrix(self, key: str, nodes: list[JsonObject]) -> Floats:
        """Return a matrix between the nodes, with 0 between nodes at the same location."""
        size = len(self.matrices["durations"])
        check_node_count(size, matrix=True)
        with checks.prefix_errors(f"the {key!r} matrix"):
            matrix = np.array(self.matrices[key], np.float64)
            if matrix.shape != (size, size):
                raise ValueError(f"expected shape [{size}, {size}], got {list(matrix.shape)}")
            if not (is_valid := matrix >= 0).all():
                row, column = np.argwhere(~is_valid)[0]
                raise ValueError(f"[{row}][{column}] must be >= 0, got {matrix[row, column]:g}")
        np.fill_diagonal(matrix, 0)
        indices = np.array([node.get("location_index", -1) for node in nodes])
        submatrix: Floats = matrix[np.ix_(indices, indices)]
        submatrix[indices < 0] = 0
        return submatrix

    def _make_vehicle(self, index: int, start: int, end: int | None, model: _CostModel) -> Vehicle:
        vehicle = self.vehicles[index]
        limits = []
        for key in vehicle.keys() & {"max_distance", "max_travel_time"}:
            if key not in model.limit_scales:
                measure = "distance ('per_hour' 0)" if key == "max_distance" else "travel time"
                raise ValueError(f"{key!r} is supported only if the cost is the {measure} alone")
            limits.append(_get_number(vehicle, key) * model.limit_scales[key])
        task_limits = [_get_number(vehicle, "max_tasks", math.inf)] * self.counts_tasks
        window = 0.0, math.inf
        if "time_window" in vehicle:
            window = self._parse_window(vehicle["time_window"])
        vehicle["breaks"].sort(key=lambda each: self._parse_break(each, window))
        return Vehicle(
            start=start,
            end=end,
            capacity=self._get_load(vehicle, "capacity") + task_limits or None,
            time_window=window,
            max_distance=min(limits, default=None),
            fixed_cost=_get_number(vehicle["costs"], "fixed"),
            distance_cost=model.distance_costs[index],
            skills=_get_numbers(vehicle, "skills"),
            breaks=[self._parse_break(each, window) for each in vehicle["breaks"]],
            name=_get_name(vehicle),
        )

    def _parse_break(self, value: JsonObject, shift: tuple[float, float]) -> tuple[float, ...]:
        windows = self._parse_windows(value) or [shift]
        if len(windows) > 1:
            raise ValueError(
                f"{_format_label(value)}: 'time_windows' is supported with one window, "
                f"got {len(windows)}"
            )
        duration = _get_number(value, "service") / self.seconds_per_unit
        earliest, latest = windows[0]
        # In VROOM a break is part of the route, so it must lie within the shift.
        return max(earliest, shift[0]), min(latest, shift[1] - duration), duration


def _get_number(parent: JsonObject, key: str, default: float = 0) -> float:
    value: float = parent.get(key, default)
    if type(value) not in (int, float) or not value >= 0:
        raise ValueError(f"{key!r} must be a number >= 0, got {value!r:.40}")
    return value


def _get_numbers(parent: JsonObject, key: str, minimum: float = 0) -> list[float]:
    values = parent.get(key, [])
    if not isinstance(values, list) or not all(
        type(value) in (int, float) and minimum <= value < math.inf for value in values
    ):
        raise ValueError(f"{key!r} must be an array of numbers >= {minimum}, got {values!r:.40}")
    return list(values)


def _check_ids(objects: list[JsonObject]) -> None:
    seen = set()
    for each in objects:
        if type(each.get("id")) is not int:
            raise ValueError(
                f"a {each['type']}'s 'id' must be an integer, got {each.get('id')!r:.40}"
            )
        if (label := _format_label(each)) in seen:
            raise ValueError(f"{label} appears twice")
        seen.add(label)


def _format_label(value: JsonObject) -> str:
    return f"{value['type']} {value['id']}"


def _get_name(value: JsonObject) -> str:
    if description := value.get("description"):
        return str(description).encode(errors="replace").decode()
    if "type" in value:
        return _format_label(value)
    return f"location {value.get('location_index', value.get('location'))}" if value else "start"


def _to_hashable(location: Any) -> Any:
    return tuple(location) if isinstance(location, list) else location


def _get_points(nodes: list[JsonObject]) -> Floats | None:
    """Return [N, 2] latitudes and longitudes, if every node has them."""
    if not all("location" in node for node in nodes):
        return None
    return np.array([node["location"] for node in nodes], np.float64)[:, ::-1]
