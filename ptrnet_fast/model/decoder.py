"""The decoder that all encoders share: an LSTM, and additive attention as the pointer."""

import warnings

import torch
from torch import Tensor, nn

from ptrnet_fast.model.interface import DecoderInput, LstmState

# `run_lstm` takes separately allocated weights, which cuDNN copies into one buffer on each call.
warnings.filterwarnings("ignore", "RNN module weights are not part of single", module=__name__)

# On the CPU, attention over more elements than this in one call overflows the caches.
_MAX_CHUNK_ELEMENTS = 2**19


def compute_pointer_logits(keys: Tensor, query: Tensor, v: Tensor) -> Tensor:
    """Return u_j = v . tanh(keys_j + query) as [..., C]. Equal keys get equal logits."""
    # tanh x = 2 sigmoid(2x) - 1, and torch's sigmoid is three times as fast on the CPU.
    sigmoids = torch.add(2 * query.unsqueeze(-2), keys, alpha=2).sigmoid_()
    if sigmoids.requires_grad:  # a matrix product is faster, but its rounding depends on the row
        return sigmoids @ (2 * v) - v.sum()
    return sigmoids.mul_(2 * v).sum(-1).sub_(v.sum())


def run_lstm(inputs: Tensor, state: list[Tensor], weights: list[Tensor]) -> tuple[Tensor, ...]:
    """Functional `nn.LSTM` on inputs [B, T, I], with four weights per direction."""
    return torch.lstm(
        inputs,
        state,
        weights,
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=len(weights) > 4,
        batch_first=True,
    )


class PointerDecoder(nn.Module):
    """An LSTM that turns the encoder's per-step inputs into queries for the next city."""

    def __init__(
        self, embedding_size: int, input_size: int, hidden_size: int, key_size: int
    ) -> None:
        super().__init__()
        self.first_input = nn.Parameter(torch.empty(embedding_size).uniform_(-1, 1))
        self.lstm = nn.LSTMCell(input_size, hidden_size)
        self.w2 = nn.Linear(hidden_size, key_size, bias=False)
        self.v = nn.Parameter(torch.empty(key_size).uniform_(-1, 1))

    def forward(self, inputs: Tensor, state: LstmState) -> tuple[Tensor, LstmState]:
        """Return the queries W2 d_t [B, T, A] for inputs [B, T, I], and the final state."""
        if inputs.shape[1] == 1:
            state = self.lstm(inputs[:, 0], state)
            return self.w2(state[0])[:, None], state
        initial_state = [tensor[None].contiguous() for tensor in state]
        outputs, hidden, cell = run_lstm(inputs, initial_state, list(self.lstm.parameters()))
        return self.w2(outputs), (hidden[0], cell[0])

    def compute_logits(self, decoder_input: DecoderInput, queries: Tensor) -> Tensor:
        """Return the candidates' logits [B, T, C] for queries [B, T, A]; -inf where masked."""
        instance_elements = decoder_input.mask[0].numel() * len(self.v)
        if not queries.is_cpu or instance_elements * len(queries) <= _MAX_CHUNK_ELEMENTS:
            logits = compute_pointer_logits(decoder_input.keys, queries, self.v)
        else:
            row_count = max(1, _MAX_CHUNK_ELEMENTS // instance_elements)
            chunks = zip(decoder_input.keys.split(row_count), queries.split(row_count), strict=True)
            logits = torch.cat([compute_pointer_logits(*chunk, self.v) for chunk in chunks])
        return logits.masked_fill_(decoder_input.mask, -torch.inf)
