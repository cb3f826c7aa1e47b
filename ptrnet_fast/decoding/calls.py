"""The public decoding calls. They validate and convert their arguments, then dispatch."""

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptrnet_fast.backends.interface import DecodeCall, Request
from ptrnet_fast.base import arrays, checks
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.geometry import resolve_metric
from ptrnet_fast.base.sampling import REFLECTIONS, BestOfParams, SamplingParams, hash_uint32
from ptrnet_fast.decoding.dispatch import dispatch_decode, dispatch_pointer_step
from ptrnet_fast.decoding.frozen import Model, resolve_model
from ptrnet_fast.decoding.instances import (
    InstanceLike,
    decode_instances,
    is_instance,
    is_instance_list,
)
from ptrnet_fast.decoding.metrics import decode_in_metric

if TYPE_CHECKING:
    from torch import Tensor

MAX_TOUR_ENTRIES = 2**31
MAX_TEMPERATURE = 1e9

Indices: TypeAlias = NDArray[np.int64]
Batch: TypeAlias = "Tensor | ArrayLike | InstanceLike | Sequence[Any]"


class _GreedyOptions(TypedDict, total=False):
    lengths: "Tensor | ArrayLike | None"
    metric: str | None
    backend: str
    check: bool


class _SampleOptions(_GreedyOptions, total=False):
    samples: int
    temperature: float
    seed: int


class _BestOptions(_SampleOptions, total=False):
    reflections: int
    starts: int


@overload
def greedy_decode(
    batch: "Tensor", model: Model = None, **options: Unpack[_GreedyOptions]
) -> "Tensor": ...
@overload
def greedy_decode(
    batch: Sequence[InstanceLike], model: Model = None, **options: Unpack[_GreedyOptions]
) -> list[Indices]: ...
@overload
def greedy_decode(
    batch: InstanceLike | NDArray[Any], model: Model = None, **options: Unpack[_GreedyOptions]
) -> Indices: ...
@overload
def greedy_decode(batch: Batch, model: Model = None, **options: Unpack[_GreedyOptions]) -> Any: ...
def greedy_decode(
    batch: Batch,
    model: Model = None,
    *,
    lengths: "Tensor | ArrayLike | None" = None,
    metric: str | None = None,
    backend: str = "auto",
    check: bool = True,
) -> Any:
    """Return the network's argmax tour of each instance, with no search or repair.

    Args:
        batch: [B, N, 2] or [N, 2] coordinates at any scale and offset; an `Instance`; or a list
            of instances of different sizes.
        model: a bundled model's name, a `freeze` snapshot, or a `PointerNetwork` on the batch's
            device, which is packed anew on each call. None means "default".
        lengths: [B] city counts, if the batch is padded.
        metric: "euclidean", "manhattan", "chebyshev", or "haversine" for (latitude, longitude) in
            degrees. None means an `Instance`'s own metric, and otherwise "euclidean".
        backend: "auto" or one of `available_backends()`.
        check: whether to reject NaN, infinity and out-of-range degrees. On a GPU it costs a sync.

    Returns:
        int64 [B, N] or [N], padded with -1: a tensor on the batch's device if the batch is a
        tensor, else a NumPy array. A list of `Instance`s, or of different sizes, gives a list of
        unpadded tours.
    """
    return _decode_batch(batch, model, lengths, metric, backend, check, _make_greedy_request)


@overload
def sample_decode(
    batch: "Tensor", model: Model = None, **options: Unpack[_SampleOptions]
) -> "Tensor": ...
@overload
def sample_decode(
    batch: Sequence[InstanceLike], model: Model = None, **options: Unpack[_SampleOptions]
) -> list[Indices]: ...
@overload
def sample_decode(
    batch: InstanceLike | NDArray[Any], model: Model = None, **options: Unpack[_SampleOptions]
) -> Indices: ...
@overload
def sample_decode(batch: Batch, model: Model = None, **options: Unpack[_SampleOptions]) -> Any: ...
def sample_decode(
    batch: Batch,
    model: Model = None,
    *,
    samples: int = 1,
    temperature: float = 1.0,
    seed: int = 0,
    lengths: "Tensor | ArrayLike | None" = None,
    metric: str | None = None,
    backend: str = "auto",
    check: bool = True,
) -> Any:
    """Sample tours from the network's policy. The other arguments are those of `greedy_decode`.

    Args:
        samples: tours for each instance, which is encoded once.
        temperature: divides the logits. Lower is closer to the greedy tour, and 0 is that tour.
        seed: determines the samples, which do not depend on an instance's position in the batch.

    Returns:
        int64 [B, samples, N] or [samples, N], padded with -1.
    """
    _validate_options(temperature, samples=samples)
    first_seed = _hash_seed(seed)

    def make_request(points: Array) -> SamplingParams:
        _check_tour_entries(points, samples)
        shape = points.shape[0], samples
        seeds = arrays.make_range(points, first_seed, first_seed + samples)
        seeds = arrays.get_array_module(points).broadcast_to(seeds, shape)
        return SamplingParams(seeds, arrays.make_filled(points, shape, -1), float(temperature))

    return _decode_batch(batch, model, lengths, metric, backend, check, make_request)


@overload
def best_decode(
    batch: "Tensor", model: Model = None, **options: Unpack[_BestOptions]
) -> "Tensor": ...
@overload
def best_decode(
    batch: Sequence[InstanceLike], model: Model = None, **options: Unpack[_BestOptions]
) -> list[Indices]: ...
@overload
def best_decode(
    batch: InstanceLike | NDArray[Any], model: Model = None, **options: Unpack[_BestOptions]
) -> Indices: ...
@overload
def best_decode(batch: Batch, model: Model = None, **options: Unpack[_BestOptions]) -> Any: ...
def best_decode(
    batch: Batch,
    model: Model = None,
    *,
    reflections: int = REFLECTIONS,
    starts: int = 1,
    samples: int = 1,
    temperature: float = 1.0,
    seed: int = 0,
    lengths: "Tensor | ArrayLike | None" = None,
    metric: str | None = None,
    backend: str = "auto",
    check: bool = True,
) -> Any:
    """Return the shortest of `reflections * starts * samples` tours of each instance.

    The greedy tour is always one of them, and they are compared in `metric`. The other arguments
    are those of `sample_decode`.

    Args:
        reflections: how many of the square's eight symmetries to decode, each encoded anew.
        starts: first cities for each: the model's choice, then those nearest the lower left.
        samples: tours from each start: the greedy one, then sampled ones.

    Returns:
        int64 [B, N] or [N], padded with -1.
    """
    _validate_options(temperature, reflections=reflections, starts=starts, samples=samples)
    if reflections > REFLECTIONS:
        raise ValueError(f"reflections must be at most {REFLECTIONS}, got {reflections}")
    request = BestOfParams(reflections, starts, samples, float(temperature), _hash_seed(seed))

    def make_request(points: Array) -> BestOfParams:
        _check_tour_entries(points, int(reflections) * int(starts) * int(samples))
        return request

    return _decode_batch(batch, model, lengths, metric, backend, check, make_request)


def _make_greedy_request(points: Array) -> None:
    return None


def _decode_batch(
    batch: Any,
    model: Model,
    lengths: Any,
    metric: str | None,
    backend: str,
    check: bool,
    make_request: Callable[[Array], Request],
) -> Any:
    """Decode any form of `batch`. `make_request` takes validated points [B, N, 2]."""
    if not hasattr(batch, "ndim") and (is_instance(batch) or is_instance_list(batch)):
        if lengths is not None:
            raise ValueError(
                "lengths must be None unless batch is a padded array, "
                f"but batch is of type {type(batch).__name__}"
            )
        return decode_instances(batch, resolve_model(model), make_request, metric, backend, check)

    points = checks.as_coordinates(batch)
    is_single = points.ndim == 2
    if is_single:
        points = points[None]
    request = make_request(points)
    if lengths is not None:
        convert = arrays.as_tensor if arrays.is_tensor(points) else arrays.as_array
        lengths = convert(checks.as_indices(lengths, "lengths"), "lengths")
        lengths = lengths.reshape(-1) if is_single else lengths
    call = DecodeCall(points, lengths, resolve_model(model), check)
    if metric is None or metric == "euclidean":
        tours = dispatch_decode(call, request, backend)
    else:
        tours = decode_in_metric(call, request, backend, resolve_metric(metric))
    return tours[0] if is_single else tours


def _validate_options(temperature: float, **counts: int) -> None:
    if not 0 <= temperature <= MAX_TEMPERATURE:
        raise ValueError(f"temperature must be from 0 to {MAX_TEMPERATURE:g}, got {temperature}")
    for name, count in counts.items():
        if operator.index(count) < 1:
            raise ValueError(f"{name} must be at least 1, got {count}")


def _check_tour_entries(points: Array, tours_per_instance: int) -> None:
    batch_size, city_count, _ = points.shape
    entry_count = int(tours_per_instance) * max(1, batch_size * city_count)
    if entry_count > MAX_TOUR_ENTRIES:
        raise ValueError(
            f"{tours_per_instance:,} tours per instance have {entry_count:,} cities in total, "
            f"which exceeds the limit of {MAX_TOUR_ENTRIES:,}"
        )


def _hash_seed(seed: int) -> int:
    seed = operator.index(seed)
    return int(hash_uint32(hash_uint32(seed >> 32) + seed))


def pointer_step(
    keys: Array, query: Array, v: Array, visited: Array, *, backend: str = "auto"
) -> Array:
    """Return for each instance the unvisited j with the largest v . tanh(keys_j + query).

    The arithmetic is float32, and exact ties go to the lowest index. Values are not checked.

    Args:
        keys: [B, N, H]; copied first unless contiguous float32.
        query: [B, H].
        v: [H].
        visited: bool [B, N].
        backend: "auto" or one of `available_backends()`.

    Returns:
        int64 [B], with -1 where every city is visited: a tensor if `keys` is one, else an array.
    """
    return dispatch_pointer_step(keys, query, v, visited, backend)
