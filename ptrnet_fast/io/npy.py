"""Coordinates and matrices in NumPy's `.npy` format. Nothing is unpickled."""

import math
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.base import arrays, checks
from ptrnet_fast.base.atomic import StrPath
from ptrnet_fast.io.neural_datasets import validate_tour
from ptrnet_fast.io.source import FileInstance, Options, Source
from ptrnet_fast.solving.instance import Instance, check_node_count

MAX_BATCH_SIZE = 2_000_000
MAX_ELEMENT_COUNT = 2**29

HEADER_ERRORS = (ValueError, TypeError, OverflowError, SyntaxError, TokenError)
"""The exceptions that NumPy raises for a corrupt `.npy` header."""


def map_array(path: StrPath) -> NDArray[Any]:
    """Memory-map a `.npy` file."""
    try:
        array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except HEADER_ERRORS as error:
        raise ValueError(f"the file is truncated or not a numeric .npy file ({error})") from error
    return array


def read_problems(path: Path, options: Options) -> Instance | list[Instance]:
    return make_instances(map_array(path), None, (), options)


def is_instance_shape(shape: tuple[int, ...]) -> bool:
    """Return whether `shape` is [N, 2], [N, 3] or [N, N], with or without a batch axis."""
    return len(shape) in (2, 3) and shape[-1] in (2, 3, shape[-2])


def check_shape(shape: tuple[int, ...]) -> None:
    if not is_instance_shape(shape):
        raise ValueError(
            f"the array must be [N, 2], [N, 3], [N, N] or a batch of such, got {list(shape)}"
        )
    if 0 in shape:
        raise ValueError(f"the array holds no cities: its shape is {list(shape)}")
    check_node_count(shape[-2], matrix=shape[-1] > 3)
    if math.prod(shape) > MAX_ELEMENT_COUNT or math.prod(shape[:-2]) > MAX_BATCH_SIZE:
        raise ValueError(
            f"shape {list(shape)} exceeds the limit of {MAX_BATCH_SIZE:,} instances or "
            f"{MAX_ELEMENT_COUNT:,} numbers"
        )


def _is_matrix(array: NDArray[Any], options: Options) -> bool:
    row_count, column_count = array.shape[-2:]
    if row_count != column_count:
        return False
    if column_count not in (2, 3):
        return True
    if options.metric is not None:
        return options.metric == "explicit"
    # Three points in 3-D are unlikely to have a zero diagonal.
    return column_count == 3 and not np.diagonal(array, 0, -2, -1).any()


def make_instances(
    array: NDArray[Any], tours: NDArray[Any] | None, notes: tuple[str, ...], options: Options
) -> Instance | list[Instance]:
    """Build one instance, or a list for a batch, with `tours` as the reference tours."""
    check_shape(array.shape)
    array = arrays.as_array(array, "the array")
    is_matrix = _is_matrix(array, options)

    def make_instance(values: NDArray[Any], tour: Any) -> Instance:
        tour = None if tour is None else validate_tour(tour, len(values))
        source = Source(notes=notes, tour=tour)
        if is_matrix:  # copied, so that later changes to the mapped file have no effect
            matrix = np.array(values, np.float64)
            return FileInstance(distances=matrix, symmetric=options.symmetric, source=source)
        return FileInstance(points=values, metric=options.metric or "", source=source)

    if array.ndim == 2:
        return make_instance(array, tours)
    pairs = zip(array, [None] * len(array) if tours is None else tours, strict=True)
    return checks.map_instances(lambda pair: make_instance(*pair), pairs)
