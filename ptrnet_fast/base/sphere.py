"""Geometry of (latitude, longitude) in degrees, for NumPy arrays and tensors."""

import math

from ptrnet_fast.base import arrays
from ptrnet_fast.base.arrays import Array

MEAN_EARTH_RADIUS_KM = 6371.0088
MAX_LATITUDE = 90
MAX_LONGITUDE = 360

# The projection diverges at the centre's antipode, so larger angles are clamped to this one.
_MAX_PROJECTED_ANGLE = math.radians(179)


def is_valid_lat_lon(points: Array) -> Array:
    """Return bool [...]: whether each of `points` [..., 2] is in range. NaN is not."""
    return (abs(points[..., 0]) <= MAX_LATITUDE) & (abs(points[..., 1]) <= MAX_LONGITUDE)


def compute_unit_vectors(points: Array) -> Array:
    """Return the unit vectors [..., 3] of float64 `points` [..., 2]."""
    library = arrays.get_array_module(points)
    radians = library.deg2rad(points)
    cos = library.cos(radians)
    sin = library.sin(radians)
    axes = cos[..., 0] * cos[..., 1], cos[..., 0] * sin[..., 1], sin[..., 0]
    return library.stack(axes, -1)


def convert_chords_to_km(chords: Array) -> Array:
    """Return the great-circle distances that correspond to distances between unit vectors."""
    library = arrays.get_array_module(chords)
    return 2 * MEAN_EARTH_RADIUS_KM * library.arcsin((chords / 2).clip(None, 1))


def project_lat_lon(points: Array, padding: Array | None = None) -> Array:
    """Project each instance stereographically about its own centre.

    The projection is conformal: it preserves local shape everywhere, including at the poles and
    across the antimeridian. The centre is the direction of the midpoint of the unit vectors'
    bounding box, so it depends neither on the order of the points nor on any padding.

    Args:
        points: [..., N, 2] with N >= 1. NaN and infinity are read as 0.
        padding: bool [..., N], true at trailing positions to ignore.

    Returns:
        float64 [..., N, 2]: (east, north), in degrees of arc at the centre.
    """
    library = arrays.get_array_module(points)
    points = arrays.convert_dtype(points, "float64")
    if padding is not None:
        points = library.where(padding[..., None], points[..., :1, :], points)
    vectors = compute_unit_vectors(library.nan_to_num(points, nan=0.0, posinf=0.0, neginf=0.0))
    centre = (library.amin(vectors, -2) + library.amax(vectors, -2))[..., None, :]
    longitude = library.arctan2(centre[..., 1], centre[..., 0])
    latitude = library.arctan2(centre[..., 2], library.hypot(centre[..., 0], centre[..., 1]))

    outward, east = _rotate_axes(vectors[..., 0], vectors[..., 1], longitude)
    up, north = _rotate_axes(outward, vectors[..., 2], latitude)
    angle = library.arctan2(library.hypot(east, north), up).clip(None, _MAX_PROJECTED_ANGLE)
    radius = library.tan(angle / 2) * math.degrees(2)
    bearing = library.arctan2(north, east)
    return library.stack([radius * library.cos(bearing), radius * library.sin(bearing)], -1)


def _rotate_axes(x: Array, y: Array, angle: Array) -> tuple[Array, Array]:
    """Return the coordinates of (x, y) in axes rotated anticlockwise by `angle`."""
    library = arrays.get_array_module(angle)
    cos = library.cos(angle)
    sin = library.sin(angle)
    return x * cos + y * sin, y * cos - x * sin
