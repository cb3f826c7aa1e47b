"""The public `solve_batch`."""

import math
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptrnet_fast.backends import batch_search
from ptrnet_fast.backends.batch_search import FREE_ENDPOINT, MATRIX_METRIC
from ptrnet_fast.base import arrays, checks
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.geometry import resolve_metric
from ptrnet_fast.decoding import frozen
from ptrnet_fast.decoding.calls import greedy_decode
from ptrnet_fast.decoding.dispatch import is_intercepted
from ptrnet_fast.solving import batching, validation
from ptrnet_fast.solving.instance import NoRouteError, check_node_count
from ptrnet_fast.solving.progress import ProgressBar
from ptrnet_fast.solving.tsp import solve

if TYPE_CHECKING:
    from torch import Tensor

ArrayType = TypeVar("ArrayType")

MIN_NETWORK_CITIES = 256
"""From this size, `initial="auto"` on a GPU starts from the network at any effort."""


class BatchSolution(NamedTuple, Generic[ArrayType]):
    """The result of `solve_batch`: arrays, or tensors on the input's device."""

    tours: ArrayType
    """int64 [B, N], padded with -1."""

    costs: ArrayType
    """float64 [B]."""


class _Problem(NamedTuple):
    """The leading arguments of `search_batch`, with all arrays on one device."""

    data: Array
    metric: str
    lengths: Array | None
    starts: Array | None
    ends: Array | None
    closed: bool


@overload
def solve_batch(
    points: "Tensor",
    *,
    lengths: Any = None,
    start: Any = None,
    end: Any = None,
    closed: bool = True,
    metric: str | None = None,
    effort: float = 1.0,
    initial: Any = "auto",
    model: frozen.Model = None,
    seed: int = 0,
    check: bool = True,
) -> "BatchSolution[Tensor]": ...
@overload
def solve_batch(
    points: None = None,
    *,
    distances: "Tensor",
    lengths: Any = None,
    start: Any = None,
    end: Any = None,
    closed: bool = True,
    metric: str | None = None,
    effort: float = 1.0,
    initial: Any = "auto",
    model: frozen.Model = None,
    seed: int = 0,
    check: bool = True,
) -> "BatchSolution[Tensor]": ...
@overload
def solve_batch(
    points: ArrayLike | None = None,
    *,
    distances: ArrayLike | None = None,
    lengths: Any = None,
    start: Any = None,
    end: Any = None,
    closed: bool = True,
    metric: str | None = None,
    effort: float = 1.0,
    initial: Any = "auto",
    model: frozen.Model = None,
    seed: int = 0,
    check: bool = True,
) -> BatchSolution[NDArray[Any]]: ...
def solve_batch(
    points: Any = None,
    *,
    distances: Any = None,
    lengths: Any = None,
    start: Any = None,
    end: Any = None,
    closed: bool = True,
    metric: str | None = None,
    effort: float = 1.0,
    initial: Any = "auto",
    model: frozen.Model = None,
    seed: int = 0,
    check: bool = True,
) -> BatchSolution[Any]:
    """Find a near-optimal route for each instance of a batch, on the batch's device.

    Args:
        points: [B, N, 2] coordinates.
        distances: instead of `points`, [B, N, N] costs from each row's city to each column's.
            `inf` and NaN are forbidden edges.
        lengths: [B] numbers of cities, if the batch is padded.
        start: the first city, or [B] of them. By default it is city 0 on a closed tour, and free
            on a path.
        end: the last city of a path, or [B] of them.
        closed: whether a route returns to its first city.
        metric: of `points`: "euclidean" (the default), "manhattan", "chebyshev" or "haversine"
            (latitude and longitude in degrees, costs in km).
        effort: a multiple of the default work. 0 is one descent to a local optimum.
        initial: "auto", "network", or [B, N] tours. No result is longer than its given tour.
        model: the network that provides first tours, as for `greedy_decode`.
        seed: of the search's random choices.
        check: whether to raise for an invalid instance, which on a GPU costs a sync. Otherwise
            such an instance gets a row of -1 and a NaN cost, and a route that uses a forbidden
            edge costs `inf`.

    Raises:
        NoRouteError: if `check`, and an instance has no route without a forbidden edge.
    """
    name, values = batching.select_input(points, distances)
    data = _convert_data(values, name)
    if distances is None:
        metric = resolve_metric(metric)
    elif metric is not None:
        raise ValueError(f"metric must be None with distances, got {metric!r}")
    if model is not None:
        frozen.check_model(model)

    problem = _Problem(
        data,
        metric or MATRIX_METRIC,
        None if lengths is None else _convert_indices(lengths, "lengths", data),
        _convert_endpoints(start, "start", data),
        _convert_endpoints(end, "end", data),
        bool(closed),
    )
    effort = validation.validate_number(effort, "effort")
    seed = validation.validate_seed(seed) % 2**63  # an operator's integers are signed
    first_tours, min_initial_length = _make_first_tours(problem, initial, model, effort)
    solution = _run_search(problem, first_tours, min_initial_length, effort, seed)
    if check and not math.isfinite(solution.costs.sum().item()):
        _resolve_failures(problem, solution, first_tours, seed)
    return solution


def _convert_data(values: Any, name: str) -> Array:
    """Return validated float32 or float64 points or matrices. A masked entry becomes NaN."""
    is_matrix = name == "distances"
    shape = arrays.get_shape(values)
    is_on_cpu = not arrays.is_tensor(values) or values.is_cpu
    batch_search.check_data_shape(shape, is_matrix, is_on_cpu)
    check_node_count(shape[1], is_matrix)
    if arrays.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    data = arrays.as_real(values, name)
    return data if arrays.has_dtype(data, "float32") else arrays.convert_dtype(data, "float64")


def _convert_indices(values: Any, name: str, data: Array) -> Array:
    """Return `values` as int64, in the array library and on the device of `data`."""
    indices = checks.as_indices(values, name)
    if not arrays.is_tensor(data):
        return arrays.as_array(indices, name)
    return arrays.move_like(arrays.as_tensor(indices, name), data)


def _convert_endpoints(value: Any, name: str, data: Array) -> Array | None:
    """Return int64 [B] for None, one index, or an index or None for each instance."""
    if value is None:
        return None
    if isinstance(value, list | tuple):
        value = [FREE_ENDPOINT if index is None else index for index in value]
    if arrays.get_shape(value):
        return _convert_indices(value, name, data)
    if arrays.is_tensor(value) and arrays.is_tensor(data):  # reading it could be a sync
        return _convert_indices(value, name, data).expand(data.shape[0])
    index = validation.validate_index(value, name, data.shape[1])
    return arrays.make_filled(data, (data.shape[0],), index)


def _make_first_tours(
    problem: _Problem, initial: Any, model: frozen.Model, effort: float
) -> tuple[Array | None, int]:
    """Return the tours to start from, and the size below which an instance ignores them."""
    data = problem.data
    if initial is not None and not isinstance(initial, str):
        return _convert_indices(initial, "initial", data), 0

    min_length = 0
    if validation.validate_choice(initial or "auto", "initial", ("auto", "network")) == "auto":
        min_length = MIN_NETWORK_CITIES if effort > 0 else 0
        if problem.metric == MATRIX_METRIC or arrays.is_on_cpu(data) or data.shape[1] < min_length:
            return None, 0
    elif problem.metric == MATRIX_METRIC:
        raise ValueError("initial='network' requires points, got distances")
    metric = "haversine" if problem.metric == "haversine" else "euclidean"
    tours = greedy_decode(data, model, lengths=problem.lengths, metric=metric, check=False)
    return tours, min_length


def _run_search(problem: _Problem, *options: Any) -> BatchSolution[Any]:
    """Call `search_batch`, through its operator if torch traces or intercepts the call."""
    arguments: tuple[Any, ...] = (*problem, *options)
    if not is_intercepted(problem.data):
        with ProgressBar() as poll:
            arguments += (poll,)
            return BatchSolution(*batch_search.search_batch(*arguments))
    from ptrnet_fast.backends import ops

    if arrays.is_tensor(problem.data):
        return BatchSolution(*ops.solve_batch(*arguments))
    tours, costs = ops.solve_batch(
        *(
            arrays.as_tensor(value, "array") if isinstance(value, np.ndarray) else value
            for value in arguments
        )
    )
    return BatchSolution(tours.numpy(), costs.numpy())


def _resolve_failures(
    problem: _Problem, solution: BatchSolution[Any], first_tours: Array | None, seed: int
) -> None:
    """Pass each instance without a finite cost to `solve`, which raises or finds a route."""
    costs = arrays.as_array(solution.costs, "costs")
    if problem.lengths is not None:
        checks.check_lengths(problem.lengths, len(costs), problem.data.shape[1], True)
    for index in [*np.flatnonzero(np.isnan(costs)), *np.flatnonzero(np.isinf(costs))]:
        try:
            arguments = _get_solve_arguments(problem, index)
            if math.isnan(costs[index]):
                size = len(solve(**arguments, effort=0).tour)
                found = [] if first_tours is None else first_tours[index, :size].tolist()
                raise ValueError(
                    f"initial must be a permutation of 0 to {size - 1}, got {found!r:.80}"
                )
            route = solve(**arguments, seed=seed)
        except NoRouteError as error:
            raise error.add_context(f"instance {index}") from None
        except ValueError as error:
            raise ValueError(f"instance {index}: {error}") from None
        solution.tours[index, : len(route.tour)] = _convert_indices(
            route.tour, "tour", problem.data
        )
        solution.costs[index] = route.length


def _get_solve_arguments(problem: _Problem, index: int) -> dict[str, Any]:
    """Return the arguments with which `solve` sees instance `index`."""
    size = None if problem.lengths is None else int(problem.lengths[index])
    data = problem.data[index, :size]
    arguments: dict[str, Any] = {"closed": problem.closed}
    if problem.metric == MATRIX_METRIC:
        arguments |= {"distances": data[:, :size], "symmetric": False}
    else:
        arguments |= {"points": data, "metric": problem.metric}
    for name, endpoints in ("start", problem.starts), ("end", problem.ends):
        if endpoints is not None and endpoints[index] != FREE_ENDPOINT:
            arguments[name] = int(endpoints[index])
    return arguments
