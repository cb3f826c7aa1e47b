"""The types that the decoding loop, an encoder and the decoder exchange."""

from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from ptrnet_fast.model.indexing import find_first_visits
from ptrnet_fast.model.nearest import NeighbourLists

LstmState = tuple[Tensor, Tensor]
"""An LSTM's hidden state and cell state, each [B, H]."""


class DecodingState(NamedTuple):
    """The state of B tours before each of T consecutive steps. T is 1 unless tours are replayed."""

    visited: Tensor
    """bool [B, T, N]; padding counts as visited."""

    current: Tensor
    """int64 [B, T]: the last city chosen, or -1 before the first step."""

    start: Tensor
    """int64 [B, T]: the first city chosen, or -1 before the first step."""

    candidates: Tensor | None = None
    """int64 [B, T, C]: the candidate lists, if they are precomputed."""

    min_visited_count: int = 0
    """A lower bound on the visited cities of each tour, known without a device sync."""

    @classmethod
    def from_tours(
        cls, tours: Tensor, steps: slice, candidates: Tensor | None = None
    ) -> "DecodingState":
        """Return the states at `steps` of complete tours [B, N], which are padded with -1."""
        visit_steps = find_first_visits(tours).masked_fill(tours < 0, -1)
        step_indices = torch.arange(tours.shape[1], device=tours.device)[steps]
        return cls(
            visit_steps[:, None] < step_indices[:, None],
            tours[:, step_indices - 1].masked_fill(step_indices == 0, -1),
            torch.where(step_indices == 0, -1, tours[:, :1]),
            None if candidates is None else candidates[:, steps],
            steps.start or 0,
        )


class DecoderInput(NamedTuple):
    """An encoder's output for T steps: the LSTM's inputs, and C candidates per step."""

    inputs: Tensor
    """[B, T, I]."""

    keys: Tensor
    """[B, T, C, A], or [B, 1, C, A] if all steps have the same keys."""

    mask: Tensor
    """bool [B, T, C]: true for the candidates that cannot be chosen."""

    cities: Tensor | None
    """int64 [B, T or 1, C]: the candidates' city indices. None means 0 to N - 1."""

    def sort_by_city(self) -> "DecoderInput":
        """Sort the candidates, so that argmax breaks ties by the lowest city index."""
        if self.cities is None:
            return self
        cities, order = self.cities.sort(2)
        keys = self.keys.take_along_dim(order[..., None], 2)
        return DecoderInput(self.inputs, keys, self.mask.take_along_dim(order, 2), cities)

    def broadcast_cities(self) -> Tensor:
        """Return the candidates' city indices as [B, T, C]."""
        if self.cities is None:
            return torch.arange(self.mask.shape[2], device=self.keys.device).expand_as(self.mask)
        return self.cities.expand_as(self.mask)


class Encoder(Protocol):
    """The interface that `PointerNetwork` requires of an encoder module."""

    input_size: int
    """The input size of the decoder's LSTM."""

    key_size: int

    replay_chunk_steps: int
    """The number of steps that `PointerNetwork.replay` scores in one call."""

    def encode(
        self,
        points: Tensor,
        lengths: Tensor | None,
        embedding: nn.Linear,
        first_input: Tensor,
        lists: NeighbourLists | None,
    ) -> tuple[Any, LstmState | None]:
        """Encode normalised points [B, N, 2].

        Returns:
            The encoder's output, a named tuple of tensors [B, ...]; and the initial state of the
            decoder's LSTM, or None for zeros.
        """

    def make_decoder_input(self, encoded: Any, state: DecodingState) -> DecoderInput: ...

    def count_saved_activations(self, city_count: int, tour_count: int) -> int:
        """Return a lower bound on the floats that autograd saves to replay one instance's tours."""

    def get_compilable_modules(self) -> list[nn.Module]:
        """Return the submodules that train faster under `torch.compile`."""
