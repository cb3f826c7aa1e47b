"""Best-of-k decoding for NumPy arrays and tensors, built on any sampling decoder.

`csrc/decode/common/best_of.h` defines the same candidate tours for the native kernels.
"""

from collections.abc import Callable
from typing import TypeAlias

from ptrnet_fast.base import arrays
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.geometry import CORNER, make_batch_padding_mask, normalise
from ptrnet_fast.base.sampling import BestOfParams, SamplingParams

Sampler: TypeAlias = Callable[[Array, Array | None, SamplingParams], Array]
"""Maps points [B, N, 2], their lengths [B] and S seeds per instance to tours [B, S, N]."""

# Rotations of one tour differ in length by rounding error, which must not decide between them.
_LENGTH_TOLERANCE = 1 + 1e-12


def decode_candidates(
    sample_tours: Sampler, points: Array, lengths: Array | None, params: BestOfParams
) -> Array:
    """Return [B, reflections * starts * samples, N] for a non-empty batch.

    The first candidate of each instance is its greedy tour.
    """
    library = arrays.get_array_module(points)
    batch_size, city_count, _ = points.shape
    # Reflection-major order keeps the instance indices in the sampler's errors correct.
    augmented = _reflect_points(points, params.reflections)
    if lengths is not None:
        lengths = library.concatenate([lengths] * params.reflections)

    first_cities = arrays.make_filled(points, (len(augmented), params.starts), -1)
    if params.starts > 1:
        nearest = _sort_by_corner_distance(augmented, lengths)[:, : params.starts - 1]
        first_cities[:, 1 : 1 + nearest.shape[1]] = nearest

    def decode_from(first_cities: Array, temperature: float) -> Array:
        seeds = params.first_seed + arrays.make_range(points, 0, first_cities.shape[1])
        seeds = library.broadcast_to(seeds, first_cities.shape)
        return sample_tours(augmented, lengths, SamplingParams(seeds, first_cities, temperature))

    tours = decode_from(first_cities, 0.0)
    if params.samples > 1:
        sampled = decode_from(
            library.tile(first_cities, (1, params.samples - 1)), params.temperature
        )
        tours = library.concatenate([tours, sampled], 1)
    by_instance = tours.reshape(params.reflections, batch_size, -1, city_count).swapaxes(0, 1)
    return by_instance.reshape(batch_size, -1, city_count)


def select_shortest(tours: Array, tour_lengths: Array) -> Array:
    """Return [B, N]: the first of the `tours` [B, K, N] with the least `tour_lengths` [B, K]."""
    min_lengths = arrays.get_array_module(tours).amin(tour_lengths, 1)[:, None]
    is_shortest = arrays.convert_dtype(tour_lengths <= min_lengths * _LENGTH_TOLERANCE, "uint8")
    return arrays.gather(tours, is_shortest.argmax(1)[:, None, None], 1)[:, 0]


def _reflect_points(points: Array, count: int) -> Array:
    """Return [count * B, N, 2]: the batch under the first `count` symmetries of the square."""
    library = arrays.get_array_module(points)
    x = points[..., 0]
    y = points[..., 1]
    untransposed = [(x, y), (-x, -y), (x, -y), (-x, y)]
    symmetries = untransposed + [axes[::-1] for axes in untransposed]
    return library.concatenate([library.stack(axes, 2) for axes in symmetries[:count]])


def _sort_by_corner_distance(points: Array, lengths: Array | None) -> Array:
    """Return the city indices [B, N] by distance from the corner where the model starts."""
    library = arrays.get_array_module(points)
    padding = make_batch_padding_mask(points, lengths)
    normalised = arrays.convert_dtype(normalise(points, padding), "float32")
    offsets = library.nan_to_num(normalised, nan=0.0, posinf=0.0, neginf=0.0) - CORNER
    x = offsets[..., 0]
    y = offsets[..., 1]
    return arrays.argsort_stable(library.where(padding, library.inf, x * x + y * y))
