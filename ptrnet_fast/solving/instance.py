"""The input and result types of `solve`."""

from collections.abc import Iterable, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast._C import tsp
from ptrnet_fast.base import arrays, checks, sphere
from ptrnet_fast.solving.matrices import MAX_MAGNITUDE, make_asymmetry_error, validate_matrix
from ptrnet_fast.solving.matrices import MAX_MATRIX_CITIES as MAX_MATRIX_CITIES
from ptrnet_fast.solving.matrices import Floats as Floats
from ptrnet_fast.solving.validation import validate_optional_bool

COORDINATE_COUNTS = {
    "euclidean": (2, 3),
    "manhattan": (2, 3),
    "chebyshev": (2, 3),
    "haversine": (2,),
    "euc_2d": (2,),
    "euc_3d": (3,),
    "ceil_2d": (2,),
    "man_2d": (2,),
    "man_3d": (3,),
    "max_2d": (2,),
    "max_3d": (3,),
    "att": (2,),
    "geo": (2,),
    "xray1": (3,),
    "xray2": (3,),
    "explicit": (2, 3),
}
"""The numbers of coordinates that each metric accepts."""

METRICS = tuple(COORDINATE_COUNTS)
_METRIC_TYPES = {name.lower(): value for name, value in tsp.MetricType.__members__.items()}
SPHERICAL = ("geo", "haversine")

MAX_POINTS = 1_000_000


class NoRouteError(ValueError):
    """No route was found that avoids every forbidden arc.

    Attributes:
        stops: the indices of the stops that cause the failure.
        proven: whether no route exists. If False, the search failed and one may still exist.
    """

    def __init__(self, message: str, stops: Iterable[int] = (), proven: bool = False) -> None:
        super().__init__(message)
        self.stops = [int(stop) for stop in stops]
        self.proven = proven

    def add_context(self, context: str) -> "NoRouteError":
        """Return a copy whose message is prefixed with `context`."""
        return NoRouteError(f"{context}: {self}", self.stops, self.proven)


@dataclass(frozen=True, eq=False, kw_only=True)
class Instance:
    """Cities and the distances between them. Arrays are validated and stored as float64.

    Attributes:
        points: [N, 2] or [N, 3]; for a spherical metric (latitude, longitude). With `distances`,
            they are used only for plotting.
        distances: [N, N], from each row's city to each column's. `inf`, NaN and `None` mark a
            forbidden arc, and are stored as `inf`. The diagonal is ignored. A float64 matrix is not
            copied, and must not be modified while the instance is in use.
        metric: one of `METRICS`; by default "explicit" with `distances`, else "euclidean".
        names: a name for each city, or None.
        title: the instance's name.
        fixed_edges: int64 [K, 2], or None: pairs of cities that a route must visit consecutively.
            In an asymmetric instance they are directed.
        symmetric: True mirrors the filled triangle of `distances`, and False reads every entry as
            it is. With None, a triangle that is entirely zero or blank raises a `ValueError`. After
            construction it is whether the distances equal their transpose.
    """

    points: Any = None
    distances: Any = None
    metric: str = ""
    names: tuple[str, ...] | None = None
    title: str = ""
    fixed_edges: Any = None
    symmetric: bool | None = None

    def __post_init__(self) -> None:
        metric = str(self.metric).lower() or ("euclidean" if self.distances is None else "explicit")
        if metric not in METRICS:
            raise ValueError(f"unknown metric {self.metric!r}; expected one of {METRICS[:-1]}")
        if self.distances is None and self.points is None:
            raise ValueError("an instance needs points or distances, but both are None")
        if self.distances is None and metric == "explicit":
            raise ValueError("metric='explicit' needs distances, but only points were passed")
        if self.distances is not None and metric != "explicit":
            raise ValueError(f"metric={metric!r} needs points, but distances were passed")
        fields = vars(self)
        fields["metric"] = metric
        symmetric = validate_optional_bool(self.symmetric, "symmetric")
        fields["symmetric"] = True
        if self.points is not None:
            fields["points"] = _validate_points(self.points, metric)
        if self.distances is not None:
            fields["distances"], fields["symmetric"] = validate_matrix(
                self.distances, symmetric=symmetric
            )
            if symmetric and not self.symmetric:
                raise make_asymmetry_error(self.distances)
        if self.fixed_edges is not None:
            fields["fixed_edges"] = _validate_fixed_edges(
                self.fixed_edges, len(self), fields["symmetric"]
            )
        if self.distances is not None and self.points is not None:
            self._check_entry_count(self.points, "points")
        if self.names is not None:
            self._check_entry_count(self.names, "names")

    def _check_entry_count(self, values: Sized, name: str) -> None:
        if len(values) != len(self):
            raise ValueError(
                f"{name} must have one entry per city ({len(self)}), got {len(values)}"
            )

    def __len__(self) -> int:
        return len(self.points if self.distances is None else self.distances)

    def get_metric_arguments(self) -> tuple[tsp.MetricType, Floats]:
        """Return the arguments of `make_metric` in `csrc/common/python_arguments.h`."""
        if self.distances is None:
            return _METRIC_TYPES[self.metric], self.points
        return _METRIC_TYPES["matrix" if self.symmetric else "asymmetric_matrix"], self.distances

    def length_of(self, tour: Any, closed: bool = True) -> float:
        """Return the length of `tour`, a permutation of the cities, in this instance's metric."""
        requirement = f"tour must visit each of the {len(self)} cities once"
        if (shape := arrays.get_shape(tour)) != (len(self),):
            raise ValueError(f"{requirement}, got shape {list(shape)}")
        order = arrays.as_array(tour, "tour")
        if (np.sort(order) != np.arange(len(self))).any():
            missing = np.setdiff1d(np.arange(len(self)), order)
            raise ValueError(f"{requirement}, but city {missing[0]} is missing")
        return tsp.compute_route_length(
            *self.get_metric_arguments(), checks.as_indices(order, "tour"), closed
        )

    def validate_fleet(self, fleet: Any) -> None:
        """A hook for subclasses: raise if `solve_vrp` must not solve `fleet`.

        `fleet` is the `FleetInstance` that `solve_vrp` built from this instance and its arguments.
        """

    def check_single_route(self) -> None:
        """Raise if one route through all cities would ignore a constraint of this instance."""

    def project_points(self) -> Floats:
        """Return the cities as planar (x, y) coordinates.

        Spherical points get a stereographic projection about their centre. 3-D points lose
        their third coordinate.
        """
        if self.points is None:
            raise ValueError("points is None: a distance matrix has no coordinates")
        points: Floats = self.points
        if self.metric not in SPHERICAL or len(points) == 0:
            return points[:, :2]
        return np.asarray(sphere.project_lat_lon(points))


def unwrap_longitudes(longitudes: Floats) -> Floats:
    """Shift longitudes by multiples of 360 so that the discontinuity is in their widest gap."""
    ordered = np.sort(longitudes % 360)
    west = ordered[np.diff(ordered, prepend=ordered[-1] - 360).argmax()]
    return np.asarray((longitudes % 360 - west) % 360 + (west + 180) % 360 - 180)


@dataclass(frozen=True, eq=False)
class Solution:
    """A route through every city.

    Attributes:
        tour: int64 [N] indices into the points. A closed tour does not repeat its first city.
        length: computed in float64.
        metric: the metric of the lengths.
        closed: whether the length includes the return edge.
        initial: the origin of the initial tour: "network", "greedy-edge", or "given" for a warm
            start; "exact" if the exact solver handled the instance.
        initial_length: the length of the initial tour.
        legs: float64, the length of each edge in order. A closed tour's last is the return edge.
    """

    tour: NDArray[np.int64]
    length: float
    metric: str
    closed: bool
    initial: str
    initial_length: float
    legs: Floats = field(default_factory=lambda: np.empty(0))


def check_node_count(node_count: int, matrix: bool = False) -> None:
    """Raise if `node_count` exceeds the size limit for coordinates, or for a matrix."""
    limit = MAX_MATRIX_CITIES if matrix else MAX_POINTS
    if node_count > limit:
        input_type = "a distance matrix" if matrix else "coordinates"
        raise ValueError(f"{node_count:,} cities exceed the limit of {limit:,} for {input_type}")


def _validate_points(values: Any, metric: str) -> Floats:
    shape = arrays.get_shape(values)
    if shape == (0,):
        return _validate_points(np.empty((0, COORDINATE_COUNTS[metric][0])), metric)
    if len(shape) != 2 or shape[1] not in COORDINATE_COUNTS[metric]:
        checks.check_coordinate_shape(shape, "points (a matrix goes in distances)", (2,), (2, 3))
        raise ValueError(
            f"metric={metric!r} takes {COORDINATE_COUNTS[metric][0]} coordinates, got {shape[1]}"
        )
    check_node_count(shape[0])
    points = np.array(arrays.as_array(values, "points"), np.float64, order="C")
    points.setflags(write=False)
    if not tsp.is_bounded(points, MAX_MAGNITUDE):
        index = (np.abs(points) <= MAX_MAGNITUDE).all(1).argmin()
        raise ValueError(
            f"city {index} has a NaN coordinate, or one beyond ±{MAX_MAGNITUDE:g}: "
            f"points[{index}] is {points[index]}"
        )
    if metric == "haversine" and (city := find_invalid_lat_lon(points)) is not None:
        raise ValueError(
            f"city {city} is not a (latitude, longitude) in degrees: "
            f"points[{city}] is {points[city]}"
        )
    return points


def find_invalid_lat_lon(points: Floats) -> int | None:
    """Return the index of the first row that is not a (latitude, longitude), or None."""
    outside = ~sphere.is_valid_lat_lon(points)
    return int(outside.argmax()) if outside.any() else None


def _validate_fixed_edges(
    values: Any, city_count: int, symmetric: bool
) -> NDArray[np.int64] | None:
    """Return the distinct edges, which must form disjoint paths or one Hamiltonian cycle."""
    shape = arrays.get_shape(values)
    if shape[:1] == (0,):
        return None
    if len(shape) != 2 or shape[1] != 2:
        raise ValueError(f"fixed_edges must be of shape [K, 2], got {list(shape)}")
    if shape[0] > 2 * city_count:  # an edge may be listed in both directions
        raise ValueError(f"fixed_edges has {shape[0]:,} rows, but a tour has {city_count:,} edges")
    edges = checks.as_indices(arrays.as_array(values, "fixed_edges"), "fixed_edges")
    if (outside := (edges < 0) | (edges >= city_count)).any():
        raise ValueError(
            f"fixed_edges has city {edges[outside][0]}, but the cities are 0 to {city_count - 1}"
        )
    edges = np.unique(np.sort(edges) if symmetric else edges, axis=0)
    max_degree = 2 if symmetric else 1
    for endpoints in [edges.ravel()] if symmetric else edges.T:
        if (degrees := np.bincount(endpoints)).max() > max_degree:
            raise ValueError(
                f"city {degrees.argmax()} has more fixed edges than a route can use: "
                f"its degree in fixed_edges is {degrees.max()}, and the maximum is {max_degree}"
            )
    other_end: dict[int, int] = {}
    for count, (a, b) in enumerate(edges.tolist(), 1):
        far_a = other_end.get(a, a)
        far_b = other_end.get(b, b)
        if far_a == b and (count < city_count or a == b):
            raise ValueError(f"fixed_edges has a loop through city {a} that omits other cities")
        other_end[far_a] = far_b
        other_end[far_b] = far_a
    edges.flags.writeable = False
    return edges
