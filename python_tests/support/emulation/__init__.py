"""Emulators that run the kernels' source on a machine without the target hardware.

Each replaces only the extension's entry points, so the Python code above them runs unchanged.
"""

import ctypes
import functools
import os
import re
import struct
import subprocess
import tempfile
from ctypes import byref, c_bool, c_float, c_int, c_int64, c_void_p
from dataclasses import dataclass, field
from pathlib import Path

import torch

from ptrnet_fast import _C
from ptrnet_fast.backends import cuda, select

SOURCE_DIRECTORY = Path(__file__).parent
CSRC = SOURCE_DIRECTORY.parents[2] / "csrc"


def _define_struct(**field_types):
    """Return a ctypes mirror of a C++ struct. The fields must be in their declared order."""
    return type("Struct", (ctypes.Structure,), {"_fields_": list(field_types.items())})


PointerParams = _define_struct(
    **dict.fromkeys(["keys", "query", "v", "visited", "chosen"], c_void_p),
    instance_count=c_int64,
    city_count=c_int,
    hidden_size=c_int,
)
Weights = _define_struct(
    vectors=c_void_p,
    matrices=c_void_p,
    is_bfloat16=c_bool,
    **dict.fromkeys(["encoder", "hidden_size", "width", "layer_count"], c_int),
)
SamplingParams = _define_struct(
    seeds=c_void_p,
    first_cities=c_void_p,
    sample_count=c_int,
    temperature=c_float,
    greedy_sample_count=c_int,
)
BestOfParams = _define_struct(
    reflections=c_int, starts=c_int, samples=c_int, temperature=c_float, first_seed=c_int64
)
Batch = _define_struct(
    coordinates=c_void_p,
    is_float64=c_bool,
    lengths=c_void_p,
    tours=c_void_p,
    instance_count=c_int64,
    city_count=c_int,
)

_BUILD_DIRECTORY = tempfile.TemporaryDirectory()


@functools.cache
def compile_source(name, *flags):
    """Compile `name`.cpp from this directory, once per process, and return the output path."""
    output = f"{_BUILD_DIRECTORY.name}/{name}"
    command = ["c++", "-std=c++17", "-O1", "-ffp-contract=off", "-Wno-psabi", f"-I{CSRC}", *flags]
    subprocess.run([*command, SOURCE_DIRECTORY / f"{name}.cpp", "-o", output], check=True)
    return output


def use_wide_cpu(monkeypatch):
    """Run the CPU kernels with AVX-512's lane count in portable instructions."""
    library = ctypes.CDLL(compile_source("wide_kernels", "-fopenmp", "-shared", "-fPIC"))
    library.decode.restype = c_int64
    library.best_decode.restype = c_int64

    def decode_batch(isa, weights, batch, request, check, thread_count):
        is_best_of = "reflections" in request
        function = library.best_decode if is_best_of else library.decode
        params = BestOfParams(**request) if is_best_of else SamplingParams(**request)
        structs = Weights(**weights), Batch(**batch), params
        return function(*map(byref, structs), check, thread_count) < 0

    def run_pointer_step(isa, params, thread_count):
        library.point(byref(PointerParams(**params)), thread_count)

    monkeypatch.setattr(_C, "cpu_decode", decode_batch)
    monkeypatch.setattr(_C, "cpu_run_pointer_step", run_pointer_step)


def allow_gpu_backends_on_cpu(monkeypatch):
    monkeypatch.setattr(select, "get_unavailable_reason", lambda backend, device=None: None)


def use_triton_interpreter(monkeypatch):
    """Run Triton kernels in the interpreter, patching `triton.language` once per launch.

    By default it is patched for every nested call, which takes most of the run time.
    """
    from triton.runtime import interpreter

    patch = interpreter._patch_lang
    launch = interpreter.GridExecutor.__call__
    patched = {}

    def patch_module_once(function):
        if function.__module__ not in patched:
            patched[function.__module__] = patch(function)
        return patched[function.__module__]

    def launch_kernel(*arguments, **options):
        patched.clear()
        return launch(*arguments, **options)

    allow_gpu_backends_on_cpu(monkeypatch)
    # Outside debug mode, the interpreter computes overflow checks and discards their results.
    options = interpreter.InterpreterOptions(sanitize_overflow=False)
    monkeypatch.setattr(interpreter.interpreter_builder, "options", options)
    monkeypatch.setattr(interpreter, "_patch_lang", patch_module_once)
    monkeypatch.setattr(interpreter.GridExecutor, "__call__", launch_kernel)


# The fields of `DeviceLimits`: multiprocessors, shared bytes per block and per multiprocessor,
# and scratch bytes.
DEVICES = {
    "H100": (132, 227 << 10, 228 << 10, 1 << 29),
    "T4": (40, 64 << 10, 64 << 10, 1 << 29),
    "one multiprocessor": (1, 64 << 10, 64 << 10, 1 << 29),
    "little shared memory": (2, 3 << 10, 3 << 10, 1 << 29),
    "little memory": (2, 64 << 10, 64 << 10, 50_000),
}


class KernelFault(Exception):
    """The sanitizer or the emulator aborted a kernel."""


@dataclass
class Record:
    """Statistics that accumulate over the emulated calls."""

    launches: list[tuple[str, int]] = field(default_factory=list)
    """The kernel name and block count of each launch."""

    skipped_barrier_count: int = 0
    exchanges: int = 0
    """The number of shuffles, ballots and tensor-core instructions: a measure of work."""

    @property
    def names(self):
        return [name for name, _ in self.launches]


def run_emulator(command, arrays):
    """Send each (address, byte count) of `arrays` to `command`; return its stdout and stderr."""
    buffers = [ctypes.string_at(address, size) if address else b"" for address, size in arrays]
    result = subprocess.run(
        command,
        input=b"".join(struct.pack("q", len(buffer)) + buffer for buffer in buffers),
        capture_output=True,
        env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0"},
    )
    log = result.stderr.decode()
    if result.returncode:
        raise KernelFault(log)
    return result.stdout, log


def run_cuda_program(command, numbers, arrays, device, reverse, record, removed_barrier=""):
    """Run a command of cuda_kernels.cpp under the sanitizers and return its stdout and stderr.

    Args:
        numbers: the command's scalar arguments.
        arrays: the (address, byte count) of each input array. Address 0 is a null array.
        device: a key of `DEVICES`.
        reverse: whether blocks, warps and lanes run in descending order.
        record: the `Record` to update.
    """
    sanitizer_flags = "-fsanitize=address,alignment", "-fno-sanitize-recover=all"
    program = compile_source("cuda_kernels", *sanitizer_flags)
    arguments = [str(+number) for number in (reverse, *DEVICES[device], *numbers)]
    output, log = run_emulator([program, command, removed_barrier, *arguments], arrays)
    record.launches += [(name, int(n)) for name, n in re.findall(r"launch: (.*), (\d+)", log)]
    record.skipped_barrier_count += int(re.search(r"barriers skipped: (\d+)", log)[1])
    record.exchanges += int(re.search(r"exchanges: (\d+)", log)[1])
    return output, log


def serialise_weights_and_batch(weights, batch):
    """Return the `numbers` and `arrays` of `run_cuda_program` for these two structs."""
    vector_count, matrix_count = _C.compute_packed_counts(weights)
    instance_count = batch["instance_count"]
    point_count = instance_count * batch["city_count"]
    arrays = [
        (weights["vectors"], 4 * vector_count),
        (weights["matrices"], (2 if weights["is_bfloat16"] else 4) * matrix_count),
        (batch["coordinates"], (16 if batch["is_float64"] else 8) * point_count),
        (batch["lengths"], 8 * instance_count),
    ]
    numbers = [weights["is_bfloat16"], weights["encoder"].value]
    numbers += [weights["hidden_size"], weights["width"], weights["layer_count"]]
    numbers += [batch["is_float64"], instance_count, batch["city_count"]]
    return numbers, arrays


def use_cuda_on_cpu(monkeypatch, device, reverse, removed_barrier=""):
    """Make the "cuda" backend run its source on the CPU. Returns the `Record` of its calls."""
    record = Record()

    def run_command(command, numbers, arrays, output_address):
        output, log = run_cuda_program(
            command, numbers, arrays, device, reverse, record, removed_barrier
        )
        ctypes.memmove(output_address, output, len(output))
        return log

    def launch_pointer_step(params, stream):
        shape = params["instance_count"], params["city_count"], params["hidden_size"]
        instance_count, city_count, hidden_size = shape
        arrays = [
            (params["keys"], 4 * instance_count * city_count * hidden_size),
            (params["query"], 4 * instance_count * hidden_size),
            (params["v"], 4 * hidden_size),
            (params["visited"], instance_count * city_count),
        ]
        run_command("step", shape, arrays, params["chosen"])

    def decode_batch(weights, batch, request, check, scratch, stream):
        numbers, arrays = serialise_weights_and_batch(weights, batch)
        if "reflections" in request:
            numbers += [request[name] for name, _ in BestOfParams._fields_]
            log = run_command("best", numbers, arrays, batch["tours"])
        else:
            byte_count = 8 * batch["instance_count"] * request["sample_count"]
            arrays += [(request["seeds"], byte_count), (request["first_cities"], byte_count)]
            numbers += [request["sample_count"], request["temperature"]]
            log = run_command("sample", numbers, arrays, batch["tours"])
        return not check or "non-finite: 0" in log

    allow_gpu_backends_on_cpu(monkeypatch)
    monkeypatch.setattr(_C, "cuda_launch_pointer_step", launch_pointer_step, raising=False)
    monkeypatch.setattr(_C, "cuda_decode", decode_batch, raising=False)
    monkeypatch.setattr(_C, "cuda_compute_scratch_bytes", lambda *_: 0, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: 0, raising=False)
    monkeypatch.setattr(cuda, "record_stream_use", lambda *_: None)
    return record
