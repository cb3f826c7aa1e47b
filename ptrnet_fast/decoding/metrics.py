"""Decoding in a metric other than the Euclidean one, which is all that the kernels know.

Latitudes and longitudes are projected onto a plane. `best_decode` then compares its candidate
tours in the caller's metric, outside the kernels.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from ptrnet_fast.backends import best_of, native
from ptrnet_fast.backends.interface import DecodeCall, Request
from ptrnet_fast.base import arrays, checks, sphere
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.geometry import compute_tour_lengths, make_batch_padding_mask
from ptrnet_fast.base.sampling import BestOfParams, SamplingParams
from ptrnet_fast.decoding.dispatch import dispatch_decode, is_intercepted

LengthFunction: TypeAlias = Callable[[slice, Array], Array]
"""Maps a slice of the batch and its tours [B, K, N] to their lengths [B, K]."""

# Bounds the memory of the candidate tours and their coordinates to about 500 MB.
_MAX_CHUNK_ENTRIES = 2**22


def decode_in_metric(
    call: DecodeCall,
    request: Request,
    backend: str,
    metric: str,
    instance_indices: Sequence[int] | None = None,
) -> Array:
    """Decode in one of `geometry.METRICS`. Errors refer to the rows by `instance_indices`."""
    points, lengths, weights, check = call
    batch_size, city_count, _ = points.shape
    if batch_size == 0 or city_count == 0:
        return dispatch_decode(call, request, backend)

    # A tracer cannot branch on values, so under one the operator validates them.
    can_read_values = not is_intercepted(points)
    if lengths is not None and can_read_values:
        lengths = native.validate_and_move_lengths(lengths, points, check)
    elif lengths is not None:
        checks.check_lengths(lengths, batch_size, city_count, check_values=False)
        lengths = arrays.move_like(lengths, points)
    if check and can_read_values:
        checks.check_points(
            points, make_batch_padding_mask(points, lengths), metric, instance_indices
        )
        check = False

    planar = points
    if metric == "haversine":
        padding = None if lengths is None else make_batch_padding_mask(points, lengths)
        planar = sphere.project_lat_lon(arrays.detach(points), padding)
        if check:  # the operator rejects NaN
            library = arrays.get_array_module(points)
            planar = library.where(sphere.is_valid_lat_lon(points)[..., None], planar, library.nan)
    planar_call = DecodeCall(planar, lengths, weights, check)
    if metric == "euclidean" or not isinstance(request, BestOfParams):
        return dispatch_decode(planar_call, request, backend)

    def compute_lengths(rows: slice, tours: Array) -> Array:
        return compute_tour_lengths(arrays.detach(points)[rows], tours, metric)

    return decode_shortest(planar_call, request, backend, compute_lengths)


def decode_shortest(
    call: DecodeCall, params: BestOfParams, backend: str, compute_lengths: LengthFunction
) -> Array:
    """Return the shortest of the tours that `best_decode` considers, for a non-empty batch."""
    points, lengths, weights, check = call
    batch_size, city_count, _ = points.shape

    def sample_tours(points: Array, lengths: Array | None, sampling: SamplingParams) -> Array:
        return dispatch_decode(DecodeCall(points, lengths, weights, check), sampling, backend)

    def decode_chunk(rows: slice) -> Array:
        chunk_lengths = None if lengths is None else lengths[rows]
        chunk = arrays.detach(points)[rows]
        candidates = best_of.decode_candidates(sample_tours, chunk, chunk_lengths, params)
        return best_of.select_shortest(candidates, compute_lengths(rows, candidates))

    instance_entries = params.reflections * params.starts * params.samples * city_count
    if batch_size * instance_entries <= _MAX_CHUNK_ENTRIES:
        return decode_chunk(slice(None))
    chunk_size = max(1, _MAX_CHUNK_ENTRIES // instance_entries)
    starts = range(0, batch_size, chunk_size)
    chunks = [decode_chunk(slice(start, start + chunk_size)) for start in starts]
    return arrays.get_array_module(points).concatenate(chunks)
