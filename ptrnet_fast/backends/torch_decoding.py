"""The validation and best-of-k logic of the backends that build their tours in torch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ptrnet_fast.backends import best_of, native
from ptrnet_fast.backends.interface import DecodeCall, Request
from ptrnet_fast.base import arrays, checks
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.geometry import compute_tour_lengths, make_batch_padding_mask
from ptrnet_fast.base.sampling import BestOfParams, SamplingParams

TourBuilder = Callable[[DecodeCall, SamplingParams | None], Tensor]
"""Decodes a non-empty call, whose lengths are in range, into tours of B * S * N elements."""


def convert_to_tensors(call: DecodeCall, request: Request) -> tuple[DecodeCall, Request]:
    """Return the same arguments, with each NumPy array viewed as a tensor."""
    points, lengths, weights, check = call
    if isinstance(points, Tensor):
        return call, request
    if isinstance(request, SamplingParams):
        seeds = arrays.as_tensor(request.seeds, "seeds")
        first_cities = arrays.as_tensor(request.first_cities, "first_cities")
        request = SamplingParams(seeds, first_cities, request.temperature)
    lengths = None if lengths is None else arrays.as_tensor(lengths, "lengths")
    return DecodeCall(arrays.as_tensor(points, "batch"), lengths, weights, check), request


def decode_in_torch(build_tours: TourBuilder, call: DecodeCall, request: Request) -> Array:
    """Implement `Backend.decode` with `build_tours`, validating as the native backends do."""
    returns_tensor = isinstance(call.points, Tensor)
    (points, lengths, weights, check), request = convert_to_tensors(call, request)
    batch_size, city_count, _ = points.shape
    if lengths is not None:
        lengths = native.validate_and_move_lengths(lengths, points, check).clamp(0, city_count)
    if check and not math.isfinite(points.sum().item()):  # one launch and one sync
        checks.check_points(points, make_batch_padding_mask(points, lengths))

    def sample_tours(points: Tensor, lengths: Tensor | None, sampling: SamplingParams) -> Tensor:
        tours = build_tours(DecodeCall(points, lengths, weights, check), sampling)
        return tours.view(len(points), -1, city_count)

    tour_axes = request.seeds.shape if isinstance(request, SamplingParams) else (batch_size,)
    shape = *tour_axes, city_count
    if 0 in shape:
        tours = points.new_empty(shape, dtype=torch.int64)
    elif isinstance(request, BestOfParams):
        candidates = best_of.decode_candidates(sample_tours, points, lengths, request)
        tours = best_of.select_shortest(candidates, compute_tour_lengths(points, candidates))
    else:
        tours = build_tours(DecodeCall(points, lengths, weights, check), request).view(*shape)
    return tours if returns_tensor else tours.numpy()
