"""Validation of distance and duration matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast._C import tsp
from ptrnet_fast.base import arrays

MAX_MATRIX_CITIES = 20_000
MAX_MAGNITUDE = 1e290  # so that a sum of distances stays finite

Floats = NDArray[np.float64]


def validate_matrix(
    values: Any, name: str = "distances", symmetric: bool | None = None
) -> tuple[Floats, bool]:
    """Return a float64 matrix with `inf` for each missing arc, and whether it is symmetric.

    If one triangle is empty, `symmetric=True` mirrors the other, False keeps both, and None raises.
    The diagonal is not modified. A float64 matrix that needs no change is not copied.
    """
    shape = arrays.get_shape(values)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"{name} must be a square matrix, got shape {list(shape)}")
    if shape[0] > MAX_MATRIX_CITIES:
        raise ValueError(
            f"{shape[0]:,} cities exceed the limit of {MAX_MATRIX_CITIES:,} for a distance matrix"
        )
    original = np.require(_convert_to_numbers(values, name), np.float64, ("C", "A"))
    matrix, is_symmetric = _normalise_entries(original, name)
    if is_symmetric or symmetric is False:
        return matrix, is_symmetric
    for side, view in ("lower", original), ("upper", original.T):
        if not _is_lower_triangle_empty(view):
            continue
        if symmetric is None:
            raise ValueError(
                f"the {side} triangle of {name} is entirely zero or blank; pass symmetric=True to "
                "mirror the other triangle, or symmetric=False to read every entry as it is"
            )
        mirrored = np.where(np.tri(len(view), dtype=bool), view.T, view)
        return _normalise_entries(np.ascontiguousarray(mirrored), name)
    return matrix, False


def _normalise_entries(matrix: Floats, name: str) -> tuple[Floats, bool]:
    """Replace NaN with infinity, and raise if an entry is out of range."""
    check = tsp.check_matrix(matrix, MAX_MAGNITUDE)
    if not check.in_range:
        matrix = np.fmin(matrix, np.inf)
        check = tsp.check_matrix(matrix, MAX_MAGNITUDE)
    if not check.in_range:
        raise _make_range_error(matrix, name)
    return matrix, check.symmetric


def _convert_to_numbers(values: Any, name: str) -> NDArray[Any]:
    """Return a numeric array in which `None` and masked entries are NaN."""
    if arrays.is_masked(values):
        return np.asarray(values.astype(np.float64).filled(np.nan))
    try:
        return arrays.as_array(values, name)
    except ValueError as error:
        try:
            cells = np.array(values, object)
            np.fill_diagonal(cells, 0)
            if not any(isinstance(cell, str | bytes) for cell in cells.flat):
                return cells.astype(np.float64)
        except (ValueError, TypeError, OverflowError):
            pass
        raise error from None


def _is_lower_triangle_empty(matrix: Floats) -> bool:
    """Return whether every entry below the diagonal is zero or NaN."""
    if matrix[-1, 0] > 0:
        return False
    return not any((row[:i] > 0).any() for i, row in enumerate(matrix))


def _make_range_error(matrix: Floats, name: str) -> ValueError:
    is_invalid = (matrix < 0) | ((matrix > MAX_MAGNITUDE) & (matrix < np.inf))
    np.fill_diagonal(is_invalid, False)
    i, j = np.unravel_index(is_invalid.argmax(), is_invalid.shape)
    problem = "negative" if matrix[i, j] < 0 else "too large"
    return ValueError(
        f"{name}[{i}, {j}] is {problem}: {matrix[i, j]:g}; an entry must be from 0 to "
        f"{MAX_MAGNITUDE:g}, or inf for a missing arc"
    )


def make_asymmetry_error(matrix: Floats) -> ValueError:
    """Return the error for `symmetric=True` with two filled triangles that differ."""
    i, j = np.unravel_index(np.triu(matrix != matrix.T, 1).argmax(), matrix.shape)
    return ValueError(
        f"symmetric=True needs equal triangles or an empty one, but distances[{i}, {j}] is "
        f"{matrix[i, j]} and distances[{j}, {i}] is {matrix[j, i]}"
    )
