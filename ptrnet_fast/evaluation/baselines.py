"""OR-Tools' tours, cached on disk."""

import hashlib
import importlib.util
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.base.atomic import open_atomic
from ptrnet_fast.evaluation.strategies import FirstSolutionStrategy
from ptrnet_fast.solving.instance import Instance

Tour = NDArray[np.int64]


def is_ortools_installed() -> bool:
    return importlib.util.find_spec("ortools") is not None


@dataclass(frozen=True)
class OrToolsBaseline:
    time_limit: float
    strategy: FirstSolutionStrategy
    cache_directory: Path

    def get_cache_path(self, points: NDArray[np.float64]) -> Path:
        key = np.append(points, self.time_limit).astype("<f8").tobytes() + self.strategy.encode()
        return self.cache_directory / f"ortools-{hashlib.sha256(key).hexdigest()}.json"

    def solve_instance(self, instance: Instance) -> Tour:
        """Return OR-Tools' tour, from the cache if it has a valid entry."""
        from ptrnet_fast.evaluation.guided_search import run_guided_search  # optional dependency

        points = instance.project_points()
        path = self.get_cache_path(points)
        try:
            tour = json.loads(path.read_text())
            if sorted(tour) == list(range(len(points))):
                return np.array(tour, np.int64)
        except (FileNotFoundError, ValueError, TypeError):
            pass  # a corrupt entry is a cache miss

        self.cache_directory.mkdir(parents=True, exist_ok=True)
        if (tour := run_guided_search(points, self.time_limit, self.strategy).tour) is None:
            raise ValueError(
                f"OR-Tools found no tour of {len(points):,} cities "
                f"within ortools_limit={self.time_limit:g} s"
            )
        with open_atomic(path) as file:
            file.write(json.dumps(tour).encode())
        return np.array(tour, np.int64)
