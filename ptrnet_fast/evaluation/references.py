"""Readers for user-supplied references: published optimal lengths, and reference tours."""

import math
import re
from pathlib import Path

import numpy as np

from ptrnet_fast.base import checks
from ptrnet_fast.evaluation.baselines import Tour
from ptrnet_fast.io.files import read_tour
from ptrnet_fast.io.npy import map_array
from ptrnet_fast.solving.instance import Instance

# A name, a length, and an optional comment such as "(CEIL_2D)".
_OPTIMUM_PATTERN = re.compile(
    r"\s*([^\s:,;=]+)\s*[\s:,;=]\s*(\d+\.?\d*(?:[eE][+-]?\d+)?)\s*(\(.*\))?\s*"
)


def read_optima(path: Path) -> dict[str, float]:
    """Read lines such as `berlin52 : 7542`, as lengths by lower-case name."""
    optima: dict[str, float] = {}
    with checks.prefix_errors(path):
        for line_number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
            if match := _OPTIMUM_PATTERN.fullmatch(line):
                name = match[1].lower().removesuffix(".tsp")
                length = float(match[2])
                context = f"line {line_number}: the length of {name}"
                if not 0 < length < math.inf:
                    raise ValueError(f"{context} must be positive and finite, got {match[2]}")
                if optima.setdefault(name, length) != length:
                    raise ValueError(f"{context} is {match[2]}, but was {optima[name]:g} earlier")
        if not optima:
            raise ValueError("no line has the form 'berlin52 : 7542'")
    return optima


def read_tours(path: Path, instances: list[Instance]) -> list[Tour]:
    """Read a TSPLIB tour of a single instance, or a `.npy` array with a tour for each instance."""
    if path.suffix.lower() != ".npy":
        if len(instances) != 1:
            raise ValueError(f"{path} contains 1 tour for {len(instances):,} instances")
        return [read_tour(path, instances[0])]
    with checks.prefix_errors(path):
        tours = list(np.atleast_2d(map_array(path)))
        if len(tours) != len(instances):
            raise ValueError(f"expected {len(instances):,} tours, got {len(tours):,}")
        for index, (tour, instance) in enumerate(zip(tours, instances, strict=True)):
            if not np.array_equal(np.sort(tour), np.arange(len(instance))):
                raise ValueError(f"tour {index} is not a permutation of 0 to {len(instance) - 1}")
    return [tour.astype(np.int64) for tour in tours]
