"""Runs a function as one CUDA graph per combination of input shapes."""

from collections.abc import Callable

import torch
from torch import Tensor


class CudaGraphCache:
    """Calls `function` eagerly the first time for given input shapes, and replays a graph later.

    The eager call is the warm-up that capture requires, so each call has its effects exactly once.
    The graphs share a memory pool. `function` must therefore write its results in place, to
    tensors that were allocated outside a capture, and it must make no device sync.
    """

    def __init__(self, function: Callable[..., None], device: torch.device) -> None:
        self._function = function
        self._device = device
        # Warm-up and capture use one stream, because cuBLAS allocates a workspace per stream.
        self._stream = torch.cuda.Stream(device)
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._static_inputs: dict[tuple[torch.Size, ...], list[Tensor]] = {}
        self._graphs: dict[tuple[torch.Size, ...], torch.cuda.CUDAGraph] = {}

    def __call__(self, *inputs: Tensor) -> None:
        shapes = tuple(tensor.shape for tensor in inputs)
        with torch.cuda.device(self._device):
            if shapes not in self._static_inputs:
                self._static_inputs[shapes] = [tensor.clone() for tensor in inputs]
                self._warm_up(self._static_inputs[shapes])
                return
            for static_input, tensor in zip(self._static_inputs[shapes], inputs, strict=True):
                static_input.copy_(tensor)
            if shapes not in self._graphs:
                self._graphs[shapes] = self._capture_graph(self._static_inputs[shapes])
            self._graphs[shapes].replay()

    def _warm_up(self, inputs: list[Tensor]) -> None:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._function(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)

    def _capture_graph(self, inputs: list[Tensor]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # In the default mode, a CUDA call in any other thread would invalidate the capture.
        with torch.cuda.graph(
            graph, self._memory_pool, self._stream, capture_error_mode="thread_local"
        ):
            self._function(*inputs)
        return graph
