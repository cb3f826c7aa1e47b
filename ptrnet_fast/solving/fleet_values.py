"""Validation of a fleet's loads, time windows and skills."""

import math
import numbers
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from ptrnet_fast.base import arrays
from ptrnet_fast.solving.instance import Floats
from ptrnet_fast.solving.validation import validate_number

MAX_AMOUNT = 1e100  # bounds loads, times and costs, so that sums and products stay finite
MAX_LOAD_DIMENSIONS = 16
MAX_WINDOWS = 64  # per node
MAX_SKILLS = 100_000  # per node or vehicle

Load: TypeAlias = float | tuple[float, ...]
Skills: TypeAlias = frozenset[str | int]
Labeller: TypeAlias = Callable[[int], str]
"""Returns the label of a node or a vehicle in error messages."""

_UNBOUNDED_WINDOW = (-math.inf, math.inf)


def validate_amount(value: Any, name: str, allow_infinity: bool = False) -> float:
    """Convert a scalar >= 0 to `float`."""
    number = value if type(value) is float else validate_number(value, name)
    if not 0 <= number <= (math.inf if allow_infinity else MAX_AMOUNT):
        requirement = ">= 0" if allow_infinity else "finite and >= 0"
        raise ValueError(f"{name} must be {requirement}, got {number:g}")
    return number


def validate_load(value: Any, name: str, allow_infinity: bool = False) -> Load:
    """Convert a scalar, or one value per load dimension, to a `float` or a tuple of them."""
    if isinstance(value, float | int) or not (shape := arrays.get_shape(value)):
        return validate_amount(value, name, allow_infinity)
    if len(shape) > 1 or not 1 <= shape[0] <= MAX_LOAD_DIMENSIONS:
        raise ValueError(
            f"{name} must be a scalar or have 1 to {MAX_LOAD_DIMENSIONS} load dimensions, "
            f"got shape {list(shape)}"
        )
    return tuple(validate_amount(item, name, allow_infinity) for item in value)


def validate_window(value: Any, name: str) -> tuple[float, float]:
    """Convert (earliest, latest) to floats, with an infinity for None."""
    if arrays.get_shape(value) != (2,):
        raise ValueError(f"{name} must be (earliest, latest), got {value!r:.40}")
    earliest, latest = (
        default if bound is None else validate_number(bound, name)
        for bound, default in zip(value, _UNBOUNDED_WINDOW, strict=True)
    )
    if not _is_valid_window(earliest, latest):
        raise _make_window_error(name, earliest, latest)
    return earliest, latest


def _is_valid_window(earliest: Any, latest: Any) -> Any:
    return (earliest <= latest) & (earliest <= MAX_AMOUNT) & (latest >= -MAX_AMOUNT)


def _make_window_error(name: str, earliest: float, latest: float) -> ValueError:
    requirement = "have earliest <= latest"
    if earliest <= latest:
        requirement = "include a finite time"
    return ValueError(f"{name} must {requirement}, got ({earliest:.15g}, {latest:.15g})")


def validate_node_windows(values: Any, node_count: int, format_node: Labeller) -> Floats:
    """Return `time_windows` as [N, 2], or as [N, W, 2] if a node has several windows.

    A node's windows are sorted, and padded to W by repeating the last.
    """
    shape = arrays.get_shape(values)
    is_list = isinstance(values, list | tuple)
    if shape[:1] != (node_count,) or not (is_list or _is_window_shape(shape[1:])):
        raise ValueError(
            f"time_windows must be of shape [{node_count}, 2], with the depot's entry, or have "
            f"1 to {MAX_WINDOWS} windows per node, got {list(shape)}"
        )
    if is_list and not _is_numeric_table(values, shape):
        values = _pad_windows(values, format_node)
    windows = convert_to_floats(values, "time_windows", _UNBOUNDED_WINDOW, format_node)
    if not (is_valid := _is_valid_window(windows[..., 0], windows[..., 1])).all():
        index = np.unravel_index(is_valid.argmin(), is_valid.shape)
        raise _make_window_error(f"time_windows of {format_node(int(index[0]))}", *windows[index])
    if windows.ndim == 2:
        return windows
    if (windows == windows[:, :1]).all():
        return make_read_only(windows[:, 0])
    order = np.lexsort((windows[..., 1], windows[..., 0]))
    return make_read_only(np.take_along_axis(windows, order[..., None], axis=1))


def _is_window_shape(shape: tuple[int, ...]) -> bool:
    return shape == (2,) or (shape[1:] == (2,) and 1 <= shape[0] <= MAX_WINDOWS)


def _is_numeric_table(rows: Any, shape: tuple[int, ...]) -> bool:
    """Return whether every row of a list is one (earliest, latest) pair of Python numbers."""
    return shape[1:] == (2,) and all(
        isinstance(row, list | tuple) and len(row) == 2 and isinstance(row[0], float | int)
        for row in rows
    )


def _pad_windows(rows: Any, format_node: Labeller) -> Floats:
    """Convert rows that are None, a window or a list of windows to [N, W, 2]."""
    windows: list[Any] = []
    counts = []
    for node, row in enumerate(rows):
        if row is None:
            row = _UNBOUNDED_WINDOW
        if not _is_window_shape(shape := arrays.get_shape(row)):
            raise ValueError(
                f"time_windows of {format_node(node)} must be (earliest, latest), or a list of 1 "
                f"to {MAX_WINDOWS} such windows, got shape {list(shape)}"
            )
        windows.extend([row] if len(shape) == 1 else row)
        counts.append(1 if len(shape) == 1 else shape[0])
    ends = np.cumsum(counts)

    def format_window(index: int) -> str:
        return format_node(int(ends.searchsorted(index, "right")))

    flat = convert_to_floats(windows, "time_windows", _UNBOUNDED_WINDOW, format_window)
    indices = (ends - counts)[:, None] + np.arange(max(counts))
    return np.asarray(flat[np.minimum(indices, ends[:, None] - 1)])


def validate_skills(value: Any, name: str) -> Skills:
    """Convert None, one skill or an iterable of skills to a frozenset of `str` and `int`."""
    if value is None:
        return frozenset()
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = [value]
    skills = list(islice(value, MAX_SKILLS + 1))
    if len(skills) > MAX_SKILLS:
        raise ValueError(f"{name} exceed the limit of {MAX_SKILLS:,}")
    for skill in skills:
        if not isinstance(skill, str | int | numbers.Integral):
            raise ValueError(f"{name} must be strings or integers, got {skill!r:.40}")
    return frozenset(str(skill) if isinstance(skill, str) else int(skill) for skill in skills)


def convert_to_floats(values: Any, name: str, default: Any, format_row: Labeller) -> Floats:
    """Return a read-only float64 copy, with `default` for None and masked entries.

    The caller checks the shape first.
    """
    if arrays.is_masked(values):
        values = values.tolist()
    try:
        array = arrays.as_array(values, name)
    except ValueError as error:
        cells = np.array(values, object)
        if cells.shape != arrays.get_shape(values):
            raise
        array = np.where(np.equal(cells, np.array(None)), default, cells)
        for (row, *_), cell in np.ndenumerate(array):
            if not isinstance(cell, numbers.Real):
                raise ValueError(
                    f"{name} must hold real numbers, but {format_row(row)} has {cell!r:.40}"
                ) from error
    return make_read_only(array)


def make_read_only(values: Any) -> Floats:
    """Return a contiguous, read-only float64 copy."""
    copy = np.array(values, np.float64, order="C")
    copy.flags.writeable = False
    return copy
