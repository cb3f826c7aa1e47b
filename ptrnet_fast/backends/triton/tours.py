"""Whole tours: one program runs every decoding step of one tour.

The LSTM encoder is a second kernel. The attention encoder is a neighbour-list kernel followed by
the module's own layers. The number of launches depends on the model, not on N.
"""

import copy
from typing import Any, cast

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from ptrnet_fast.backends.interface import DecodeCall
from ptrnet_fast.backends.packing import PackedWeights
from ptrnet_fast.backends.precision import use_full_precision
from ptrnet_fast.backends.streams import record_stream_use
from ptrnet_fast.backends.triton import candidates, lstm, pointer
from ptrnet_fast.backends.triton.candidates import (
    CONTEXT_OFFSET,
    NEIGHBOUR_COUNT,
    TABLE_COLUMNS,
    compute_candidate_features,
    find_nearest,
    find_unvisited_neighbours,
    load_point,
)
from ptrnet_fast.backends.triton.lstm import make_padded_indices, step_lstm
from ptrnet_fast.backends.triton.pointer import compute_tile_argmax, find_best_city, hash_uint32
from ptrnet_fast.base.architecture import EncoderType
from ptrnet_fast.base.geometry import make_padding_mask, normalise
from ptrnet_fast.base.sampling import SamplingParams
from ptrnet_fast.model import features
from ptrnet_fast.model.attention_encoder import AttentionEncoder
from ptrnet_fast.model.locations import Locations
from ptrnet_fast.model.nearest import NeighbourLists
from ptrnet_fast.model.network import PointerNetwork

CONTEXT_FEATURE_COUNT = tl.constexpr(features.CONTEXT_FEATURE_COUNT)
UNVISITED_NEIGHBOUR_WEIGHT = tl.constexpr(features.UNVISITED_NEIGHBOUR_WEIGHT)
POOLING_WEIGHT = tl.constexpr(features.POOLING_WEIGHT)

# Larger batches are decoded in chunks, to bound the encoder's memory.
_MAX_CHUNK_CITIES = 2**19

LAUNCH_OPTIONS = {"num_warps": pointer.WARP_COUNT, "enable_fp_fusion": False}


@triton.jit
def _compute_glimpses(
    encoded: tl.tuple,
    rows: tl.tensor,
    leaving: tl.tensor,
    is_unvisited: tl.tensor,
    city: tl.tensor,
    table: tl.tensor,
    pooled: tl.tensor,
    keys: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    """Store the candidates' pooled glimpse and their keys. `rows` are their batch indices."""
    _, _, _, _, _, arriving, links, feature_weights, w1, w1_bias = encoded
    slots = tl.arange(0, NEIGHBOUR_COUNT)
    column = tl.arange(0, TABLE_COLUMNS)
    edges = rows[:, None] * NEIGHBOUR_COUNT + slots[None, :]
    link_weights = tl.where(is_unvisited, UNVISITED_NEIGHBOUR_WEIGHT, 0.0)
    in_context = (column >= CONTEXT_OFFSET) & (column < CONTEXT_OFFSET + CONTEXT_FEATURE_COUNT)
    tl.debug_barrier()  # waits for the context, which is stored after `pooled`
    table += tl.load(pooled + WIDTH + column - CONTEXT_OFFSET, in_context, 0.0)[None, :]
    glimpses = keys + (NEIGHBOUR_COUNT + slots[:, None]) * WIDTH

    for base in range(0, WIDTH, 32):
        j = base + tl.arange(0, 32)
        sums = (
            tl.load(arriving + rows[:, None] * WIDTH + j[None, :]) + tl.load(leaving + j)[None, :]
        )
        linked = tl.load(links + edges[:, :, None] * WIDTH + j[None, None, :])
        sums += tl.sum(link_weights[:, :, None] * linked, 1)
        weights = tl.load(feature_weights + column[:, None] * WIDTH + j[None, :])
        sums += tl.sum(table[:, :, None] * weights[None, :, :], 1)
        sums = tl.where(city[:, None] >= 0, tl.maximum(sums, 0.0), 0.0)
        tl.store(glimpses + j[None, :], sums)
        tl.store(pooled + j, tl.sum(sums, 0) * POOLING_WEIGHT)
    tl.debug_barrier()
    for base in range(0, WIDTH, 32):
        j = base + tl.arange(0, 32)
        sums = tl.zeros((NEIGHBOUR_COUNT, 32), tl.float32) + tl.load(w1_bias + j)[None, :]
        for inner in range(0, WIDTH, 32):
            k = inner + tl.arange(0, 32)
            block = tl.load(w1 + j[:, None] * WIDTH + k[None, :])
            sums += tl.sum(tl.load(glimpses + k[None, :])[:, None, :] * block[None, :, :], 2)
        tl.store(keys + slots[:, None] * WIDTH + j[None, :], sums)


@triton.jit(do_not_specialize=["capacity", "sample_count"])
def decode_kernel(
    vectors: tl.tensor,
    matrices: tl.tensor,
    points: tl.tensor,
    lengths: tl.tensor,
    encoded: tl.tuple,
    seeds: tl.tensor,
    first_cities: tl.tensor,
    scratch: tl.tensor,
    visited: tl.tensor,
    tours: tl.tensor,
    capacity: tl.int32,
    sample_count: tl.int32,
    temperature: tl.float32,
    ATTENTION: tl.constexpr,
    SECTORS: tl.constexpr,
    SCALE_NEIGHBOURS: tl.constexpr,
    SCALE_FACTOR: tl.constexpr,
    HIDDEN: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    UNITS: tl.constexpr,
    CHANNELS: tl.constexpr,
    TILE_CITIES: tl.constexpr,
    TILE_UNITS: tl.constexpr,
) -> None:
    """`encoded` is from `_encode_points`. `scratch` and `visited` start as 0, `tours` as -1."""
    index = tl.program_id(0).to(tl.int64)
    instance = index // sample_count
    offset = instance * capacity
    city_count = tl.load(lengths + instance).to(tl.int32)
    points += 2 * offset
    visited += index * capacity
    state = scratch + index * (DEPTH + (1 + 2 * NEIGHBOUR_COUNT) * WIDTH)
    query = state + DEPTH
    seed = hash_uint32(tl.load(seeds + index).to(tl.uint32))
    first_city = tl.load(first_cities + index)

    units = make_padded_indices(HIDDEN, UNITS)
    channels = make_padded_indices(WIDTH, CHANNELS)
    if ATTENTION:
        moments = encoded[0] + instance * (capacity + 1) * 4 + tl.arange(0, 4)
        unvisited_moments = tl.load(moments + capacity * 4)
        cell = tl.zeros((UNITS,), tl.float32)
    else:
        keys = encoded[0] + instance * (capacity + 2) * HIDDEN
        tl.store(state + units, tl.load(keys + capacity * HIDDEN + units) / 2)
        cell = tl.load(keys + (capacity + 1) * HIDDEN + units) / 2

    current = tl.full((), -1, tl.int32)
    start = tl.full((), -1, tl.int32)
    step = tl.zeros((), tl.int32)
    while step < city_count:
        x, y = load_point(points, current)
        input_weights = vectors + WIDTH
        if ATTENTION:
            broadcast_zero = tl.zeros((1,), tl.int32)
            nearest = find_nearest(
                points,
                visited,
                city_count,
                x + broadcast_zero,
                y + broadcast_zero,
                current + broadcast_zero,
                SECTORS,
            )
            nearest = tl.reshape(nearest, (NEIGHBOUR_COUNT,))
            inputs = state + HIDDEN
            rows = offset + tl.maximum(nearest, 0)
            edges = rows[:, None] * NEIGHBOUR_COUNT + tl.arange(0, NEIGHBOUR_COUNT)[None, :]
            is_unvisited, unvisited_distances = find_unvisited_neighbours(
                encoded[3], encoded[4], edges, visited, start
            )
            table = compute_candidate_features(
                current,
                start,
                points,
                encoded[1] + offset,
                nearest,
                unvisited_moments,
                city_count,
                inputs + WIDTH,
                unvisited_distances,
                SECTORS,
                SCALE_NEIGHBOURS,
                SCALE_FACTOR,
            )
            leaving = (
                encoded[2] + (offset + instance + tl.where(current < 0, capacity, current)) * WIDTH
            )
            _compute_glimpses(
                encoded, rows, leaving, is_unvisited, nearest, table, inputs, query + WIDTH, WIDTH
            )
        else:
            input_weights += tl.where(step == 0, 3 * 12 * HIDDEN, 0)
        cell, new_query = step_lstm(
            matrices, input_weights, state, cell, x, y, HIDDEN, DEPTH, WIDTH, CHANNELS
        )
        tl.store(query + channels, new_query)
        tl.debug_barrier()

        noise_key = hash_uint32(seed + step.to(tl.uint32))
        if ATTENTION:
            key_rows = query + (1 + tl.arange(0, NEIGHBOUR_COUNT)) * WIDTH
            _, current = compute_tile_argmax(
                key_rows,
                nearest,
                nearest >= 0,
                query,
                vectors,
                temperature,
                noise_key,
                WIDTH,
                TILE_UNITS,
            )
        else:
            current = find_best_city(
                keys,
                visited,
                city_count,
                query,
                vectors,
                temperature,
                noise_key,
                WIDTH,
                TILE_CITIES,
                TILE_UNITS,
            )
        is_forced = (step == 0) & (first_city >= 0) & (first_city < city_count)
        current = tl.where(is_forced, first_city.to(tl.int32), current)
        start = tl.where(step == 0, current, start)
        if ATTENTION:
            unvisited_moments -= tl.load(moments + current * 4)
        tl.debug_barrier()
        tl.store(tours + index * capacity + step, current)
        tl.store(visited + current, 1)
        tl.debug_barrier()
        step += 1


def _encode_points(
    module: PointerNetwork, weights: PackedWeights, points: Tensor, lengths: Tensor
) -> tuple[Tensor, ...]:
    batch_size, city_count, _ = points.shape
    if module.architecture.encoder is EncoderType.LSTM:
        hidden_size = weights.sizes[1]
        outputs = points.new_zeros(batch_size, 2, city_count + 2, hidden_size)
        lstm.lstm_encoder_kernel[(2 * batch_size,)](
            *weights[:2],
            points,
            lengths,
            outputs,
            city_count,
            HIDDEN=hidden_size,
            UNITS=triton.next_power_of_2(hidden_size),
            **LAUNCH_OPTIONS,
        )
        return (outputs.sum(1),)

    padding = make_padding_mask(lengths, city_count)
    neighbours = lengths.new_empty(batch_size, city_count, NEIGHBOUR_COUNT.value)
    candidates.neighbours_kernel[batch_size, triton.cdiv(city_count, candidates.TILE_ORIGINS)](
        points,
        padding,
        neighbours,
        city_count,
        TILE_ORIGINS=candidates.TILE_ORIGINS,
        SECTORS=module.architecture.sectors,
        **LAUNCH_OPTIONS,
    )
    encoder = cast(AttentionEncoder, module.encoder)
    encoded, _ = encoder.encode(
        points,
        lengths,
        module.embedding,
        module.decoder.first_input,
        NeighbourLists(neighbours, None),
    )
    moments = features.compute_moments(points).masked_fill_(padding[..., None], 0)
    floats = encoded.distances, encoded.arriving, encoded.links, _pad_feature_weights(encoder)
    return (
        torch.cat([moments, moments.sum(1, keepdim=True)], 1),
        *(tensor.float().contiguous() for tensor in (encoded.scales, encoded.leaving)),
        neighbours,
        *(tensor.float().contiguous() for tensor in (*floats, *encoder.glimpse.w1.parameters())),
    )


def _pad_feature_weights(encoder: AttentionEncoder) -> Tensor:
    """Return [TABLE_COLUMNS, W], with zeros for the features that the model does not read."""
    weights = encoder.glimpse.geometry.weight
    if encoder.sectors:
        weights = torch.cat([weights, encoder.context.weight], 1)
    return pad(weights, (0, TABLE_COLUMNS.value - weights.shape[1])).T


def make_kernel_constants(encoder: EncoderType, hidden_size: int, width: int) -> dict[str, Any]:
    """Return the compile-time arguments of `decode_kernel`, for padded sizes."""
    has_attention = encoder is not EncoderType.LSTM
    has_sectors = encoder is EncoderType.SECTORS
    scale_rule = features.get_scale_rule(has_sectors)
    return {
        "ATTENTION": has_attention,
        "SECTORS": has_sectors,
        "SCALE_NEIGHBOURS": scale_rule.neighbour_count,
        "SCALE_FACTOR": scale_rule.step_factor,
        "HIDDEN": hidden_size,
        "WIDTH": width,
        "DEPTH": hidden_size + (width + features.CONTEXT_FEATURE_COUNT if has_attention else 0),
        "UNITS": triton.next_power_of_2(hidden_size),
        "CHANNELS": triton.next_power_of_2(width),
        **pointer.get_tile_sizes(width),
    }


def _decode_chunk(
    module: PointerNetwork,
    weights: PackedWeights,
    batch: Tensor,
    lengths: Tensor,
    sampling: SamplingParams,
) -> Tensor:
    padding = make_padding_mask(lengths, batch.shape[1])
    if not module.architecture.sectors:
        points = normalise(batch, padding).float().nan_to_num_(0, 0, 0)
        return _decode_points(module, weights, points.contiguous(), lengths, sampling)
    locations = Locations.from_batch(batch, padding)
    location_sampling = sampling._replace(first_cities=locations.find(sampling.first_cities))
    points = locations.points.contiguous()
    tours = _decode_points(module, weights, points, locations.counts, location_sampling)
    tour_locations = locations.repeat_rows(tours.shape[1])
    first_cities = sampling.first_cities.reshape(-1, 1)
    return tour_locations.expand(tours.flatten(0, 1), first_cities).view_as(tours)


def _decode_points(
    module: PointerNetwork,
    weights: PackedWeights,
    points: Tensor,
    lengths: Tensor,
    sampling: SamplingParams,
) -> Tensor:
    city_count = points.shape[1]
    batch_size, sample_count = sampling.seeds.shape
    constants = make_kernel_constants(module.architecture.encoder, *weights.sizes[1:3])
    scratch_size = constants["DEPTH"] + (1 + 2 * NEIGHBOUR_COUNT.value) * constants["WIDTH"]
    tours = lengths.new_full((batch_size, sample_count, city_count), -1)
    decode_kernel[(batch_size * sample_count,)](
        *weights[:2],
        points,
        lengths,
        _encode_points(module, weights, points, lengths),
        sampling.seeds.contiguous(),
        sampling.first_cities.contiguous(),
        points.new_zeros(batch_size * sample_count, scratch_size),
        torch.zeros_like(tours, dtype=torch.int8),
        tours,
        city_count,
        sample_count,
        sampling.temperature,
        **constants,
        **LAUNCH_OPTIONS,
    )
    return tours


@torch.no_grad()
def build_tours(call: DecodeCall, sampling: SamplingParams | None) -> Tensor:
    """Return [B, S, N] for a non-empty batch whose lengths are in range."""
    batch, lengths, model_weights, _ = call
    batch_size, city_count, _ = batch.shape
    module = model_weights.get_module(batch.device)
    weights = model_weights.get_packed_weights(batch.device)
    record_stream_use(*module.parameters(), weights.vectors, weights.matrices)
    if module.decoder.v.dtype != torch.float32:
        module = copy.deepcopy(module).float()
    if lengths is None:
        lengths = torch.full((batch_size,), city_count, device=batch.device)
    if sampling is None:
        unset = torch.full_like(lengths[:, None], -1)
        sampling = SamplingParams(unset, unset, 0.0)

    chunk_size = max(1, _MAX_CHUNK_CITIES // city_count)
    tours = []
    with (
        torch.cuda.device(batch.get_device()),
        use_full_precision(module, runs_lstm=False) as precise_module,
    ):
        for start in range(0, batch_size, chunk_size):
            chunk = slice(start, start + chunk_size)
            chunk_sampling = SamplingParams(
                sampling.seeds[chunk], sampling.first_cities[chunk], sampling.temperature
            )
            tours.append(
                _decode_chunk(precise_module, weights, batch[chunk], lengths[chunk], chunk_sampling)
            )
        return torch.cat(tours)
