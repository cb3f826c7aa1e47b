"""The public `solve_vrp`."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict, Unpack, overload

from ptrnet_fast._C import vrp
from ptrnet_fast.base import checks
from ptrnet_fast.base.threads import get_num_threads
from ptrnet_fast.solving import batching, fleet_arguments, fleet_problem, validation
from ptrnet_fast.solving.fleet_arguments import make_fleet_instance as make_fleet_instance
from ptrnet_fast.solving.fleet_instance import Plan
from ptrnet_fast.solving.instance import Instance
from ptrnet_fast.solving.progress import ProgressBar
from ptrnet_fast.solving.replanning import Replanner

OBJECTIVES = tuple(fleet_problem.OBJECTIVES)

# Converting a result to a `Plan` takes about this fraction of the time of the set-up.
_CONVERSION_FRACTION = 0.2

clock: Callable[[], float] | None = None
"""If set, the function that measures time limits, in seconds. It is for tests."""


class FleetOptions(TypedDict, total=False):
    """The keyword parameters that all overloads of `solve_vrp` share."""

    durations: Any
    speed: Any
    depot: Any
    vehicles: Any
    capacity: Any
    demands: Any
    pickups: Any
    shipments: Any
    time_windows: Any
    service_times: Any
    max_duration: Any
    skills: Any
    priorities: Any
    closed: bool
    objective: str
    metric: str | None
    symmetric: bool | None
    time_limit: float | None
    effort: float | None
    seed: int
    initial: Any
    now: Any


@overload
def solve_vrp(points: batching.Batch, **options: Unpack[FleetOptions]) -> list[Plan]: ...
@overload
def solve_vrp(*, distances: batching.Batch, **options: Unpack[FleetOptions]) -> list[Plan]: ...
@overload
def solve_vrp(
    points: Any = None, *, distances: Any = None, **options: Unpack[FleetOptions]
) -> Plan: ...
def solve_vrp(
    points: Any = None,
    *,
    distances: Any = None,
    durations: Any = None,
    speed: Any = None,
    depot: Any = None,
    vehicles: Any = None,
    capacity: Any = None,
    demands: Any = None,
    pickups: Any = None,
    shipments: Any = None,
    time_windows: Any = None,
    service_times: Any = None,
    max_duration: Any = None,
    skills: Any = None,
    priorities: Any = None,
    closed: bool = True,
    objective: str = "distance",
    metric: str | None = None,
    symmetric: bool | None = None,
    time_limit: float | None = None,
    effort: float | None = None,
    seed: int = 0,
    initial: Any = None,
    now: Any = None,
) -> Plan | list[Plan]:
    """Plan routes for a fleet, on the CPU and without a network.

    The plan violates no constraint. It maximises the sum of the served nodes' priorities, then
    their count, and then minimises the objective. Arrays have an entry for each node, depots
    included. An argument that is None takes its value from a `FleetInstance`, or imposes nothing.

    Args:
        points: [N, 2] or [N, 3] coordinates or an instance; or a batch or list of them.
        distances: instead of points, an [N, N] matrix as for `solve`, or a batch or list of them.
        durations: [N, N] travel times. Without them, travel takes distance over `speed`.
        speed: distance per unit of time; by default 1.
        depot: the start and end node of a counted fleet; by default node 0.
        vehicles: a count, None for unlimited, or a list of `Vehicle`.
        capacity: a scalar, or one for each vehicle; for those without a capacity of their own.
        demands: [N], [N, D] or a scalar: loaded at the start of the route.
        pickups: [N], [N, D] or a scalar: carried to the end of the route.
        shipments: a list of (pickup node, delivery node, amount). One vehicle visits both nodes
            in that order, or both are unserved.
        time_windows: for each node, the earliest and latest start of service, or a list of such
            windows. A vehicle that is early waits. A depot's window bounds departure and return.
        service_times: [N], or a scalar for every node but the depots.
        max_duration: the longest time from departure to finish. A vehicle may depart late for it.
        skills: for each node, the set of skills that its vehicle must have.
        priorities: [N], finite and >= 0.
        closed: if False, every route ends at its last stop.
        objective: "distance" for the total cost, "makespan" for the last finish, or "balance" for
            the distance of the longest route. The total cost breaks ties.
        metric: as for `solve`. With "haversine", times need `speed` or `durations`.
        symmetric: as for `solve`, for `distances` and `durations`.
        time_limit: seconds per instance, set-up included.
        effort: a multiple of the default work limit, which is deterministic. 0 means no search.
        seed: the seed of the search's random number generator.
        initial: a `Plan` or its routes, as a warm start. Missing stops are inserted, and a stop
            changes vehicle only for feasibility or a gain above the reassignment penalty.
        now: the current time, if `initial` is a `Plan` in progress. Services that have begun are
            fixed, and a departed vehicle keeps its next stop and its load.

    Returns:
        A `Plan`, or a list of them for a batch.
    """
    read_clock = clock or time.perf_counter
    start_time = read_clock()
    seconds, effort = validation.validate_limits(time_limit, effort)
    seed = validation.validate_seed(seed)
    validation.validate_choice(objective, "objective", OBJECTIVES)
    input_name, inputs = batching.select_input(points, distances)
    arguments = {
        "durations": durations,
        "speed": speed,
        "depot": depot,
        "vehicles": vehicles,
        "capacity": capacity,
        "demands": demands,
        "pickups": pickups,
        "shipments": shipments,
        "time_windows": time_windows,
        "service_times": service_times,
        "max_duration": max_duration,
        "skills": skills,
        "priorities": priorities,
        "metric": metric,
        "symmetric": symmetric,
        "initial": initial,
        "now": now,
    }

    def prepare_task(item: Any, settings: dict[str, Any]) -> _Task:
        base = item if isinstance(item, Instance) else {input_name: item}
        return _make_task(base, bool(closed), objective, **settings)

    if is_batch := batching.is_batch(inputs):
        columns = {
            name: batching.broadcast_argument(
                value, name, len(inputs), fleet_arguments.is_per_instance(name, value)
            )
            for name, value in arguments.items()
            if value is not None
        }
        tasks = checks.map_instances(
            lambda i: prepare_task(
                inputs[i], {name: column[i] for name, column in columns.items()}
            ),
            range(len(inputs)),
        )
    else:
        tasks = [prepare_task(inputs, arguments)]
        seconds -= (read_clock() - start_time) * (1 + _CONVERSION_FRACTION)

    with ProgressBar() as poll:
        results = vrp.solve(
            [task.native for task in tasks],
            seconds=seconds,
            effort=effort,
            seed=seed,
            threads=get_num_threads(),
            poll=poll,
            clock=clock,
        )
    if not is_batch:
        return tasks[0].make_plan(results[0])
    return checks.map_instances(lambda i: tasks[i].make_plan(results[i]), range(len(tasks)))


class _Task(NamedTuple):
    """One instance as the native search takes it, and the conversion of its result."""

    native: vrp.ProblemData
    make_plan: Callable[[vrp.Result], Plan]


def _make_task(
    base: Instance | dict[str, Any],
    closed: bool,
    objective: str,
    initial: Any = None,
    now: Any = None,
    **overrides: Any,
) -> _Task:
    instance = make_fleet_instance(base, overrides)
    if isinstance(base, Instance):
        base.validate_fleet(instance)
    fleet_arguments.check_solvable(instance, now)
    initial_routes = fleet_arguments.validate_initial_routes(initial, instance)
    problem = fleet_problem.make_problem(instance, closed, objective, initial_routes)
    if now is None:
        return _Task(problem.make_native(), problem.make_plan)
    replanner = Replanner(problem, initial, fleet_arguments.validate_now(now, initial))
    return _Task(replanner.make_native(), replanner.make_plan)
