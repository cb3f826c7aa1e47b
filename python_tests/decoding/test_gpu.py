"""Checks of the CUDA build, which need no GPU, and tests that run on a GPU."""

import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sass
import torch
from helpers import (
    ROOT,
    assert_agrees,
    assert_best_logit,
    assert_permutations,
    make_attention_model,
    make_pointer_inputs,
    make_scaled_random_model,
    make_sectors_model,
)

import ptrnet_fast as pf
from ptrnet_fast import _C

requires_hopper_build = pytest.mark.skipif(
    "sm_90" not in (_C.CUDA_BUILD or "") or not sass.find_tool_path(),
    reason="needs a build with nvcc, and cuobjdump",
)


@pytest.fixture(scope="module")
def kernels():
    return sass.read_kernels(Path(_C.__file__))


@requires_hopper_build
def test_hopper_kernels_have_no_spills_in_hot_loops(kernels):
    assert sass.DEFAULT_KERNEL in kernels
    assert [name for name in kernels if sass.count_hot_spills(name, kernels[name].code)] == []
    # Static arrays and the kilobyte that CUDA keeps must fit in `kReservedSharedBytes`.
    assert all(
        kernel.shared_bytes <= 3 << 10
        for name, kernel in kernels.items()
        if name != "prepare_kernel" and not name.startswith("tsp::")
    )


@requires_hopper_build
def test_compute_step_metrics_default_kernel_is_within_limits(kernels, default_model):
    assert (
        pf.freeze(default_model).packed.matrices.dtype == torch.int16
    )  # as DEFAULT_KERNEL assumes
    for metric, value, limit in sass.compute_step_metrics(
        sass.find_step_loop(kernels[sass.DEFAULT_KERNEL].code)
    ):
        assert 0 <= value <= limit, metric


def test_count_hot_spills_ignores_code_outside_loops():
    lines = ["STL [R1], R0", "LDL R0, [R1]", "@P0 BRA 0x10", "LDL R2, [R1]"]
    listing = "".join(f"/*{16 * i:04x}*/ {line} ;\n" for i, line in enumerate(lines))
    assert sass.count_hot_spills("encoder_kernel<32>", sass.parse_listing(listing)) == 1


def test_compute_step_metrics_follows_branches():
    def compute_metrics(*body):
        lines = [
            "MOV R0, RZ",
            "HMMA.16816.F32 R4, R8, R2, RZ",
            *body,
            "@P0 BRA 0x10",
            "@P1 BRA 0x0",
        ]
        listing = "".join(f"/*{16 * i:04x}*/ {line} ;\n" for i, line in enumerate(lines))
        return [
            value
            for _, value, _ in sass.compute_step_metrics(
                sass.find_step_loop(sass.parse_listing(listing))
            )
        ]

    assert compute_metrics("LDS R1, [R2]", "LDG.E R1, [R2]") == [4, 4, 4, 1, 0, 0, 0]
    assert compute_metrics("STL [R1], R2", "BAR.SYNC 0x0", "LD.E R1, [R2]", "LDL R2, [R1]")[4:] == [
        2,
        1,
        1,
    ]
    assert compute_metrics("@!P2 BRA 0x50", "MUFU.LG2 R1, R1", "NOP")[:2] == [3, 5]
    assert compute_metrics("@!P2 BRA 0x50", "NOP", "BRA 0x70", "NOP", "NOP")[:2] == [5, 5]
    assert (
        compute_metrics("NOP", "@P2 BRA 0x20")[0]
        == compute_metrics("CALL.REL 0x900")[0]
        == math.inf
    )


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
@pytest.mark.parametrize(
    ("release", "available", "expected"),
    [
        ("12.8", "70 75 80 86 89 90 100", "[75-real;80-real;86-real;90]"),
        ("11.7", "70 75 80 86", "[75-real;80-real;86]"),
        ("14.0", "80 86 90 100", "[80-real;86-real;90]"),
        ("17.0", "100 120", "[all-major]"),
        ("11.5", "70 75 80 86", "[]"),
    ],
)
def test_cuda_architectures_omits_unsupported(monkeypatch, tmp_path, release, available, expected):
    monkeypatch.delenv("CUDAARCHS", raising=False)
    nvcc, script = tmp_path / "nvcc", ROOT / "csrc/cuda_architectures.cmake"
    nvcc.write_text(f"#!/bin/sh\necho release {release},\nprintf 'sm_%s\\n' {available}\n")
    nvcc.chmod(0o755)
    command = ["cmake", f"-DCMAKE_CUDA_COMPILER={nvcc}", "-P", script]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.split()[-1] == expected


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_build_without_usable_host_compiler_warns_and_omits_cuda(tmp_path):
    pybind11 = pytest.importorskip("pybind11")
    nvcc = tmp_path / "nvcc"
    nvcc.write_text(
        "#!/bin/sh\n"
        "case $1 in --version) echo release 12.0,;; --list-gpu-code) echo sm_90;;\n"
        "*) echo unsupported GNU version >&2; exit 1;; esac\n"
    )
    nvcc.chmod(0o755)
    command = ["cmake", "-S", ROOT / "csrc", "-B", tmp_path, f"-DCMAKE_CUDA_COMPILER={nvcc}"]
    command += [
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
    ]
    command += ["-GNinja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    warning = " ".join(result.stderr.split())
    assert "unsupported GNU version" in warning and "Set CUDAHOSTCXX" in warning
    compile_commands = (tmp_path / "compile_commands.json").read_text()
    assert "decode/cpu/decode.cpp" in compile_commands
    assert "launch.cu" not in compile_commands and "PTRNET_CUDA" not in compile_commands


@pytest.mark.skipif(not _C.CUDA_BUILD, reason="built without CUDA")
def test_cuda_build_lists_architectures_and_reports_load_errors():
    assert re.fullmatch(r"CUDA \d+\.\d+ for( sm_\d+)+", _C.CUDA_BUILD)
    if not torch.cuda.is_available():
        assert "failed" in _C.cuda_get_unavailable_reason()


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "triton")])
def gpu_backend(request):
    if request.param not in pf.available_backends():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.gpu)])
def cuda_properties(request):
    """Return the device's properties, if the CUDA kernels can run on it."""
    if request.param not in pf.available_backends():
        pytest.skip("needs a GPU")
    return torch.cuda.get_device_properties()


def test_pointer_step_uses_current_stream_of_input_device(gpu_backend):
    inputs = make_pointer_inputs(64, 100, 128)
    for index in range(torch.cuda.device_count()):
        keys, *others = (tensor.cuda(index) for tensor in inputs)
        delayed_keys = torch.zeros_like(keys)
        torch.cuda.synchronize(index)
        with torch.cuda.stream(torch.cuda.Stream(index)):
            torch.cuda._sleep(100_000_000)  # a kernel on any other stream would see the zeros
            delayed_keys.copy_(keys)
            with torch.cuda.device(0):
                chosen = pf.pointer_step(delayed_keys, *others, backend=gpu_backend)
            assert_best_logit(chosen.cpu(), *inputs)


def test_pointer_step_allocates_only_its_output(gpu_backend):
    inputs = [tensor.cuda() for tensor in make_pointer_inputs(64, 100, 128)]
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    pf.pointer_step(*inputs, backend=gpu_backend)
    assert torch.cuda.max_memory_allocated() - before <= 1024


def test_greedy_decode_uses_current_stream_of_input_device(gpu_backend, model_name):
    batch = torch.rand(5, 40, 2)
    for index in range(torch.cuda.device_count()):
        points = batch.cuda(index)
        expected, delayed_points = (
            pf.greedy_decode(points, model_name, backend=gpu_backend),
            points * 0,
        )
        torch.cuda.synchronize(index)
        with torch.cuda.stream(torch.cuda.Stream(index)):
            torch.cuda._sleep(100_000_000)
            delayed_points.copy_(points)
            with torch.cuda.device(0):
                tours = pf.greedy_decode(
                    delayed_points, model_name, backend=gpu_backend, check=False
                )
            assert torch.equal(tours, expected)


def test_greedy_decode_padded_batch_is_graph_capturable(gpu_backend, model_name):
    batch, graph = torch.rand(4, 20, 2, device="cuda"), torch.cuda.CUDAGraph()
    options = {"lengths": torch.tensor([20, 0, 7, 13], device="cuda"), "backend": gpu_backend}
    pf.greedy_decode(batch, model_name, **options)
    with torch.cuda.graph(graph):  # raises on any synchronisation
        tours = pf.greedy_decode(batch, model_name, check=False, **options)
    batch.uniform_()
    options["lengths"].copy_(torch.tensor([3, 20, 20, 1]))
    graph.replay()
    assert torch.equal(tours, pf.greedy_decode(batch, model_name, **options))


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_greedy_decode_works_after_failed_capture(cuda_properties):
    batch = torch.rand(4, 20, 2, device="cuda")
    expected = pf.greedy_decode(batch, backend="cuda")
    with pytest.raises(RuntimeError, match="check=False"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        pf.greedy_decode(batch, backend="cuda")
    assert torch.equal(pf.greedy_decode(batch, backend="cuda"), expected)


def test_greedy_decode_gpu_module_does_not_synchronize(gpu_backend, model_name):
    model, batch = pf.load_model(model_name).cuda(), torch.rand(3, 30, 2, device="cuda")
    expected = pf.greedy_decode(batch, model, backend=gpu_backend)
    torch.cuda.set_sync_debug_mode("error")
    try:
        tours = pf.greedy_decode(batch, model, backend=gpu_backend, check=False)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(tours, expected)
    assert_agrees(model, batch, tours)


@pytest.mark.parametrize("check", [True, False])
def test_greedy_decode_compiles_with_reduce_overhead(cuda_properties, check):
    def decode(batch):
        return pf.greedy_decode(batch * 2, check=check) + 1

    torch.compiler.reset()
    compiled = torch.compile(decode, mode="reduce-overhead")
    for batch in torch.rand(4, 3, 20, 2, device="cuda"):  # a warm-up, a capture, and replays
        expected = decode(batch)
        assert torch.equal(compiled(batch), expected)


def test_greedy_decode_keeps_deleted_snapshot_alive_on_other_stream(gpu_backend, model_name):
    snapshot, batch = pf.freeze(pf.load_model(model_name)), torch.rand(3, 30, 2, device="cuda")
    expected = pf.greedy_decode(batch, snapshot, backend=gpu_backend)
    sizes = [part.nbytes for part in snapshot.packed[:2]]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        tours = pf.greedy_decode(batch, snapshot, backend=gpu_backend, check=False)
    del snapshot
    _ = [torch.zeros(size, dtype=torch.uint8, device="cuda") for size in sizes * 20]
    torch.cuda.synchronize()
    assert torch.equal(tours, expected)


def test_best_decode_captured_graph_matches_cpu(gpu_backend, model_name):
    batch, graph = torch.rand(8, 30, 2, device="cuda"), torch.cuda.CUDAGraph()
    options = {"starts": 2, "samples": 2}
    pf.best_decode(batch, model_name, backend=gpu_backend, **options)
    with torch.cuda.graph(graph):
        tours = pf.best_decode(batch, model_name, backend=gpu_backend, check=False, **options)
    batch.uniform_()
    graph.replay()
    assert torch.equal(tours.cpu(), pf.best_decode(batch.cpu(), model_name, **options))


def test_greedy_decode_four_row_lstm_tiles_match_reference(cuda_properties, classic_model):
    batch = torch.rand(4 * cuda_properties.multi_processor_count - 1, 100, 2, device="cuda")
    tours = pf.greedy_decode(batch, "classic", backend="cuda")
    assert_agrees(classic_model, batch[-64:], tours[-64:])
    assert torch.equal(tours[:9], pf.greedy_decode(batch[:9], "classic", backend="cuda"))


@pytest.mark.parametrize("model", ["attention", "default"])
def test_greedy_decode_100_000_cities_matches_cpu_length(cuda_properties, model):
    points = torch.rand(1, 100_000, 2)
    tours = pf.greedy_decode(points.cuda(), model, backend="cuda").cpu()
    assert_permutations(tours)
    expected = pf.tour_length(points, pf.greedy_decode(points, model)).item()
    assert pf.tour_length(points, tours).item() == pytest.approx(expected, rel=0.01)


def test_greedy_decode_every_plan_on_a_gpu_is_batch_invariant(cuda_properties):
    """Small enough to run under compute-sanitizer."""
    multiprocessor_count = cuda_properties.multi_processor_count
    wide = make_scaled_random_model(200), make_attention_model(300, 64), make_sectors_model(40, 64)
    for model in (
        *map(pf.load_model, ("classic", "attention", "default")),
        make_sectors_model(),
        *wide,
    ):
        snapshot = pf.freeze(model)
        for count, cities in (
            (2, 33 if model in wide else 150),
            (multiprocessor_count + 1, 3),
            (4 * multiprocessor_count - 1, 10),
            (17 * multiprocessor_count, 4),
        ):
            batch = torch.rand(count, cities, 2, device="cuda")
            tours = pf.greedy_decode(batch, snapshot, backend="cuda")
            assert_agrees(model, batch, tours)
            assert torch.equal(tours[-1], pf.greedy_decode(batch[-1], snapshot, backend="cuda"))
        assert_permutations(pf.best_decode(batch[:2], snapshot, starts=2, backend="cuda"))
    for name, cities in ("default", 1100), ("classic", 450):  # arrays exceed shared memory
        points = torch.rand(1, cities, 2, device="cuda")
        assert_permutations(pf.greedy_decode(points, name, backend="cuda"))
    inputs = make_pointer_inputs(3, 70, 50)
    assert_best_logit(pf.pointer_step(*(t.cuda() for t in inputs), backend="cuda").cpu(), *inputs)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("recipe", ["tsp20", "warm-start", "fine-tune"])
def test_train_runs_on_gpu(tmp_path, recipe):
    config = pf.TrainConfig.recipe(recipe, epochs=1, steps_per_epoch=3)
    model = pf.train(tmp_path, config, device="cuda", progress_bar=False)
    assert model.provenance["hardware"] == torch.cuda.get_device_name()
