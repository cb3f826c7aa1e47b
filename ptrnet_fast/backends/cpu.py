"""The SIMD kernels, for NumPy arrays and CPU tensors."""

import os
from typing import TYPE_CHECKING

from ptrnet_fast import _C
from ptrnet_fast.backends.native import KernelWeights
from ptrnet_fast.backends.native_backend import NativeBackend
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.threads import get_num_threads

if TYPE_CHECKING:
    import torch


def _select_isa() -> str:
    supported = [isa for isa in ("avx512", "avx2", "portable") if isa in _C.cpu_list_isas()]
    isa = os.environ.get("PTRNET_FAST_ISA") or supported[0]
    if isa not in supported:
        raise ValueError(f"PTRNET_FAST_ISA is {isa!r}; this processor runs {', '.join(supported)}")
    return isa


ISA = _select_isa()


class CpuBackend(NativeBackend):
    name = "cpu"
    device_type = "cpu"

    def get_unavailable_reason(self, device: "torch.device") -> str | None:
        return None if device.type == "cpu" else f"it needs cpu tensors and these are on {device}"

    def launch_decode(
        self,
        weights: KernelWeights,
        batch: "_C.Batch",
        request: "_C.Request",
        points: Array,
        check: bool,
    ) -> bool:
        return _C.cpu_decode(ISA, weights.struct, batch, request, check, get_num_threads())

    def launch_pointer_step(self, params: "_C.PointerParams", keys: Array) -> None:
        _C.cpu_run_pointer_step(ISA, params, get_num_threads())
