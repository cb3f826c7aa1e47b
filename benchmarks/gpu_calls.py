"""Time the calls and options that latency.py leaves out, by default on the GPU if there is one.

"median" includes waiting for the device. "host" is the time until the call returns.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import timing
import torch
from arguments import parse_duration, parse_output_path, parse_positive_int
from decoders import capture_cuda_graph, run_solve_batch
from torch import Tensor

import ptrnet_fast as pf

Case = tuple[str, Callable[[Tensor], Tensor], Tensor]
"""A name, a call and its input."""

CITY_COUNT = 100


def make_pointer_step_call(keys: Tensor) -> Callable[[Tensor], Tensor]:
    """Return a pointer step for keys of this shape, with half of the cities visited."""
    query = keys[:, 0].clone()
    v = keys[0, 0].clone()
    visited = keys[..., 0] < 0.5
    return lambda keys: pf.pointer_step(keys, query, v, visited)


def solve_matrices(distances: Tensor) -> Tensor:
    return pf.solve_batch(distances=distances).tours


def generate_cases(batch_size: int, max_cities: int, device: str) -> Iterator[Case]:
    generator = torch.Generator().manual_seed(0)

    def make_random(*shape: int) -> Tensor:
        return torch.rand(*shape, generator=generator).to(device)

    public_calls = {"greedy_decode": pf.greedy_decode, "solve_batch": run_solve_batch}
    for count in 1, batch_size:
        points = make_random(count, CITY_COUNT, 2)
        for name, call in public_calls.items():
            yield name, call, points
            unchecked = partial(call, check=False)
            yield f"{name} check=False", unchecked, points
            if device == "cuda":
                yield (
                    f"{name} in a CUDA graph",
                    capture_cuda_graph(unchecked, points.clone()),
                    points,
                )
            yield f"{name} haversine", partial(call, metric="haversine"), points + 50
        yield "best_decode haversine", partial(pf.best_decode, metric="haversine"), points + 50
        yield "sample_decode samples=8", partial(pf.sample_decode, samples=8), points
        for model in "attention", "classic":
            yield f"greedy_decode {model}", partial(pf.greedy_decode, model=model), points
        yield "solve_batch open path", partial(run_solve_batch, start=0, closed=False), points
        yield (
            "solve_batch symmetric matrix",
            solve_matrices,
            (points[:, None] - points[:, :, None]).norm(dim=3),
        )
        yield (
            "solve_batch asymmetric matrix",
            solve_matrices,
            make_random(count, CITY_COUNT, CITY_COUNT),
        )
        keys = make_random(count, CITY_COUNT, 128)
        yield "pointer_step", make_pointer_step_call(keys), keys

    # 128 cities is the largest size that the CUDA kernels decode without a tree search.
    for city_count in sorted({128, 200, 1000, max_cities // 10, max_cities}):
        if 0 < city_count <= max_cities:
            yield "greedy_decode", pf.greedy_decode, make_random(1, city_count, 2)
    for count in 1, batch_size // 8 + 1:
        points = make_random(count, min(1000, max_cities), 2)
        yield "solve_batch", run_solve_batch, points
    yield "greedy_decode", pf.greedy_decode, points
    if device == "cuda" and "triton" in pf.available_backends():  # last, since it compiles
        triton_call = partial(pf.greedy_decode, backend="triton")
        for count in 1, batch_size:
            yield "greedy_decode triton", triton_call, make_random(count, CITY_COUNT, 2)


def time_case(case: Case, device: str, budget_seconds: float) -> dict[str, object]:
    name, call, data = case
    host_seconds = []

    def run_timed_call(batch: Tensor) -> Tensor:
        start = time.perf_counter()
        result = call(batch)
        host_seconds.append(time.perf_counter() - start)
        return result

    call(data)  # warm-up
    implementation = timing.Implementation(name, run_timed_call, device, torch.get_num_threads())
    implementation.seconds = implementation.time_calls([data], budget_seconds)
    return {
        "name": name,
        "device": device,
        "shape": list(data.shape),
        "median_ms": 1000 * implementation.median,
        "host_ms": 1000 * statistics.median(host_seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    device = "cuda" if torch.cuda.is_available() else "cpu"
    add("--device", choices=sorted({"cpu", device}), default=device, help="of the tensors")
    add("--batch", type=parse_positive_int, default=1024, help="the larger batch size")
    add("--max-cities", type=parse_positive_int, default=100_000, help="of the largest instance")
    add("--seconds", type=parse_duration, default=0.1, help="timing budget per row")
    add("--json", type=parse_output_path, metavar="FILE", help="write the rows")
    args = parser.parse_args()

    rows = []
    print(f"{'':32}{'shape':20}{'median ms':>10}{'host ms':>10}")
    for case in generate_cases(args.batch, args.max_cities, args.device):
        row = time_case(case, args.device, args.seconds)
        rows.append(row)
        print("{name:32}{shape!s:20}{median_ms:10.3f}{host_ms:10.3f}".format(**row), flush=True)
        if args.json:
            args.json.write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    main()
