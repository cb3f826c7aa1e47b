"""Differentiable log-likelihoods of tours."""

import torch
from torch import Tensor

from ptrnet_fast.base import checks
from ptrnet_fast.model.indexing import find_first_visits
from ptrnet_fast.model.network import PointerNetwork
from ptrnet_fast.training import kernels


def log_likelihood(
    model: PointerNetwork, batch: Tensor, tours: Tensor, *, per_step: bool = False
) -> Tensor:
    """Return the log-probability that `sample_decode` at temperature 1 samples each tour.

    The result is differentiable in the model's parameters. A step to a city that is not a
    candidate has the value -inf and no gradient.

    Args:
        model: a module on the batch's device.
        batch: [B, N, 2] raw coordinates.
        tours: [B, N] or [B, S, N]. Tours that end in -1 denote a padded batch.
        per_step: whether to return each step's log-probability, which is 0 in the padding.

    Returns:
        [B] or [B, S]; with `per_step`, the shape of `tours`.
    """
    if not isinstance(model, PointerNetwork):
        raise TypeError(f"model must be a PointerNetwork, got {type(model).__name__}")
    batch = torch.as_tensor(batch).detach()
    tours = torch.as_tensor(tours, device=batch.device)
    checks.check_coordinate_shape(batch.shape, "batch", (3,))
    batch_size, city_count, _ = batch.shape
    if tours.ndim not in (2, 3) or (len(tours), tours.shape[-1]) != (batch_size, city_count):
        raise ValueError(
            f"tours must have shape [{batch_size}, {city_count}] or "
            f"[{batch_size}, S, {city_count}], got {list(tours.shape)}"
        )
    step_log_p = model.decoder.v.new_zeros(tours.shape)
    if tours.numel() > 0:
        flat_tours = _validate_tours(batch, tours)
        padding = flat_tours < 0
        lists = None if padding.any() else kernels.precompute_lists(model, batch, flat_tours)
        replay = model.replay(batch, flat_tours, lists)
        is_chosen = replay.make_chosen_mask(flat_tours)
        chosen_log_p = replay.compute_log_probabilities().where(is_chosen, -torch.inf).amax(2)
        step_log_p = chosen_log_p.masked_fill(padding, 0).view_as(tours)
    return step_log_p if per_step else step_log_p.sum(-1)


def _validate_tours(batch: Tensor, tours: Tensor) -> Tensor:
    """Return `tours` as int64 [B * S, N]. Raises unless each is a permutation of finite cities."""
    if tours.is_floating_point():
        raise ValueError(f"tours must have an integer dtype, got {tours.dtype}")
    batch_size, city_count, _ = batch.shape
    flat_tours = tours.reshape(-1, city_count).long()
    padding = (flat_tours < 0).view(batch_size, -1, city_count)
    is_absent = find_first_visits(flat_tours.clamp(max=city_count - 1)) == city_count
    is_valid = (
        (flat_tours < city_count).view_as(padding)
        & (padding == padding[:, :1])
        & (padding == padding.cummax(2).values)
        & (padding == is_absent.view_as(padding))
    ).all((1, 2))
    if not is_valid.all():
        raise ValueError(
            "tours must be permutations of an instance's cities, padded with -1; "
            f"tours[{int(is_valid.int().argmin())}] is not"
        )
    if not (is_finite := (batch.isfinite().all(2) | padding[:, 0]).all(1)).all():
        raise checks.make_non_finite_error(int(is_finite.int().argmin()))
    return flat_tours
