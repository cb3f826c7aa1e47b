"""Times of the public calls with default settings, on small, large and degenerate input.

Run it on an idle machine. Each line has a median, and a p99 if there are at least 100 samples.
"""

import argparse
import contextlib
import math
import resource
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import timing
import torch
from arguments import parse_duration, parse_positive_int
from numpy.typing import NDArray

import ptrnet_fast as pf

Cases = Iterator[tuple[str, Callable[[], object]]]
RNG = np.random.default_rng(6)

REGIONS = {
    "Berlin": ((52.4, 52.6), (13.2, 13.53)),
    "Oslo": ((59.8, 60), (10.5, 10.9)),
    "Europe": ((36, 70), (-10, 35)),
    "Fiji": ((-20, -15), (177, 183)),
    "Arctic": ((75, 90), (-180, 180)),
    "northern hemisphere": ((0, 90), (-180, 180)),
    "whole globe": ((-90, 90), (-180, 180)),
}
"""The range of latitudes and of longitudes of each region."""


def make_points(*shape: int) -> NDArray[np.float32]:
    return RNG.random((*shape, 2), np.float32)


def make_degenerate_instances(cities: int) -> dict[str, NDArray[np.floating]]:
    side = math.isqrt(cities - 1) + 1
    centres = make_points(30)[RNG.integers(0, 30, cities)]
    return {
        "uniform": RNG.random((cities, 2)),
        "clustered": centres + RNG.normal(0, 0.002, (cities, 2)),
        "collinear": RNG.random((cities, 1)) * (1, 0.3),
        "repeated": RNG.integers(0, side // 2 + 1, (cities, 2)).astype(float),
        "identical": np.ones((cities, 2)),
        "grid": np.indices((side, side), float).reshape(2, -1).T[:cities].copy(),
        "outlier": np.vstack([make_points(cities - 1), (1e6, 1e6)]),
    }


def generate_overhead_cases(max_size: int) -> Cases:
    """Calls on one city, which measure the fixed overhead."""
    array = make_points(1, 1)
    tensor = torch.from_numpy(array)
    tours = torch.zeros(1, 1, dtype=torch.int64)
    inputs = {"tensor": tensor, "array": array, "list": array.tolist()}
    for name, batch in inputs.items():
        yield f"greedy_decode, {name}", partial(pf.greedy_decode, batch)
        yield f"greedy_decode, {name}, no batch", partial(pf.greedy_decode, batch[0])
    yield "greedy_decode, lengths", partial(pf.greedy_decode, tensor, lengths=tours[0] + 1)
    yield "greedy_decode, haversine", partial(pf.greedy_decode, array, metric="haversine")
    yield "sample_decode", partial(pf.sample_decode, tensor)
    yield "best_decode", partial(pf.best_decode, tensor, reflections=1)
    yield "tour_length", partial(pf.tour_length, tensor, tours)
    yield "pointer_step", partial(pf.pointer_step, tensor, tensor[0], tensor[0, 0], tours.bool())
    yield "solve", partial(pf.solve, array[0])


def generate_size_cases(max_size: int) -> Cases:
    """greedy_decode, from few cities to many."""
    for cities in 5, 20, 100, 1000, 10_000, 100_000:
        if cities <= max_size:
            yield f"1 x {cities}", partial(pf.greedy_decode, make_points(cities))
    for count, cities in (max_size, 5), (max_size // 100 + 1, 100):
        batch = make_points(count, cities)
        yield f"{count} x {cities}", partial(pf.greedy_decode, batch)
    yield "the same as a list", partial(pf.greedy_decode, batch.tolist())
    lengths = RNG.integers(1, 101, count)
    yield "the same, 1 to 100 cities", partial(pf.greedy_decode, batch, lengths=lengths)
    yield "its tour_length", partial(pf.tour_length, batch, pf.greedy_decode(batch))


def generate_layout_cases(max_size: int) -> Cases:
    """Degenerate layouts beside the uniform one."""
    for call in pf.greedy_decode, pf.solve:
        for cities in min(100, max_size), max_size:
            for name, layout in make_degenerate_instances(cities).items():
                yield f"{call.__name__}, {cities} {name}", partial(call, layout)


def compare_models(max_size: int, seconds: float) -> None:
    """Time the two bundled attention models in alternate calls, on one thread."""
    print(f"\n{'batch x cities':<22} {'attention ms':>13} {'sectors ms':>13} {'ratio':>7}")
    pf.set_num_threads(1)
    for cities in 20, 100, 1000, 10_000:
        samples_ms = []
        deadline = time.perf_counter() + 4 * seconds
        while not samples_ms or time.perf_counter() < deadline:
            batch = make_points(max(1, max_size // 50 // cities), min(cities, max_size))
            calls = (partial(pf.greedy_decode, batch, name) for name in ("attention", "sectors"))
            samples_ms.append([1000 * timeit.timeit(call, number=1) for call in calls])
        attention, sectors = np.median(samples_ms, 0)
        shape = f"{len(batch)} x {batch.shape[1]}"
        print(f"  {shape:<20} {attention:>13.4g} {sectors:>13.4g} {sectors / attention:>7.2f}")
    pf.set_num_threads(None)


def compare_regions(max_size: int) -> None:
    """Print the gaps on latitudes and longitudes, with and without metric="haversine"."""
    print(f"\n{'mean gap, %':<24} {'raw degrees':>12} {'haversine':>12} {'best_decode':>12}")
    shape = max_size // 500 + 1, min(100, max_size)
    for name, (latitudes, longitudes) in REGIONS.items():
        rng = np.random.default_rng(0)
        latitude = np.degrees(np.arcsin(rng.uniform(*np.sin(np.radians(latitudes)), shape)))
        longitude = (rng.uniform(*longitudes, shape) + 180) % 360 - 180
        batch = np.stack([latitude, longitude], 2)
        reference = [solution.length for solution in pf.solve(batch, metric="haversine")]
        tours = [
            pf.greedy_decode(batch),
            pf.greedy_decode(batch, metric="haversine"),
            pf.best_decode(batch, metric="haversine"),
        ]
        lengths = np.array([pf.tour_length(batch, each, metric="haversine") for each in tours])
        gaps = 100 * (lengths / reference - 1).mean(1)
        print(f"  {name:<22}", *(f"{gap:>12.1f}" for gap in gaps))


def generate_best_of_cases(max_size: int) -> Cases:
    """Each name ends with the mean gap to `solve`'s tours."""
    batch = make_points(max_size // 200 + 1, 100)
    best = np.array([solution.length for solution in pf.solve(batch)])
    calls = {
        "greedy_decode": pf.greedy_decode,
        "best of 8 reflections": pf.best_decode,
        "best of 8 starts": partial(pf.best_decode, reflections=1, starts=8),
        "best of 8 samples": partial(pf.best_decode, reflections=1, samples=8),
        "best of 8 x 2 x 4": partial(pf.best_decode, starts=2, samples=4),
    }
    for name, call in calls.items():
        gap = 100 * (pf.tour_length(batch, call(batch)) / best - 1).mean()
        yield f"{name} ({gap:.2f}%)", partial(call, batch[0])


def generate_file_cases(max_size: int) -> Cases:
    """read_instance."""
    cities = make_points(max_size)
    rows = np.arange(1, max_size + 1)
    np.save("cities.npy", cities)
    np.savetxt("cities.csv", cities, "%.7f", ",", header="x,y", comments="")
    header = f"DIMENSION: {max_size}\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION"
    np.savetxt("cities.tsp", np.c_[rows, cities], "%d %.7f %.7f", header=header, comments="")
    for name in "cities.npy", "cities.csv", "cities.tsp":
        yield f"read_instance, {max_size} {name}", partial(pf.read_instance, name)


PARTS = {
    "overhead": generate_overhead_cases,
    "sizes": generate_size_cases,
    "shapes": generate_layout_cases,
    "several_tours": generate_best_of_cases,
    "files": generate_file_cases,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parts = [*PARTS, "models", "regions"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="to run")
    parser.add_argument(
        "--max-size",
        type=parse_positive_int,
        default=100_000,
        help="the maximum number of cities or instances",
    )
    parser.add_argument(
        "--seconds", type=parse_duration, default=0.5, help="timing budget per line"
    )
    args = parser.parse_args()
    pf.greedy_decode(make_points(100))
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for part in args.parts:
            if part == "models":
                compare_models(args.max_size, args.seconds)
                continue
            if part == "regions":
                compare_regions(args.max_size)
                continue
            print(f"\n{PARTS[part].__doc__:<60} {'ms':>10} {'p99':>10}")
            for name, call in PARTS[part](args.max_size):
                implementation = timing.Implementation(
                    name, lambda _, f=call: f(), "cpu", torch.get_num_threads()
                )
                implementation.seconds = implementation.time_calls([torch.empty(0)], args.seconds)
                p99 = (
                    f"{1000 * implementation.p99:.4g}"
                    if len(implementation.seconds) >= 100
                    else "-"
                )
                print(f"  {name:<58} {1000 * implementation.median:>10.4g} {p99:>10}", flush=True)
    print(f"\npeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    main()
