"""`solve_vrp` in three scenarios: a shop's day against VROOM, a robot control loop, and size.

Run it on an idle machine. `docs/fleets.md` explains the figures.
"""

import argparse
import multiprocessing
import statistics
import time
from pathlib import Path
from typing import Any

import fleet_cases
import fleet_solvers
import numpy as np
from arguments import parse_duration, parse_positive_int

import ptrnet_fast as pf

ROBOT_COUNT = 8
SHIPMENT_COUNTS = 40, 45, 50, 55, 60  # at the first plan and at each re-plan
SECONDS_BETWEEN_PLANS = 20
SIZE_KINDS = "capacity", "windows", "shipments", "everything"


def time_solve(**arguments: Any) -> tuple[float, pf.Plan]:
    start = time.perf_counter()
    plan = pf.solve_vrp(**arguments)
    return time.perf_counter() - start, plan


def run_shop(args: argparse.Namespace) -> None:
    """Give `solve_vrp` a fiftieth of the time of VROOM's best level."""
    print("\nA shop's orders: cost and time")
    for seed in range(args.instances):
        case = fleet_cases.make_shop(args.orders, seed)
        runs = []
        for level in args.vroom_levels:
            seconds, routes = fleet_solvers.run_vroom_level(case, level)
            runs.append((case.compute_cost(routes), seconds))
            print(f"  {case.name}, VROOM level {level}: {runs[-1][0]:,.0f} in {seconds:.2f} s")
        best_cost, best_seconds = min(runs)
        for divisor in 50, 500:
            results = [
                next(fleet_solvers.run_solve_vrp(case, [best_seconds / divisor], search_seed))
                for search_seed in range(3)
            ]
            ratios = [case.compute_cost(routes) / best_cost for _, routes in results]
            milliseconds = 1000 * max(seconds for seconds, _ in results)
            formatted = ", ".join(f"{100 * (ratio - 1):+.2f}%" for ratio in ratios)
            print(f"  {case.name}, solve_vrp in 1/{divisor} ({milliseconds:.0f} ms): {formatted}")


def make_warehouse(shipment_count: int, seed: int) -> dict[str, Any]:
    """Return robots on a floor of 60 m by 40 m. A larger count only appends shipments."""
    points = np.random.default_rng(seed).random((ROBOT_COUNT + 2 * shipment_count, 2)) * [60, 40]
    return {
        "points": points,
        "metric": "manhattan",
        "speed": 1.5,
        "service_times": 5,
        "vehicles": [
            pf.Vehicle(start, end=None, capacity=3, max_distance=300)
            for start in range(ROBOT_COUNT)
        ],
        "shipments": [(node, node + 1, 1) for node in range(ROBOT_COUNT, len(points), 2)],
    }


def run_robots(args: argparse.Namespace) -> None:
    """Compare each re-plan of a control loop with a long search from the same state."""
    times = []
    gaps = []
    for seed in range(args.instances):
        plan = pf.solve_vrp(**make_warehouse(SHIPMENT_COUNTS[0], seed))
        for step, count in enumerate(SHIPMENT_COUNTS[1:], 1):
            arguments = make_warehouse(count, seed)
            arguments |= {"initial": plan, "now": step * SECONDS_BETWEEN_PLANS}
            reference = pf.solve_vrp(**arguments, time_limit=args.reference_time)
            for search_seed in range(5):
                seconds, plan = time_solve(
                    **arguments, time_limit=args.replan_time, seed=search_seed
                )
                is_complete = len(plan.unserved) <= len(reference.unserved)
                times.append(1000 * seconds)
                gaps.append(100 * (plan.cost / reference.cost - 1) if is_complete else np.inf)
    print(f"\n{ROBOT_COUNT} robots, {len(times)} re-plans with up to {count} shipments")
    print(f"  ms a call: median {statistics.median(times):.2f}, maximum {max(times):.2f}")
    print(
        f"  gap to {args.reference_time:g} s: mean {np.mean(gaps):.2f}%, maximum {max(gaps):.2f}%"
    )


def make_large_instance(stop_count: int, kind: str) -> dict[str, Any]:
    """Return uniform coordinates with about 20 stops a route."""
    rng = np.random.default_rng(0)
    depot_count = 4 if kind == "everything" else 1
    size = stop_count + 1  # further depots replace stops, since the limit is on the nodes
    arguments = {
        "points": rng.random((size, 2)) * 100,
        "demands": rng.integers(1, 20, size),
        "capacity": 200,
    }
    if kind == "capacity":
        return arguments
    windows = rng.uniform(0, 500, (size, 1)) + np.array([0, 200])
    windows[:depot_count] = 0, 1000
    arguments |= {"time_windows": windows, "service_times": 10}
    if kind == "windows":
        return arguments
    first_pickup = depot_count + (stop_count // 2 if kind == "everything" else 0)
    pickups = np.arange(first_pickup, size - 1, 2)
    windows[pickups + 1] = windows[pickups] + 100
    amounts = arguments.pop("demands")[pickups]
    if kind == "shipments":
        return arguments | {"shipments": np.column_stack([pickups, pickups + 1, amounts])}

    del arguments["capacity"]
    loads = rng.integers(1, 10, (2, size, 2))
    loads[:, first_pickup:] = 0
    later_windows = windows + 250
    later_windows[:depot_count] = windows[:depot_count]
    vehicle_types = [
        pf.Vehicle(
            start=index % depot_count,
            end=(0, None)[index % 2],
            capacity=(100 + 20 * index, 150),
            time_window=(10 * index, 1000),
            max_duration=800,
            max_distance=600,
            fixed_cost=10 * index,
            distance_cost=1 + index / 10,
            skills={"cold"} if index < 4 else (),
            breaks=[(300, 400, 30)],
        )
        for index in range(8)
    ]
    return arguments | {
        "vehicles": vehicle_types * (stop_count // 80 + 1),
        "demands": loads[0],
        "pickups": loads[1],
        "shipments": [(node, node + 1, (5, 5)) for node in pickups.tolist()],
        "time_windows": np.stack([windows, later_windows], axis=1),
        "skills": [{"cold"} if is_cold else None for is_cold in rng.random(size) < 0.1],
        "priorities": rng.integers(0, 3, size),
    }


def measure_size(stop_count: int, kind: str) -> str:
    """Time the default call. The peak memory is that of the whole process."""
    pf.set_num_threads(1)
    seconds, plan = time_solve(**make_large_instance(stop_count, kind))
    status = Path("/proc/self/status").read_text()
    kilobytes = int(status.partition("VmHWM:")[2].split()[0])
    return (
        f"  {stop_count:>7,} stops, {kind}: {1000 * seconds:,.1f} ms, {kilobytes / 1000:.0f} MB, "
        f"cost {plan.cost:,.0f}, {len(plan.unserved)} unserved"
    )


def run_sizes(args: argparse.Namespace) -> None:
    print("\nThe default call on coordinates, each in a new process")
    for stop_count in args.sizes:
        for kind in args.kinds:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(measure_size, (stop_count, kind)), flush=True)


def main() -> None:
    scenarios = {"shop": run_shop, "robots": run_robots, "sizes": run_sizes}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    counts = {"type": parse_positive_int, "metavar": "COUNT"}
    durations = {"type": parse_duration, "metavar": "SECONDS"}
    add("--scenarios", nargs="+", choices=list(scenarios), default=list(scenarios), help="to run")
    add("--instances", **counts, default=3, help="of the shop and of the robots")
    add("--orders", **counts, default=120, help="of the shop")
    add("--vroom-levels", type=int, nargs="+", choices=range(6), default=[0, 3, 5], help="to run")
    add("--replan-time", **durations, default=0.002, help="the time_limit of a re-plan")
    add("--reference-time", **durations, default=1, help="the time_limit of its reference")
    add("--sizes", **counts, nargs="+", default=[100, 2000, 20_000, 100_000], help="in stops")
    add("--kinds", nargs="+", choices=SIZE_KINDS, default=SIZE_KINDS, help="of constraints")
    args = parser.parse_args()
    pf.set_num_threads(1)
    for name in args.scenarios:
        scenarios[name](args)


if __name__ == "__main__":
    main()
