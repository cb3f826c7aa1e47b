"""An LSTM on packed weights, and the LSTM encoder.

Triton cannot index a vector in registers, so the hidden state passes through global memory
between barriers. Vectors are rounded up to a power of two by repeating their last panel.
"""

import triton
import triton.language as tl

from ptrnet_fast import _C
from ptrnet_fast.backends.triton import pointer
from ptrnet_fast.backends.triton.pointer import tanh

PANEL_WIDTH = tl.constexpr(_C.PANEL_WIDTH)
TILE_ELEMENTS = tl.constexpr(pointer.TILE_ELEMENTS)


@triton.jit
def make_padded_indices(SIZE: tl.constexpr, COUNT: tl.constexpr) -> tl.tensor:
    """Return COUNT indices into a vector of SIZE elements, repeating its last panel."""
    index = tl.arange(0, COUNT)
    return (
        tl.minimum(index // PANEL_WIDTH, SIZE // PANEL_WIDTH - 1) * PANEL_WIDTH
        + index % PANEL_WIDTH
    )


@triton.jit
def multiply_packed(
    panels: tl.tensor,
    inputs: tl.tensor,
    DEPTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    COUNT: tl.constexpr,
) -> tl.tensor:
    """Return `inputs` [DEPTH] times a packed matrix, at `make_padded_indices(COLUMNS, COUNT)`."""
    CHUNK: tl.constexpr = min(TILE_ELEMENTS // COUNT, 64)
    PANEL_COUNT: tl.constexpr = COUNT // PANEL_WIDTH
    IS_BFLOAT16: tl.constexpr = panels.dtype.element_ty == tl.int16
    # A panel's row has an axis of its own. Triton coalesces only what it can prove contiguous.
    panel = tl.minimum(tl.arange(0, PANEL_COUNT), COLUMNS // PANEL_WIDTH - 1)[None, :, None]
    panels += panel * (DEPTH * PANEL_WIDTH) + tl.arange(0, PANEL_WIDTH)[None, None, :]
    sums = tl.zeros((CHUNK, PANEL_COUNT, PANEL_WIDTH), tl.float32)
    for chunk_start in range(0, DEPTH, CHUNK):
        k = (chunk_start + tl.arange(0, CHUNK))[:, None, None]
        weights = tl.load(panels + k * PANEL_WIDTH, k < DEPTH, 0)
        if IS_BFLOAT16:
            weights = (weights.to(tl.int32) << 16).to(tl.float32, bitcast=True)
        sums = tl.fma(tl.load(inputs + k, k < DEPTH, 0.0), weights, sums)
    product = tl.sum(sums, 0)
    if IS_BFLOAT16:  # the halves of such a row are interleaved
        product = tl.permute(tl.reshape(product, (PANEL_COUNT, PANEL_WIDTH // 2, 2)), (0, 2, 1))
    return tl.reshape(product, (COUNT,))


@triton.jit
def _compute_gate(
    lstm: tl.tuple,
    GATE: tl.constexpr,
    HIDDEN: tl.constexpr,
    DEPTH: tl.constexpr,
    UNITS: tl.constexpr,
) -> tl.tensor:
    matrices, input_weights, state, x, y = lstm
    input_weights += GATE * HIDDEN + make_padded_indices(HIDDEN, UNITS)
    input_part = (
        x * tl.load(input_weights)
        + y * tl.load(input_weights + 4 * HIDDEN)
        + tl.load(input_weights + 8 * HIDDEN)
    )
    return (
        multiply_packed(matrices + GATE * HIDDEN * DEPTH, state, DEPTH, HIDDEN, UNITS) + input_part
    )


@triton.jit
def step_lstm(
    matrices: tl.tensor,
    input_weights: tl.tensor,
    state: tl.tensor,
    cell: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    HIDDEN: tl.constexpr,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Read (x, y) and the DEPTH values at `state`; return the new cell and WIDTH outputs."""
    UNITS: tl.constexpr = cell.shape[0]
    lstm = matrices, input_weights, state, x, y
    tl.debug_barrier()
    input_gate = tl.sigmoid(_compute_gate(lstm, 0, HIDDEN, DEPTH, UNITS))
    forget_gate = tl.sigmoid(_compute_gate(lstm, 1, HIDDEN, DEPTH, UNITS))
    cell_gate = tanh(_compute_gate(lstm, 2, HIDDEN, DEPTH, UNITS))
    output_gate = tl.sigmoid(_compute_gate(lstm, 3, HIDDEN, DEPTH, UNITS))
    cell = forget_gate * cell + input_gate * cell_gate
    tl.debug_barrier()
    tl.store(state + make_padded_indices(HIDDEN, UNITS), output_gate * tanh(cell))
    tl.debug_barrier()
    return cell, multiply_packed(matrices + 4 * HIDDEN * DEPTH, state, HIDDEN, WIDTH, CHANNELS)


@triton.jit(do_not_specialize=["capacity"])
def lstm_encoder_kernel(
    vectors: tl.tensor,
    matrices: tl.tensor,
    points: tl.tensor,
    lengths: tl.tensor,
    outputs: tl.tensor,
    capacity: tl.int32,
    HIDDEN: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    """Fill zeroed `outputs` [B, 2, N + 2, H]: each direction's partial keys, then its state."""
    program = tl.program_id(0).to(tl.int64)
    instance = program // 2
    backward = program % 2
    matrices += (1 + backward) * 5 * HIDDEN * HIDDEN
    input_weights = vectors + HIDDEN + (1 + backward) * 12 * HIDDEN
    points += instance * capacity * 2
    outputs += program * (capacity + 2) * HIDDEN
    state = outputs + capacity * HIDDEN

    units = make_padded_indices(HIDDEN, UNITS)
    cell = tl.zeros((UNITS,), tl.float32)
    city_count = tl.load(lengths + instance)
    step = tl.zeros((), tl.int64)
    while step < city_count:
        city = tl.where(backward == 1, city_count - 1 - step, step)
        x, y = tl.load(points + 2 * city), tl.load(points + 2 * city + 1)
        cell, key = step_lstm(
            matrices, input_weights, state, cell, x, y, HIDDEN, HIDDEN, HIDDEN, UNITS
        )
        tl.store(outputs + city * HIDDEN + units, key)
        step += 1
    tl.store(state + HIDDEN + units, cell)
