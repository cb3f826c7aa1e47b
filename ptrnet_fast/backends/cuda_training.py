"""CUDA kernels for the branching objective: greedy tours with their lists, and their branches.

Both calls queue work on the current stream without synchronising, so a CUDA graph can capture them.
They do not check that coordinates are finite.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ptrnet_fast import _C
from ptrnet_fast.backends import native
from ptrnet_fast.backends.packing import PackedWeights
from ptrnet_fast.backends.streams import get_stream_handle, record_stream_use
from ptrnet_fast.model.nearest import NEIGHBOUR_COUNT

MODEL_SIZE = 32
"""The width and the padded hidden size of the models that the kernels support."""

MAX_CITIES = 2**20 - 1
MAX_TOTAL_CITIES = 2**24 - 1
MAX_TOTAL_BRANCHES = 2**30


class Trace(NamedTuple):
    tours: Tensor
    """int64 [B, N]: the greedy tours."""

    neighbours: Tensor
    """int64 [B, N, NEIGHBOUR_COUNT]. With sectors both lists index the distinct locations."""

    candidates: Tensor
    """int64 [B, N, NEIGHBOUR_COUNT]: each step's candidates, padded with -1."""

    states: Tensor
    """Opaque: the encodings and LSTM states that `evaluate_branches` continues from."""


def supports_model(weights: PackedWeights) -> bool:
    """Return whether `weights` are those of an attention model of size 32, packed as float32."""
    encoder, hidden_size, width, _ = weights.sizes
    return (
        encoder != _C.EncoderType.LSTM.value
        and hidden_size == width == MODEL_SIZE
        and weights.matrices.dtype == torch.float32
    )


def trace_greedy_tours(weights: PackedWeights, batch: Tensor) -> Trace:
    """Decode the unpadded `batch` [B, N, 2] greedily, and record each step."""
    batch = _validate_batch(weights, batch)
    tours = batch.new_empty(batch.shape[:2], dtype=torch.int64)
    neighbours = tours.new_zeros(*tours.shape, NEIGHBOUR_COUNT)
    candidates = torch.full_like(neighbours, -1)
    structs = native.make_weight_arguments(weights), native.make_batch_arguments(batch, None, tours)
    with torch.cuda.device(batch.get_device()):
        states = batch.new_empty(_C.cuda_compute_trace_bytes(*structs), dtype=torch.uint8)
        _C.cuda_trace_tours(
            *structs,
            neighbours.data_ptr(),
            candidates.data_ptr(),
            states.data_ptr(),
            get_stream_handle(batch.get_device()),
        )
    record_stream_use(weights.vectors, weights.matrices)
    return Trace(tours, neighbours, candidates, states)


def evaluate_branches(
    weights: PackedWeights,
    batch: Tensor,
    tours: Tensor,
    states: Tensor,
    steps: Tensor,
    cities: Tensor,
) -> Tensor:
    """Deviate from each tour to `cities` [B, M] at `steps` [B, M], then decode greedily.

    `tours` and `states` must come from `trace_greedy_tours` with the same `weights` and `batch`. A
    branch that reaches a state of the tour follows the tour from there. A branch to the tour's own
    city, to a visited city or with an index out of range equals the tour.

    Returns:
        float32 [B, M]: each branch's length minus its tour's, in normalised coordinates.
    """
    batch = _validate_batch(weights, batch)
    shape = len(batch), steps.shape[-1]
    tours = _validate_tensor("tours", tours, batch.shape[:2], torch.int64, batch.device)
    steps = _validate_tensor("steps", steps, shape, torch.int64, batch.device)
    cities = _validate_tensor("cities", cities, shape, torch.int64, batch.device)
    if steps.numel() > MAX_TOTAL_BRANCHES:
        raise ValueError(f"steps must have at most {MAX_TOTAL_BRANCHES} elements, got {shape}")
    extra_lengths = batch.new_empty(shape, dtype=torch.float32)
    if steps.numel() == 0:
        return extra_lengths

    structs = native.make_weight_arguments(weights), native.make_batch_arguments(batch, None, tours)
    with torch.cuda.device(batch.get_device()):
        states_shape = (_C.cuda_compute_trace_bytes(*structs),)
        states = _validate_tensor("states", states, states_shape, torch.uint8, batch.device)
        _C.cuda_evaluate_branches(
            *structs,
            steps.data_ptr(),
            cities.data_ptr(),
            extra_lengths.data_ptr(),
            shape[1],
            states.data_ptr(),
            get_stream_handle(batch.get_device()),
        )
    record_stream_use(weights.vectors)
    return extra_lengths


def _validate_batch(weights: PackedWeights, batch: Tensor) -> Tensor:
    """Validate `weights` and `batch`, and return `batch` as a contiguous tensor."""
    if not supports_model(weights):
        raise ValueError(
            f"weights must be of an attention model of size {MODEL_SIZE} with float32 matrices, "
            f"got sizes {weights.sizes} and {weights.matrices.dtype}"
        )
    if batch.ndim != 3 or batch.shape[2] != 2 or batch.dtype not in (torch.float32, torch.float64):
        raise ValueError(
            f"batch must be float32 or float64 [B, N, 2], got {batch.dtype} {list(batch.shape)}"
        )
    if batch.shape[1] > MAX_CITIES or not 1 <= batch.numel() // 2 <= MAX_TOTAL_CITIES:
        raise ValueError(
            f"batch must have 1 to {MAX_TOTAL_CITIES} cities in total and at most {MAX_CITIES} "
            f"per instance, got shape {list(batch.shape)}"
        )
    for array in weights.vectors, weights.matrices:
        if array.device != batch.device:
            raise ValueError(f"weights must be on {batch.device} like batch, got {array.device}")
    return batch.contiguous()


def _validate_tensor(
    name: str, tensor: Tensor, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> Tensor:
    if (tensor.shape, tensor.dtype, tensor.device) != (shape, dtype, device):
        raise ValueError(
            f"{name} must be {dtype} {list(shape)} on {device}, "
            f"got {tensor.dtype} {list(tensor.shape)} on {tensor.device}"
        )
    return tensor.contiguous()
