"""Calls the native batch search on the CPU or on a GPU.

The extension takes bare addresses, so `search_batch` validates every shape, dtype and device. The
kernels validate the values, and give an invalid instance a NaN cost.
"""

import math
from collections.abc import Callable

from ptrnet_fast._C import batch as native
from ptrnet_fast._C.tsp import MetricType
from ptrnet_fast.backends import select
from ptrnet_fast.backends.streams import get_stream_handle
from ptrnet_fast.base import arrays
from ptrnet_fast.base.arrays import Array, get_address
from ptrnet_fast.base.geometry import METRICS
from ptrnet_fast.base.threads import get_num_threads

MATRIX_METRIC = "matrix"
FREE_ENDPOINT = native.FREE_ENDPOINT

MAX_BATCH_SIZE = 2**30
MAX_CUDA_CITIES = native.MAX_CUDA_CITIES

_METRIC_TYPES = {name: getattr(MetricType, name.upper()) for name in (*METRICS, MATRIX_METRIC)}


def check_data_shape(shape: tuple[int, ...], is_matrix: bool, is_on_cpu: bool) -> None:
    """Raise `ValueError` unless `shape` is that of a batch that its device can solve."""
    name, expected = ("distances", "[B, N, N]") if is_matrix else ("points", "[B, N, 2]")
    if len(shape) != 3 or shape[2] != (shape[1] if is_matrix else 2):
        raise ValueError(f"{name} must have shape {expected}, got {list(shape)}")
    if shape[0] > MAX_BATCH_SIZE:
        raise ValueError(f"{name} must have at most {MAX_BATCH_SIZE:,} instances, got {shape[0]:,}")
    if not is_on_cpu and shape[1] > MAX_CUDA_CITIES:
        raise ValueError(
            f"{name} on a GPU must have at most {MAX_CUDA_CITIES:,} cities, got {shape[1]:,}; "
            f"solve larger instances on the CPU with {name}.cpu()"
        )


def search_batch(
    data: Array,
    metric: str = "euclidean",
    lengths: Array | None = None,
    starts: Array | None = None,
    ends: Array | None = None,
    closed: bool = True,
    initial: Array | None = None,
    min_initial_length: int = 0,
    effort: float = 1.0,
    seed: int = 0,
    poll: Callable[[float], None] = lambda progress: None,
) -> tuple[Array, Array]:
    """Return int64 tours [B, N] and float64 costs [B], without waiting for a GPU.

    The arguments are the fields of `BatchParams` in `csrc/tsp/batch_params.h`. The arrays are all
    NumPy arrays, or all tensors on one device.
    """
    if metric not in _METRIC_TYPES:
        raise ValueError(f"metric must be one of {tuple(_METRIC_TYPES)}, got {metric!r}")
    if not 0 <= effort < math.inf:
        raise ValueError(f"effort must be finite and >= 0, got {effort}")
    is_on_cpu = arrays.is_on_cpu(data)
    check_data_shape(data.shape, metric == MATRIX_METRIC, is_on_cpu)
    is_float64 = arrays.has_dtype(data, "float64")
    if not is_float64 and not arrays.has_dtype(data, "float32"):
        raise ValueError(f"data must be float32 or float64, got {data.dtype}")

    batch_size, city_count, _ = data.shape
    data = arrays.make_contiguous(data)
    lengths = _validate_indices(lengths, "lengths", (batch_size,), data)
    starts = _validate_indices(starts, "start", (batch_size,), data)
    ends = _validate_indices(ends, "end", (batch_size,), data)
    initial = _validate_indices(initial, "initial", (batch_size, city_count), data)
    tours = arrays.allocate_like(data, (batch_size, city_count), "int64")
    costs = arrays.allocate_like(data, (batch_size,), "float64")
    params = native.BatchParams(
        data=get_address(data),
        is_float64=is_float64,
        metric=_METRIC_TYPES[metric],
        batch_size=batch_size,
        city_count=city_count,
        lengths=get_address(lengths),
        starts=get_address(starts),
        ends=get_address(ends),
        closed=closed,
        initial=get_address(initial),
        min_initial_length=min_initial_length,
        effort=effort,
        seed=seed % 2**64,
        tours=get_address(tours),
        costs=get_address(costs),
    )
    if is_on_cpu:
        native.solve_on_cpu(params, get_num_threads(), poll)
    else:
        _launch_on_cuda(params, data)
    return tours, costs


def _validate_indices(
    indices: Array | None, name: str, shape: tuple[int, ...], data: Array
) -> Array | None:
    """Return `indices` as a contiguous array, if it is int64 with `shape` on `data`'s device."""
    if indices is None:
        return None
    if indices.shape != shape or not arrays.has_dtype(indices, "int64"):
        raise ValueError(
            f"{name} must be int64 with shape {list(shape)}, "
            f"got {indices.dtype} {list(indices.shape)}"
        )
    if arrays.get_device(indices) != arrays.get_device(data):
        raise ValueError(f"{name} must be on device {data.device}, got {indices.device}")
    return arrays.make_contiguous(indices)


def _launch_on_cuda(params: native.BatchParams, data: Array) -> None:
    import torch

    if reason := select.get_unavailable_reason(select.CUDA, data.device):
        raise RuntimeError(f"solve_batch cannot run on {data.device}: {reason}; pass CPU tensors")
    device = data.get_device()
    with torch.cuda.device(device):
        # The allocator reuses this memory only for later work on the same stream.
        scratch = data.new_empty(native.get_cuda_scratch_bytes(params), dtype=torch.uint8)
        native.solve_on_cuda(params, scratch.data_ptr(), get_stream_handle(device))
