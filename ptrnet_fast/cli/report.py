"""Output of the `solve` command: results on standard output, diagnostics on standard error."""

import json
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ptrnet_fast.cli.flags import translate_parameters
from ptrnet_fast.io.drill import Drilling
from ptrnet_fast.io.source import get_source, quote_text
from ptrnet_fast.solving.fleet_instance import FleetInstance, Plan
from ptrnet_fast.solving.instance import Instance, Solution

Record = dict[str, Any]

_MAX_LISTED_STOPS = 5


class UnservedError(Exception):
    """The plan was written and printed, but has unserved stops."""


def print_message(text: str) -> None:
    print(f"ptrnet-fast: {text}", file=sys.stderr)


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def print_input_summary(
    path: Path, instances: list[Instance], is_batch: bool, is_fleet: bool
) -> None:
    """Print one line that states how the file was interpreted."""
    instance = instances[0]
    source = get_source(instance)
    parts = [f"metric {instance.metric}", *source.notes]
    if instance.distances is not None:
        parts[0] = _describe_matrix(instance)
    if instance.fixed_edges is not None:
        parts.append(_format_count(len(instance.fixed_edges), "fixed edge"))
    if is_fleet and isinstance(instance, FleetInstance):
        parts += [*source.fleet_notes, *_describe_fleet(instance)]
    elif source.fleet_notes:
        parts.append("demands and times are ignored without vehicles= or capacity=")
    subject = _format_count(len(instance), "stop")
    if is_batch:
        subject = f"{_format_count(len(instances), 'instance')}, the first of {subject},"
    print_message(f"read {subject} from {path}: {translate_parameters('; '.join(parts))}")


def _describe_fleet(instance: FleetInstance) -> list[str]:
    depots = instance.depots.tolist()
    listing = ", ".join(_format_stop(instance, depot) for depot in depots[:_MAX_LISTED_STOPS])
    listing += ", ..." * (len(depots) > _MAX_LISTED_STOPS)
    parts = [f"the {'depots are' if len(depots) > 1 else 'depot is'} {listing}"]
    if instance.demands is not None and instance.demands[depots].any():
        parts[-1] += ", whose demand is not delivered"
    capacities = [instance.capacity, *(each.capacity for each in instance.get_listed_vehicles())]
    has_loads = instance.demands is not None or instance.pickups is not None or instance.shipments
    if has_loads and all(capacity is None for capacity in capacities):
        parts.append("no capacity= limits the loads")
    return parts


def _describe_matrix(instance: Instance) -> str:
    """Zero costs are counted too, since some files use them for missing arcs."""
    matrix = instance.distances
    counts = []
    for value, noun in (np.inf, "missing arc"), (0, "zero cost"):
        cell_count = sum(np.count_nonzero(row == value) for row in matrix)
        if count := int(cell_count - np.count_nonzero(matrix.diagonal() == value)):
            counts.append(_format_count(count, noun))
    description = "a symmetric matrix" if instance.symmetric else "an asymmetric matrix"
    return f"{description} with {' and '.join(counts)}" if counts else description


def _format_stop(instance: Instance, stop: int) -> str:
    return f"stop {stop}" + (f" ({quote_text(instance.names[stop])})" if instance.names else "")


def print_results(
    instances: list[Instance], results: list[Any], is_batch: bool, as_json: bool
) -> None:
    records = [
        (_make_plan_record if isinstance(result, Plan) else _make_tour_record)(instance, result)
        for instance, result in zip(instances, results, strict=True)
    ]
    if as_json:
        print(json.dumps(records if is_batch else records[0]))
        return
    for record, instance, result in zip(records, instances, results, strict=True):
        print(f"length: {record['length']:.15g} ({record['metric']})")
        if "reference_length" in record:
            print(f"reference length: {record['reference_length']}")
        if isinstance(result, Plan):
            _print_plan(instance, result)
        else:
            _print_tour(record)


def _replace_infinity(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None


def _make_tour_record(instance: Instance, solution: Solution) -> Record:
    record = vars(solution) | {"tour": solution.tour.tolist(), "legs": solution.legs.tolist()}
    record["initial_length"] = _replace_infinity(solution.initial_length)
    if instance.names:
        record["names"] = [instance.names[stop] for stop in record["tour"]]
    if (tour := get_source(instance).tour) is not None and len(tour) == len(instance):
        record["reference_length"] = _replace_infinity(instance.length_of(tour))
    return record


def _make_plan_record(instance: Instance, plan: Plan) -> Record:
    record = {key: _to_json_value(value) for key, value in vars(plan).items()}
    record["cost"] = plan.cost
    if instance.names:
        record["names"] = [[instance.names[stop] for stop in stops] for stops in record["routes"]]
    return record


def _to_json_value(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_to_json_value, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def _print_names(names: list[str]) -> None:
    print("names:", json.dumps(names, ensure_ascii=False))  # escapes control characters


def _print_tour(record: Record) -> None:
    print("tour:", " ".join(map(str, record["tour"])))
    if "names" in record:
        _print_names(record["names"])


def _print_plan(instance: Instance, plan: Plan) -> None:
    from ptrnet_fast.io.routes import Routes
    from ptrnet_fast.io.times import format_time

    routes = Routes(instance, plan)
    source = get_source(instance)

    def format_times(times: Iterable[float], separator: str = ", ") -> str:
        return separator.join(
            format_time(round(time * 60) / 60, source.time_origin)
            if source.in_hours
            else f"{round(time, 4):.12g}"
            for time in times
        )

    if plan.cost != plan.length:
        print(f"cost: {plan.cost:.15g}")
    for route in routes.routes:
        index = route.vehicle - 1
        stops = plan.routes[index].tolist()
        label = f"vehicle {route.vehicle}" + (f" {quote_text(route.name)}" if route.name else "")
        load = "/".join(f"{value:.8g}" for value in plan.loads[index].ravel())
        totals = f"length {route.length:.8g}, load {load}"
        if routes.has_times:
            totals += ", " + format_times((plan.departures[index], plan.finishes[index]), " to ")
        print(f"{label} ({totals}):", *stops)
        if instance.names:
            _print_names([instance.names[stop] for stop in stops])
        if routes.has_times:
            print("times:", format_times(plan.arrivals[index]))
        if len(plan.breaks[index]):
            print("breaks:", format_times(plan.breaks[index]))
    for stop, reason in plan.unserved.items():
        carrier = plan.undelivered.get(stop)
        on_board = "" if carrier is None else f"; on board vehicle {carrier + 1}"
        print(f"unserved: {stop} ({reason}{on_board})")


def raise_if_unserved(instances: list[Instance], plans: list[Plan]) -> None:
    unserved = [
        (instance, stop, reason)
        for instance, plan in zip(instances, plans, strict=True)
        for stop, reason in plan.unserved.items()
    ]
    if unserved:
        reasons = [
            f"{_format_stop(instance, stop)}: {reason}"
            for instance, stop, reason in unserved[:_MAX_LISTED_STOPS]
        ]
        suffix = "; ..." * (len(unserved) > len(reasons))
        raise UnservedError(
            f"{_format_count(len(unserved), 'stop')} left unserved: {'; '.join(reasons)}{suffix}"
        )


def print_drilling(path: Path, drilling: Drilling, as_json: bool) -> None:
    print_message(
        f"read {_format_count(drilling.holes, 'hole')} and {_format_count(drilling.slots, 'slot')} "
        f"for {_format_count(drilling.tools, 'tool')} from {path}: metric {drilling.metric}; "
        f"unit {drilling.unit or 'unknown, as the file does not state its number format'}"
    )
    if as_json:
        record = {key: value for key, value in vars(drilling).items() if key != "paths"}
        print(json.dumps(record | {"length": drilling.travel_after}))
        return
    for label, travel in ("before", drilling.travel_before), ("after", drilling.travel_after):
        print(f"travel {label}: {travel:.8g} {drilling.unit}".rstrip(), f"({drilling.metric})")
