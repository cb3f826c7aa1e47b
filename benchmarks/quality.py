"""Tour quality against time: `solve` beside fast-tsp and OR-Tools, on one thread, from coordinates.

Run it on an idle machine. `docs/solving.md` explains the tables.
"""

import argparse
import importlib.util
import json
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import timing
from arguments import parse_duration, parse_output_path, parse_positive_int
from numpy.typing import NDArray

import ptrnet_fast as pf

Points = NDArray[np.float64]
Solver = Callable[[Points, float], NDArray[np.int64] | list[int] | None]

SOLVE = "solve"
FIFTH = "solve, a fifth of the time"
FROM_NETWORK = "solve from the network"
NETWORK = "greedy_decode"
FAST_TSP = "fast-tsp"
ORTOOLS_ARC = "OR-Tools, cheapest arc"
ORTOOLS_CHRISTOFIDES = "OR-Tools, Christofides"
ORTOOLS = (ORTOOLS_ARC, ORTOOLS_CHRISTOFIDES)

MAX_INSTANCES = 500
REFERENCE_SECONDS_PER_CITY = 0.4e-3

# The range of budgets, in ms, in which a solver runs. Solvers not listed run at all budgets.
BUDGET_RANGES = {FIFTH: (2, inf), FAST_TSP: (1, inf), FROM_NETWORK: (0, 10)}
BUDGET_RANGES |= dict.fromkeys(ORTOOLS, (10, inf))

TSPLIB_SECONDS = 0.2
LARGE_TSPLIB_SECONDS = 1.5
LARGE_TSPLIB_CITIES = 1100


@dataclass(frozen=True)
class Row:
    cities: int
    budget_ms: float
    name: str
    instances: int
    mean_ms: float
    overruns: int  # calls that took over 10% and over 0.1 ms more than they were given
    gap: float | None  # mean per cent over the run's shortest tour; None if some call found no tour
    gap_error: float | None  # its standard error


def make_solve_runner(initial: str = "auto") -> Solver:
    return lambda points, seconds: pf.solve(points, time_limit=seconds, initial=initial).tour


def run_fast_tsp(points: Points, seconds: float) -> list[int]:
    """Pass fast-tsp its fastest input, a uint16 matrix. Building it counts against `seconds`."""
    import fast_tsp

    start = time.perf_counter()
    scaled = (points - points.min(0)) * (65534 / np.hypot(*np.ptp(points, axis=0)))
    x, y = scaled.T.astype(np.float32, order="C")
    matrix = np.empty((len(x), len(x)), np.uint16)
    rows = max(1, 30_000 // len(x))  # blocks that stay in the cache
    for first in range(0, len(x), rows):
        block = slice(first, first + rows)
        squares = np.square(x[block, None] - x) + np.square(y[block, None] - y)
        np.rint(np.sqrt(squares, out=squares), out=matrix[block], casting="unsafe")
    return fast_tsp.find_tour(matrix, max(seconds - (time.perf_counter() - start), 1e-6))


def run_ortools(points: Points, seconds: float, strategy: Any) -> list[int] | None:
    from ptrnet_fast.evaluation import guided_search

    return guided_search.run_guided_search(points, seconds, strategy).tour


def make_solvers() -> dict[str, Solver]:
    solvers: dict[str, Solver] = {
        SOLVE: make_solve_runner(),
        FIFTH: make_solve_runner(),
        FROM_NETWORK: make_solve_runner("network"),
    }
    solvers[NETWORK] = lambda points, seconds: pf.greedy_decode(points)
    baselines: list[tuple[str, str, Solver]] = [
        (FAST_TSP, "fast_tsp", run_fast_tsp),
        (ORTOOLS_ARC, "ortools", partial(run_ortools, strategy="PATH_CHEAPEST_ARC")),
        (ORTOOLS_CHRISTOFIDES, "ortools", partial(run_ortools, strategy="CHRISTOFIDES")),
    ]
    for name, package, solver in baselines:
        if importlib.util.find_spec(package):
            solvers[name] = solver
        else:
            print(f"{name} is skipped: {package} is not installed")
    return solvers


def make_uniform_instances(args: argparse.Namespace, cities: int) -> list[pf.Instance]:
    affordable = round(args.reference_seconds / (REFERENCE_SECONDS_PER_CITY * cities))
    count = min(max(affordable, 2), MAX_INSTANCES)
    points = np.random.default_rng([args.seed, cities]).random((count, cities, 2))
    return [pf.Instance(points=instance) for instance in points]


def should_run(args: argparse.Namespace, name: str, budget: float, index: int) -> bool:
    if name == NETWORK:
        return bool(budget == min(args.budgets))
    min_budget, max_budget = BUDGET_RANGES.get(name, (0, inf))
    return min_budget <= budget <= max_budget and (
        name not in ORTOOLS or index < args.ortools_instances
    )


def compare_solvers(
    args: argparse.Namespace, solvers: dict[str, Solver], instances: list[pf.Instance]
) -> list[Row]:
    """Run every solver on the same instances at each budget, interleaved per instance."""
    cities = len(instances[0])
    limit = REFERENCE_SECONDS_PER_CITY * cities
    best_lengths = np.array(
        [pf.solve(instance, time_limit=limit, seed=1).length for instance in instances]
    )
    for solver in solvers.values():
        solver(instances[-1].points, 0.05)

    runs: dict[tuple[float, str], list[tuple[float, float, float]]] = {}
    for budget in args.budgets:
        count = max(2, round(args.seconds / (budget / 1000)))
        for index, instance in enumerate(instances[:count]):
            for name, solver in solvers.items():
                if not should_run(args, name, budget, index):
                    continue
                time_limit = budget / (5000 if name == FIFTH else 1000)
                start = time.perf_counter()
                tour = solver(instance.points, time_limit)
                seconds = time.perf_counter() - start
                length = np.inf if tour is None else instance.length_of(tour)
                best_lengths[index] = min(best_lengths[index], length)
                runs.setdefault((budget, name), []).append((time_limit, seconds, length))

    rows = []
    for (budget, name), results in runs.items():
        time_limit, seconds, lengths = np.array(results).T
        overruns = int((seconds > time_limit + np.maximum(0.1 * time_limit, 1e-4)).sum())
        gaps = 100 * (lengths / best_lengths[: len(lengths)] - 1)
        gap = (gaps.mean(), gaps.std() / len(gaps) ** 0.5) if gaps.max() < np.inf else (None, None)
        rows.append(Row(cities, budget, name, len(gaps), 1000 * seconds.mean(), overruns, *gap))
    return rows


def print_table(rows: list[Row]) -> None:
    line = "{:>9}  {:<27} {:>9} {:>9} {:>9} {:>17}".format
    print(f"\nN = {rows[0].cities}")
    print(line("budget ms", "", "instances", "mean ms", "overruns", "gap %"))
    for row in rows:
        gap = "no tour" if row.gap is None else f"{row.gap:.4f} ± {row.gap_error:.4f}"
        budget = f"{row.budget_ms:g}" if row.name == SOLVE else ""
        print(line(budget, row.name, row.instances, f"{row.mean_ms:.2f}", row.overruns, gap))


def compute_fixed_length(instance: pf.Instance, solution: pf.Solution) -> float:
    """Return the length of the fixed edges, which TSPLIB's optima exclude."""
    edges = [] if instance.fixed_edges is None else instance.fixed_edges.tolist()
    fixed = set(map(frozenset, edges))
    steps = map(frozenset, zip(solution.tour, np.roll(solution.tour, -1), strict=True))
    return float(solution.legs[[step in fixed for step in steps]].sum())


def measure_tsplib_gaps(directory: Path) -> dict[str, float]:
    """Solve the files in `directory` that `optima.txt` lists, as lines of "name : length"."""
    optima = dict(re.findall(r"(\w+)\s*:\s*(\d+)", (directory / "optima.txt").read_text()))
    gaps = {}
    print(f"\n{directory}: gap % to the published optimum")
    for path in sorted(path for path in directory.glob("*.*tsp") if path.stem in optima):
        try:
            instance = pf.read_instance(path)
        except ValueError as error:
            print(f"  rejected: {error}")
            continue
        seconds = LARGE_TSPLIB_SECONDS if len(instance) > LARGE_TSPLIB_CITIES else TSPLIB_SECONDS
        solution = pf.solve(instance, time_limit=seconds)
        length = solution.length - compute_fixed_length(instance, solution)
        gaps[path.stem] = 100 * (length / int(optima[path.stem]) - 1)
        print(f"  {path.stem:<10} {seconds:g} s  {gaps[path.stem]:.3f}")
    if gaps:
        print(f"  mean {statistics.mean(gaps.values()):.3f}, worst {max(gaps.values()):.3f}")
    return gaps


def plot_gaps(rows: list[Row], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    sizes = sorted({row.cities for row in rows})
    figure = Figure(figsize=(4 * len(sizes), 3.8), layout="constrained")
    figure.suptitle(title, fontsize=10)
    for axes, cities in zip(figure.subplots(1, len(sizes), squeeze=False)[0], sizes, strict=True):
        for name in SOLVE, FAST_TSP, *ORTOOLS, NETWORK:
            solver_rows = [
                r for r in rows if r.cities == cities and r.name == name and r.gap is not None
            ]
            line = np.array(sorted((row.mean_ms, row.gap) for row in solver_rows)).reshape(-1, 2)
            width = 2.5 if name == SOLVE else 1.2
            style, size = ("*", 10) if name == NETWORK else ("o-", 3)
            axes.plot(*line.T, style, label=name, linewidth=width, markersize=size)
        axes.set(title=f"{cities} cities", xlabel="ms taken", ylabel="gap %", xscale="log")
        axes.set_yscale("symlog", linthresh=0.01, linscale=0.5)
        axes.set_xlim(left=0.08)
        axes.set_ylim(-0.001, 100)
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add(
        "--sizes",
        type=parse_positive_int,
        nargs="+",
        default=[100, 200, 1000],
        help="cities per instance",
    )
    budgets = [0.1, 0.2, 0.5, 1, 2, 3, 10, 30, 100, 300]
    add("--budgets", type=parse_duration, nargs="+", default=budgets, help="time limits in ms")
    add(
        "--seconds",
        type=parse_duration,
        default=3.0,
        help="seconds per row, which limits its instance count",
    )
    add(
        "--reference-seconds",
        type=parse_duration,
        default=15.0,
        help="seconds per size for the reference solves",
    )
    add(
        "--ortools-instances", type=parse_positive_int, default=4, help="instances per OR-Tools row"
    )
    add("--seed", type=int, default=3, help="seed of the uniform instances")
    directory_help = "directories of .tsp or .atsp files and optima.txt"
    add("--tsplib", type=Path, nargs="+", default=[], metavar="DIRECTORY", help=directory_help)
    add("--json", type=parse_output_path, metavar="FILE", help="write the rows and the arguments")
    add(
        "--plot",
        type=parse_output_path,
        metavar="FILE",
        help="plot gap against time, such as to a .png",
    )
    args = parser.parse_args()
    for directory in args.tsplib:
        if not (directory / "optima.txt").is_file():
            parser.error(f"{directory} has no optima.txt")

    pf.set_num_threads(1)
    title = f"one thread of {timing.get_processor_name()}"
    print(title)
    solvers = make_solvers()
    rows = []
    for cities in args.sizes:
        rows += (table := compare_solvers(args, solvers, make_uniform_instances(args, cities)))
        print_table(table)
    tsplib = {
        name: gap
        for directory in args.tsplib
        for name, gap in measure_tsplib_gaps(directory).items()
    }

    if args.json:
        results = {"rows": [asdict(row) for row in rows], "tsplib": tsplib}
        record = {"hardware": title, "arguments": vars(args)} | results
        args.json.write_text(json.dumps(record, indent=1, default=str) + "\n")
    if args.plot:
        plot_gaps(rows, title, args.plot)


if __name__ == "__main__":
    main()
