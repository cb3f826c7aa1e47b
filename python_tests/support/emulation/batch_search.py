"""Runs the CUDA source of `solve_batch` on the CPU, under the sanitizers."""

import ctypes
import struct
from types import SimpleNamespace

from emulation import DEVICES, compile_source, run_emulator
from ptrnet_fast._C import batch as native

SANITIZER_FLAGS = "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"


def use_cuda_search_on_cpu(monkeypatch, device, reverse):
    """Route CPU batches to the kernels. Return a list that gets each call's block count."""
    program = compile_source("search_kernels", *SANITIZER_FLAGS)
    block_counts = []

    def run_kernels(params, thread_count, poll):
        row_bytes = 8 * params.batch_size
        width = params.city_count if params.metric.name == "MATRIX" else 2
        tour_bytes = row_bytes * params.city_count
        arrays = [
            (params.data, tour_bytes * width // (1 if params.is_float64 else 2)),
            (params.lengths, row_bytes),
            (params.starts, row_bytes),
            (params.ends, row_bytes),
            (params.initial, tour_bytes),
        ]
        numbers = [reverse, *DEVICES[device][:3], params.is_float64, params.metric.value]
        numbers += [params.batch_size, params.city_count, params.closed]
        numbers += [params.min_initial_length, params.effort, params.seed]
        output, _ = run_emulator([program, *(str(+number) for number in numbers)], arrays)
        ctypes.memmove(params.tours, output, tour_bytes)
        ctypes.memmove(params.costs, output[tour_bytes:], row_bytes)
        block_counts.extend(struct.unpack("q", output[-8:]))

    monkeypatch.setattr(native, "BatchParams", SimpleNamespace)
    monkeypatch.setattr(native, "solve_on_cpu", run_kernels)
    return block_counts
