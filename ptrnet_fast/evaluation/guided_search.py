"""OR-Tools' routing solver: a first-solution strategy followed by guided local search."""

import math
import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from ortools.constraint_solver import pywrapcp, routing_enums_pb2

from ptrnet_fast.evaluation.strategies import FIRST_SOLUTION_STRATEGIES, FirstSolutionStrategy

# OR-Tools needs integer costs. An instance is scaled to an extent in [SCALE / 2, SCALE).
SCALE = 1_000_000


@dataclass(frozen=True)
class SearchResult:
    tour: list[int] | None  # None if time_limit expired before the first solution
    seconds: float
    trace: list[tuple[float, float]]  # (elapsed seconds, length) of each solution found
    distance_unit: float  # distances were rounded to multiples of this value

    def find_seconds_to_reach(self, length: float) -> float | None:
        """Return the time of the first solution no longer than `length`, or None."""
        rounding_tolerance = len(self.tour or ()) * self.distance_unit
        max_length = length + rounding_tolerance
        return next((seconds for seconds, found in self.trace if found <= max_length), None)


def run_guided_search(
    points: NDArray[np.floating], time_limit: float, strategy: FirstSolutionStrategy
) -> SearchResult:
    """Solve one instance [N, 2]. Times include building the distance matrix and the model."""
    if strategy not in FIRST_SOLUTION_STRATEGIES:
        raise ValueError(f"strategy must be one of {FIRST_SOLUTION_STRATEGIES}, got {strategy!r}")
    start = time.perf_counter()
    x, y = points.astype(np.float64).T
    unit = 2.0 ** math.frexp(max(np.ptp(x), np.ptp(y)))[1] / SCALE
    matrix = np.rint(np.hypot(x[:, None] - x, y[:, None] - y) / unit).astype(np.int64)
    manager = pywrapcp.RoutingIndexManager(len(points), 1, 0)
    routing = pywrapcp.RoutingModel(manager)
    routing.SetArcCostEvaluatorOfAllVehicles(routing.RegisterTransitMatrix(matrix.tolist()))

    trace = []
    routing.AddAtSolutionCallback(
        lambda: trace.append((time.perf_counter() - start, routing.CostVar().Value() * unit))
    )
    parameters = pywrapcp.DefaultRoutingSearchParameters()
    parameters.first_solution_strategy = getattr(routing_enums_pb2.FirstSolutionStrategy, strategy)
    parameters.local_search_metaheuristic = (
        routing_enums_pb2.LocalSearchMetaheuristic.GUIDED_LOCAL_SEARCH
    )
    parameters.time_limit.FromMicroseconds(round(time_limit * 1e6))
    solution = routing.SolveWithParameters(parameters)

    tour = None
    if solution is not None:
        tour = []
        index = routing.Start(0)
        while not routing.IsEnd(index):
            tour.append(manager.IndexToNode(index))
            index = solution.Value(routing.NextVar(index))
    return SearchResult(tour, time.perf_counter() - start, trace, unit)
