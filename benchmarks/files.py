"""Times reading a CSV of stops, writing its route as CSV, and reading the other formats.

    python benchmarks/files.py [--sizes 100000 1000000] [--against OTHER_CHECKOUT]

Each measurement is a new process. The search is excluded, since `quality.py` measures it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent

CSV_TO_CSV = """
import sys, time, ptrnet_fast as pf
start = time.perf_counter()
instance = pf.read_instance(sys.argv[1])
read = time.perf_counter() - start
solution = pf.solve(instance, time_limit=0, initial="greedy-edge")
start = time.perf_counter()
pf.write_solution(sys.argv[2], instance, solution)
write = time.perf_counter() - start
peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]  # getrusage counts the parent
print([read, write, int(peak) / 1024])
"""

READ = """
import sys, time, ptrnet_fast as pf
start = time.perf_counter()
pf.read_instance(sys.argv[1])
print([time.perf_counter() - start])
"""


def measure_minimum(rounds: int, code: str, files: list[Path], checkouts: list[Path]) -> np.ndarray:
    """Run `code` in each checkout in turn, and return the minimum of each printed value."""

    def run_in_checkout(checkout: Path) -> list[float]:
        command = [sys.executable, "-c", code, *map(str, files)]
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        process = subprocess.run(
            command, cwd=checkout, env=environment, stdout=subprocess.PIPE, check=True
        )
        return json.loads(process.stdout)

    return np.min([[run_in_checkout(checkout) for checkout in checkouts] for _ in range(rounds)], 0)


def make_stops(size: int) -> list[tuple[str, float, float]]:
    points = np.random.default_rng(size).uniform((47, 6), (55, 15), (size, 2)).round(6)
    return [(f"Customer {index}", *point) for index, point in enumerate(points.tolist())]


def save_stops(path: Path, size: int) -> Path:
    path.write_text(
        "name,lat,lon\n" + "".join(f"{n},{lat},{lon}\n" for n, lat, lon in make_stops(size))
    )
    return path


def save_formats(directory: Path, size: int, matrix_size: int) -> dict[str, Path]:
    import openpyxl

    rows = make_stops(size)
    points = [{"type": "Point", "coordinates": [lon, lat]} for _, lat, lon in rows]
    features = [{"type": "Feature", "geometry": point, "properties": {}} for point in points]
    matrix = np.random.default_rng(0).uniform(1, 999, (matrix_size, matrix_size)).round(1)
    np.fill_diagonal(matrix, 0)
    nodes = "".join(f"{node} {x} {y}\n" for node, (_, x, y) in enumerate(rows, 1))
    texts = {
        "a.tsp": f"DIMENSION: {size}\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n{nodes}",
        "a.geojson": json.dumps({"type": "FeatureCollection", "features": features}),
        "router.json": json.dumps({"code": "Ok", "durations": matrix.tolist()}),
    }
    for name, text in texts.items():
        (directory / name).write_text(text)
    np.save(directory / "a.npy", [point for _, *point in rows])
    np.savetxt(directory / "matrix.csv", matrix, "%g", ",")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [("name", "lat", "lon"), *rows]:
        sheet.append(row)
    book.save(directory / "a.xlsx")

    stops_label = f"{size:,} stops"
    matrix_label = f"a matrix of {matrix_size:,} stops"
    return {
        "100 stops, CSV": save_stops(directory / "small.csv", 100),
        f"{stops_label}, .npy": directory / "a.npy",
        f"{stops_label}, TSPLIB": directory / "a.tsp",
        f"{stops_label}, GeoJSON": directory / "a.geojson",
        f"{stops_label}, .xlsx": directory / "a.xlsx",
        f"{matrix_label}, CSV": directory / "matrix.csv",
        f"{matrix_label}, OSRM response": directory / "router.json",
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--matrix-size", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", type=Path, help="another built checkout to compare with")
    args = parser.parse_args(argv)
    checkouts = [ROOT.resolve(), *([args.against.resolve()] if args.against else [])]

    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        print(f"{'CSV to CSV':34} {'read ms':>9} {'write ms':>9} {'both ms':>9} {'peak MB':>9}")
        for size in args.sizes:
            files = [save_stops(directory / "stops.csv", size), directory / "route.csv"]
            measurements = measure_minimum(args.rounds, CSV_TO_CSV, files, checkouts)
            for checkout, (read, write, peak) in zip(checkouts, measurements, strict=True):
                times = "".join(
                    f" {1000 * seconds:9,.0f}" for seconds in (read, write, read + write)
                )
                print(f"{f'{size:,} stops, {checkout.name}':34}{times} {peak:9,.0f}", flush=True)

        print(f"\n{'read_instance, first call':44} {'ms':>9}  (one column for each checkout)")
        for label, path in save_formats(directory, args.sizes[0], args.matrix_size).items():
            seconds = measure_minimum(args.rounds, READ, [path], checkouts).ravel()
            print(f"{label:44}", *(f"{1000 * each:9,.1f}" for each in seconds), flush=True)


if __name__ == "__main__":
    main()
