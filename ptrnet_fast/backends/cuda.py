"""The CUDA kernels, launched on the current stream of the tensors' device."""

from typing import TYPE_CHECKING

from ptrnet_fast import _C
from ptrnet_fast.backends.interface import get_gpu_unavailable_reason
from ptrnet_fast.backends.native import KernelWeights
from ptrnet_fast.backends.native_backend import NativeBackend
from ptrnet_fast.backends.streams import get_stream_handle, record_stream_use
from ptrnet_fast.base.arrays import Array

if TYPE_CHECKING:
    import torch


class CudaBackend(NativeBackend):
    name = "cuda"
    device_type = "cuda"
    is_built = _C.CUDA_BUILD is not None

    def get_unavailable_reason(self, device: "torch.device") -> str | None:
        import torch

        if not self.is_built:
            return "the extension was built without nvcc 11.7 or later"
        if reason := get_gpu_unavailable_reason(device):
            return reason
        with torch.cuda.device(device):
            return _C.cuda_get_unavailable_reason() or None

    def launch_decode(
        self,
        weights: KernelWeights,
        batch: "_C.Batch",
        request: "_C.Request",
        points: Array,
        check: bool,
    ) -> bool:
        import torch

        device_index = points.get_device()
        with torch.cuda.device(device_index):
            stream = get_stream_handle(device_index)
            scratch_bytes = _C.cuda_compute_scratch_bytes(weights.struct, batch, request)
            # Once freed, this memory is reused only by later work on the same stream.
            scratch = points.new_empty(scratch_bytes, dtype=torch.uint8)
            is_finite = _C.cuda_decode(
                weights.struct, batch, request, check, scratch.data_ptr(), stream
            )
        # The allocator keeps a recorded stream until the tensor is freed, so once is enough.
        if stream not in weights.recorded_streams:
            record_stream_use(weights.packed.vectors, weights.packed.matrices)
            weights.recorded_streams.add(stream)
        return is_finite

    def launch_pointer_step(self, params: "_C.PointerParams", keys: Array) -> None:
        import torch

        device_index = keys.get_device()
        with torch.cuda.device(device_index):
            _C.cuda_launch_pointer_step(params, get_stream_handle(device_index))
