"""Nearest-neighbour lists. The arithmetic and tie-breaking are part of the model file format."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

NEIGHBOUR_COUNT = 8
"""The length of a city's neighbour list and of a step's candidate list."""

_MAX_CHUNK_PAIRS = 2**22
_INDEX_BITS = 32
_EXCLUDED_KEY = 2**63 - 1

BORDER_NORMALS = ((0.9848, 0.1736), (-0.6428, 0.766), (-0.342, -0.9396))
"""The sector borders are rotated by 10 degrees, to avoid a grid's rows and diagonals."""

SECTORS = range(1, 7)


class NeighbourLists(NamedTuple):
    """The precomputed lists of complete tours. A kernel computes them faster than this module."""

    neighbours: Tensor
    """int64 [B, N, NEIGHBOUR_COUNT]: each city's neighbours."""

    candidates: Tensor | None
    """int64 [B * S, N, NEIGHBOUR_COUNT]: each step's candidates."""


def compute_sectors(points: Tensor, origins: Tensor) -> Tensor:
    """Return uint8 [B, T, N]: the 60-degree sector of each point around each origin.

    Bit b is set on the positive side of border b. 0 and 7 arise only from rounding, and are not
    sectors.
    """
    sectors = points.new_zeros(*origins.shape[:2], points.shape[1], dtype=torch.uint8)
    for border, (x, y) in enumerate(BORDER_NORMALS):
        point_projections = points[..., 0] * x + points[..., 1] * y
        origin_projections = origins[..., 0] * x + origins[..., 1] * y
        is_positive = point_projections[:, None] > origin_projections[..., None]
        sectors |= is_positive.to(sectors.dtype) << border
    return sectors


def find_nearest(
    points: Tensor, origins: Tensor, excluded: Tensor, sectors: bool = False
) -> Tensor:
    """List the cities nearest to each origin, by float32 dx * dx + dy * dy and then by index.

    Args:
        points: float32 [B, N, 2].
        origins: float32 [B, T, 2].
        excluded: bool [B, T, N].
        sectors: whether to include the nearest city of each sector, at any distance.

    Returns:
        int64 [B, T, NEIGHBOUR_COUNT] in ascending order of distance, padded with -1.
    """
    dx, dy = (points[:, None, :, axis] - origins[:, :, None, axis] for axis in range(2))
    cities = torch.arange(points.shape[1], device=points.device)
    keys = (dx * dx + dy * dy).view(torch.int32).long() << _INDEX_BITS | cities
    keys.masked_fill_(excluded, _EXCLUDED_KEY)
    list_length = min(NEIGHBOUR_COUNT, len(cities))
    if sectors:
        sector = compute_sectors(points, origins).long()
        min_keys = keys.new_full((*keys.shape[:2], 2 ** len(BORDER_NORMALS)), _EXCLUDED_KEY)
        min_keys = min_keys.scatter_reduce(2, sector, keys, "amin").gather(2, sector)
        is_in_sector = (sector >= SECTORS.start) & (sector < SECTORS.stop)
        is_sector_minimum = (keys == min_keys) & ~excluded & is_in_sector
        selected = keys.masked_fill(is_sector_minimum, -1).topk(list_length, largest=False).indices
        keys = keys.gather(2, selected)
    keys = keys.topk(list_length, largest=False).values
    lists = torch.where(keys == _EXCLUDED_KEY, -1, keys % 2**_INDEX_BITS)
    return pad(lists, (0, NEIGHBOUR_COUNT - list_length), value=-1)


def find_neighbours(points: Tensor, padding: Tensor, sectors: bool = False) -> Tensor:
    """Return [B, N, NEIGHBOUR_COUNT]: each city's nearest others, padded with its own index."""
    batch_size, city_count, _ = points.shape
    cities = torch.arange(city_count, device=points.device)
    chunks = [
        find_nearest(points, points[:, rows], padding[:, None] | (rows[:, None] == cities), sectors)
        for rows in cities.split(max(1, _MAX_CHUNK_PAIRS // (batch_size * city_count)))
    ]
    lists = torch.cat(chunks, 1)
    return torch.where(lists < 0, cities[:, None], lists)
