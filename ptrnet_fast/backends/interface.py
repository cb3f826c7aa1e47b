"""The interface that every backend implements."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from ptrnet_fast.backends.native import KernelWeights
from ptrnet_fast.backends.packing import PackedWeights
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.sampling import BestOfParams, SamplingParams

if TYPE_CHECKING:
    import torch

    from ptrnet_fast.model.network import PointerNetwork

Request: TypeAlias = SamplingParams | BestOfParams | None
"""None requests the greedy tour."""


class ModelWeights(Protocol):
    """A model's weights in each form that a backend reads. `device=None` means NumPy arrays."""

    def get_packed_weights(self, device: "torch.device | None") -> PackedWeights: ...

    def get_kernel_weights(self, device: "torch.device | None") -> KernelWeights: ...

    def get_module(self, device: "torch.device") -> "PointerNetwork": ...


class DecodeCall(NamedTuple):
    """The arguments that all decoding calls share."""

    points: Array
    """float32 or float64 [B, N, 2], with N <= MAX_CITIES."""

    lengths: Array | None
    """int64, of the same library as `points`. The backend validates the shape and range."""

    weights: ModelWeights
    check: bool


class Backend(ABC):
    name: str
    device_type: str
    """The type of device on which `available_backends` tests it."""

    has_operators = False
    """Whether the decoding operators in `torch.ops.ptrnet_fast` can run it."""

    @abstractmethod
    def get_unavailable_reason(self, device: "torch.device") -> str | None:
        """Return why it cannot decode tensors on `device`, or None if it can."""

    @abstractmethod
    def decode(self, call: DecodeCall, request: Request) -> Array:
        """Return int64 tours [B, N], or [B, S, N] for `SamplingParams`, in the points' library."""

    @abstractmethod
    def run_pointer_step(self, keys: Array, query: Array, v: Array, visited: Array) -> Array:
        """Return int64 [B] for validated, contiguous, non-empty float32 and bool arguments."""


def get_gpu_unavailable_reason(device: "torch.device") -> str | None:
    import torch

    if not torch.cuda.is_available():
        return "torch finds no CUDA device"
    return None if device.type == "cuda" else f"it needs cuda tensors and these are on {device}"
