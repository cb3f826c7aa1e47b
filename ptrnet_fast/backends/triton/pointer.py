"""Masked additive attention and argmax, for the step kernel and the whole-tour kernel.

One program iterates over an instance's keys in tiles of cities by hidden units and keeps the
running argmax. The keys of visited cities are not loaded.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE_ELEMENTS = 8192
MAX_TILE_UNITS = 256
WARP_COUNT = 8


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    decay = tl.exp(-2 * tl.abs(x))
    return tl.where(x < 0, decay - 1, 1 - decay) / (1 + decay)


@triton.jit
def hash_uint32(word: tl.tensor) -> tl.tensor:
    """The Triton port of `hash_uint32` in `ptrnet_fast/base/sampling.py`."""
    for _ in tl.static_range(2):
        word = (word ^ word >> 16) * 0x45D9F3B
    return word ^ word >> 16


@triton.jit
def compute_tile_argmax(
    keys: tl.tensor,
    city: tl.tensor,
    is_unvisited: tl.tensor,
    query: tl.tensor,
    v: tl.tensor,
    temperature: tl.tensor,
    noise_key: tl.tensor,
    HIDDEN: tl.constexpr,
    TILE_UNITS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Return a tile's largest logit and its lowest city, or -1. `keys` has a pointer per city."""
    logits = tl.zeros(city.shape, tl.float32)
    for first_unit in range(0, HIDDEN, TILE_UNITS):
        unit = first_unit + tl.arange(0, TILE_UNITS)
        in_range = unit < HIDDEN
        x = tl.load(keys[:, None] + unit[None, :], is_unvisited[:, None] & in_range[None, :], 0.0)
        x += tl.load(query + unit, in_range, 0.0)[None, :]
        logits += tl.sum(tanh(x) * tl.load(v + unit, in_range, 0.0)[None, :], 1)
    if temperature > 0:
        uniform = (
            (hash_uint32(noise_key + city.to(tl.uint32)) >> 9).to(tl.float32) + 0.5
        ) / 8388608
        logits -= temperature * tl.log(-tl.log(uniform))

    # NaN counts as minus infinity, so an unvisited city is chosen for any input.
    logits = tl.where(is_unvisited & (logits == logits), logits, -float("inf"))
    top_logit = tl.max(logits, 0)
    top_city = tl.min(tl.where(is_unvisited & (logits == top_logit), city, 2**30), 0)
    return top_logit, tl.where(top_city < 2**30, top_city, -1)


@triton.jit
def find_best_city(
    keys: tl.tensor,
    visited: tl.tensor,
    city_count: tl.tensor,
    query: tl.tensor,
    v: tl.tensor,
    temperature: tl.tensor,
    noise_key: tl.tensor,
    HIDDEN: tl.constexpr,
    TILE_CITIES: tl.constexpr,
    TILE_UNITS: tl.constexpr,
) -> tl.tensor:
    """Return the unvisited city of one instance with the largest logit, or -1."""
    best_logit = tl.full((), -float("inf"), tl.float32)
    best_city = tl.full((), -1, tl.int32)
    tile_start = tl.full((), 0, tl.int32)
    while tile_start < city_count:
        city = tile_start + tl.arange(0, TILE_CITIES)
        is_unvisited = tl.load(visited + city, city < city_count, 1) == 0
        rows = keys + city.to(tl.int64) * HIDDEN
        top_logit, top_city = compute_tile_argmax(
            rows, city, is_unvisited, query, v, temperature, noise_key, HIDDEN, TILE_UNITS
        )
        is_better = (top_city >= 0) & ((best_city < 0) | (top_logit > best_logit))
        best_logit = tl.where(is_better, top_logit, best_logit)
        best_city = tl.where(is_better, top_city, best_city)
        tile_start += TILE_CITIES
    return best_city


@triton.jit(do_not_specialize=["city_count"])
def pointer_step_kernel(
    keys: tl.tensor,
    query: tl.tensor,
    v: tl.tensor,
    visited: tl.tensor,
    chosen: tl.tensor,
    city_count: tl.int32,
    HIDDEN: tl.constexpr,
    TILE_CITIES: tl.constexpr,
    TILE_UNITS: tl.constexpr,
) -> None:
    instance = tl.program_id(0).to(tl.int64)
    keys += instance * city_count * HIDDEN
    visited += instance * city_count
    query += instance * HIDDEN
    temperature = tl.zeros((), tl.float32)
    noise_key = tl.zeros((), tl.uint32)
    city = find_best_city(
        keys, visited, city_count, query, v, temperature, noise_key, HIDDEN, TILE_CITIES, TILE_UNITS
    )
    tl.store(chosen + instance, city.to(tl.int64))


def get_tile_sizes(hidden_size: int) -> dict[str, int]:
    """Return the compile-time tile sizes. They ignore N and B, so a model compiles once."""
    units = min(triton.next_power_of_2(max(hidden_size, 32)), MAX_TILE_UNITS)
    return {"TILE_CITIES": TILE_ELEMENTS // units, "TILE_UNITS": units}


def launch_pointer_step(keys: Tensor, query: Tensor, v: Tensor, visited: Tensor) -> Tensor:
    """Enqueue the step on the current stream of its device. Triton raises if the launch fails."""
    batch_size, city_count, hidden_size = keys.shape
    chosen = keys.new_empty(batch_size, dtype=torch.int64)
    with torch.cuda.device(keys.get_device()):
        pointer_step_kernel[(batch_size,)](
            keys,
            query,
            v,
            visited,
            chosen,
            city_count,
            HIDDEN=hidden_size,
            **get_tile_sizes(hidden_size),
            num_warps=WARP_COUNT,
        )
    return chosen
