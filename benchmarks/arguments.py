"""Argument types for the benchmarks' command-line options."""

import math
from argparse import ArgumentTypeError
from pathlib import Path


def parse_positive_int(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def parse_duration(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"must be a positive, finite number of seconds, got {text}")
    return float(text)


def parse_output_path(text: str) -> Path:
    """Reject a path in a missing directory before the run, rather than after it."""
    path = Path(text)
    if not path.parent.is_dir():
        raise ArgumentTypeError(f"the directory {path.parent} does not exist")
    return path
