"""Instance sets for evaluation, with their reference tours and OR-Tools' tours."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ptrnet_fast.base import checks
from ptrnet_fast.evaluation.baselines import OrToolsBaseline, Tour
from ptrnet_fast.evaluation.references import read_tours
from ptrnet_fast.io.files import read_examples
from ptrnet_fast.solving.instance import Instance
from ptrnet_fast.solving.tsp import solve_closed_tours
from ptrnet_fast.training.data import RngStream, generate_instances, make_rng

CITIES_PER_SET = 100_000
MIN_INSTANCES = 32
MAX_ORTOOLS_CITIES = 500

# The `effort` of `solve` for reference tours. A single instance has no mean to reduce its variance.
_REFERENCE_EFFORT = 1.0
_SINGLE_INSTANCE_EFFORT = 10.0


@dataclass(frozen=True)
class InstanceSet:
    """Instances of one size."""

    name: str
    instances: list[Instance]
    reference: str = "solve"
    """The denominator of the gaps: "solve", the user's "tours" or a published "optimum"."""

    reference_tours: Sequence[Tour] = ()
    optimum: float | None = None
    ortools_tours: Sequence[Tour] = ()
    """OR-Tools' tours of the first few instances."""

    def add_reference_tours(self) -> "InstanceSet":
        """Return a copy with `solve`'s tours, unless the set already has reference tours."""
        effort = _REFERENCE_EFFORT if len(self.instances) > 1 else _SINGLE_INSTANCE_EFFORT
        tours = self.reference_tours or solve_closed_tours(self.instances, effort)
        return replace(self, reference_tours=tours)

    def add_ortools_tours(self, baseline: OrToolsBaseline, count: int) -> "InstanceSet":
        """Return a copy with OR-Tools' tours of the first `count` instances."""
        if count == 0 or len(self.instances[0]) > MAX_ORTOOLS_CITIES:
            return self
        instances = tqdm(self.instances[:count], f"OR-Tools, {self.name}", delay=1, leave=False)
        return replace(self, ortools_tours=list(map(baseline.solve_instance, instances)))

    def compute_lengths(self, tours: Sequence[Tour] | Tour) -> np.ndarray:
        """Return the lengths of `tours` of the first instances, in each instance's metric."""
        pairs = zip(self.instances, tours, strict=False)
        return np.array([instance.length_of(tour) for instance, tour in pairs])

    def compute_reference_lengths(self) -> np.ndarray:
        if self.optimum is not None:
            return np.array([self.optimum])
        return self.compute_lengths(self.reference_tours)


def generate_set(size: int, count: int | None, distribution: str, seed: int) -> InstanceSet:
    """Generate instances from a random stream that no training run uses, for any seed."""
    checks.check_city_count(size)
    count = count or max(MIN_INSTANCES, CITIES_PER_SET // size)
    batch = generate_instances(
        make_rng(seed, RngStream.EVALUATION, size), count, size, [distribution]
    )
    return InstanceSet(distribution, [Instance(points=points) for points in batch])


def read_sets(
    path: Path, count: int | None, tours_path: Path | None, optima: Mapping[str, float] | None
) -> list[InstanceSet]:
    """Return one set per instance size in the file, with the best available reference."""
    examples = read_examples(path)
    instances = [instance for instance, _ in examples]
    tours = [tour for _, tour in examples]
    with checks.prefix_errors(path):
        _check_decodable(instances)
    if instances[0].fixed_edges is not None:
        print(f"{path}: the network does not support fixed edges; ignoring them", file=sys.stderr)
        return [InstanceSet(path.stem, [replace(instances[0], fixed_edges=None)])]

    if optima is not None and len(instances) == 1:
        if optimum := optima.get(path.stem.lower()):
            return [InstanceSet(path.stem, instances, "optimum", optimum=optimum)]
        print(f"{path}: optima has no length for {path.stem}", file=sys.stderr)
    sibling_path = path.with_suffix(".opt.tour")
    if tours_path := tours_path or (sibling_path if sibling_path.is_file() else None):
        tours = [*read_tours(tours_path, instances)]

    examples_by_size: dict[int, list[tuple[Instance, Tour | None]]] = {}
    for instance, tour in zip(instances[:count], tours, strict=False):
        examples_by_size.setdefault(len(instance), []).append((instance, tour))
    return [_make_set(path.stem, group) for group in examples_by_size.values()]


def _make_set(name: str, examples: list[tuple[Instance, Tour | None]]) -> InstanceSet:
    instances = [instance for instance, _ in examples]
    tours = [tour for _, tour in examples if tour is not None]
    if len(tours) < len(instances):
        return InstanceSet(name, instances)
    return InstanceSet(name, instances, "tours", tours)


def _check_decodable(instances: list[Instance]) -> None:
    if not instances or not all(map(len, instances)):
        raise ValueError("the file has no instances, or an instance with 0 cities")
    if instances[0].distances is not None:
        raise ValueError("the network needs coordinates, got a distance matrix")
    if (dimension_count := instances[0].points.shape[1]) != 2:
        raise ValueError(f"the network needs points in 2 dimensions, got {dimension_count}")
    checks.check_city_count(max(map(len, instances)))
