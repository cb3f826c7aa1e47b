"""CPU kernels that only training uses. Batches are float64 [B, N, 2] with N >= 1, unpadded."""

import torch
from torch import Tensor

from ptrnet_fast import _C
from ptrnet_fast.backends import cpu, native
from ptrnet_fast.backends.packing import PackedWeights
from ptrnet_fast.base.architecture import EncoderType
from ptrnet_fast.base.arrays import get_address
from ptrnet_fast.base.threads import get_num_threads
from ptrnet_fast.model.nearest import NEIGHBOUR_COUNT, NeighbourLists
from ptrnet_fast.model.network import PointerNetwork


def _to_checked_cpu_tensors(batch: Tensor, tours: Tensor) -> tuple[Tensor, Tensor]:
    batch = batch.cpu().double().contiguous()
    tours = tours.cpu().long().contiguous()
    if not torch.equal(tours.sort(1)[0], torch.arange(batch.shape[1]).expand(len(tours), -1)):
        raise ValueError(f"tours must be permutations of 0 to {batch.shape[1] - 1}")
    return batch, tours


def list_nearest(encoder: EncoderType, batch: Tensor, tours: Tensor) -> NeighbourLists:
    """Return the attention encoder's lists for tours [B * S, N], S consecutive per instance."""
    batch, tours = _to_checked_cpu_tensors(batch, tours)
    shape = batch.shape[1], NEIGHBOUR_COUNT
    lists = NeighbourLists(
        tours.new_zeros(len(batch), *shape), tours.new_full((len(tours), *shape), -1)
    )
    _C.cpu_list_nearest(
        cpu.ISA,
        encoder.to_native(),
        native.make_batch_arguments(batch, None, tours),
        len(tours) // len(batch),
        lists.neighbours.data_ptr(),
        get_address(lists.candidates),
        get_num_threads(),
    )
    return lists


def precompute_lists(model: PointerNetwork, batch: Tensor, tours: Tensor) -> NeighbourLists | None:
    """Return the lists for `model.replay` of unpadded tours, or None if no CPU kernel applies."""
    if not (model.architecture.has_attention and batch.is_cpu):
        return None
    return list_nearest(model.architecture.encoder, batch, tours)


def evaluate_branches(
    weights: PackedWeights, batch: Tensor, tours: Tensor, steps: Tensor, cities: Tensor
) -> Tensor:
    """Deviate from each tour [B, N] to `cities` [B, M] at `steps` [B, M], then decode greedily.

    A branch that reaches a state of the tour (the same current city and unvisited set) follows the
    tour from there. A branch to the tour's own city, or to a visited city, equals the tour.

    Returns:
        float32 [B, M]: each branch's length minus its tour's, in normalised coordinates.
    """
    batch, tours = _to_checked_cpu_tensors(batch, tours)
    steps, order = steps.cpu().contiguous().sort(1)
    cities = cities.cpu().gather(1, order)
    extra_lengths = torch.zeros(steps.shape, dtype=torch.float32)
    weights = PackedWeights(weights.vectors.cpu(), weights.matrices.cpu(), weights.sizes)
    _C.cpu_evaluate_branches(
        cpu.ISA,
        native.make_weight_arguments(weights),
        native.make_batch_arguments(batch, None, tours),
        steps.data_ptr(),
        cities.data_ptr(),
        extra_lengths.data_ptr(),
        steps.shape[1],
        get_num_threads(),
    )
    return torch.empty_like(extra_lengths).scatter_(1, order, extra_lengths)
