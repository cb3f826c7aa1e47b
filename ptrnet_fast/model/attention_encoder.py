"""A permutation-equivariant encoder: self-attention over each city's nearest neighbours.

The candidates of a step are the nearest unvisited cities. A candidate's key depends on the
candidate, the current city, the edge between them, and which of its neighbours are unvisited.
With sectors, neighbour and candidate lists include the nearest city of each 60-degree sector.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ptrnet_fast.base.architecture import Architecture
from ptrnet_fast.base.geometry import CORNER, make_padding_mask
from ptrnet_fast.model import features, nearest
from ptrnet_fast.model.features import EDGE_FEATURE_COUNT, MIN_SCALE, StepGeometry, compute_norm
from ptrnet_fast.model.indexing import flatten_indices, gather_per_instance, gather_rows
from ptrnet_fast.model.interface import DecoderInput, DecodingState
from ptrnet_fast.model.nearest import NEIGHBOUR_COUNT, NeighbourLists


class NeighbourGraph(NamedTuple):
    """A batch's cities and their K nearest neighbours."""

    points: Tensor
    """[B, N, 2], rounded to float32 whatever the dtype."""

    sizes: Tensor
    """int64 [B, 1, 1]: the number of cities of each instance."""

    neighbours: Tensor
    """int64 [B, N, K]."""

    distances: Tensor
    """[B, N, K]: the distance to each neighbour."""

    scales: Tensor
    """[B, N, 1]: the local spacing of the cities."""

    edge_features: Tensor
    """[B, N, K, EDGE_FEATURE_COUNT]."""


def build_neighbour_graph(
    points: Tensor, padding: Tensor, neighbours: Tensor | None, sectors: bool
) -> NeighbourGraph:
    """Build the graph of points [B, N, 2], searching for `neighbours` if they are None."""
    if neighbours is None:
        neighbours = nearest.find_neighbours(points.float(), padding, sectors)
    offsets = gather_per_instance(points, neighbours) - points[:, :, None]
    distances = compute_norm(offsets)
    rule = features.get_scale_rule(sectors)
    scales = distances[:, :, : rule.neighbour_count].mean(2) * rule.city_factor + MIN_SCALE
    edge_features = features.compute_edge_features(
        offsets, scales[:, :, None], gather_per_instance(scales, neighbours)
    )
    sizes = (~padding).sum(1)[:, None, None]
    return NeighbourGraph(points, sizes, neighbours, distances[..., 0], scales, edge_features)


class AttentionOutput(NamedTuple):
    """The first five fields of `NeighbourGraph`, and the summands of the candidates' keys."""

    points: Tensor
    sizes: Tensor
    neighbours: Tensor
    distances: Tensor
    scales: Tensor

    arriving: Tensor
    """[B, N, W]: a city's summand in its own key, when it is a candidate."""

    leaving: Tensor
    """[B, N + 1, W]: its summand in every key, when it is the current city. Row N is for step 0."""

    links: Tensor
    """[B, N, K, W]: each neighbour's summand in the city's key, while it is unvisited."""


class NeighbourAttention(nn.Module):
    """A transformer layer in which a city attends to its K neighbours.

    A head has one channel per edge feature, which is added to that channel of the key and value.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        head_count = width // EDGE_FEATURE_COUNT
        self.project = nn.Linear(width, 3 * width)
        self.edge_query = nn.Parameter(torch.zeros(EDGE_FEATURE_COUNT, head_count))
        self.edge_bias = nn.Parameter(torch.zeros(EDGE_FEATURE_COUNT, head_count))
        self.edge_value = nn.Parameter(torch.zeros(EDGE_FEATURE_COUNT, head_count))
        self.expand = nn.Linear(2 * width, 2 * width)
        self.contract = nn.Linear(2 * width, width)
        if self.edge_bias.is_meta:
            return  # on the meta device, these initialisers would import torch's compiler
        with torch.no_grad():
            self.edge_query.normal_()
            self.edge_value.normal_(std=0.5)
            # Each head starts with a different penalty on edge length.
            self.edge_bias[2] = torch.linspace(0, -4, head_count)
            self.contract.weight /= 2

    def forward(self, states: Tensor, neighbour_rows: Tensor, edge_features: Tensor) -> Tensor:
        """Update states [M, W], given neighbour_rows [M, K] and edge_features [M, K, 4]."""
        projected = self.project(states).unflatten(1, (3, EDGE_FEATURE_COUNT, -1))
        queries, keys, values = projected.unbind(1)
        keys = gather_rows(keys, neighbour_rows)
        values = gather_rows(values, neighbour_rows)
        edges = edge_features[..., None]
        edge_queries = queries * self.edge_query + self.edge_bias
        weights = (queries[:, None] * keys + edge_queries[:, None] * edges).sum(2).softmax(1)
        messages = (weights[:, :, None] * (values + self.edge_value * edges)).sum(1)
        activations = self.expand(torch.cat([states, messages.flatten(1)], 1)).relu()
        return states + self.contract(activations)  # type: ignore[no-any-return]


class Glimpse(nn.Module):
    """Computes each candidate's key, and pools the candidates for the decoder's LSTM."""

    def __init__(self, width: int, feature_count: int) -> None:
        super().__init__()
        self.geometry = nn.Linear(feature_count, width, bias=False)
        self.w1 = nn.Linear(width, width)

    def forward(
        self,
        arriving: Tensor,
        links: Tensor,
        candidate_rows: Tensor,
        leaving: Tensor,
        candidate_features: Tensor,
        link_weights: Tensor,
        mask: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return the pooled vectors [S, W] and the keys [S, C, W] of S steps' C candidates."""
        arriving = gather_rows(arriving, candidate_rows)
        links = gather_rows(links, candidate_rows)
        sums = arriving + leaving[:, None] + (link_weights[..., None] * links).sum(2)
        glimpses = (sums + self.geometry(candidate_features)).relu().masked_fill(mask[..., None], 0)
        return glimpses.sum(1) * features.POOLING_WEIGHT, self.w1(glimpses)


class AttentionEncoder(nn.Module):
    """Implements `interface.Encoder` for the "attention" and "sectors" architectures."""

    replay_chunk_steps = 1024

    @staticmethod
    def get_node_feature_count() -> int:
        """Return the input size of the embedding layer."""
        return features.NODE_FEATURE_COUNT

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = architecture.embedding_size
        self.input_size = width + features.CONTEXT_FEATURE_COUNT + 2
        self.key_size = width
        self.layers = nn.ModuleList(NeighbourAttention(width) for _ in range(architecture.layers))
        self.output = nn.Linear(width, 4 * width)
        self.link = nn.Linear(EDGE_FEATURE_COUNT, width, bias=False)
        self.sectors = architecture.sectors
        self.glimpse = Glimpse(
            width, features.CANDIDATE_FEATURE_COUNT + self.sectors * features.SECTOR_FEATURE_COUNT
        )
        if self.sectors:
            self.context = nn.Linear(features.CONTEXT_FEATURE_COUNT, width, bias=False)

    def count_saved_activations(self, city_count: int, tour_count: int) -> int:
        vectors_per_edge = 2 * len(self.layers) + NEIGHBOUR_COUNT * tour_count
        return city_count * NEIGHBOUR_COUNT * vectors_per_edge * self.key_size

    def get_compilable_modules(self) -> list[nn.Module]:
        return [*self.layers, self.glimpse]

    def encode(
        self,
        points: Tensor,
        lengths: Tensor | None,
        embedding: nn.Linear,
        first_input: Tensor,
        lists: NeighbourLists | None,
    ) -> tuple[AttentionOutput, None]:
        if lengths is None:
            padding = points.new_zeros(points.shape[:2], dtype=torch.bool)
        else:
            padding = make_padding_mask(lengths.to(points.device), points.shape[1])
        points = points.float().nan_to_num(0, 0, 0).to(first_input.dtype)
        graph = build_neighbour_graph(points, padding, lists and lists.neighbours, self.sectors)
        node_features = features.compute_node_features(graph.edge_features, points, graph.scales)
        return self(embedding(node_features), graph, first_input), None

    def forward(
        self, embedded: Tensor, graph: NeighbourGraph, first_input: Tensor
    ) -> AttentionOutput:
        batch_size, city_count, _ = embedded.shape
        states = embedded.flatten(0, 1)
        neighbour_rows = flatten_indices(graph.neighbours, city_count).flatten(0, 1)
        edge_features = graph.edge_features.flatten(0, 1)
        for layer in self.layers:
            states = layer(states, neighbour_rows, edge_features)
        arriving, leaving, sources, targets = self.output(states.view_as(embedded)).chunk(4, 2)
        endpoints = sources[:, :, None] + gather_per_instance(targets, graph.neighbours)
        links = (endpoints + self.link(graph.edge_features)).relu_()
        leaving = torch.cat([leaving, first_input.expand(batch_size, 1, -1)], 1)
        return AttentionOutput(*graph[:5], arriving.contiguous(), leaving, links)

    def make_decoder_input(self, encoded: AttentionOutput, state: DecodingState) -> DecoderInput:
        """The LSTM's input is the pooled candidates, the context and the current position."""
        is_first_step = state.current[..., None] < 0
        current = state.current.clamp(min=0)
        position = gather_per_instance(encoded.points, current).masked_fill(is_first_step, CORNER)
        start_position = gather_per_instance(encoded.points, state.start.clamp(min=0))
        candidates = state.candidates
        if candidates is None:
            candidates = nearest.find_nearest(
                encoded.points.float(), position.float(), state.visited, self.sectors
            )
        mask = candidates < 0
        candidates = candidates.clamp(min=0)

        points = gather_per_instance(encoded.points, candidates)
        distances = compute_norm(points - position[:, :, None]).masked_fill(mask[..., None], 0)
        rule = features.get_scale_rule(self.sectors)
        scale_counts = (~mask[..., : rule.neighbour_count]).sum(2, keepdim=True).clamp(min=1)
        geometry = StepGeometry(
            position,
            start_position.masked_fill(is_first_step, CORNER),
            gather_per_instance(encoded.scales, current).masked_fill(is_first_step, 0),
            distances[:, :, : rule.neighbour_count].sum(2) / scale_counts * rule.step_factor
            + MIN_SCALE,
        )
        unvisited_moments = (~state.visited).double() @ features.compute_moments(encoded.points)
        context = geometry.compute_context_features(unvisited_moments, encoded.sizes)
        candidate_features = geometry.compute_candidate_features(
            context, points, gather_per_instance(encoded.scales, candidates), self.sectors
        )

        # The start city counts as unvisited, because the tour still has to return to it.
        neighbours = gather_per_instance(encoded.neighbours, candidates)
        is_unvisited = ~state.visited.gather(2, neighbours.flatten(2)).view_as(neighbours)
        is_unvisited |= neighbours == state.start[..., None, None]
        leaving = gather_per_instance(encoded.leaving, state.current % encoded.leaving.shape[1])
        if self.sectors:
            neighbour_distances = gather_per_instance(encoded.distances, candidates)
            sector_features = geometry.compute_sector_features(
                distances, _select_first_two(neighbour_distances, is_unvisited)
            )
            candidate_features = torch.cat([candidate_features, sector_features], 3)
            leaving = leaving + self.context(context)
        link_weights = is_unvisited.to(candidate_features) * features.UNVISITED_NEIGHBOUR_WEIGHT
        pooled, keys = self.glimpse(
            encoded.arriving.flatten(0, 1),
            encoded.links.flatten(0, 1),
            flatten_indices(candidates, encoded.points.shape[1]).flatten(0, 1),
            *(tensor.flatten(0, 1) for tensor in (leaving, candidate_features, link_weights, mask)),
        )
        inputs = torch.cat([pooled.view_as(leaving), context, position], 2)
        return DecoderInput(inputs, keys.unflatten(0, current.shape), mask, candidates)


def _select_first_two(values: Tensor, mask: Tensor) -> Tensor:
    """Return [..., 2]: the first two of values [..., K] where `mask` is true, padded with inf."""
    ordinals = mask.cumsum(-1) * mask
    return torch.stack([values.masked_fill(ordinals != k, torch.inf).amin(-1) for k in (1, 2)], -1)
