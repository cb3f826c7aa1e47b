"""CUDA stream helpers. They import torch on first use."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


def get_stream_handle(device_index: int) -> int:
    """Return the `cudaStream_t` of torch's current stream on a device.

    Triton and Inductor launch through the same function, which builds no `Stream` object.
    """
    import torch

    return torch._C._cuda_getCurrentRawStream(device_index)


def record_stream_use(*tensors: "torch.Tensor") -> None:
    """Stop the allocator from reusing `tensors` until the current stream's work has finished."""
    import torch

    for tensor in tensors:
        if tensor.is_cuda:
            tensor.record_stream(torch.cuda.current_stream(tensor.device))


def synchronize_stream(device: "torch.device") -> None:
    """Wait for the current stream, if `device` is a GPU."""
    import torch

    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()
