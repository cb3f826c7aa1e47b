"""Run time of `solve` for each metric and matrix type, and its scaling to two threads.

Run it on an idle machine. `docs/solving.md` explains the tables.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from arguments import parse_duration, parse_positive_int
from shapes import compute_distances

import ptrnet_fast as pf

SolveArguments = dict[str, Any]

SHORT_LIMIT = 0.01
TIME_FRACTIONS = (0.45, 0.55, 0.65, 0.8)


def generate_point_inputs(city_count: int) -> Iterator[tuple[str, SolveArguments]]:
    points = np.random.default_rng(city_count).random((city_count, 3))
    planar_points = points[:, :2].copy()
    yield "euclidean", {"points": planar_points}
    for metric in "manhattan", "chebyshev":
        yield metric, {"points": planar_points, "metric": metric}
    for metric in "euclidean", "manhattan", "chebyshev":
        yield f"{metric}, 3-D", {"points": points, "metric": metric}
    for metric in "man_2d", "max_2d":
        yield metric, {"points": 1e6 * planar_points, "metric": metric}
    yield "euc_3d", {"points": 1e6 * points, "metric": "euc_3d"}
    yield "xray1", {"points": 360 * points, "metric": "xray1"}


def generate_matrix_inputs(city_count: int) -> Iterator[tuple[str, SolveArguments]]:
    rng = np.random.default_rng(city_count)
    distances = compute_distances(rng.random((city_count, 2)))
    noise = rng.random((city_count, city_count))
    asymmetric = distances * (1 + 0.3 * noise)
    is_missing = rng.random((city_count, city_count)) < 0.2
    yield "symmetric", {"distances": distances}
    yield "noisy, asymmetric", {"distances": asymmetric}
    yield "random, asymmetric", {"distances": noise}
    yield (
        "missing arcs",
        {"distances": np.where(np.triu(is_missing) | np.triu(is_missing).T, np.inf, distances)},
    )
    yield "asymmetric, missing arcs", {"distances": np.where(is_missing, np.inf, asymmetric)}


def measure_median_seconds(arguments: SolveArguments, budget: float) -> float:
    """Return the median time of the calls that fit in `budget` seconds, at least one."""
    seconds: list[float] = []
    while sum(seconds) < budget:
        start = time.perf_counter()
        pf.solve(**arguments)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def print_timing_table(
    inputs: Iterator[tuple[str, SolveArguments]], city_count: int, budget: float
) -> None:
    settings: dict[str, SolveArguments] = {"default": {}, "effort=0": {"effort": 0}}
    if city_count >= 1000:
        settings["10 ms limit"] = {"time_limit": SHORT_LIMIT}
    print(f"\n{f'N = {city_count:,}: ms and ratio':<28}", *(f"{name:>16}" for name in settings))
    baseline_times = None
    for name, arguments in inputs:
        times = np.array(
            [measure_median_seconds(arguments | setting, budget) for setting in settings.values()]
        )
        baseline_times = times if baseline_times is None else baseline_times
        cells = (
            f"{1000 * t:10.3f} {t / p:4.1f}x" for t, p in zip(times, baseline_times, strict=True)
        )
        print(f"{name:<28}", *cells, flush=True)


def print_thread_scaling(city_count: int, seconds: float, instance_count: int) -> None:
    """Print the interpolated fraction of one thread's time in which two reach its mean length."""

    def time_solve(threads: int, points: Any, **limits: float) -> tuple[Any, float]:
        pf.set_num_threads(threads)
        start = time.perf_counter()
        return pf.solve(points, **limits), time.perf_counter() - start

    serial_length = 0.0
    parallel_lengths = np.zeros(len(TIME_FRACTIONS))
    batch_seconds = np.zeros(2)
    for points in np.random.default_rng(city_count).random((instance_count, city_count, 2)):
        serial_length += time_solve(1, points, time_limit=seconds)[0].length
        parallel_lengths += [
            time_solve(2, points, time_limit=s * seconds)[0].length for s in TIME_FRACTIONS
        ]
        batch_seconds += [time_solve(threads, [points] * 2, effort=0.05)[1] for threads in (1, 2)]
    excess = 100 * (parallel_lengths / serial_length - 1)
    fraction = np.interp(0, np.maximum.accumulate(-excess), TIME_FRACTIONS, right=np.inf)
    print(f"\nN = {city_count:,}, one thread for {seconds:g} s")
    print(f"two threads match it in {fraction:.2f} of the time")
    print(f"at fractions {TIME_FRACTIONS} they are longer by {np.round(excess, 3)} per cent")
    print(
        f"two separate instances take {batch_seconds[1] / batch_seconds[0]:.2f} of the time",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add(
        "--points",
        type=parse_positive_int,
        nargs="*",
        default=[20, 100, 1000, 30_000],
        help="sizes",
    )
    add(
        "--matrices",
        type=parse_positive_int,
        nargs="*",
        default=[20, 100, 1000, 4000],
        help="sizes",
    )
    add("--seconds", type=parse_duration, default=0.1, help="measuring time per table cell")
    add("--thread-cities", type=parse_positive_int, default=10_000)
    add(
        "--thread-limits",
        type=parse_duration,
        nargs="*",
        default=[0.25, 1.0],
        help="one-thread time limits in seconds",
    )
    add("--draws", type=parse_positive_int, default=8, help="instances for each limit")
    args = parser.parse_args()

    pf.set_num_threads(1)
    for inputs, sizes in (
        (generate_point_inputs, args.points),
        (generate_matrix_inputs, args.matrices),
    ):
        for city_count in sizes:
            print_timing_table(inputs(city_count), city_count, args.seconds)
    for limit in args.thread_limits:
        print_thread_scaling(args.thread_cities, limit, args.draws)


if __name__ == "__main__":
    main()
