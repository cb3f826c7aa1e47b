"""The Pointer Network of Vinyals, Fortunato and Jaitly (2015), in standard PyTorch modules."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ptrnet_fast.base import checks
from ptrnet_fast.base.architecture import Architecture, EncoderType
from ptrnet_fast.base.geometry import make_padding_mask, normalise
from ptrnet_fast.base.sampling import SamplingParams
from ptrnet_fast.model.attention_encoder import AttentionEncoder
from ptrnet_fast.model.decoder import PointerDecoder
from ptrnet_fast.model.features import CONTEXT_FEATURE_COUNT, SECTOR_FEATURE_COUNT
from ptrnet_fast.model.interface import DecodingState, Encoder, LstmState
from ptrnet_fast.model.locations import Locations
from ptrnet_fast.model.lstm_encoder import LstmEncoder
from ptrnet_fast.model.nearest import NeighbourLists
from ptrnet_fast.model.noise import sample_gumbel

_ENCODER_CLASSES: dict[EncoderType, type[LstmEncoder | AttentionEncoder]] = {
    EncoderType.LSTM: LstmEncoder,
    EncoderType.ATTENTION: AttentionEncoder,
    EncoderType.SECTORS: AttentionEncoder,
}


class Replay(NamedTuple):
    """The candidates and their logits at each step of given tours. Both are [tours, N, C]."""

    cities: Tensor
    logits: Tensor
    """-inf for the entries that are not unvisited candidates."""

    def make_chosen_mask(self, tours: Tensor) -> Tensor:
        """Return bool [tours, N, C], true for the candidate that each step chose, if any."""
        return (self.cities == tours[..., None]) & ~self.logits.isneginf()

    def compute_log_probabilities(self) -> Tensor:
        """Return [tours, N, C]: the policy at each step."""
        return self.logits.log_softmax(2).masked_fill(self.logits.isneginf(), -torch.inf)


class PointerNetwork(nn.Module):
    """Embedding, encoder and pointer decoder. The defaults are the classic architecture.

    Args:
        hidden_size: the width of each LSTM.
        embedding_size: the width of a city's embedding; a multiple of 32 for the attention encoder.
        encoder: "lstm"; "attention", which is independent of the input order; or "sectors", the
            attention encoder with sector neighbours and deduplicated points.
        layers: the number of layers of the attention encoder.
    """

    def __init__(
        self,
        hidden_size: int = 128,
        embedding_size: int = 128,
        encoder: str = "lstm",
        layers: int = 6,
    ) -> None:
        super().__init__()
        self.architecture = Architecture.from_config(hidden_size, embedding_size, encoder, layers)
        self.provenance: dict[str, Any] = {}
        encoder_class = _ENCODER_CLASSES[self.architecture.encoder]
        self.embedding = nn.Linear(encoder_class.get_node_feature_count(), embedding_size)
        self.encoder: Encoder = encoder_class(self.architecture)
        self.decoder = PointerDecoder(
            embedding_size, self.encoder.input_size, hidden_size, self.encoder.key_size
        )

    @classmethod
    def from_state(cls, config: dict[str, Any], state: dict[str, Tensor]) -> "PointerNetwork":
        """Build a network that takes ownership of the tensors in `state`."""
        # On the meta device, unverified sizes in `config` allocate no memory and use no RNG state.
        with torch.device("meta"):
            model = cls(**config)
        model.load_state_dict(state, assign=True)
        return model

    @property
    def config(self) -> dict[str, Any]:
        return self.architecture.config

    def with_sectors(self) -> "PointerNetwork":
        """Return a "sectors" copy of this "attention" model. The added weights are zero."""
        state = {name: value.clone() for name, value in self.state_dict().items()}
        geometry = state["encoder.glimpse.geometry.weight"]
        state["encoder.glimpse.geometry.weight"] = pad(geometry, (0, SECTOR_FEATURE_COUNT))
        state["encoder.context.weight"] = geometry.new_zeros(len(geometry), CONTEXT_FEATURE_COUNT)
        model = self.from_state(self.config | {"encoder": EncoderType.SECTORS}, state)
        model.provenance = self.provenance
        return model

    def _encode_points(
        self,
        points: Tensor,
        lengths: Tensor | None,
        sample_count: int,
        lists: NeighbourLists | None = None,
    ) -> tuple[Any, LstmState]:
        """Return the encoder's output and the decoder's initial state, each row repeated."""
        first_input = self.decoder.first_input
        encoded, state = self.encoder.encode(points, lengths, self.embedding, first_input, lists)
        if state is None:
            zeros = first_input.new_zeros(len(points), self.decoder.lstm.hidden_size)
            state = zeros, zeros
        if sample_count == 1:
            return encoded, state
        encoded = encoded._make(tensor.repeat_interleave(sample_count, 0) for tensor in encoded)
        hidden, cell = (tensor.repeat_interleave(sample_count, 0) for tensor in state)
        return encoded, (hidden, cell)

    def forward(
        self,
        batch: Tensor,
        lengths: Tensor | None = None,
        sampling: SamplingParams | None = None,
    ) -> Tensor:
        """Decode tours autoregressively.

        Args:
            batch: [B, N, 2] raw coordinates, N >= 1.
            lengths: int64 [B], the number of cities of each instance, if the batch is padded.
            sampling: requests S sampled tours per instance instead of the greedy tour.

        Returns:
            int64 [B * S, N], padded with -1.
        """
        padding = _make_optional_padding_mask(batch, lengths)
        if not self.architecture.sectors:
            return self._decode_tours(normalise(batch, padding), lengths, sampling)
        locations = Locations.from_batch(batch, padding)
        if sampling is None:
            return locations.expand(self._decode_tours(locations.points, locations.counts, None))
        location_sampling = sampling._replace(first_cities=locations.find(sampling.first_cities))
        tours = self._decode_tours(locations.points, locations.counts, location_sampling)
        tour_locations = locations.repeat_rows(sampling.seeds.shape[1])
        return tour_locations.expand(tours, sampling.first_cities.reshape(-1, 1))

    def _decode_tours(
        self, points: Tensor, lengths: Tensor | None, sampling: SamplingParams | None
    ) -> Tensor:
        city_count = points.shape[1]
        sample_count = 1 if sampling is None else sampling.seeds.shape[1]
        encoded, lstm_state = self._encode_points(points, lengths, sample_count)
        sizes = points.new_full(points.shape[:1], city_count, dtype=torch.int64)
        sizes = (sizes if lengths is None else lengths.to(sizes)).repeat_interleave(sample_count)
        padding = make_padding_mask(sizes, city_count)
        no_city = torch.full_like(sizes[:, None], -1)
        state = DecodingState(padding[:, None], no_city, no_city)

        chosen: list[Tensor] = []
        for step in range(city_count):
            logits, candidates, lstm_state = self._compute_step(encoded, state, lstm_state)
            if sampling is not None and sampling.temperature > 0:
                all_cities = torch.arange(city_count, device=points.device)
                cities = all_cities if candidates is None else candidates
                noise = sample_gumbel(sampling.seeds.flatten(), step, cities)
                logits = logits + sampling.temperature * noise
            city = logits.argmax(1, keepdim=True)
            if candidates is not None:
                city = candidates.gather(1, city)
            if sampling is not None and step == 0:
                first = sampling.first_cities.reshape(-1, 1)
                city = torch.where((first >= 0) & (first < sizes[:, None]), first, city)
            chosen.append(city)
            state = DecodingState(state.visited.scatter(2, city[..., None], True), city, chosen[0])
        return torch.cat(chosen, 1).masked_fill(padding, -1)

    def _compute_step(
        self, encoded: Any, state: DecodingState, lstm_state: LstmState
    ) -> tuple[Tensor, Tensor | None, LstmState]:
        """Return one step's logits [B, C], their cities (None for all N) and the new LSTM state."""
        decoder_input = self.encoder.make_decoder_input(encoded, state).sort_by_city()
        queries, lstm_state = self.decoder(decoder_input.inputs, lstm_state)
        logits = self.decoder.compute_logits(decoder_input, queries)
        candidates = None if decoder_input.cities is None else decoder_input.cities[:, 0]
        return logits[:, 0], candidates, lstm_state

    def replay(
        self,
        batch: Tensor,
        tours: Tensor,
        lists: NeighbourLists | None = None,
        may_be_padded: bool = True,
    ) -> Replay:
        """Compute the logits of every step of complete tours, by teacher forcing.

        Args:
            batch: [B, N, 2] raw coordinates, N >= 1.
            tours: int64 [B * S, N], S consecutive rows per instance, padded with -1.
            lists: the attention encoder's neighbour and candidate lists, if they are precomputed.
            may_be_padded: False skips the test for padding, which is the only device sync.
        """
        sample_count = len(tours) // len(batch)
        is_padded = may_be_padded and (tours < 0).any()
        lengths = (tours[::sample_count] >= 0).sum(1) if is_padded else None
        padding = _make_optional_padding_mask(batch, lengths)
        if not self.architecture.sectors:
            return self._replay_tours(normalise(batch, padding), lengths, tours, lists)
        locations = Locations.from_batch(batch, padding)
        tour_locations = locations.repeat_rows(sample_count)
        location_tours = tour_locations.contract(tours)
        replay = self._replay_tours(locations.points, locations.counts, location_tours, lists)
        return Replay(*tour_locations.expand_replay(tours, *replay))

    def _replay_tours(
        self, points: Tensor, lengths: Tensor | None, tours: Tensor, lists: NeighbourLists | None
    ) -> Replay:
        encoded, lstm_state = self._encode_points(points, lengths, len(tours) // len(points), lists)
        chunk_steps = self.encoder.replay_chunk_steps
        cities = []
        logits = []
        for first_step in range(0, tours.shape[1], chunk_steps):
            steps = slice(first_step, first_step + chunk_steps)
            state = DecodingState.from_tours(tours, steps, lists and lists.candidates)
            decoder_input = self.encoder.make_decoder_input(encoded, state)
            queries, lstm_state = self.decoder(decoder_input.inputs, lstm_state)
            cities.append(decoder_input.broadcast_cities())
            logits.append(self.decoder.compute_logits(decoder_input, queries))
        return Replay(_concatenate_steps(cities, 0), _concatenate_steps(logits, -torch.inf))

    def step_logits(self, batch: Tensor, tours: Tensor) -> Tensor:
        """Return [B, N, N]: row t holds the masked logits of step t along `tours` [B, N].

        Cities that are visited or are not candidates have -inf. Tours padded with -1 denote a
        padded batch, and the rows past an instance's length are entirely -inf.
        """
        checks.check_coordinate_shape(batch.shape, "batch", (3,))
        if tours.shape != batch.shape[:2]:
            raise ValueError(
                f"tours must have shape {list(batch.shape[:2])}, got {list(tours.shape)}"
            )
        logits = self.decoder.v.new_full((*tours.shape, tours.shape[1]), -torch.inf)
        if tours.numel() == 0:
            return logits
        return logits.scatter_reduce(2, *self.replay(batch, tours.long()), "amax")


def _make_optional_padding_mask(batch: Tensor, lengths: Tensor | None) -> Tensor | None:
    return None if lengths is None else make_padding_mask(lengths.to(batch.device), batch.shape[1])


def _concatenate_steps(chunks: list[Tensor], fill_value: float) -> Tensor:
    """Concatenate chunks [B, T, C] along T, padding each to the largest C."""
    width = max(chunk.shape[2] for chunk in chunks)
    padded = [pad(chunk, (0, width - chunk.shape[2]), value=fill_value) for chunk in chunks]
    return torch.cat(padded, 1)
