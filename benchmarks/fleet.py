"""Plan quality against time: `solve_vrp`, PyVRP, VROOM and OR-Tools, on one thread each.

Run it on an idle machine. `docs/fleets.md` explains the tables.
"""

import argparse
import importlib.util
import json
import math
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import fleet_cases
import fleet_solvers
import numpy as np
from arguments import parse_duration, parse_output_path
from fleet_cases import Case
from timing import get_processor_name

import ptrnet_fast as pf

OURS = "solve_vrp"
SOLVERS: dict[str, fleet_solvers.Solver] = {
    OURS: fleet_solvers.run_solve_vrp,
    "PyVRP": fleet_solvers.run_pyvrp,
    "VROOM": fleet_solvers.run_vroom,
    "PyVRP-defaults": partial(fleet_solvers.run_pyvrp, is_tuned=False),
    "OR-Tools": fleet_solvers.run_ortools,
}
PEERS = {"PyVRP": "pyvrp", "VROOM": "vroom", "PyVRP-defaults": "pyvrp", "OR-Tools": "ortools"}
"""The package that each peer needs."""

FAMILIES = {
    "x": "X, up to 250 stops",
    "x-large": "X, over 250 stops",
    "belgium": "Belgium, over 1,000 stops",
    "towns": "One-way towns",
    "solomon": "Solomon",
    "homberger": "Gehring and Homberger",
    "towns-windows": "One-way towns, windows",
    "li-lim": "Pickup and delivery, 100 stops",
    "li-lim-large": "Pickup and delivery, 200 to 1,000 stops",
    "multi-depot": "Several depots",
    "mixed": "Mixed fleets",
    "site-dependent": "Site-dependent",
}
DEFAULT_FAMILIES = [family for family in FAMILIES if family != "belgium"]  # too slow for the peers


@dataclass(frozen=True)
class Run:
    family: str
    case: str
    solver: str
    budget: float
    seconds: float
    cost: float | None  # None without a feasible plan for every stop
    best_known: float | None


@dataclass(frozen=True)
class Point:
    """The runs of one solver at one budget."""

    budget: float
    seconds: float
    gap: float  # mean per cent over the best known, of the runs with a plan
    error: float  # the standard error of that mean, from the variance between seeds
    failure_count: int
    run_count: int

    def __str__(self) -> str:
        if self.failure_count == self.run_count:
            return "no plan"
        error = f" ± {self.error:.2f}" if self.error > 0 else ""
        failures = f", no plan in {self.failure_count} of {self.run_count}"
        return f"{self.gap:.2f}{error}{failures if self.failure_count else ''}"


def classify_case(case: Case) -> str:
    """Return the family of a VRPLIB file."""
    stop_count = len(case.demands) - case.depot_count
    if case.shipments:
        return "li-lim" if stop_count < 150 else "li-lim-large"
    if case.skills:
        return "site-dependent"
    if case.depot_count > 1:
        return "multi-depot"
    if len(set(case.vehicles)) > 1:
        return "mixed"
    if case.windows is None:
        return "x" if stop_count <= 250 else "x-large" if stop_count <= 1000 else "belgium"
    return "solomon" if stop_count <= 100 else "homberger"


def load_cases(args: argparse.Namespace) -> list[tuple[str, Case]]:
    """Return the selected cases, each with its family."""

    def is_selected(name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in args.names)

    cases = []
    for path in sorted(args.instances.glob("*.vrp")) if args.instances and args.families else []:
        if is_selected(path.stem):
            case = fleet_cases.read_case(path)
            cases.append((classify_case(case), case))
    for family in sorted({"towns", "towns-windows"}.intersection(args.families)):
        for size in fleet_cases.TOWN_SIZES:
            if is_selected(f"town-{size[0]}"):
                cases.append(
                    (family, fleet_cases.make_town(*size, family != "towns", args.town_seed))
                )
    return [(family, case) for family, case in cases if family in args.families]


def run_case(args: argparse.Namespace, family: str, case: Case) -> list[Run]:
    """Run every solver on one case, in turn."""
    schedule = [(OURS, args.short_budgets, seed) for seed in range(args.seeds)]
    schedule.append((OURS, args.long_budgets, 0))
    for name in args.peers:
        seed_count = args.pyvrp_seeds if PEERS[name] == "pyvrp" else 1
        schedule += [(name, args.budgets, seed) for seed in range(seed_count)]

    runs = []
    for name, budgets, seed in schedule:
        results = SOLVERS[name](case, budgets, seed)
        for budget, (seconds, routes) in zip(budgets, results, strict=False):
            cost = case.compute_cost(routes)
            finite_cost = cost if cost < math.inf else None
            runs.append(Run(family, case.name, name, budget, seconds, finite_cost, case.best_known))
    return runs


def compute_curves(runs: list[Run]) -> dict[str, list[Point]]:
    """Return each solver's points on one family. The best cost found replaces a missing optimum."""
    best_costs = {
        case: known or min((run.cost for run in runs if run.case == case and run.cost), default=1)
        for case, known in {run.case: run.best_known for run in runs}.items()
    }
    curves: dict[str, list[Point]] = {}
    for solver, budget in sorted({(run.solver, run.budget) for run in runs}):
        selected = [run for run in runs if (run.solver, run.budget) == (solver, budget)]
        if {run.case for run in selected} != set(best_costs):
            continue
        gaps = [
            100 * (np.divide(costs, best_cost) - 1)
            for case, best_cost in best_costs.items()
            if (costs := [run.cost for run in selected if run.case == case and run.cost])
        ]
        variance = sum(np.var(each, ddof=1) / len(each) for each in gaps if len(each) > 1)
        point = Point(
            budget=budget,
            seconds=np.mean([run.seconds for run in selected]),
            gap=np.mean([np.mean(each) for each in gaps]) if gaps else math.inf,
            error=variance**0.5 / max(len(gaps), 1),
            failure_count=sum(run.cost is None for run in selected),
            run_count=len(selected),
        )
        curves.setdefault(solver, []).append(point)
    return curves


def format_speedup(curve: list[Point], peer: Point) -> str:
    """Return how many times sooner `curve` reaches the gap of `peer`, interpolated in log time.

    If `peer` lacks a plan in some run, the first point with a plan in every run matches it.
    """
    curve = [point for point in curve if not point.failure_count]
    matches = (i for i, point in enumerate(curve) if peer.failure_count or point.gap <= peer.gap)
    index = next(matches, None)
    if index is None:
        return "not reached"
    if index == 0:
        return f"over {peer.seconds / curve[0].seconds:,.0f}x"
    before, after = curve[index - 1 : index + 1]
    fraction = (before.gap - peer.gap) / (before.gap - after.gap)
    seconds = before.seconds * (after.seconds / before.seconds) ** fraction
    return f"{peer.seconds / seconds:,.0f}x"


def print_table(family: str, runs: list[Run]) -> None:
    print(f"\n{FAMILIES[family]}: {', '.join(dict.fromkeys(run.case for run in runs))}")
    format_row = "  {:<14} {:>10} {:>12}  {}".format
    print(format_row("", "mean ms", "our speedup", "gap %"))
    curves = compute_curves(runs)
    for solver, curve in curves.items():
        for point in curve:
            speedup = "" if solver == OURS else format_speedup(curves.get(OURS, []), point)
            print(format_row(solver, f"{1000 * point.seconds:,.1f}", speedup, point), flush=True)


def plot_curves(families: dict[str, list[Run]], title: str, path: Path) -> None:
    """Plot gap against time. A point is drawn only if all of its runs found a plan."""
    from matplotlib.figure import Figure

    column_count = min(len(families), 3)
    row_count = math.ceil(len(families) / column_count)
    figure = Figure(figsize=(4 * column_count, 2.8 * row_count + 0.6), layout="constrained")
    figure.suptitle(title, fontsize=10)
    lines = {}
    for index, (family, runs) in enumerate(families.items(), 1):
        axes = figure.add_subplot(row_count, column_count, index)
        for solver, curve in compute_curves(runs).items():
            points = [(point.seconds, point.gap) for point in curve if not point.failure_count]
            (lines[solver],) = axes.plot(
                *np.reshape(points, (-1, 2)).T,
                "o-",
                color=f"C{list(SOLVERS).index(solver)}",
                linewidth=2.5 if solver == OURS else 1.2,
                markersize=3,
            )
        axes.set(title=FAMILIES[family], xlabel="seconds", ylabel="gap %", xscale="log")
        axes.set_yscale("symlog", linthresh=1, linscale=0.5)
        axes.set(yticks=[0, 1, 2, 5, 10, 20, 50], ylim=(-0.1, 50))
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=len(lines))
    figure.savefig(path, dpi=90)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    durations = {"type": parse_duration, "metavar": "SECONDS"}
    short_budgets = [0.2 / 2**power for power in range(7, -1, -1)]
    add("--instances", type=Path, metavar="DIRECTORY", help="of .vrp files, each with its .sol")
    add("--families", nargs="*", choices=list(FAMILIES), default=DEFAULT_FAMILIES, help="to run")
    add("--names", nargs="+", default=["*"], metavar="GLOB", help="of the instances to run")
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS), help="to run")
    add("--budgets", **durations, nargs="+", default=[0.1, 0.25, 1, 4], help="of the peers")
    add("--short-budgets", **durations, nargs="*", default=short_budgets, help="ours, per seed")
    add("--long-budgets", **durations, nargs="*", default=[1], help="ours, with one seed")
    add("--seeds", type=int, default=3, help="of our short runs")
    add("--pyvrp-seeds", type=int, default=1, help="of PyVRP's runs")
    add("--town-seed", type=int, default=1, help="of the generated instances")
    add("--load", type=Path, nargs="+", default=[], metavar="FILE", help="saved runs to include")
    add("--json", type=parse_output_path, metavar="FILE", help="save the runs")
    add("--plot", type=parse_output_path, metavar="FILE", help="plot gap against time")
    args = parser.parse_args()
    if args.instances and not any(args.instances.glob("*.vrp")):
        parser.error(f"--instances {args.instances} has no .vrp files")
    args.budgets.sort()
    for name in [name for name in args.peers if not importlib.util.find_spec(PEERS[name])]:
        print(f"skipping {name}: {PEERS[name]} is not installed")
        args.peers.remove(name)
    return args


def main() -> None:
    args = parse_arguments()
    pf.set_num_threads(1)
    title = f"one thread of {get_processor_name()}"
    print(title)
    runs = [Run(**run) for path in args.load for run in json.loads(path.read_text())]
    for family, case in load_cases(args):
        runs += run_case(args, family, case)
        if args.json:
            args.json.write_text(json.dumps(list(map(asdict, runs)), indent=1) + "\n")
    families = {
        family: selected
        for family in FAMILIES
        if (selected := [run for run in runs if run.family == family])
    }
    for family, selected in families.items():
        print_table(family, selected)
    if args.plot and families:
        plot_curves(families, title, args.plot)


if __name__ == "__main__":
    main()
