"""The input features of the attention encoder. They are part of the model file format.

Lengths are divided by local distances, so every feature is bounded and independent of the
instance's size and density. `csrc/decode/common/features.h` is the C++ port of this file.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ptrnet_fast.model.nearest import NEIGHBOUR_COUNT

EDGE_FEATURE_COUNT = 4
NODE_FEATURE_COUNT = NEIGHBOUR_COUNT * EDGE_FEATURE_COUNT + 3
CANDIDATE_FEATURE_COUNT = EDGE_FEATURE_COUNT + 8
SECTOR_FEATURE_COUNT = 6
CONTEXT_FEATURE_COUNT = 10

MIN_SCALE = 1e-7
"""Added to mean distances, which are zero among duplicate points."""

TYPICAL_EDGE_LENGTH = 1.2
"""The approximate mean of the edge length feature, which is subtracted to centre it."""

UNVISITED_NEIGHBOUR_WEIGHT = 0.5
"""The weight of each link in a candidate's sum. It keeps the sum near the magnitude of one link."""

POOLING_WEIGHT = 0.25
"""The weight of each candidate in the pooled input of the decoder."""


class ScaleRule(NamedTuple):
    """A scale is a factor times the mean distance to the first `neighbour_count` list entries.

    A list with sectors may end in distant cities, which do not reflect the local spacing.
    """

    neighbour_count: int
    city_factor: float
    step_factor: float


def get_scale_rule(sectors: bool) -> ScaleRule:
    return ScaleRule(4, 1.35, 1.4) if sectors else ScaleRule(NEIGHBOUR_COUNT, 1, 1)


def compute_norm(offsets: Tensor) -> Tensor:
    """Return the Euclidean norms [..., 1] of vectors [..., 2]."""
    x, y = offsets.split(1, -1)
    return torch.sqrt(x * x + y * y)


def compute_edge_features(offsets: Tensor, from_scale: Tensor, to_scale: Tensor) -> Tensor:
    """Return [..., EDGE_FEATURE_COUNT]: an edge's x, y and length, and its change of scale."""
    distances = compute_norm(offsets)
    factor = 4 / (from_scale + to_scale + distances)
    columns = [
        offsets * factor,
        distances * factor - TYPICAL_EDGE_LENGTH,
        (to_scale - from_scale) * factor,
    ]
    return torch.cat(columns, -1)


def compute_node_features(edge_features: Tensor, points: Tensor, scales: Tensor) -> Tensor:
    """Return [B, N, NODE_FEATURE_COUNT]: a city's edges, its position and its scale.

    The position is multiplied by the scale, so its magnitude decreases as instances grow.
    """
    return torch.cat([edge_features.flatten(2), 3 * scales * points, 3 * scales], 2)


def compute_moments(points: Tensor) -> Tensor:
    """Return float64 [B, N, 4]: x, y, x² + y² and 1, rounded so that their sums are exact."""
    x, y = ((points.double() * 2**16).round() / 2**16).unbind(2)
    return torch.stack([x, y, x * x + y * y, torch.ones_like(x)], 2)


class StepGeometry(NamedTuple):
    """The geometry of T steps. A point has shape [B, T, 2] and a scale [B, T, 1]."""

    position: Tensor
    """The current city's coordinates."""

    start: Tensor
    """The first city's coordinates."""

    city_scale: Tensor
    """The current city's scale, from its neighbours."""

    step_scale: Tensor
    """The step's scale, from its candidates."""

    def compute_context_features(self, unvisited_moments: Tensor, sizes: Tensor) -> Tensor:
        """Return [B, T, CONTEXT_FEATURE_COUNT], which describe the start and the unvisited cities.

        Args:
            unvisited_moments: [B, T, 4], the sum of `compute_moments` over the unvisited cities.
            sizes: [B, 1, 1], the number of cities of each instance.
        """
        position, start, _, scale = self
        unvisited_count = unvisited_moments[..., 3:].clamp(min=1)
        centroid, mean_square = (unvisited_moments[..., :3] / unvisited_count).split(2, 2)
        variance = mean_square - centroid.square().sum(2, keepdim=True)
        radius = (variance + 1e-10).to(scale.dtype).sqrt()
        to_centroid = (centroid - position).to(scale)
        centroid_to_start = (start - centroid).to(scale)
        inverse_start_distance = 1 / (compute_norm(start - position) + scale)
        unvisited_count = unvisited_count.to(scale)
        columns = [
            (start - position) * inverse_start_distance,
            to_centroid * (2 / (compute_norm(to_centroid) + radius + scale)),
            centroid_to_start * (2 / (compute_norm(centroid_to_start) + radius + scale)),
            2 * scale * inverse_start_distance,
            2 * scale / (radius + scale),
            2 / unvisited_count.sqrt(),
            unvisited_count / sizes.clamp(min=1),
        ]
        return torch.cat(columns, 2)

    def compute_candidate_features(
        self, context: Tensor, points: Tensor, scales: Tensor, sectors: bool
    ) -> Tensor:
        """Return [B, T, C, CANDIDATE_FEATURE_COUNT] for candidates at points [B, T, C, 2].

        The features are the edge to the candidate; its length; its components parallel and
        perpendicular to the directions of the start and of the unvisited cities' centroid; and the
        offset from the candidate to the start. With sectors a candidate may be distant, so the
        edge is compressed to at most five times `step_scale`.
        """
        position, start, city_scale, scale = (tensor[:, :, None] for tensor in self)
        offsets = points - position
        to_start = start - points
        length = compute_norm(offsets) / scale
        damping = 1 / (0.8 + 0.2 * length) if sectors else 1
        x, y = (offsets / scale * damping).split(1, 3)
        start_x, start_y, centroid_x, centroid_y = context[:, :, None, :4].split(1, 3)
        inverse_start_distance = 1 / (compute_norm(to_start) + scale)
        columns = [
            compute_edge_features(offsets, city_scale, scales),
            (length - 1) * damping,
            x * start_x + y * start_y,
            x * start_y - y * start_x,
            x * centroid_x + y * centroid_y,
            x * centroid_y - y * centroid_x,
            to_start * inverse_start_distance,
            2 * scale * inverse_start_distance,
        ]
        return torch.cat(columns, 3)

    def compute_sector_features(self, distances: Tensor, unvisited_distances: Tensor) -> Tensor:
        """Return [B, T, C, SECTOR_FEATURE_COUNT], the features that only "sectors" has.

        Three compare a candidate's distance with 4 * `step_scale`, the start's distance and the
        nearest candidate's. One compares `city_scale` with `step_scale`, and two measure the
        candidate's isolation.

        Args:
            distances: [B, T, C, 1], to the candidates in ascending order.
            unvisited_distances: [B, T, C, 2], from a candidate to its first two unvisited
                neighbours, or infinity.
        """
        position, start, city_scale, scale = (tensor[:, :, None] for tensor in self)
        min_distance = distances[:, :, :1]
        first_distance, second_distance = unvisited_distances.split(1, 3)
        columns = [
            3 * distances / (distances + 4 * scale) - 0.5,
            3 * distances / (distances + compute_norm(start - position) + scale) - 0.5,
            3 * (distances - min_distance) / (distances + min_distance + MIN_SCALE) - 1,
            (4 * city_scale / (city_scale + scale) - 1.5).expand_as(distances),
            6 * scale / (scale + first_distance) - 3.5,
            6 * scale / (scale + second_distance) - 3,
        ]
        return torch.cat(columns, 3)
