"""Runs the source of the CUDA training kernels on the CPU."""

import ctypes

from emulation import run_cuda_program, serialise_weights_and_batch, use_cuda_on_cpu
from ptrnet_fast import _C
from ptrnet_fast.model.nearest import NEIGHBOUR_COUNT


def use_cuda_training_on_cpu(monkeypatch, device, reverse):
    """Make `cuda_training` and the "cuda" backend accept CPU tensors. Returns their `Record`.

    The scratch memory does not outlive the emulator's process, so branches repeat the trace.
    """
    record = use_cuda_on_cpu(monkeypatch, device, reverse)

    def trace_tours(weights, batch, neighbours, candidates, states, stream):
        numbers, arrays = serialise_weights_and_batch(weights, batch)
        output, _ = run_cuda_program("trace", numbers, arrays, device, reverse, record)
        tour_bytes = 8 * batch["instance_count"] * batch["city_count"]
        list_bytes = tour_bytes * NEIGHBOUR_COUNT
        ctypes.memmove(batch["tours"], output, tour_bytes)
        ctypes.memmove(neighbours, output[tour_bytes:], list_bytes)
        ctypes.memmove(candidates, output[tour_bytes + list_bytes :], list_bytes)

    def evaluate_branches(weights, batch, steps, cities, extra_lengths, count, states, stream):
        numbers, arrays = serialise_weights_and_batch(weights, batch)
        arrays += [(address, 8 * batch["instance_count"] * count) for address in (steps, cities)]
        output, _ = run_cuda_program("branch", [*numbers, count], arrays, device, reverse, record)
        ctypes.memmove(extra_lengths, output, len(output))

    monkeypatch.setattr(_C, "cuda_compute_trace_bytes", lambda *_: 1, raising=False)
    monkeypatch.setattr(_C, "cuda_trace_tours", trace_tours, raising=False)
    monkeypatch.setattr(_C, "cuda_evaluate_branches", evaluate_branches, raising=False)
    return record
