"""Deduplication of points. A model with sectors decodes an instance's distinct points (locations).

Locations are numbered by x and then y, so the input order cannot break a tie. This is part of the
model file format, and `csrc/decode/cpu/locations.h` is the C++ port of this file.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ptrnet_fast.base.geometry import make_padding_mask, normalise
from ptrnet_fast.model.geometry import clamp_outlier
from ptrnet_fast.model.indexing import find_first_visits, gather_per_instance


class Locations(NamedTuple):
    points: Tensor
    """float32 [B, N, 2], normalised, and padded with zeros."""

    counts: Tensor
    """int64 [B]: the number of locations of each instance."""

    city_locations: Tensor
    """int64 [B, N]: each city's location index. Padding has the index `counts`."""

    @classmethod
    def from_batch(cls, batch: Tensor, padding: Tensor | None = None) -> "Locations":
        """Find the locations of raw coordinates [B, N, 2]."""
        if padding is None:
            padding = torch.zeros_like(batch[..., 0], dtype=torch.bool)
        points = normalise(clamp_outlier(batch, padding), padding).float().nan_to_num(0, 0, 0)
        points = (points + 0.0).masked_fill(padding[..., None], torch.inf)  # -0.0 becomes 0.0
        x, y = points.unbind(2)
        y_order = y.argsort(dim=1, stable=True)
        order = y_order.gather(1, x.gather(1, y_order).argsort(dim=1, stable=True))

        sorted_points = gather_per_instance(points, order)
        is_new = pad((sorted_points[:, 1:] != sorted_points[:, :-1]).any(2), (1, 0), value=True)
        indices = is_new.cumsum(1) - 1
        sorted_points = sorted_points.masked_fill(padding[..., None], 0)
        point_indices = indices[..., None].expand_as(points)
        return cls(
            torch.zeros_like(points).scatter(1, point_indices, sorted_points),
            (is_new & ~padding).sum(1),
            torch.empty_like(indices).scatter(1, order, indices),
        )

    def repeat_rows(self, sample_count: int) -> "Locations":
        return Locations(*(tensor.repeat_interleave(sample_count, 0) for tensor in self))

    def find(self, cities: Tensor) -> Tensor:
        """Return the location indices of cities [B, K], or -1 for an index out of range."""
        clamped = cities.clamp(0, self.city_locations.shape[1] - 1)
        locations = self.city_locations.gather(1, clamped)
        return locations.masked_fill((clamped != cities) | (locations >= self.counts[:, None]), -1)

    def expand(self, tours: Tensor, first_cities: Tensor | None = None) -> Tensor:
        """Convert tours [B, N] of locations to tours of cities.

        A location's cities are in index order, except that `first_cities` [B, 1] come first.
        """
        visit_steps = find_first_visits(tours).gather(1, self.city_locations)
        if first_cities is not None:
            cities = torch.arange(tours.shape[1], device=tours.device)
            visit_steps = visit_steps.masked_fill(cities == first_cities, -1)
        padding = self.city_locations >= self.counts[:, None]
        order = visit_steps.masked_fill(padding, tours.shape[1]).argsort(dim=1, stable=True)
        return order.masked_fill(padding, -1)

    def contract(self, tours: Tensor) -> Tensor:
        """Convert tours [B, N] of cities to tours of locations, in order of first visit."""
        order = find_first_visits(self.find(tours)).argsort(dim=1, stable=True)
        return order.masked_fill(make_padding_mask(self.counts, tours.shape[1]), -1)

    def expand_replay(
        self, tours: Tensor, candidates: Tensor, logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Convert the candidates and logits [B, N, C] of the contracted tours to those of `tours`.

        A candidate location becomes the tour's city if that city is there, and otherwise the
        location's lowest city index. A step within one location has a single candidate.
        """
        steps = torch.arange(tours.shape[1], device=tours.device)
        locations = self.find(tours)
        is_new_location = find_first_visits(locations).gather(1, locations.clamp(min=0)) == steps
        is_new_city = find_first_visits(tours).gather(1, tours.clamp(min=0)) == steps
        is_duplicate = ~is_new_location & is_new_city & (locations == locations.roll(1, 1))

        contracted_steps = (is_new_location.cumsum(1) - 1).clamp(min=0)
        candidates = gather_per_instance(candidates, contracted_steps)
        logits = gather_per_instance(logits, contracted_steps)
        lowest_cities = gather_per_instance(find_first_visits(self.city_locations), candidates)
        lowest_cities = lowest_cities.clamp(max=len(steps) - 1)
        is_tour_city = (candidates == locations[..., None]) | ~is_new_location[..., None]
        forced_logits = torch.full_like(logits, -torch.inf)
        forced_logits[..., 0].masked_fill_(is_duplicate, 0)
        return (
            torch.where(is_tour_city, tours.clamp(min=0)[..., None], lowest_cities),
            torch.where(is_new_location[..., None], logits, forced_logits),
        )
