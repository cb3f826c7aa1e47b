"""A model's weights in the layout of the kernels (`Weights` in `csrc/decode/common/weights.h`).

Each LSTM has input weights for the current city's x and y, with any embedding folded in, and two
matrices: one for its gates, and one that projects its output to the query or to a partial key.

The hidden size is padded with zero weights to whole panels. Padded units stay exactly zero.

The parameters are NumPy arrays or, to pack_weights on a GPU without a sync, tensors.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ptrnet_fast._C import PANEL_WIDTH
from ptrnet_fast.base import arrays
from ptrnet_fast.base.architecture import Architecture
from ptrnet_fast.base.arrays import Array

Parameters = Mapping[str, Array]
"""As in `PointerNetwork.state_dict()`."""


class PackedWeights(NamedTuple):
    vectors: Array
    """float32 [count]: everything but the LSTMs' matrices."""

    matrices: Array
    """[count]: float32, or when that loses nothing int16 that holds the bits of bfloat16.

    In bfloat16, columns j and j + PANEL_WIDTH / 2 of a panel are adjacent in memory.
    """

    sizes: tuple[int, ...]
    """The `_C.EncoderType` value, the padded hidden size, the key width and the layer count."""


class StreamedLstm(NamedTuple):
    """Views of the weights that the kernels stream at every step."""

    recurrent: Array  # [4H, H]
    inputs: Array  # [4H, I], without those that fold into x and y
    output: Array  # [W, H]


def get_streamed_lstms(architecture: Architecture, parameters: Parameters) -> list[StreamedLstm]:
    recurrent = parameters["decoder.lstm.weight_hh"]
    inputs = parameters["decoder.lstm.weight_ih"]
    query = parameters["decoder.w2.weight"]
    if architecture.has_attention:
        return [StreamedLstm(recurrent, inputs[:, :-2], query)]
    no_inputs = inputs[:, :0]
    keys = parameters["encoder.w1.weight"]
    hidden_size = architecture.hidden_size
    return [
        StreamedLstm(recurrent, no_inputs, query),
        StreamedLstm(parameters["encoder.lstm.weight_hh_l0"], no_inputs, keys[:, :hidden_size]),
        StreamedLstm(
            parameters["encoder.lstm.weight_hh_l0_reverse"], no_inputs, keys[:, hidden_size:]
        ),
    ]


def _pad_axis(array: Array, axis: int) -> Array:
    """Pad `axis` with zeros to a multiple of PANEL_WIDTH."""
    library = arrays.get_array_module(array)
    shape = list(array.shape)
    shape[axis] = -shape[axis] % PANEL_WIDTH
    if shape[axis] == 0:
        return array
    zeros = library.zeros_like(library.broadcast_to(array.reshape(-1)[0], shape))
    return library.concatenate([array, zeros], axis)


def _pad_gates(gates: Array) -> Array:
    """Pad each of the four gates in [4H, depth]."""
    return _pad_axis(gates.reshape(4, -1, gates.shape[1]), 1).reshape(-1, gates.shape[1])


def _split_into_panels(weight: Array) -> Array:
    """Reorder a layer's weight [columns, depth] into rows of PANEL_WIDTH columns."""
    return weight.reshape(-1, PANEL_WIDTH, weight.shape[1]).swapaxes(1, 2).reshape(-1, PANEL_WIDTH)


def _pack_input_weights(
    parameters: Parameters, lstm: str, x_and_y: Array, constant: Array
) -> Array:
    """Return [3, 4H]: the gates' weights for x and y, and their bias.

    `lstm` is a parameter name with {} in place of its role, such as "decoder.lstm.{}".
    """
    bias_ih, bias_hh = (
        _to_float64(parameters[lstm.format(role)]) for role in ("bias_ih", "bias_hh")
    )
    columns = [_to_float64(x_and_y), (constant + (bias_ih + bias_hh))[:, None]]
    return _pad_gates(arrays.get_array_module(x_and_y).concatenate(columns, 1)).T


def _to_float64(array: Array) -> Array:
    return arrays.convert_dtype(array, "float64")


def _pack_linear_layers(parameters: Parameters, *layers: str) -> Iterator[Array]:
    for layer in layers:
        yield _split_into_panels(parameters[f"{layer}.weight"])
        if f"{layer}.bias" in parameters:
            yield parameters[f"{layer}.bias"]


def _pack_attention_vectors(architecture: Architecture, parameters: Parameters) -> Iterator[Array]:
    position = parameters["decoder.lstm.weight_ih"][:, -2:]
    yield _pack_input_weights(parameters, "decoder.lstm.{}", position, 0)
    yield parameters["decoder.first_input"]
    yield from _pack_linear_layers(parameters, "embedding", "encoder.output", "encoder.link")
    yield from _pack_linear_layers(parameters, "encoder.glimpse.geometry", "encoder.glimpse.w1")
    if architecture.sectors:
        yield from _pack_linear_layers(parameters, "encoder.context")
    for index in range(architecture.layers):
        layer = f"encoder.layers.{index}"
        yield from _pack_linear_layers(parameters, f"{layer}.project")
        yield from (parameters[f"{layer}.edge_{role}"] for role in ("query", "bias", "value"))
        yield from _pack_linear_layers(parameters, f"{layer}.expand", f"{layer}.contract")


def _pack_lstm_vectors(architecture: Architecture, parameters: Parameters) -> Iterator[Array]:
    embedding = _to_float64(parameters["embedding.weight"])
    bias = _to_float64(parameters["embedding.bias"])
    for lstm in "decoder.lstm.{}", "encoder.lstm.{}_l0", "encoder.lstm.{}_l0_reverse":
        weight = _to_float64(parameters[lstm.format("weight_ih")])
        yield _pack_input_weights(parameters, lstm, weight @ embedding, weight @ bias)
    # The decoder's first step reads no city.
    weight = _to_float64(parameters["decoder.lstm.weight_ih"])
    first_input = weight @ _to_float64(parameters["decoder.first_input"])
    yield _pack_input_weights(parameters, "decoder.lstm.{}", weight @ (0 * embedding), first_input)


def _compress_to_bfloat16(matrices: Array) -> Array:
    """Convert float32 panels [rows, PANEL_WIDTH] to bfloat16 bits, if that is lossless."""
    bits = matrices.view(np.int32)
    if (bits & 0xFFFF).any():
        return matrices
    return (bits >> 16).astype(np.int16).reshape(-1, 2, PANEL_WIDTH // 2).swapaxes(1, 2)


def pack_weights(architecture: Architecture, parameters: Parameters) -> PackedWeights:
    """Pack float32 parameters on their own device. Tensors stay float32, to avoid a sync."""
    v = _pad_axis(parameters["decoder.v"], 0)
    library = arrays.get_array_module(v)
    pack_encoder_vectors = (
        _pack_attention_vectors if architecture.has_attention else _pack_lstm_vectors
    )
    vectors = [v, *pack_encoder_vectors(architecture, parameters)]

    panels: list[Array] = []
    for recurrent, inputs, output in get_streamed_lstms(architecture, parameters):
        gates = library.concatenate([_pad_axis(recurrent, 1), inputs], 1)
        panels += (
            _split_into_panels(_pad_gates(gates)),
            _split_into_panels(_pad_axis(_pad_axis(output, 0), 1)),
        )
    matrices = library.concatenate(panels)

    hidden_size = architecture.hidden_size + -architecture.hidden_size % PANEL_WIDTH
    with np.errstate(over="ignore"):  # as in torch; training reports divergence itself
        vectors = [arrays.convert_dtype(part, "float32").reshape(-1) for part in vectors]
    return PackedWeights(
        library.concatenate(vectors),
        (_compress_to_bfloat16(matrices) if library is np else matrices).reshape(-1),
        (architecture.encoder.to_native().value, hidden_size, len(v), architecture.layers),
    )
