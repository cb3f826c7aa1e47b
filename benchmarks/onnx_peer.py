"""The classic network as one ONNX graph.

The decoder is a `Loop`, so ONNX Runtime decodes the whole tour in one call, without Python.
The product with v is a `Gemm` with v on the left: the `MatMul` that an exporter writes for it makes
the whole graph up to three times slower.
"""

from collections.abc import Callable

import onnx
import onnxruntime
import torch
from torch import Tensor

import ptrnet_fast as pf

_GRAPH = """
<ir_version: 9, opset_import: ["": 18]>
tour (float[{B}, {N}, 2] batch) => (int64[{B}, {N}] tours)
<int64[1] axis0 = {{0}}, int64[1] axis1 = {{1}}, int64[1] axis2 = {{2}}, int64 steps = {{{N}}},
 int64[3] by_city = {{{N}, {B}, -1}}, int64[2] flat = {{{rows}, -1}},
 int64[2] by_instance = {{{B}, {N}}}, float half = {{0.5}}, bool is_true = {{1}}>
{{
    low = ReduceMin(batch, axis1)
    high = ReduceMax(batch, axis1)
    extent = Sub(high, low)
    half_extent = Mul(extent, half)
    radius = ReduceMax(half_extent, axis2)
    centre = Add(low, half_extent)
    centred = Sub(batch, centre)
    points = Div(centred, radius)
    projected = MatMul(points, embedding_weight)
    embedded = Add(projected, embedding_bias)
    embedded_rows = Reshape(embedded, flat)

    sequence = Transpose<perm = [1, 0, 2]>(embedded)
    outputs, last_h, last_c = LSTM<direction = "bidirectional", hidden_size = {H}>(
        sequence, encoder_w, encoder_r, encoder_b)
    paired = Transpose<perm = [0, 2, 1, 3]>(outputs)
    encoded = Reshape(paired, by_city)
    keys_by_city = MatMul(encoded, w1)
    keys = Transpose<perm = [1, 0, 2]>(keys_by_city)
    h0 = ReduceMean(last_h, axis0)
    c0 = ReduceMean(last_c, axis0)

    xn, hn, cn, maskn, cities = Loop(steps, is_true, first_input, h0, c0, no_mask) <body = step (
        int64 t, bool condition, float[1, {B}, {E}] x, float[1, {B}, {H}] h, float[1, {B}, {H}] c,
        float[{B}, {N}] mask
    ) => (
        bool next_condition, float[1, {B}, {E}] x1, float[1, {B}, {H}] h1, float[1, {B}, {H}] c1,
        float[{B}, {N}] mask1, int64[{B}, 1] city
    ) {{
        next_condition = Identity(condition)
        unused, h1, c1 = LSTM<hidden_size = {H}>(x, decoder_w, decoder_r, decoder_b, "", h, c)
        query = MatMul(h1, w2)
        queries = Reshape(query, per_instance)
        summed = Add(keys, queries)
        activations = Tanh(summed)
        activation_rows = Reshape(activations, flat)
        all_scores = Gemm<transB = 1>(v, activation_rows)
        scores = Reshape(all_scores, by_instance)
        logits = Add(scores, mask)
        city = ArgMax<axis = 1>(logits)
        mask1 = ScatterElements<axis = 1>(mask, city, minus_infinity)
        row = Add(city, first_rows)
        rows = Reshape(row, one_step)
        x1 = Gather(embedded_rows, rows)
    }}>
    by_step = Squeeze(cities, axis2)
    tours = Transpose(by_step)
}}
"""


def _convert_lstm_weights(
    name: str, lstm: torch.nn.Module, suffixes: list[str]
) -> dict[str, Tensor]:
    def stack_directions(parameter: str) -> Tensor:
        weights = torch.stack([lstm.get_parameter(parameter + suffix) for suffix in suffixes])
        input_, forget, candidate, output = weights.chunk(4, dim=1)
        return torch.cat([input_, output, forget, candidate], dim=1)  # ONNX's order of gates

    return {
        f"{name}_w": stack_directions("weight_ih"),
        f"{name}_r": stack_directions("weight_hh"),
        f"{name}_b": torch.cat([stack_directions("bias_ih"), stack_directions("bias_hh")], dim=1),
    }


def make_decoder(
    model: pf.PointerNetwork, batch_size: int, city_count: int, thread_count: int
) -> Callable[[Tensor], Tensor]:
    """Return a greedy decoder specialised for float32 batches [batch_size, city_count, 2]."""
    embedding = model.config["embedding_size"]
    hidden = model.config["hidden_size"]
    graph = onnx.parser.parse_model(
        _GRAPH.format(
            B=batch_size, N=city_count, E=embedding, H=hidden, rows=batch_size * city_count
        )
    )
    constants = {
        "embedding_weight": model.embedding.weight.T,
        "embedding_bias": model.embedding.bias,
        **_convert_lstm_weights("encoder", model.encoder.lstm, ["_l0", "_l0_reverse"]),
        **_convert_lstm_weights("decoder", model.decoder.lstm, [""]),
        "w1": model.encoder.w1.weight.T,
        "w2": model.decoder.w2.weight.T,
        "v": model.decoder.v[None],
        "first_input": model.decoder.first_input.repeat(1, batch_size, 1),
        "no_mask": torch.zeros(batch_size, city_count),
        "minus_infinity": torch.full((batch_size, 1), -torch.inf),
        "first_rows": torch.arange(batch_size)[:, None] * city_count,
        "per_instance": torch.tensor([batch_size, 1, hidden]),
        "one_step": torch.tensor([1, batch_size]),
    }
    graph.graph.initializer.extend(
        onnx.numpy_helper.from_array(value.numpy(force=True), name)
        for name, value in constants.items()
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return lambda batch: torch.from_numpy(session.run(None, {"batch": batch.numpy()})[0])
