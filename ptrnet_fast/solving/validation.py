"""Validation of the arguments that the solvers share.

Each function returns the normalised value, or raises a `ValueError` that names the parameter and
the value.
"""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from ptrnet_fast.base import arrays


def validate_number(value: Any, name: str) -> float:
    """Convert a real scalar, which may be a 0-d array or tensor, to `float`."""
    if not isinstance(value, float | int | numbers.Real):
        if shape := arrays.get_shape(value):
            raise ValueError(f"{name} must be a scalar, got shape {list(shape)}")
        try:
            value = arrays.as_array(value, name)
        except ValueError:
            raise ValueError(f"{name} must be a real number, got {value!r:.40}") from None
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} must fit a float64, got {int(value).bit_length()} bits") from None


def validate_integer(value: Any, name: str) -> int:
    """Convert an integer, or a float with an integral value such as 1.0, to `int`."""
    if isinstance(value, int | numbers.Integral):
        return int(value)
    if not (number := validate_number(value, name)).is_integer():
        raise ValueError(f"{name} must be an integer, got {number:g}")
    return int(value)  # not `number`, which rounds a 64-bit tensor


def validate_index(value: Any, name: str, node_count: int) -> int:
    """Convert a node index, from 0 to `node_count - 1`, to `int`."""
    index = validate_integer(value, name)
    if node_count == 0:
        raise ValueError(f"{name} is {index}, but the instance has no nodes")
    if not 0 <= index < node_count:
        raise ValueError(f"{name} must be a node index from 0 to {node_count - 1}, got {index}")
    return index


def validate_optional_bool(value: Any, name: str) -> bool | None:
    """Convert True, False or None, which may be a NumPy boolean."""
    if value is not None and not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True, False or None, got {value!r:.40}")
    return None if value is None else bool(value)


def validate_choice(value: Any, name: str, choices: Sequence[str]) -> str:
    """Return `value` if it is one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {tuple(choices)}, got {value!r:.40}")
    return value


def validate_limits(time_limit: Any, effort: Any) -> tuple[float, float]:
    """Return the seconds and the effort of a native `Budget`, with infinity for no limit.

    If both arguments are None, the effort is 1.
    """
    if time_limit is None and effort is None:
        return math.inf, 1.0
    return _validate_limit(time_limit, "time_limit"), _validate_limit(effort, "effort")


def _validate_limit(value: Any, name: str) -> float:
    if value is None:
        return math.inf
    if not 0 <= (limit := validate_number(value, name)) < math.inf:
        raise ValueError(f"{name} must be None or finite and >= 0, got {limit:g}")
    return limit


def validate_seed(seed: Any) -> int:
    """Reduce an integer `seed` to 64 unsigned bits."""
    return validate_integer(seed, "seed") % 2**64
