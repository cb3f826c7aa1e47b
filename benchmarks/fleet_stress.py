"""Default `solve_vrp` calls against PyVRP, over crossed layouts, fleets, constraints and sizes.

Both solvers do a fixed amount of work, so the figures are repeatable and need no idle machine.
"""

import argparse
import itertools
import json
import math
from dataclasses import dataclass, replace
from fnmatch import fnmatch

import fleet_solvers
import numpy as np
from arguments import parse_output_path, parse_positive_int
from fleet_cases import Case, Integers
from tqdm import tqdm

import ptrnet_fast as pf

LAYOUTS = "uniform", "clusters", "addresses", "remote-depot", "asymmetric"
FLEETS = "unlimited", "tight", "trucks-and-bikes", "costs", "depots"
CONSTRAINTS = "capacity", "slots", "shipments", "shifts"
SIZES = 10, 60, 200

_SIDE = 10_000  # of the square that holds the stops
_LOAD_UNIT = 100  # puts loads on the scale of distances, which suits PyVRP's penalties


@dataclass(frozen=True)
class Family:
    layout: str
    fleet: str
    constraint: str
    size: int

    def __str__(self) -> str:
        return f"{self.layout}, {self.fleet}, {self.constraint}, {self.size} stops"


def make_distances(rng: np.random.Generator, layout: str, node_count: int) -> Integers:
    points = _SIDE * rng.random((node_count, 2))
    if layout in ("clusters", "addresses"):
        centre_count = max(3, node_count // (10 if layout == "clusters" else 25))
        offsets = rng.normal(0, _SIDE / 100 * (layout == "clusters"), (node_count - 1, 2))
        points[1:] = points[1 + rng.integers(centre_count, size=node_count - 1)] + offsets
    if layout == "remote-depot":
        points[1:] /= 4
        points[0] = _SIDE
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    if layout == "asymmetric":
        distances *= rng.uniform(0.6, 1.6, distances.shape)
    return distances.round().astype(np.int64)


def make_vehicles(family: Family, total_load: int) -> list[pf.Vehicle]:
    """Return a fleet that can carry `total_load`, with about ten stops a route."""
    route_count = max(family.size // 10, 2)
    capacity = max(math.ceil(total_load / route_count), 20 * _LOAD_UNIT)

    def make_vehicle(fraction: float, **fields: int) -> pf.Vehicle:
        return pf.Vehicle(capacity=(int(fraction * capacity),), **fields)

    spare_count = 2 * route_count + 2
    if family.fleet == "tight":  # times and precedence need vehicles that the loads do not
        count = route_count if family.constraint == "capacity" else route_count * 3 // 2 + 1
        return [make_vehicle(1.04)] * count
    if family.fleet == "trucks-and-bikes":
        return [make_vehicle(0.3)] * (4 * route_count) + [make_vehicle(0.2 * route_count + 1)] * 2
    if family.fleet == "costs":
        van = make_vehicle(0.6, fixed_cost=_SIDE // 2, distance_cost=2)
        return [van, make_vehicle(1.5, fixed_cost=2 * _SIDE, distance_cost=3)] * spare_count
    if family.fleet == "depots":
        return [make_vehicle(1, start=i % 3, end=i % 3) for i in range(spare_count)]
    return [make_vehicle(1)] * (2 * spare_count)


def make_case(family: Family, seed: int) -> Case:
    rng = np.random.default_rng([seed, *str(family).encode()])
    depot_count = 3 if family.fleet == "depots" else 1
    node_count = depot_count + family.size
    distances = make_distances(rng, family.layout, node_count)
    demands = _LOAD_UNIT * rng.integers(1, 20, (node_count, 1))
    demands[:depot_count] = 0
    vehicles = make_vehicles(family, int(demands.sum()))
    service_times = np.where(np.arange(node_count) < depot_count, 0, _SIDE // 15)
    windows = np.tile([0, 12 * _SIDE], (node_count, 1))
    case = Case(str(family), distances, demands, tuple(vehicles), service_times)
    if family.constraint == "shifts":
        vehicles = [replace(vehicle, max_duration=9 * _SIDE // 2) for vehicle in vehicles]
        return replace(case, vehicles=tuple(vehicles), windows=windows)
    case = replace(case, is_unlimited=family.fleet == "unlimited")
    if family.constraint == "slots":
        has_slot = (rng.random(node_count) < 0.7) & (np.arange(node_count) >= depot_count)
        windows[has_slot] = (rng.integers(1, 5, (has_slot.sum(), 1)) + np.arange(2)) * 1.5 * _SIDE
        return replace(case, windows=windows)
    if family.constraint == "shipments":
        pickups = range(depot_count, node_count - 1, 2)
        shipments = tuple((node, node + 1, demands.item(node)) for node in pickups)
        return replace(case, demands=0 * demands, shipments=shipments, windows=windows)
    return case


def compute_reference(case: Case, iteration_count: int) -> float:
    """Return the cost of PyVRP's plan; infinity if it is infeasible."""
    from pyvrp.stop import MaxIterations

    _, routes = fleet_solvers.trace_pyvrp(case, MaxIterations(iteration_count), 0)[-1]
    return case.compute_cost(routes)


def measure_gap(case: Case, reference: float) -> float:
    """Return the per cent by which the default call exceeds `reference`; NaN if both fail."""
    plan = pf.solve_vrp(**case.make_arguments())
    return 100 * (case.compute_cost([route.tolist() for route in plan.routes]) / reference - 1)


def sample_families(count: int, sizes: list[int], seed: int) -> list[Family]:
    families = [Family(*row) for row in itertools.product(LAYOUTS, FLEETS, CONSTRAINTS, sizes)]
    return [families[i] for i in np.random.default_rng(seed).permutation(len(families))[:count]]


def print_summary(gaps: dict[Family, float]) -> None:
    """Print the mean gap by each factor, over the cases for which both solvers have a plan."""
    solved = {family: gap for family, gap in gaps.items() if -100 < gap < math.inf}
    for factor in "layout", "fleet", "constraint", "size":
        for value in sorted({getattr(family, factor) for family in solved}):
            selected = [gap for family, gap in solved.items() if getattr(family, factor) == value]
            print(f"{value!s:>18}: mean {np.mean(selected):+.2f}%, maximum {max(selected):+.2f}%")
    values = np.array(list(gaps.values()))
    print(
        f"{len(gaps)} cases; {(values > 3).sum()} over 3%; only PyVRP has a plan in "
        f"{np.isposinf(values).sum()}, only solve_vrp in {(values == -100).sum()}, and neither in "
        f"{np.isnan(values).sum()}"
    )
    for family in sorted(gaps, key=lambda family: -np.nan_to_num(gaps[family]))[:10]:
        print(f"{gaps[family]:+8.2f}%  {family}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--count", type=parse_positive_int, default=75, help="of combinations to sample")
    add("--sizes", type=parse_positive_int, nargs="+", default=SIZES, help="in stops")
    add("--iterations", type=parse_positive_int, default=1500, help="of PyVRP")
    add("--seed", type=int, default=0, help="of the sample and of the instances")
    add("--names", nargs="+", default=["*"], metavar="GLOB", help="of the sampled cases to run")
    add("--cache", type=parse_output_path, metavar="FILE", help="reuse and save PyVRP's costs")
    args = parser.parse_args()
    references = json.loads(args.cache.read_text()) if args.cache and args.cache.exists() else {}
    gaps = {}
    for family in tqdm(sample_families(args.count, args.sizes, args.seed), disable=None):
        if not any(fnmatch(str(family), pattern) for pattern in args.names):
            continue
        case = make_case(family, args.seed)
        key = f"{family}, seed {args.seed}, {args.iterations} iterations"
        if key not in references:
            references[key] = compute_reference(case, args.iterations)
            if args.cache:
                args.cache.write_text(json.dumps(references, indent=1) + "\n")
        gaps[family] = measure_gap(case, references[key])
    print_summary(gaps)


if __name__ == "__main__":
    main()
