"""The classic encoder. Every unvisited city is a candidate, and its key is constant."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from ptrnet_fast.base.architecture import Architecture
from ptrnet_fast.model.decoder import run_lstm
from ptrnet_fast.model.indexing import gather_per_instance
from ptrnet_fast.model.interface import DecoderInput, DecodingState, LstmState
from ptrnet_fast.model.nearest import NeighbourLists


class LstmOutput(NamedTuple):
    inputs: Tensor
    """[B, N + 1, E]: each city's embedding, then the decoder's first input."""

    keys: Tensor
    """[B, 1, N, H]: W1 e_j."""


class LstmEncoder(nn.Module):
    """A bidirectional LSTM over the cities in input order. It implements `interface.Encoder`."""

    replay_chunk_steps = 16  # each chunk skips the cities that were visited before it

    @staticmethod
    def get_node_feature_count() -> int:
        """Return the input size of the embedding layer."""
        return 2

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        hidden_size = architecture.hidden_size
        self.input_size = architecture.embedding_size
        self.key_size = hidden_size
        self.lstm = nn.LSTM(self.input_size, hidden_size, batch_first=True, bidirectional=True)
        self.w1 = nn.Linear(2 * hidden_size, hidden_size, bias=False)

    def count_saved_activations(self, city_count: int, tour_count: int) -> int:
        return tour_count * city_count * city_count // 2 * self.key_size

    def get_compilable_modules(self) -> list[nn.Module]:
        return []

    def encode(
        self,
        points: Tensor,
        lengths: Tensor | None,
        embedding: nn.Linear,
        first_input: Tensor,
        lists: NeighbourLists | None,
    ) -> tuple[LstmOutput, LstmState]:
        """The decoder's initial state is the mean of the two directions' final states."""
        points = points.to(first_input.dtype)
        embedded = embedding(points)
        if lengths is None:
            zeros = points.new_zeros(2, len(points), self.lstm.hidden_size)
            weights = self._fold_embedding(embedding)
            encoded, hidden, cell = run_lstm(points, [zeros, zeros], weights)
        else:
            steps = lengths.cpu().clamp(min=1)
            packed = pack_padded_sequence(embedded, steps, batch_first=True, enforce_sorted=False)
            packed, (hidden, cell) = self.lstm(packed)
            encoded, _ = pad_packed_sequence(packed, True, total_length=embedded.shape[1])
        inputs = torch.cat([embedded, first_input.expand(len(embedded), 1, -1)], 1)
        return LstmOutput(inputs, self.w1(encoded)[:, None]), (hidden.mean(0), cell.mean(0))

    def _fold_embedding(self, embedding: nn.Linear) -> list[Tensor]:
        """Return the weights of one LSTM equal to `lstm(embedding(points))`, at half the cost."""
        weights: list[Tensor] = []
        for w_ih, w_hh, b_ih, b_hh in cast(list[list[Tensor]], self.lstm.all_weights):
            weights += [w_ih @ embedding.weight, w_hh, w_ih @ embedding.bias + b_ih, b_hh]
        return weights

    def make_decoder_input(self, encoded: LstmOutput, state: DecodingState) -> DecoderInput:
        """The LSTM's input is the embedding of the current city."""
        batch_size, step_count, city_count = state.visited.shape
        if step_count == 1:
            rows = torch.arange(batch_size, device=state.current.device)[:, None]
            inputs = encoded.inputs[rows, state.current]
            return DecoderInput(inputs, encoded.keys, state.visited, None)
        unvisited_first = state.visited[:, :1].argsort(stable=True, dim=2)
        candidates = unvisited_first[..., : city_count - state.min_visited_count]
        return DecoderInput(
            gather_per_instance(encoded.inputs, state.current % (city_count + 1)),
            gather_per_instance(encoded.keys[:, 0], candidates),
            state.visited.take_along_dim(candidates, 2),
            candidates,
        )
