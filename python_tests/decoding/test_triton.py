"""The Triton kernels compile for real GPUs. This needs no GPU."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

COMPILE_SCRIPT = """
import re, subprocess, sys, triton
from pathlib import Path
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from ptrnet_fast.backends.triton import candidates, lstm, pointer, tours
from ptrnet_fast.base.architecture import EncoderType

architecture = int(sys.argv[1])

def compile_kernel(kernel, types, constants):
    # A real launch would specialise on the alignment of torch's tensors.
    aligned = {(i,): [["tt.divisibility", 16]] for i, name in enumerate(types) if name[0] == "*"}
    types = [*types, *["constexpr"] * len(constants)]
    source = ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), constants, aligned)
    binary = triton.compile(source, GPUTarget("cuda", architecture, 32), tours.LAUNCH_OPTIONS)
    cubin = Path(sys.argv[2], f"{architecture}.cubin")
    cubin.write_bytes(binary.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin]
    stack_bytes = re.search(r"STACK:(\\d+)", subprocess.check_output(command, text=True))[1]
    print(kernel.__name__, binary.metadata.shared, stack_bytes)

F32, I64, I16 = "*fp32", "*i64", "*i16"
if architecture == 90:  # decode_kernel calls every device function that these three do
    compile_kernel(pointer.pointer_step_kernel, [F32, F32, F32, "*i1", I64, "i32"],
                   {"HIDDEN": 300, **pointer.get_tile_sizes(300)})
    compile_kernel(lstm.lstm_encoder_kernel, [F32, I16, F32, I64, F32, "i32"],
                   {"HIDDEN": 128, "UNITS": 128})
    compile_kernel(candidates.neighbours_kernel, [F32, "*i1", I64, "i32"],
                   {"TILE_ORIGINS": candidates.TILE_ORIGINS, "SECTORS": True})
for encoder, size, encoded in [
    (EncoderType.LSTM, 128, (F32,)),
    (EncoderType.SECTORS, 32, ("*fp64", F32, F32, I64, *[F32] * 6)),
]:
    types = [F32, I16, F32, I64, encoded, I64, I64, F32, "*i8", I64, "i32", "i32", "fp32"]
    compile_kernel(tours.decode_kernel, types, tours.make_kernel_constants(encoder, size, size))
"""


def test_triton_kernels_compile_for_turing_and_without_spills_for_hopper(tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)

    def compile_kernels(architecture):
        command = [sys.executable, "-c", COMPILE_SCRIPT, architecture, tmp_path]
        report = subprocess.check_output(command, text=True, env=environment)
        return [line.split() for line in report.splitlines()]

    with ThreadPoolExecutor() as pool:
        turing, hopper = pool.map(compile_kernels, ["75", "90"])
    assert (len(turing), len(hopper)) == (2, 5)
    assert all(int(shared_bytes) <= 48 << 10 for _, shared_bytes, _ in turing + hopper)
    assert [name for name, _, stack_bytes in hopper if int(stack_bytes)] == []
