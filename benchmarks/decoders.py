"""The implementations that `latency.py` compares: our calls, and the network in other runtimes."""

import importlib.util
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from timing import Implementation
from torch import Tensor

import ptrnet_fast as pf

PEERS = ("eager", "ortools", "compile", "onnx", "cuda-graph")
_PACKAGES = {"ortools": ["ortools"], "onnx": ["onnx", "onnxruntime"]}


def get_unavailable_reason(peer: str, device: str) -> str | None:
    if peer == "cuda-graph" and device != "cuda":
        return "it needs --device cuda"
    missing = [name for name in _PACKAGES.get(peer, []) if not importlib.util.find_spec(name)]
    return f"{' and '.join(missing)} not installed" if missing else None


def run_solve_batch(batch: Tensor, **options: object) -> Tensor:
    return pf.solve_batch(batch, **options).tours


def make_public_calls(model: str, device: str, thread_count: int) -> list[Implementation]:
    """Return our calls, with default settings apart from those in their names."""
    calls = {
        "greedy_decode": pf.greedy_decode,
        "best_decode": pf.best_decode,
        "solve_batch effort=0": partial(run_solve_batch, effort=0),
        "solve_batch": run_solve_batch,
    }
    implementations = [
        Implementation(name, partial(call, model=model), device, thread_count)
        for name, call in calls.items()
    ]
    implementations[0].greedy_model = model
    return implementations


def time_first_call(implementation: Implementation, batch: Tensor) -> float:
    """Time the first call of a new process that has only imported torch and the package."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "ptrnet_fast"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_time_single_call, implementation, batch.numpy()).result()


def _time_single_call(implementation: Implementation, points: object) -> float:
    return implementation.time_calls([torch.from_numpy(points)], 0)[0]


def make_peer_variants(
    peer: str, model: str, batch: Tensor, device: str, thread_count: int
) -> list[Implementation]:
    """Return `peer` in each configuration that may be the fastest for this batch shape."""
    runs_on_cpu = device == "cpu" or peer == "onnx"
    thread_counts = sorted({1, thread_count}, reverse=True) if runs_on_cpu else [thread_count]
    if peer == "onnx":
        import onnx_peer

        classic = pf.load_model("classic")
        name = "ONNX Runtime" if model == "classic" else "ONNX Runtime, classic model"
        make_decoder = partial(onnx_peer.make_decoder, classic, *batch.shape[:2])
        return [Implementation(name, make_decoder(n), "cpu", n, "classic") for n in thread_counts]

    torch.backends.cudnn.allow_tf32 = False  # otherwise the reference backend runs in float64
    module = pf.load_model(model).to(device).eval().requires_grad_(False)
    if peer == "cuda-graph":
        replay = capture_cuda_graph(module, batch.cuda())
        return [Implementation("PyTorch in a CUDA graph", replay, device, thread_count, model)]
    if peer == "compile":
        torch.compiler.reset()  # otherwise earlier shapes exhaust the recompilation limit
        module._compute_step = torch.compile(module._compute_step, fullgraph=True, dynamic=False)
    name = {"eager": "eager PyTorch", "compile": "torch.compile"}[peer]
    call = partial(pf.greedy_decode, model=module, backend="reference", check=False)
    return [Implementation(name, call, device, n, model) for n in thread_counts]


def capture_cuda_graph(
    call: Callable[[Tensor], Tensor], static_input: Tensor
) -> Callable[[Tensor], Tensor]:
    """Capture `call`, so that each later call is one graph launch between two copies."""
    graph = torch.cuda.CUDAGraph()
    warm_up_stream = torch.cuda.Stream()
    warm_up_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm_up_stream):
        for _ in range(3):
            call(static_input)
    torch.cuda.current_stream().wait_stream(warm_up_stream)
    with torch.cuda.graph(graph):
        static_output = call(static_input)

    # The graph reads the weights that `call` owns, so the default argument keeps it alive.
    def replay_graph(batch: Tensor, _call: object = call) -> Tensor:
        static_input.copy_(batch)
        graph.replay()
        return static_output.clone()

    return replay_graph
