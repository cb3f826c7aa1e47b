"""Conversion of arrays and tensors to the parameter structs of the extension.

The structs hold raw addresses, so the caller must keep the arrays alive during the native call.
"""

import functools

from ptrnet_fast import _C
from ptrnet_fast.backends.packing import PackedWeights
from ptrnet_fast.base import arrays, checks
from ptrnet_fast.base.architecture import MAX_HIDDEN_SIZE, MAX_LAYERS
from ptrnet_fast.base.arrays import Array, get_address


class KernelWeights:
    """Packed weights with their validated struct, which a snapshot reuses for every call."""

    def __init__(self, packed: PackedWeights) -> None:
        self.packed = packed
        self.struct = make_weight_arguments(packed)
        self.recorded_streams: set[int] = set()
        """The CUDA streams whose use of `packed` has been reported to torch's allocator."""


@functools.cache
def _describe_layout(*sizes: int) -> "tuple[_C.Weights, tuple[int, int]] | None":
    """Return a struct with null pointers, and the element counts of `vectors` and `matrices`.

    Returns None if no model has these `PackedWeights.sizes`.
    """
    encoders = {member.value: member for member in _C.EncoderType.__members__.values()}
    if len(sizes) != 4 or sizes[0] not in encoders:
        return None
    encoder = encoders[sizes[0]]
    hidden_size, width, layer_count = sizes[1:]
    if not all(0 < size <= MAX_HIDDEN_SIZE and size % _C.PANEL_WIDTH == 0 for size in sizes[1:3]):
        return None
    if encoder == _C.EncoderType.LSTM:
        is_valid = layer_count == 0 and width == hidden_size
    else:
        is_valid = 1 <= layer_count <= MAX_LAYERS
    struct: _C.Weights = {
        "vectors": 0,
        "matrices": 0,
        "is_bfloat16": False,
        "encoder": encoder,
        "hidden_size": hidden_size,
        "width": width,
        "layer_count": layer_count,
    }
    return (struct, _C.compute_packed_counts(struct)) if is_valid else None


def make_weight_arguments(weights: PackedWeights) -> "_C.Weights":
    """Validate the layout of `weights` and return their struct."""
    vectors, matrices, sizes = weights
    library = arrays.get_array_module(vectors)
    layout = _describe_layout(*sizes)
    matrices_address = get_address(matrices)
    is_bfloat16 = matrices.dtype == library.int16
    if not (
        layout is not None
        and (*vectors.shape, *matrices.shape) == layout[1]
        and vectors.ndim == 1
        and vectors.dtype == library.float32
        and (is_bfloat16 or matrices.dtype == library.float32)
        and arrays.make_contiguous(vectors) is vectors
        and arrays.make_contiguous(matrices) is matrices
        and matrices_address % 16 == 0
    ):
        raise ValueError(
            "vectors, matrices and sizes must be the contiguous packed weights of a frozen model, "
            f"got {vectors.dtype} {list(vectors.shape)}, {matrices.dtype} {list(matrices.shape)} "
            f"and {list(sizes)}"
        )
    return {
        **layout[0],
        "vectors": get_address(vectors),
        "matrices": matrices_address,
        "is_bfloat16": is_bfloat16,
    }


def make_batch_arguments(batch: Array, lengths: Array | None, tours: Array) -> "_C.Batch":
    """Return the struct of validated, contiguous arrays. `batch` is [B, N, 2] or [N, 2]."""
    shape = batch.shape
    return {
        "coordinates": get_address(batch),
        "is_float64": batch.itemsize == 8,
        "lengths": 0 if lengths is None else get_address(lengths),
        "tours": get_address(tours),
        "instance_count": shape[0] if len(shape) == 3 else 1,
        "city_count": shape[-2],
    }


def validate_and_move_lengths(lengths: Array, batch: Array, check: bool) -> Array:
    """Validate `lengths` and move them to the device of `batch`.

    The range of values on a GPU is validated only if `check`, since that needs a sync.
    """
    batch_size, city_count, _ = batch.shape
    check_values = check or arrays.is_on_cpu(lengths) or arrays.is_on_cpu(batch)
    checks.check_lengths(lengths, batch_size, city_count, check_values)
    return arrays.make_contiguous(arrays.move_like(lengths, batch))
