"""The progress bar of a native search."""

import sys
import time
from typing import Any, Self

PROGRESS_DELAY_SECONDS = 1.0


class ProgressBar:
    """A context manager that the native search polls with its progress, from 0 to 1.

    The bar appears after `PROGRESS_DELAY_SECONDS`, and only if stderr is a terminal. Each poll
    also lets Python run its signal handlers, which is how Ctrl-C interrupts a search.
    """

    def __init__(self) -> None:
        self._start_time = time.perf_counter()
        self._bar: Any = None

    def __call__(self, progress: float) -> None:
        if self._bar is None:
            elapsed = time.perf_counter() - self._start_time
            if elapsed < PROGRESS_DELAY_SECONDS or not (sys.stderr and sys.stderr.isatty()):
                return
            from tqdm import tqdm  # slow to import

            bar_format = "solving {percentage:3.0f}%|{bar}| {remaining} left"
            self._bar = tqdm(total=1.0, initial=progress, bar_format=bar_format, leave=False)
        self._bar.update(max(progress - self._bar.n, 0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
