"""Gather operations on per-city tensors."""

import torch
from torch import Tensor


def gather_per_instance(table: Tensor, indices: Tensor) -> Tensor:
    """Return table[b, indices[b, ...]] for a table [B, N, ...] and indices [B, ...]."""
    return gather_rows(table.flatten(0, 1), flatten_indices(indices, table.shape[1]))


def gather_rows(table: Tensor, rows: Tensor) -> Tensor:
    """Return `table[rows]`, with a faster backward pass than advanced indexing has."""
    return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])


def find_first_visits(tours: Tensor) -> Tensor:
    """Return [B, N]: the first step at which tours [B, N] visit each city, or N if none does.

    Entries of -1 are ignored.
    """
    batch_size, city_count = tours.shape
    steps = torch.arange(city_count, device=tours.device).expand(batch_size, -1)
    steps = steps.masked_fill(tours < 0, city_count)
    return torch.full_like(steps, city_count).scatter_reduce(1, tours.clamp(min=0), steps, "amin")


def flatten_indices(indices: Tensor, city_count: int) -> Tensor:
    """Convert per-instance indices [B, ...] to row indices of a [B * city_count, ...] table."""
    offsets = torch.arange(len(indices), device=indices.device) * city_count
    return indices + offsets.view(-1, *[1] * (indices.ndim - 1))
