"""The public `solve`."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast._C import tsp
from ptrnet_fast.base import checks
from ptrnet_fast.base.threads import get_num_threads
from ptrnet_fast.decoding import frozen
from ptrnet_fast.decoding.calls import greedy_decode
from ptrnet_fast.solving import batching, routes, validation
from ptrnet_fast.solving.infeasibility import make_no_route_error
from ptrnet_fast.solving.instance import Instance, Solution
from ptrnet_fast.solving.progress import ProgressBar

INITIAL_TOURS = ("auto", "network", "greedy-edge")

Endpoints: TypeAlias = int | Sequence[int | None] | NDArray[np.integer[Any]] | None

clock: Callable[[], float] | None = None
"""If set, returns the seconds against which time limits are measured. Tests set it."""


@dataclass(slots=True)
class Job:
    """One validated instance with its options. `csrc/tsp/bindings.cpp` reads the fields by name."""

    metric_type: tsp.MetricType
    data: NDArray[np.float64]
    fixed_edges: NDArray[np.int64] | None
    start: int | None
    end: int | None
    partial_tour: NDArray[np.int64] | None
    closed_tour: NDArray[np.int64] | None
    time_limit: float


class SolveOptions(TypedDict, total=False):
    """The keyword parameters that all overloads of `solve` share."""

    time_limit: float | None
    effort: float | None
    start: Endpoints
    end: Endpoints
    closed: bool
    metric: str | None
    symmetric: bool | None
    seed: int
    initial: Any
    model: frozen.Model


@overload
def solve(points: batching.Batch, **options: Unpack[SolveOptions]) -> list[Solution]: ...
@overload
def solve(*, distances: batching.Batch, **options: Unpack[SolveOptions]) -> list[Solution]: ...
@overload
def solve(
    points: Any = None, *, distances: Any = None, **options: Unpack[SolveOptions]
) -> Solution: ...
def solve(
    points: Any = None,
    *,
    distances: Any = None,
    time_limit: float | None = None,
    effort: float | None = None,
    start: Endpoints = None,
    end: Endpoints = None,
    closed: bool = True,
    metric: str | None = None,
    symmetric: bool | None = None,
    seed: int = 0,
    initial: Any = "auto",
    model: frozen.Model = None,
) -> Solution | list[Solution]:
    """Find a near-optimal tour or path on the CPU, by iterated Lin-Kernighan search.

    Args:
        points: [N, 2] or [N, 3] coordinates or an `Instance`; or a batch or list of them, of any
            sizes. For a batch, `start`, `end` and `initial` may have an entry for each instance.
        distances: instead of `points`, an [N, N] matrix from each row's city to each column's, or
            a batch or list of them. `inf`, NaN and `None` mark a missing arc.
        time_limit: seconds per instance, setup included. None means a fixed work limit, which
            makes the result deterministic.
        effort: a multiple of the default work limit; 0 means no search. If `time_limit` is also
            set, the search ends at whichever limit is reached first.
        start: the first city. The default is city 0 on a closed tour, and free on an open path.
        end: the last city of an open path.
        closed: whether the route returns to its first city.
        metric: "euclidean", "manhattan", "chebyshev", "haversine" (latitude and longitude in
            degrees, lengths in km) or a TSPLIB metric. None means the metric of an `Instance`, and
            otherwise "euclidean".
        symmetric: True mirrors the filled triangle of `distances`, and False reads every entry as
            it is. With None, a triangle that is entirely zero or blank raises a `ValueError`.
        seed: the seed of the search's random number generator.
        initial: the initial tour: "auto", "greedy-edge", "network", or a tour or `Solution` as a
            warm start. Cities that a warm start omits are added by cheapest insertion.
        model: the network for `initial="network"`, as for `greedy_decode`.

    Returns:
        A `Solution`, or a list of them for a batch.

    Raises:
        NoRouteError: if the best route found uses a missing arc.
    """
    read_clock = clock or time.perf_counter
    call_start_time = read_clock()
    seconds, effort = validation.validate_limits(time_limit, effort)
    seed = validation.validate_seed(seed)
    if model is not None:
        frozen.check_model(model)
    closed = bool(closed)
    instances, is_batch = batching.make_instances(points, distances, metric, symmetric)

    def make_job(instance: Instance, start: Any, end: Any, initial: Any) -> Job:
        start_time = read_clock() if is_batch else call_start_time
        instance.check_single_route()
        if start is not None or end is not None:
            start, end = routes.validate_endpoints(len(instance), start, end, closed)
        if instance.fixed_edges is not None and not closed:
            routes.check_fixed_edges_allow_path(instance, start, end)
        partial_tour, closed_tour = _make_initial_tours(instance, initial, model)
        metric_type, data = instance.get_metric_arguments()
        fixed_edges = instance.fixed_edges
        remaining = seconds - (read_clock() - start_time)
        return Job(metric_type, data, fixed_edges, start, end, partial_tour, closed_tour, remaining)

    if is_batch:
        count = len(instances)
        arguments = zip(
            instances,
            batching.broadcast_argument(start, "start", count, _is_sequence(start)),
            batching.broadcast_argument(end, "end", count, _is_sequence(end)),
            batching.broadcast_argument(initial, "initial", count, _is_sequence_of_tours(initial)),
            strict=True,
        )
        jobs = checks.map_instances(lambda values: make_job(*values), arguments)
    else:
        jobs = [make_job(instances[0], start, end, initial)]

    with ProgressBar() as poll:
        results = tsp.solve_jobs(jobs, closed, effort, seed, get_num_threads(), poll, clock)

    solutions = []
    for index, (instance, job, result) in enumerate(zip(instances, jobs, results, strict=True)):
        solution = Solution(
            result["tour"],
            result["length"],
            instance.metric,
            closed,
            _get_initial_tour_origin(job),
            result["initial_length"],
            result["legs"],
        )
        if solution.length == math.inf:
            error = make_no_route_error(
                instance, solution, job.start, job.end, result["is_infeasible"]
            )
            raise error.add_context(f"instance {index}") if is_batch else error
        solutions.append(solution)
    return solutions if is_batch else solutions[0]


def solve_closed_tours(instances: list[Instance], effort: float) -> list[NDArray[np.int64]]:
    """Return a closed tour of each instance, deterministically and without a network."""
    return [solution.tour for solution in solve(instances, effort=effort)]


def _make_initial_tours(
    instance: Instance, initial: Any, model: frozen.Model
) -> tuple[NDArray[np.int64] | None, NDArray[np.int64] | None]:
    """Return `Job.partial_tour` and `Job.closed_tour`, of which at most one is not None."""
    if initial is None:
        return None, None
    if not isinstance(initial, str):
        return routes.validate_initial_tour(initial, len(instance)), None
    if initial not in INITIAL_TOURS:
        raise ValueError(f"initial must be a tour or one of {INITIAL_TOURS}, got {initial!r}")
    if initial != "network":
        return None, None
    if instance.distances is not None:
        raise ValueError("initial='network' needs coordinates, but the instance has distances")
    if len(instance) <= tsp.MAX_EXACT_CITIES:
        return None, None
    return None, greedy_decode(instance.project_points(), model)


def _get_initial_tour_origin(job: Job) -> str:
    """Return the value of `Solution.initial`."""
    if job.partial_tour is not None:
        return "given"
    if job.closed_tour is not None:
        return "network"
    return "exact" if len(job.data) <= tsp.MAX_EXACT_CITIES else "greedy-edge"


def _is_sequence(value: Any) -> bool:
    return batching.get_depth(value, limit=0) > 0


def _is_sequence_of_tours(value: Any) -> bool:
    if not _is_sequence(value) or len(value) == 0:
        return False
    first = next(iter(value))
    return first is None or isinstance(first, str | Solution) or _is_sequence(first)
