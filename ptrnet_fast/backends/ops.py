"""The torch operators. Importing this module registers them under `torch.ops.ptrnet_fast`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ptrnet_fast.backends import batch_search, select, step
from ptrnet_fast.backends.interface import DecodeCall, Request
from ptrnet_fast.backends.native import KernelWeights
from ptrnet_fast.backends.native_backend import NativeBackend
from ptrnet_fast.backends.packing import PackedWeights
from ptrnet_fast.backends.torch_decoding import convert_to_tensors
from ptrnet_fast.base import checks
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.sampling import REFLECTIONS, BestOfParams, SamplingParams

_TOUR_ARGUMENTS = "Tensor batch, Tensor? lengths, Tensor vectors, Tensor matrices, int[] sizes"
_BACKEND_ARGUMENT = 'str backend="auto"'

_library = torch.library.Library("ptrnet_fast", "DEF")


def _register_operator(
    name: str,
    arguments: str,
    implementation: Any,
    fake: Any,
    may_sync: bool,
    returns: str = "Tensor",
) -> Any:
    tags = [torch.Tag.pt2_compliant_tag, *([torch.Tag.cudagraph_unsafe] if may_sync else [])]
    _library.define(f"{name}({arguments}) -> {returns}", tags=tags)
    _library.impl(name, implementation, "CompositeExplicitAutograd")
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")  # indices have no gradient
    torch.library.register_fake(f"ptrnet_fast::{name}", fake, lib=_library)
    return getattr(torch.ops.ptrnet_fast, name).default


def _register_decode_operators(
    name: str, request_type: type[SamplingParams | BestOfParams] | None, fields: str
) -> dict[bool, Any]:
    """Register a decoding operator and its unchecked variant; return both, keyed by `check`.

    Validating values on a GPU needs a sync, which a CUDA graph cannot capture, and a tag cannot
    depend on an argument. `torch.compile` may capture only the unchecked variant.
    """
    field_count = 0 if request_type is None else len(request_type._fields)

    def run_operator(
        batch: Tensor,
        lengths: Tensor | None,
        vectors: Tensor,
        matrices: Tensor,
        sizes: Sequence[int],
        *rest: Any,
    ) -> Tensor:
        request = None if request_type is None else request_type(*rest[:field_count])
        weights = PackedWeights(vectors, matrices, tuple(sizes))
        return _validate_and_decode(batch, lengths, weights, request, *rest[field_count:])

    def run_unchecked(*arguments: Any) -> Tensor:
        check_index = 5 + field_count
        return run_operator(*arguments[:check_index], False, *arguments[check_index:])

    def make_fake_tours(batch: Tensor, *arguments: Any) -> Tensor:
        tour_axes = arguments[4].shape if request_type is SamplingParams else batch.shape[:1]
        return batch.new_empty(*tour_axes, batch.shape[1], dtype=torch.int64)

    arguments = _TOUR_ARGUMENTS + fields
    return {
        True: _register_operator(
            name,
            f"{arguments}, bool check=True, {_BACKEND_ARGUMENT}",
            run_operator,
            make_fake_tours,
            may_sync=True,
        ),
        False: _register_operator(
            f"_{name}_unchecked",
            f"{arguments}, {_BACKEND_ARGUMENT}",
            run_unchecked,
            make_fake_tours,
            may_sync=False,
        ),
    }


def _validate_and_decode(
    batch: Tensor,
    lengths: Tensor | None,
    weights: PackedWeights,
    request: Request,
    check: bool = True,
    backend_name: str = "auto",
) -> Tensor:
    backend = select.resolve_backend(backend_name, batch)
    if not isinstance(backend, NativeBackend):
        raise ValueError(f'backend must be "cpu" or "cuda" for this operator, not {backend.name!r}')
    shape = batch.shape
    checks.check_coordinate_shape(shape, "batch", (3,))
    checks.check_city_count(shape[1])
    if batch.dtype not in (torch.float32, torch.float64):
        raise ValueError(f"batch must be float32 or float64, got {batch.dtype}")
    _validate_devices(batch.device, vectors=weights.vectors, matrices=weights.matrices)
    _validate_request(request, batch)
    tours: Tensor = backend.decode_packed(batch, lengths, KernelWeights(weights), request, check)
    return tours


def _validate_devices(device: torch.device, **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if tensor.device != device:
            raise ValueError(f"{name} must be on the batch's device {device}, got {tensor.device}")


def _validate_request(request: Request, batch: Tensor) -> None:
    if isinstance(request, BestOfParams):
        if not 1 <= request.reflections <= REFLECTIONS or min(request.starts, request.samples) < 1:
            raise ValueError(
                f"reflections must be from 1 to {REFLECTIONS}, and starts and samples at least 1, "
                f"got {request.reflections}, {request.starts} and {request.samples}"
            )
    elif request is not None:
        seeds, first_cities, _ = request
        _validate_devices(batch.device, seeds=seeds, first_cities=first_cities)
        if not (
            seeds.ndim == 2
            and seeds.shape == first_cities.shape
            and seeds.shape[0] == batch.shape[0]
            and seeds.dtype == first_cities.dtype == torch.int64
        ):
            raise ValueError(
                f"seeds and first_cities must both be int64 with shape [{len(batch)}, samples], "
                f"got {seeds.dtype} {list(seeds.shape)} and "
                f"{first_cities.dtype} {list(first_cities.shape)}"
            )


_GREEDY = _register_decode_operators("greedy_decode", None, "")
_SAMPLE = _register_decode_operators(
    "sample_decode", SamplingParams, ", Tensor seeds, Tensor first_cities, float temperature"
)
_BEST = _register_decode_operators(
    "best_decode",
    BestOfParams,
    ", int reflections, int starts, int samples, float temperature, int first_seed",
)

pointer_step = _register_operator(
    "pointer_step",
    f"Tensor keys, Tensor query, Tensor v, Tensor visited, {_BACKEND_ARGUMENT}",
    step.run_pointer_step,
    lambda keys, *_: keys.new_empty(keys.shape[:1], dtype=torch.int64),
    may_sync=False,
)


def _make_fake_solution(data: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    tours = data.new_empty(data.shape[:2], dtype=torch.int64)
    return tours, data.new_empty(data.shape[:1], dtype=torch.float64)


solve_batch = _register_operator(
    "solve_batch",
    'Tensor data, str metric="euclidean", Tensor? lengths=None, Tensor? starts=None, '
    "Tensor? ends=None, bool closed=True, Tensor? initial=None, int min_initial_length=0, "
    "float effort=1.0, int seed=0",
    batch_search.search_batch,
    _make_fake_solution,
    may_sync=False,
    returns="(Tensor tours, Tensor costs)",
)


def needs_dispatcher(*tensors: Tensor) -> bool:
    """Return whether a tensor subclass, mode, tracer or transform intercepts operators.

    Otherwise a call bypasses the dispatcher, which would more than double its Python overhead.
    """
    for tensor in tensors:
        if type(tensor) is not Tensor or tensor.is_neg():
            return True
    return (
        torch.overrides.has_torch_function(tensors)
        or torch.jit.is_tracing()  # type: ignore[attr-defined]
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
    )


def decode_with_operator(call: DecodeCall, request: Request, backend: str) -> Array:
    """Run `Backend.decode` through the operator that corresponds to `request`."""
    (points, lengths, weights, check), request = convert_to_tensors(call, request)
    operators = (
        _GREEDY if request is None else _SAMPLE if isinstance(request, SamplingParams) else _BEST
    )
    options = (True, backend) if check else (backend,)
    packed = weights.get_packed_weights(points.device)
    tours = operators[bool(check)](points, lengths, *packed, *(request or ()), *options)
    return tours if isinstance(call.points, Tensor) else tours.numpy()
