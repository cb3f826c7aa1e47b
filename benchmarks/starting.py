"""The start-up time and peak memory of new processes, interleaved with importing torch."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from arguments import parse_positive_int

FIRST_TOUR_PROGRAM = """
import ptrnet_fast as pf
points = pf.read_instance({stops!r}).points
pf.greedy_decode(points)
pf.solve(points)
"""


def make_programs(stops: str) -> dict[str, list[str]]:
    return {
        "import torch": ["-c", "import torch"],
        "import numpy": ["-c", "import numpy"],
        "import ptrnet_fast": ["-c", "import ptrnet_fast"],
        "import, read, decode and solve": ["-c", FIRST_TOUR_PROGRAM.format(stops=stops)],
        "ptrnet-fast solve": ["-m", "ptrnet_fast", "solve", stops],
    }


def measure_process(arguments: list[str]) -> tuple[float, float]:
    """Run a new interpreter and return its wall time in seconds and peak memory in MB.

    A child's peak includes its parent's memory, so this script does not import NumPy.
    """
    redirections = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    start = time.perf_counter()
    child = os.posix_spawn(
        sys.executable, [sys.executable, *arguments], os.environ, file_actions=redirections
    )
    _, status, usage = os.wait4(child, 0)
    if status:
        raise SystemExit(f"python {' '.join(arguments)} failed with wait status {status}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=parse_positive_int, default=9, help="(default 9)")
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as directory:
        stops = Path(directory) / "stops.csv"
        rows = (f"{city * 7919 % 1009},{city**2 % 997}\n" for city in range(100))
        stops.write_text("x,y\n" + "".join(rows))
        programs = make_programs(str(stops))
        rounds = [
            {name: measure_process(arguments) for name, arguments in programs.items()}
            for _ in range(repeats)
        ]

    seconds = {name: statistics.median(results[name][0] for results in rounds) for name in programs}
    print(f"{'100 cities':<32} {'seconds':>8} {'of torch':>9} {'MB':>5}")
    for name in programs:
        fraction = seconds[name] / seconds["import torch"]
        megabytes = rounds[-1][name][1]
        print(f"{name:<32} {seconds[name]:>8.3f} {fraction:>9.2f} {megabytes:>5.0f}")


if __name__ == "__main__":
    main()
