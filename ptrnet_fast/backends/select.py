"""Backend selection: which backends are available, and what "auto" resolves to."""

import warnings
from typing import TYPE_CHECKING

from ptrnet_fast.backends.cpu import CpuBackend
from ptrnet_fast.backends.cuda import CudaBackend
from ptrnet_fast.backends.interface import Backend
from ptrnet_fast.backends.reference import ReferenceBackend
from ptrnet_fast.backends.triton import TritonBackend
from ptrnet_fast.base import arrays
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.tracing import mark_constant_result

if TYPE_CHECKING:
    import torch

CPU = CpuBackend()
CUDA = CudaBackend()
TRITON = TritonBackend()
BACKENDS = {backend.name: backend for backend in (ReferenceBackend(), CPU, CUDA, TRITON)}

# Only successes are cached, since a failure such as running out of memory may be transient.
_available: "set[tuple[str, torch.device]]" = set()


def get_unavailable_reason(backend: Backend, device: "torch.device | None" = None) -> str | None:
    """Return why `backend` cannot run on `device` (default: its own device type), or None."""
    import torch

    device = device or torch.device(backend.device_type)
    if (backend.name, device) in _available:
        return None
    if (reason := backend.get_unavailable_reason(device)) is None:
        _available.add((backend.name, device))
    return reason


def available_backends() -> list[str]:
    """Return those of "reference", "cpu", "cuda" and "triton" that are usable on this machine."""
    return [name for name, backend in BACKENDS.items() if get_unavailable_reason(backend) is None]


@mark_constant_result
def resolve_backend_name(name: str, device: "torch.device") -> str:
    """Return the name of the backend to use on `device`, or raise with the reason."""
    if name == "auto" and (CUDA.name, device) in _available:
        return CUDA.name
    if name != "auto" and name not in BACKENDS:
        raise ValueError(f"unknown backend {name!r}; choose auto, {', '.join(BACKENDS)}")
    preferred: list[Backend] = [CPU] if device.type == CPU.device_type else [CUDA, TRITON]
    reasons: list[str] = []
    for backend in preferred if name == "auto" else [BACKENDS[name]]:
        if (reason := get_unavailable_reason(backend, device)) is None:
            if reasons and CUDA.is_built:
                warnings.warn(f"backend {reasons[0]}; using {backend.name!r}", stacklevel=5)
            return backend.name
        reasons.append(f"{backend.name!r} is unusable: {reason}")
    raise RuntimeError(f'backend {"; ".join(reasons)}. backend="reference" runs on any device')


def resolve_backend(name: str, array: Array) -> Backend:
    """Return the backend that `name` selects for an array or a tensor."""
    if not arrays.is_on_cpu(array):
        return BACKENDS[resolve_backend_name(name, array.device)]
    if name in ("auto", CPU.name):
        return CPU
    import torch

    return BACKENDS[resolve_backend_name(name, torch.device("cpu"))]
