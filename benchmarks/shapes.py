"""The default `solve` against a reference tour, on layouts that are hard for local search.

Each `make_*_case` function samples one `Case`. The tests call them with smaller sizes.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from arguments import parse_positive_int
from numpy.random import Generator
from numpy.typing import NDArray

import ptrnet_fast as pf

Floats = NDArray[np.float64]
Tour = NDArray[np.int64]


@dataclass(frozen=True)
class Case:
    instance: pf.Instance
    reference_tour: Tour
    route_options: dict[str, Any] = field(default_factory=dict)  # `solve`'s closed, start and end
    travel: pf.Instance | None = None  # measures the lengths, if not `instance`

    def compute_gap(self, **options: Any) -> float:
        """Return the percentage by which the route of `solve` exceeds `reference_tour`."""
        tour = pf.solve(self.instance, **self.route_options, **options).tour
        scoring_instance = self.instance if self.travel is None else self.travel
        length = partial(scoring_instance.length_of, closed=self.route_options.get("closed", True))
        return 100 * (length(tour) / length(self.reference_tour) - 1)


def compute_distances(points: Floats) -> Floats:
    return np.asarray(np.linalg.norm(points[:, None] - points, axis=2))


def make_line_case(rng: Generator, city_count: int, width: float = 0, matrix: bool = False) -> Case:
    """A path from 1/3 to 2/3 of a line. The reference visits the left end, then the right end."""
    points = np.column_stack([np.sort(rng.random(city_count)), width * rng.random(city_count)])
    start = city_count // 3
    end = 2 * city_count // 3
    reference_tour = np.r_[start:-1:-1, start + 1 : end, city_count - 1 : end - 1 : -1]
    instance = (
        pf.Instance(distances=compute_distances(points)) if matrix else pf.Instance(points=points)
    )
    return Case(instance, reference_tour, {"closed": False, "start": start, "end": end})


def make_cluster_case(
    rng: Generator, count: int, group_size: int, sigma: float, axes: int = 2
) -> Case:
    """The reference is a tour of the centres, with a path through each cluster."""
    centres = rng.random((count, axes))
    points = centres[:, None] + sigma * rng.standard_normal((count, group_size, axes))
    paths = pf.solve(points, closed=False, effort=0.1)
    reference_tour = np.concatenate(
        [i * group_size + paths[i].tour for i in pf.solve(centres).tour]
    )
    return Case(pf.Instance(points=points.reshape(-1, axes)), reference_tour)


def make_noisy_matrix(rng: Generator, city_count: int, asymmetry: float) -> Floats:
    """Each arc is the Euclidean distance times a random factor from 1 to 1 + `asymmetry`."""
    return compute_distances(rng.random((city_count, 2))) * (
        1 + asymmetry * rng.random((city_count, city_count))
    )


def make_shared_address_case(
    rng: Generator, count: int, group_size: int, asymmetry: float = 0, service: float = 0
) -> Case:
    """Shuffled stops that share addresses. The reference visits each address once."""
    address_distances = make_noisy_matrix(rng, count, asymmetry)
    address = rng.permutation(count * group_size) // group_size
    travel = address_distances[address][:, address]
    reference_tour = np.argsort(np.argsort(pf.solve(distances=address_distances).tour)[address])
    matrix = travel + service * rng.random(len(address))
    return Case(pf.Instance(distances=matrix), reference_tour, travel=pf.Instance(distances=travel))


def make_service_time_case(
    rng: Generator, city_count: int, max_service_time: float, asymmetry: float = 0
) -> Case:
    """Service times add a constant to every tour, so the reference is solved without them."""
    travel = pf.Instance(distances=make_noisy_matrix(rng, city_count, asymmetry))
    times = max_service_time * rng.random(city_count)
    matrix = travel.distances + times[:, None] + times
    return Case(pf.Instance(distances=matrix), pf.solve(travel).tour, travel=travel)


def make_outlier_case(
    rng: Generator, city_count: int, distance: float, asymmetry: float = 0
) -> Case:
    """City 0 is at `distance` from all others, so the reference is a path through those."""
    travel = np.pad(make_noisy_matrix(rng, city_count - 1, asymmetry), (1, 0))
    matrix = travel.copy()
    matrix[0] = matrix[:, 0] = distance
    reference_tour = np.r_[0, 1 + pf.solve(distances=travel[1:, 1:], closed=False).tour]
    return Case(pf.Instance(distances=matrix), reference_tour, travel=pf.Instance(distances=travel))


def make_sparse_case(
    rng: Generator,
    city_count: int,
    neighbour_count: int,
    asymmetry: float = 0,
    missing_cost: float = np.inf,
) -> Case:
    """Only the arcs to each stop's nearest neighbours exist, and those of the reference tour."""
    matrix = make_noisy_matrix(rng, city_count, asymmetry)
    reference_tour = pf.solve(distances=matrix).tour
    has_arc = matrix <= np.sort(matrix)[:, neighbour_count, None]
    has_arc[reference_tour, np.roll(reference_tour, -1)] = True
    if not asymmetry:
        has_arc |= has_arc.T
    return Case(pf.Instance(distances=np.where(has_arc, matrix, missing_cost)), reference_tour)


SHAPES: dict[str, Callable[[Generator], Case]] = {
    "a line of 2,000, with fixed ends": lambda rng: make_line_case(rng, 2000),
    "a thin strip of 2,000, as a matrix": lambda rng: make_line_case(rng, 2000, 1e-3, matrix=True),
    "50 clusters of 200, sigma 1e-4": lambda rng: make_cluster_case(rng, 50, 200, 1e-4),
    "20 addresses with 13 stops each": lambda rng: make_shared_address_case(rng, 20, 13),
    "the same, asymmetric, with service times": lambda rng: make_shared_address_case(
        rng, 20, 13, 0.3, 0.3
    ),
    "1,000 stops with service times up to 0.3": lambda rng: make_service_time_case(rng, 1000, 0.3),
    "one stop of 1,000 at 1e18": lambda rng: make_outlier_case(rng, 1000, 1e18),
    "500 stops with arcs to their 4 nearest": lambda rng: make_sparse_case(rng, 500, 4),
    "the same, asymmetric, to their 8 nearest": lambda rng: make_sparse_case(rng, 500, 8, 0.3),
    "700 stops, asymmetric, to their 4 nearest": lambda rng: make_sparse_case(rng, 700, 4, 0.3),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--draws", type=parse_positive_int, default=5, help="instances per shape")
    args = parser.parse_args()
    print(f"{'gap % to the reference tour':<44} {'mean':>7} {'worst':>7}")
    for name, make_case in SHAPES.items():
        gaps = [make_case(np.random.default_rng(seed)).compute_gap() for seed in range(args.draws)]
        print(f"{name:<44} {np.mean(gaps):7.2f} {max(gaps):7.2f}", flush=True)


if __name__ == "__main__":
    main()
