"""Validation and backend dispatch for one pointer step."""

from ptrnet_fast.backends import select
from ptrnet_fast.base import arrays
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.checks import MAX_KERNEL_AXIS


def run_pointer_step(
    keys: Array, query: Array, v: Array, visited: Array, backend: str = "auto"
) -> Array:
    """Run `pointer_step` on arguments that are all NumPy arrays or all tensors."""
    _validate_arguments(keys, query, v, visited)
    implementation = select.resolve_backend(backend, keys)
    if 0 in visited.shape:
        chosen = arrays.allocate_like(keys, keys.shape[:1], "int64")
        chosen[:] = -1
        return chosen
    keys, query, v = (
        arrays.make_contiguous(arrays.convert_dtype(x, "float32")) for x in (keys, query, v)
    )
    return implementation.run_pointer_step(keys, query, v, arrays.make_contiguous(visited))


def _validate_arguments(keys: Array, query: Array, v: Array, visited: Array) -> None:
    shape = keys.shape
    arguments = keys, query, v, visited
    if (
        len(shape) != 3
        or query.shape != (shape[0], shape[2])
        or v.shape != shape[2:]
        or visited.shape != shape[:2]
    ):
        raise ValueError(
            "expected shapes keys [B, N, H], query [B, H], v [H] and visited [B, N], got "
            + ", ".join(str(list(argument.shape)) for argument in arguments)
        )
    if max(shape) > MAX_KERNEL_AXIS:
        raise ValueError(
            f"keys of shape {list(shape)} exceed the limit of {MAX_KERNEL_AXIS:,} per axis"
        )
    if not arrays.has_dtype(visited, "bool"):
        raise ValueError(f"visited must be bool, got {visited.dtype}")
    if arrays.is_tensor(keys) and not keys.device == query.device == v.device == visited.device:
        raise ValueError(
            "keys, query, v and visited must be on one device, got "
            + ", ".join(str(argument.device) for argument in arguments)
        )
