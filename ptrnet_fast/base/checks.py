"""Argument validation that several layers share, for NumPy arrays and tensors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from ptrnet_fast.base import arrays, sphere
from ptrnet_fast.base.arrays import Array

T = TypeVar("T")

MAX_CITIES = 200_000
"""The maximum size of an instance that the network decodes."""

MAX_KERNEL_AXIS = 2**30  # the kernels index each axis with 32-bit integers


@contextmanager
def prefix_errors(context: object) -> Iterator[None]:
    """Prefix the message of any `ValueError` with `context`, such as a file name."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{context}: {error}") from error


def map_instances(convert: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    results = []
    for index, item in enumerate(items):
        with prefix_errors(f"instance {index}"):
            results.append(convert(item))
    return results


def check_coordinate_shape(
    shape: tuple[int, ...], name: str, ranks: tuple[int, ...], axes: tuple[int, ...] = (2,)
) -> None:
    """Require a rank in `ranks` (2 for an instance, 3 for a batch) and a last axis in `axes`."""
    if len(shape) not in ranks or shape[-1] not in axes:
        forms = [f"[{'B, ' * (rank - 2)}N, {count}]" for rank in ranks for count in axes]
        raise ValueError(f"{name} must be of shape {' or '.join(forms)}, got {list(shape)}")


def check_city_count(city_count: int) -> None:
    if city_count > MAX_CITIES:
        raise ValueError(f"instances of {city_count:,} cities exceed the limit of {MAX_CITIES:,}")


def as_coordinates(batch: Any, limit_size: bool = True) -> Array:
    """Return float32 or float64 [B, N, 2] or [N, 2], with N <= MAX_CITIES if `limit_size`."""
    points = arrays.as_real(batch, "batch")
    shape = points.shape
    if isinstance(batch, (list, tuple)) and shape[-1] == 0:
        shape = (*shape, 2)  # an empty list has no coordinate axis
        points = np.empty(shape)
    check_coordinate_shape(shape, "batch", (3, 2))
    if limit_size:
        check_city_count(shape[-2])
    library = arrays.get_array_module(points)
    if points.dtype == library.float32 or points.dtype == library.float64:
        return points
    return arrays.convert_dtype(points, "float64")


def as_indices(values: Any, name: str) -> Array:
    """Return int64 values: a tensor if they are one, else a NumPy array."""
    indices = arrays.as_real(values, name)
    if indices.dtype == arrays.get_array_module(indices).int64:
        return indices
    if isinstance(indices, np.ndarray):
        is_integer = indices.dtype.kind in "iu"
    else:
        is_integer = (
            not indices.is_floating_point()
            and indices.dtype != arrays.get_array_module(indices).bool
        )
    if not is_integer and 0 not in indices.shape:
        raise ValueError(f"{name} must hold integers, got {indices.dtype}")
    return arrays.convert_dtype(indices, "int64")


def find_first_true(flags: Array) -> int | None:
    """Return the index of the first row of bool [B, ...] that has a true entry."""
    return int(arrays.get_array_module(flags).argwhere(flags)[0, 0]) if flags.any() else None


def make_non_finite_error(instance: int, point: Array = None) -> ValueError:
    value = "" if point is None else f": {point.tolist()}"
    return ValueError(f"instance {instance} has a NaN or infinite coordinate in batch{value}")


def check_lengths(lengths: Array, batch_size: int, city_count: int, check_values: bool) -> None:
    """Validate the shape and dtype of `lengths`, and its range if `check_values`."""
    if lengths.shape != (batch_size,) or lengths.dtype != arrays.get_array_module(lengths).int64:
        raise ValueError(
            f"lengths must be int64 with shape [{batch_size}], "
            f"got {lengths.dtype} {list(lengths.shape)}"
        )
    if check_values:
        sizes = arrays.as_array(lengths, "lengths")
        is_out_of_range = sizes.view(np.uint64) > city_count  # negative values wrap around
        if np.count_nonzero(is_out_of_range):
            instance = is_out_of_range.argmax()
            raise ValueError(
                f"lengths must be from 0 to {city_count}, "
                f"but instance {instance} has {sizes[instance]}"
            )


def check_tours(tours: Array) -> None:
    """Validate the indices of tours [B, N], which may be padded with -1."""
    city_count = tours.shape[1]
    is_out_of_range = (tours < -1) | (tours >= city_count)
    follows_padding = (tours[:, :-1] < 0) & (tours[:, 1:] >= 0)
    if not (is_out_of_range.any() | follows_padding.any()):  # one sync on a GPU
        return
    if (instance := find_first_true(is_out_of_range)) is not None:
        index = int(tours[instance][is_out_of_range[instance]][0])
        raise ValueError(f"tours[{instance}] has the index {index}, outside -1 to {city_count - 1}")
    instance = find_first_true(follows_padding)
    index = int(tours[instance, 1:][follows_padding[instance]][0])
    raise ValueError(f"tours[{instance}] has the index {index} after its -1 padding")


def check_points(
    batch: Array,
    padding: Array,
    metric: str = "euclidean",
    instance_indices: Sequence[int] | None = None,
) -> None:
    """Reject NaN, infinity and, for "haversine", out-of-range degrees in `batch` [B, N, 2].

    Positions where bool `padding` [B, N] is true are ignored. The error refers to the rows by
    `instance_indices`, if given.
    """
    library = arrays.get_array_module(batch)
    is_spherical = metric == "haversine"
    is_valid = sphere.is_valid_lat_lon(batch) if is_spherical else library.isfinite(batch).all(2)
    is_invalid = ~(is_valid | padding)
    if (row := find_first_true(is_invalid)) is None:
        return
    instance = row if instance_indices is None else instance_indices[row]
    point = batch[row][is_invalid[row]][0]
    if not library.isfinite(point).all():
        raise make_non_finite_error(instance, point)
    raise ValueError(
        f"metric='haversine' needs (latitude, longitude) within {sphere.MAX_LATITUDE} and "
        f"{sphere.MAX_LONGITUDE} degrees of 0, but instance {instance} has {point.tolist()}"
    )
