"""Decoding of `Instance` objects and of lists of instances of different sizes."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol, TypeGuard

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.backends.interface import DecodeCall, ModelWeights, Request
from ptrnet_fast.base import arrays, checks
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.geometry import METRICS, resolve_metric
from ptrnet_fast.base.sampling import BestOfParams
from ptrnet_fast.decoding.metrics import decode_in_metric, decode_shortest


class InstanceLike(Protocol):
    """The part of `solving.instance.Instance` that decoding uses."""

    @property
    def points(self) -> Any: ...

    @property
    def metric(self) -> str: ...

    @property
    def fixed_edges(self) -> Any: ...

    def check_single_route(self) -> None: ...

    def project_points(self) -> NDArray[np.float64]: ...

    def length_of(self, tour: Any, closed: bool = True) -> float: ...


class _Item(NamedTuple):
    """One validated instance."""

    points: Array
    """float32 or float64 [N, 2]."""

    metric: str
    """One of `METRICS`."""

    instance: InstanceLike | None = None
    """Measures the tours if its metric is not in `METRICS`. `points` is then its projection."""


def is_instance(value: object) -> TypeGuard[InstanceLike]:
    return hasattr(type(value), "project_points")


def is_instance_list(batch: object) -> bool:
    """Return whether `batch` is a list of instances that does not convert to one array."""
    if not isinstance(batch, (list, tuple)) or not batch:
        return False
    first = batch[0]
    try:
        is_ragged = len(set(map(len, batch))) > 1
    except TypeError:  # an item is not a sequence
        return False
    for item_type in set(map(type, batch)):
        if item_type is not list and hasattr(item_type, "project_points"):
            return True
    if not is_ragged and (type(first) is list or not _is_unconvertible_tensor(first)):
        return False
    shape = arrays.get_shape(first)
    return len(shape) == 2 or shape == (0,)  # otherwise the items are the points of one instance


def _is_unconvertible_tensor(value: Any) -> bool:
    return arrays.is_tensor(value) and (value.requires_grad or not value.is_cpu)


def decode_instances(
    batch: Any,
    weights: ModelWeights,
    make_request: Callable[[Array], Request],
    metric: str | None,
    backend: str,
    check: bool,
) -> Array | list[Array]:
    """Decode an `Instance`, or a list of instances. `make_request` takes a padded batch."""
    if is_instance(batch):
        items = [_validate_item(batch, metric)]
    else:
        items = checks.map_instances(lambda value: _validate_item(value, metric), batch)

    # Sizes within a group differ by less than a factor of 2, which bounds the padding.
    groups: dict[Hashable, list[int]] = {}
    for index, item in enumerate(items):
        array_type = arrays.get_device(item.points), item.points.dtype
        key = *array_type, item.metric, item.instance is None, len(item.points).bit_length()
        groups.setdefault(key, []).append(index)

    results: list[Array] = [None] * len(items)
    for indices in groups.values():
        group = [items[index] for index in indices]
        points, lengths = _pad_points([item.points for item in group])
        call = DecodeCall(points, lengths, weights, check)
        request = make_request(points)
        if isinstance(request, BestOfParams) and group[0].instance is not None and points.size:
            tours = decode_shortest(call, request, backend, _make_length_function(group))
        else:
            tours = decode_in_metric(call, request, backend, group[0].metric, indices)
        for row, index in enumerate(indices):
            results[index] = arrays.make_contiguous(tours[row, ..., : len(items[index].points)])
    return results[0] if is_instance(batch) else results


def _validate_item(value: Any, metric: str | None) -> _Item:
    if not is_instance(value):
        points = checks.as_coordinates(value)
        checks.check_coordinate_shape(points.shape, "each item of batch", (2,))
        return _Item(points, resolve_metric(metric))
    instance: InstanceLike = value
    if metric:
        instance = dataclasses.replace(value, metric=metric)  # type: ignore[type-var]
    if instance.metric == "explicit":
        raise ValueError(
            "batch must have coordinates, got an Instance with a distance matrix; use solve"
        )
    if instance.fixed_edges is not None:
        raise ValueError(
            f"batch has {len(instance.fixed_edges)} fixed_edges, which the network cannot "
            "enforce; use solve, or pass instance.project_points() to ignore them"
        )
    instance.check_single_route()
    checks.check_city_count(len(instance.points))
    if instance.metric in METRICS and instance.points.shape[1] == 2:
        return _Item(instance.points, instance.metric)
    return _Item(instance.project_points(), "euclidean", instance)


def _pad_points(instances: list[Array]) -> tuple[Array, Array | None]:
    """Return a padded batch [B, N, 2], and its lengths on the host unless all are equal."""
    library = arrays.get_array_module(instances[0])
    sizes = [len(points) for points in instances]
    if min(sizes) == max(sizes):
        return library.stack(instances), None
    if library is not np:
        return library.nn.utils.rnn.pad_sequence(instances, batch_first=True), library.tensor(sizes)
    batch = np.zeros((len(instances), max(sizes), 2), instances[0].dtype)
    for row, points in zip(batch, instances, strict=True):
        row[: len(points)] = points
    return batch, np.array(sizes)


def _make_length_function(group: list[_Item]) -> Callable[[slice, Array], Array]:
    def compute_lengths(rows: slice, tours: Array) -> Array:
        tour_lengths = np.empty(tours.shape[:2])
        for row, (points, _, instance) in enumerate(group[rows]):
            assert instance is not None
            tour_lengths[row] = [instance.length_of(tour[: len(points)]) for tour in tours[row]]
        return tour_lengths

    return compute_lengths
