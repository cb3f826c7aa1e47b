"""The public `tour_length`."""

import math
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptrnet_fast import _C
from ptrnet_fast.backends.native import make_batch_arguments
from ptrnet_fast.base import arrays, checks
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.geometry import compute_tour_lengths, gather_paths, resolve_metric
from ptrnet_fast.base.threads import get_num_threads
from ptrnet_fast.base.tracing import is_traced

if TYPE_CHECKING:
    from torch import Tensor


@overload
def tour_length(
    batch: "Tensor", tours: "Tensor | ArrayLike", *, metric: str | None = None, check: bool = True
) -> "Tensor": ...
@overload
def tour_length(
    batch: ArrayLike, tours: "Tensor | ArrayLike", *, metric: str | None = None, check: bool = True
) -> NDArray[Any]: ...
def tour_length(
    batch: "Tensor | ArrayLike",
    tours: "Tensor | ArrayLike",
    *,
    metric: str | None = None,
    check: bool = True,
) -> Array:
    """Return the lengths of closed tours, in the batch's units or for "haversine" in km.

    Args:
        batch: [B, N, 2] or [N, 2] coordinates.
        tours: [B, N] or [N] indices, padded at the end with -1.
        metric: "euclidean" (the default), "manhattan", "chebyshev" or "haversine".
        check: whether to reject invalid indices and coordinates, which on a GPU costs a sync.

    Returns:
        [B] or a scalar, summed in float64 and returned as float32 only if the batch is float32.
    """
    points = checks.as_coordinates(batch, limit_size=False)
    order = checks.as_indices(tours, "tours")
    metric = "euclidean" if metric is None else resolve_metric(metric)
    shape = points.shape[:-1]
    if order.shape != shape:
        raise ValueError(f"tours must have shape {list(shape)}, got {list(order.shape)}")
    if is_traced():
        lengths = _compute_with_library(arrays.as_tensor(points, "batch"), order, metric, check)
    elif (
        metric == "euclidean"
        and _is_kernel_readable(points)
        and _is_kernel_readable(order)
        and max(shape) <= checks.MAX_KERNEL_AXIS
    ):
        lengths = _compute_with_kernel(points, order, check)
    else:
        lengths = _compute_with_library(points, order, metric, check)
    return np.asarray(lengths)[()] if isinstance(points, np.ndarray) else lengths


def _is_kernel_readable(array: Array) -> bool:
    """Return whether the CPU kernel can read `array` without losing a gradient."""
    if isinstance(array, np.ndarray):
        return True
    return (
        type(array) is arrays.get_array_module(array).Tensor
        and array.is_cpu
        and not array.requires_grad
    )


def _compute_with_kernel(points: Array, order: Array, check: bool) -> Array:
    points = arrays.make_contiguous(points)
    order = arrays.make_contiguous(order)
    lengths = arrays.allocate_like(points, order.shape[:-1])
    batch = make_batch_arguments(points, None, order)
    is_valid = _C.cpu_compute_tour_lengths(batch, arrays.get_address(lengths), get_num_threads())
    if check and not is_valid:
        tours = np.atleast_2d(order)
        checks.check_tours(tours)
        coordinates = np.asarray(points).reshape(*tours.shape, 2)
        checks.check_points(np.take_along_axis(coordinates, tours[..., None], 1), tours < 0)
    return lengths


def _compute_with_library(points: Array, order: Array, metric: str, check: bool) -> Array:
    """Compute the lengths in the library, and on the device, of `points`."""
    if points.ndim == 2:
        return _compute_with_library(points[None], order[None], metric, check)[0]
    is_array = isinstance(points, np.ndarray)
    if is_array:
        order = arrays.as_array(order, "tours")
    else:
        order = arrays.as_tensor(order, "tours").to(points.device)
    if check:
        checks.check_tours(order)
    lengths = compute_tour_lengths(points, order, metric)
    if check and (metric == "haversine" or not math.isfinite(lengths.sum().item())):
        checks.check_points(gather_paths(points, order), order < 0, metric)
    return lengths.astype(points.dtype) if is_array else lengths.to(points.dtype)
