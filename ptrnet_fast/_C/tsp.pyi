# See csrc/tsp/bindings.cpp.

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

EXACT_CITIES: int

def solve(
    jobs: Sequence[tuple[Any, ...]],
    closed: bool,
    effort: float,
    seed: int,
    threads: int,
    poll: Callable[[float], None],
    clock: Callable[[], float] | None,
    /,
) -> list[tuple[NDArray[np.int64], float, float, NDArray[np.float64]]]:
    """Return each job's route, its length, the first route's length and the legs."""

def all_within(values: NDArray[np.float64], largest: float, /) -> bool:
    """Whether no value is NaN or greater in magnitude."""

def check_matrix(matrix: NDArray[np.float64], largest: float, /) -> tuple[bool, bool]:
    """Return whether the entries are in range, and whether the matrix is symmetric."""

def route_length(
    kind: int, data: NDArray[np.float64], tour: NDArray[np.int64], closed: bool, /
) -> float: ...
