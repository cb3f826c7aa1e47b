"""Plane geometry on batches of tensors: padding masks, outliers and tour lengths."""

import torch
from torch import Tensor

OUTLIER_GAP = 4
"""An outlier's minimum distance from the other cities, in multiples of their extent."""


def clamp_outlier(batch: Tensor, padding: Tensor | None = None) -> Tensor:
    """Move a far outlier to the nearest point of the others' bounding box, in float64.

    Otherwise normalisation would shrink the other cities below float32's resolution. An outlier is
    one point, which any number of cities may share. This is part of the model file format.
    """
    raw = batch.double()
    if padding is not None:
        raw = torch.where(padding[..., None], raw[:, :1], raw)
    minimum = raw.amin(1, keepdim=True)
    maximum = raw.amax(1, keepdim=True)
    axis = (maximum * 0.5 - minimum * 0.5).argmax(2, keepdim=True)
    is_upper_half = (raw > minimum * 0.5 + maximum * 0.5).take_along_dim(axis, 2)

    def compute_bounds(mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        low = raw.where(mask, torch.inf).amin(1, keepdim=True)
        high = raw.where(mask, -torch.inf).amax(1, keepdim=True)
        return low, high, (high * 0.5 - low * 0.5).amax(2, keepdim=True)

    lower_low, lower_high, lower_size = compute_bounds(~is_upper_half)
    upper_low, upper_high, upper_size = compute_bounds(is_upper_half)
    limit = (upper_low * 0.5 - lower_high * 0.5).gather(2, axis) / OUTLIER_GAP
    keep_lower = (upper_size == 0) & (limit > lower_size)
    keep_upper = (lower_size == 0) & (upper_size > 0) & (limit > upper_size)
    raw = torch.where(keep_lower, raw.clamp(lower_low, lower_high), raw)
    return torch.where(keep_upper, raw.clamp(upper_low, upper_high), raw)


def gather_tour_points(batch: Tensor, tours: Tensor) -> Tensor:
    """Reorder points [B, N, 2] by unpadded tours [B, N]."""
    return batch.gather(1, tours.unsqueeze(2).expand_as(batch))


def compute_closed_length(path: Tensor) -> Tensor:
    """Return the [B] lengths of the closed tours through points [B, N, 2] in row order."""
    return torch.hypot(*(path - path.roll(1, 1)).unbind(2)).sum(1)
