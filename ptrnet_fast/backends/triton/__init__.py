"""The Triton backend. Triton is optional and slow to import, so its kernels load on first use."""

import importlib.util
from typing import TYPE_CHECKING

from ptrnet_fast.backends.interface import Backend, DecodeCall, Request, get_gpu_unavailable_reason
from ptrnet_fast.base.arrays import Array

if TYPE_CHECKING:
    import torch


class TritonBackend(Backend):
    name = "triton"
    device_type = "cuda"

    def get_unavailable_reason(self, device: "torch.device") -> str | None:
        if importlib.util.find_spec("triton") is None:
            return "triton is not installed"
        return get_gpu_unavailable_reason(device)

    def decode(self, call: DecodeCall, request: Request) -> Array:
        from ptrnet_fast.backends.torch_decoding import decode_in_torch
        from ptrnet_fast.backends.triton.tours import build_tours

        return decode_in_torch(build_tours, call, request)

    def run_pointer_step(self, keys: Array, query: Array, v: Array, visited: Array) -> Array:
        from ptrnet_fast.backends.triton import pointer

        return pointer.launch_pointer_step(keys, query, v, visited)
