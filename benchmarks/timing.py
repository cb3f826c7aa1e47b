"""Interleaved timing of several implementations."""

import itertools
import platform
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

ROUND_COUNT = 3

# A pause in which the idle threads of the previous implementation stop spinning.
SETTLE_SECONDS = 0.03


@dataclass
class Implementation:
    """A call to time on batches that are on `device`, and its timing samples."""

    name: str
    call: Callable[[Tensor], Tensor]
    device: str
    thread_count: int
    greedy_model: str | None = None
    """The bundled model whose greedy tours the call must return, if any."""

    first_call_seconds: float | None = None
    seconds: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def p99(self) -> float:
        """The nearest-rank 99th percentile, which is the maximum of fewer than 100 samples."""
        return float(np.quantile(self.seconds, 0.99, method="inverted_cdf"))

    def time_calls(self, batches: Sequence[Tensor], budget_seconds: float) -> list[float]:
        """Time calls on `batches` in a cycle until the budget is spent, at least once."""
        inputs = itertools.cycle([batch.to(self.device) for batch in batches])
        synchronize = torch.cuda.synchronize if self.device == "cuda" else lambda: None
        torch.set_num_threads(self.thread_count)
        synchronize()
        time.sleep(SETTLE_SECONDS)
        seconds: list[float] = []
        deadline = time.perf_counter() + budget_seconds
        while not seconds or time.perf_counter() < deadline:
            batch = next(inputs)
            start = time.perf_counter()
            self.call(batch)
            synchronize()
            seconds.append(time.perf_counter() - start)
        return seconds


def select_fastest(
    variants: Sequence[Implementation], batches: Sequence[Tensor], budget_seconds: float
) -> Implementation:
    """Warm up each variant of one implementation and return the fastest."""
    # The variants share compiled code, so only the first variant's first call is cold.
    [first_call_seconds] = variants[0].time_calls(batches, 0)
    fastest = variants[0]
    if len(variants) > 1:
        fastest = min(
            variants,
            key=lambda variant: statistics.median(variant.time_calls(batches, budget_seconds)),
        )
    fastest.first_call_seconds = first_call_seconds
    return fastest


def time_interleaved(
    implementations: Sequence[Implementation], batches: Sequence[Tensor], budget_seconds: float
) -> None:
    """Time each implementation for `budget_seconds`, in rounds, so that noise affects all alike."""
    for _ in range(ROUND_COUNT):
        for implementation in implementations:
            if sum(implementation.seconds) < budget_seconds:
                round_seconds = budget_seconds / ROUND_COUNT
                implementation.seconds += implementation.time_calls(batches, round_seconds)


def get_processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
