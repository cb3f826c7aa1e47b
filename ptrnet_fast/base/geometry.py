"""Padding, normalisation and tour lengths of batches, for NumPy arrays and tensors."""

from ptrnet_fast.base import arrays, sphere
from ptrnet_fast.base.arrays import Array

CORNER = -1.0
"""Both normalised coordinates of the position before a tour's first step."""

METRICS = ("euclidean", "manhattan", "chebyshev", "haversine")
"""The metrics of coordinate arrays. "haversine" reads (latitude, longitude) and measures km."""


def resolve_metric(metric: str | None) -> str:
    """Return the member of `METRICS` that `metric` names, ignoring case. None is "euclidean"."""
    name = "euclidean" if metric is None else str(metric).lower()
    if name not in METRICS:
        raise ValueError(
            f"metric must be one of {', '.join(METRICS)}, got {metric!r}; "
            "an Instance takes the TSPLIB metrics too"
        )
    return name


def make_padding_mask(lengths: Array, city_count: int) -> Array:
    """Return bool [B, city_count], true from each instance's length onwards."""
    return arrays.make_range(lengths, 0, city_count) >= lengths[:, None]


def make_batch_padding_mask(points: Array, lengths: Array | None) -> Array:
    """Return the padding mask of `points` [B, N, 2]. Without `lengths`, nothing is padding."""
    batch_size, city_count, _ = points.shape
    if lengths is None:
        lengths = arrays.make_filled(points, (batch_size,), city_count)
    return make_padding_mask(lengths, city_count)


def normalise(batch: Array, padding: Array | None = None) -> Array:
    """Centre each instance's bounding box on the origin and scale its longer side to [-1, 1].

    This is part of the model file format, and the native kernels round in the same way.

    Args:
        batch: [B, N, 2] of any real dtype, with N >= 1.
        padding: bool [B, N], true at the positions to ignore.

    Returns:
        float64 [B, N, 2].
    """
    library = arrays.get_array_module(batch)
    # Halving first keeps differences of the largest doubles finite.
    half = arrays.convert_dtype(batch, "float64") * 0.5
    if padding is not None:
        half = library.where(padding[..., None], half[:, :1], half)
    low = library.amin(half, 1)[:, None]
    extent = library.amax(half, 1)[:, None] - low
    radius = library.amax(extent, 2)[..., None] * 0.5
    return (half - low - extent * 0.5) / library.where(radius > 0, radius, 1.0)


def gather_paths(points: Array, tours: Array) -> Array:
    """Return `points` [B, N, 2] in the order of `tours`, which are [B, N] or [B, K, N].

    Padding (-1) repeats the tour's first point, so the first padded edge closes the tour and the
    others have length 0. A tour that is all padding gives zeros.
    """
    library = arrays.get_array_module(points)
    order = library.where(tours < 0, tours[..., :1], tours)[..., None]
    indices = order.clip(0)
    if tours.ndim == 2:
        paths = arrays.gather(points, indices, 1)
    else:
        batch_size, tour_count, city_count = tours.shape
        indices = indices.reshape(batch_size, tour_count * city_count, 1)
        paths = arrays.gather(points, indices, 1).reshape(*tours.shape, 2)
    return library.where(order < 0, 0.0, paths)


def compute_tour_lengths(points: Array, tours: Array, metric: str = "euclidean") -> Array:
    """Return the float64 closed lengths [B] or [B, K] of `tours` [B, N] or [B, K, N]."""
    library = arrays.get_array_module(points)
    paths = arrays.convert_dtype(gather_paths(points, tours), "float64")
    if metric == "haversine":
        paths = sphere.compute_unit_vectors(paths)
    edges = paths - library.roll(paths, 1, -2)
    if metric == "euclidean":
        edge_lengths = library.hypot(*arrays.unbind_last_axis(edges))
    elif metric == "haversine":
        edge_lengths = sphere.convert_chords_to_km(library.linalg.norm(edges, 2, -1))
    else:
        edge_lengths = library.linalg.norm(edges, 1 if metric == "manhattan" else library.inf, -1)
    return edge_lengths.sum(-1)
