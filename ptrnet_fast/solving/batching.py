"""Detection of batched input, and broadcasting of arguments over a batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from numpy.typing import NDArray

from ptrnet_fast.base import arrays, checks
from ptrnet_fast.solving.instance import Instance

Batch: TypeAlias = Sequence[Instance | NDArray[Any] | Sequence[Sequence[float]]]
"""The inputs that a type checker can recognise as a batch. An array's rank is not in its type."""


def select_input(points: Any, distances: Any) -> tuple[str, Any]:
    """Return the name and the value of whichever of `points` and `distances` is not None."""
    if (points is None) == (distances is None):
        found = "neither" if points is None else "both"
        raise ValueError(f"pass either points or distances, got {found}")
    return ("points", points) if distances is None else ("distances", distances)


def is_batch(values: Any) -> bool:
    """Return whether `values`, which is points, distances or instances, is a batch of them."""
    if not isinstance(values, list | tuple):
        return getattr(values, "ndim", None) == 3
    if not values or isinstance(first := values[0], Instance):
        return True
    if isinstance(first, list | tuple):
        return not first or isinstance(first[0], list | tuple) or getattr(first[0], "ndim", 0) > 0
    return getattr(first, "ndim", 0) >= 2


def make_instances(
    points: Any, distances: Any, metric: str | None, symmetric: bool | None = None
) -> tuple[list[Instance], bool]:
    """Return the validated instances, and whether the input was a batch."""
    name, values = select_input(points, distances)

    def make_instance(item: Any) -> Instance:
        if not isinstance(item, Instance):
            return Instance(**{name: item}, metric=metric or "", symmetric=symmetric)
        instance = replace(item, symmetric=True) if symmetric and not item.symmetric else item
        return replace(instance, metric=metric) if metric else instance

    if is_batch(values):
        return checks.map_instances(make_instance, values), True
    return [make_instance(values)], False


def get_depth(value: Any, limit: int = arrays.MAX_DIMENSIONS) -> int:
    """Return the number of axes of an array, or the deepest nesting of ragged lists.

    Lists are followed to at most `limit` levels, since a list can contain itself.
    """
    if isinstance(value, list | tuple):
        if limit == 0:
            return 1
        return 1 + max((get_depth(item, limit - 1) for item in value), default=0)
    return 1 if isinstance(value, range) else int(getattr(value, "ndim", 0))


def broadcast_argument(value: Any, name: str, count: int, is_per_instance: bool) -> Sequence[Any]:
    """Return the value of parameter `name` for each of `count` instances.

    If `is_per_instance`, `value` has one entry per instance. Otherwise all instances share it.
    """
    if not is_per_instance:
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} must have one entry per instance ({count}), got {len(value)}")
    return list(arrays.as_array(value, name) if arrays.is_tensor(value) else value)
