"""Operations whose interface differs between NumPy arrays and torch tensors."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast import _C

Array: TypeAlias = Any
"""A NumPy array or a tensor."""

MAX_DIMENSIONS = 8  # above any valid input's rank; bounds the walk of a self-referential list


def is_tensor(values: object) -> bool:
    return isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_masked(values: object) -> bool:
    """Detect a masked array without importing `numpy.ma`, which can exceed a short timeout."""
    return hasattr(type(values), "filled")


def get_array_module(array: Array) -> Any:
    """Return the array's library: the module `numpy` or `torch`."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def get_device(array: Array) -> Any:
    """Return a tensor's device, or None for a NumPy array."""
    return None if isinstance(array, np.ndarray) else array.device


def is_on_cpu(array: Array) -> bool:
    return isinstance(array, np.ndarray) or array.is_cpu


def get_shape(values: Any) -> tuple[int, ...]:
    """Return the shape without copying. For nested lists, only the first entries are read."""
    lengths: list[int] = []
    while isinstance(values, (list, tuple, range)):
        lengths.append(len(values))
        if not values or len(lengths) == MAX_DIMENSIONS:
            return tuple(lengths)
        values = values[0]
    return *lengths, *(values.shape if hasattr(values, "shape") else np.shape(values))


def as_array(values: Any, name: str) -> NDArray[Any]:
    """View a tensor, array or nested list of real numbers as a NumPy array."""
    if type(values) is not np.ndarray and is_tensor(values):
        is_bfloat16 = values.dtype == get_array_module(values).bfloat16
        values = (values.float() if is_bfloat16 else values).numpy(force=True)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: {_describe_raggedness(values)}") from error
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, got {array.dtype}")
    return array


def _describe_raggedness(values: Any) -> str:
    shapes = [list(get_shape(item)) for item in values]
    for index, shape in enumerate(shapes):
        if shape != shapes[0]:
            return f"item 0 has shape {shapes[0]} but item {index} has shape {shape}"
    return f"the nested sequences in its {len(shapes)} items differ in length"


def as_real(values: Any, name: str) -> Array:
    """Return a real tensor unchanged, and view any other input as a NumPy array."""
    if type(values) is np.ndarray or not is_tensor(values):
        return as_array(values, name)
    if values.is_complex():
        raise ValueError(f"{name} must hold real numbers, got {values.dtype}")
    return values


def as_tensor(values: Any, name: str) -> Array:
    """View real numbers as a tensor, copying only if necessary. Imports torch."""
    array = as_real(values, name)
    if not isinstance(array, np.ndarray):
        return array

    import torch

    # torch wraps only writable arrays of the standard sized types in native byte order.
    dtype = np.dtype(f"{array.dtype.kind}{min(array.itemsize, 8)}")
    is_wrappable = array.dtype is dtype and array.flags.carray and min((0, *array.strides)) == 0
    return torch.from_numpy(array if is_wrappable else array.astype(dtype, order="C").view(dtype))


def has_dtype(array: Array, dtype: str) -> bool:
    expected = dtype if isinstance(array, np.ndarray) else getattr(get_array_module(array), dtype)
    return bool(array.dtype == expected)


def convert_dtype(array: Array, dtype: str) -> Array:
    """Return `array` itself if it has this dtype, else a converted copy."""
    if isinstance(array, np.ndarray):
        return array.astype(dtype, copy=False)
    target_dtype = getattr(get_array_module(array), dtype)
    return array if array.dtype == target_dtype else array.to(target_dtype)


def make_contiguous(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        return array if array.flags.c_contiguous and array.flags.aligned else array.copy()
    return array.contiguous()


def allocate_like(like: Array, shape: tuple[int, ...], dtype: str | None = None) -> Array:
    """Allocate an array with the library and device of `like`, and by default its dtype."""
    if isinstance(like, np.ndarray):
        return np.empty(shape, dtype or like.dtype)
    # torch parses `size=` in half the time of a positional tuple.
    if dtype is None:
        return like.new_empty(size=shape)
    return like.new_empty(size=shape, dtype=getattr(sys.modules["torch"], dtype))


def make_range(like: Array, start: int, stop: int) -> Array:
    """Return the int64 range [start, stop) with the library and device of `like`."""
    if isinstance(like, np.ndarray):
        return np.arange(start, stop)
    return get_array_module(like).arange(start, stop, device=like.device)


def make_filled(like: Array, shape: tuple[int, ...], value: int) -> Array:
    """Return an int64 array filled with `value`, with the library and device of `like`."""
    if isinstance(like, np.ndarray):
        return np.full(shape, value)
    return get_array_module(like).full(shape, value, device=like.device)


def gather(array: Array, indices: Array, axis: int) -> Array:
    """Select non-negative `indices` along `axis`, broadcasting them over the other axes."""
    if isinstance(array, np.ndarray):
        return np.take_along_axis(array, indices, axis)
    shape = list(array.shape)
    shape[axis] = indices.shape[axis]
    return array.gather(axis, indices.expand(shape))


def unbind_last_axis(array: Array) -> tuple[Array, ...]:
    """Return views of the slices along the last axis."""
    return tuple(np.moveaxis(array, -1, 0) if isinstance(array, np.ndarray) else array.unbind(-1))


def argsort_stable(array: Array) -> Array:
    """Return the indices that sort the last axis, keeping the order of equal values."""
    if isinstance(array, np.ndarray):
        return array.argsort(kind="stable")
    return array.argsort(stable=True)


def detach(array: Array) -> Array:
    """Return `array` without its autograd history."""
    return array if isinstance(array, np.ndarray) else array.detach()


def move_like(array: Array, like: Array) -> Array:
    """Return `array` on the device of `like`. A copy to a GPU makes no sync."""
    if is_on_cpu(like):
        return array if is_on_cpu(array) else array.cpu()
    # An asynchronous copy from pinned memory could read `array` after the caller has changed it.
    return (array.clone() if array.is_cpu else array).to(like.device, non_blocking=True)


def get_address(array: Array | None) -> int:
    """Return the address of the first element, or 0 for None."""
    if array is None:
        return 0
    return _C.get_address(array) if isinstance(array, np.ndarray) else int(array.data_ptr())
