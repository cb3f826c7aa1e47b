"""Routes a validated call through a torch operator, or directly to the selected backend."""

from typing import Any

import numpy as np

from ptrnet_fast.backends import select, step
from ptrnet_fast.backends.interface import DecodeCall, Request
from ptrnet_fast.base import arrays
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.tracing import is_traced


def is_intercepted(*inputs: Any) -> bool:
    """Return whether torch must see the call as an operator, and values may not be readable.

    `inputs` are all NumPy arrays or all tensors. Tensors cause the operators to be registered.
    """
    if is_traced():
        return True
    if isinstance(inputs[0], np.ndarray):
        return False
    import ptrnet_fast.backends.ops as ops  # faster than `from ... import`

    return ops.needs_dispatcher(*inputs)


def dispatch_decode(call: DecodeCall, request: Request, backend_name: str) -> Array:
    backend = select.resolve_backend(backend_name, call.points)
    if backend.has_operators and is_intercepted(call.points):
        from ptrnet_fast.backends import ops

        return ops.decode_with_operator(call, request, backend.name)
    return backend.decode(call, request)


def dispatch_pointer_step(keys: Any, query: Any, v: Any, visited: Any, backend_name: str) -> Array:
    returns_tensor = arrays.is_tensor(keys)
    convert = arrays.as_tensor if returns_tensor or is_traced() else arrays.as_array
    inputs: tuple[Array, Array, Array, Array] = (
        convert(keys, "keys"),
        convert(query, "query"),
        convert(v, "v"),
        convert(visited, "visited"),
    )
    if not is_intercepted(*inputs):
        return step.run_pointer_step(*inputs, backend_name)
    from ptrnet_fast.backends import ops

    chosen = ops.pointer_step(*inputs, backend_name)
    return chosen if returns_tensor else chosen.numpy()
