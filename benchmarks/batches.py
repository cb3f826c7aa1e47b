"""Measure `solve_batch`: its gap to `solve` and its time, by layout, size and effort."""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from arguments import parse_output_path, parse_positive_int

import ptrnet_fast as pf
from ptrnet_fast.solving.batch import MIN_NETWORK_CITIES
from ptrnet_fast.training.distributions import DISTRIBUTIONS

SEED = 20_270_110
OTHER_LAYOUTS = [name for name in DISTRIBUTIONS if name != "uniform"]
CASES = "uniform", "layouts", "path", "matrix", "one-way"


def draw_points(layouts: list[str], count: int, city_count: int) -> Any:
    rng = np.random.default_rng([SEED, city_count])
    instances = [DISTRIBUTIONS[layouts[i % len(layouts)]](rng, city_count) for i in range(count)]
    return np.stack(instances).astype(np.float32)


def make_case(name: str, count: int, city_count: int) -> tuple[str, Any, dict[str, Any]]:
    """Return the input's parameter name, the input, and the solvers' options."""
    points = draw_points(OTHER_LAYOUTS if name == "layouts" else ["uniform"], count, city_count)
    if name in ("uniform", "layouts"):
        return "points", points, {}
    if name == "path":
        return "points", points, {"closed": False, "start": 0}
    matrices = np.linalg.norm(points[:, None] - points[:, :, None], axis=3)
    if name == "one-way":
        matrices *= np.random.default_rng(SEED).uniform(1, 1.3, matrices.shape).astype(np.float32)
    return "distances", matrices, {}


def measure_case(name: str, city_count: int, args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    count = max(1, args.cities // city_count)
    parameter, values, options = make_case(name, count, city_count)
    references = np.array([each.length for each in pf.solve(**{parameter: values}, **options)])
    options[parameter] = torch.from_numpy(values).to("cuda" if args.device == "cuda" else "cpu")
    pf.solve_batch(**options, effort=0)  # loads the kernels and the model
    for effort in args.efforts:
        if args.device == "emulation" and parameter == "points":  # "auto" sees CPU tensors
            uses_network = effort == 0 or city_count >= MIN_NETWORK_CITIES
            options["initial"] = "network" if uses_network else "auto"
        start_time = time.perf_counter()
        costs = pf.solve_batch(**options, effort=effort).costs.cpu().numpy()
        seconds = time.perf_counter() - start_time
        gaps = 100 * (costs / references - 1)
        yield {
            "case": name,
            "cities": city_count,
            "instances": count,
            "effort": effort,
            "gap": gaps.mean(),
            "standard_error": gaps.std() / np.sqrt(count),
            "ms": 1000 * seconds,
        }


def enable_emulation() -> None:
    """Route `solve_batch` to the test suite's CUDA emulation, which runs under the sanitizers."""
    sys.path.append(str(Path(__file__).resolve().parents[1] / "python_tests" / "support"))
    from emulation.batch_search import use_cuda_search_on_cpu
    from pytest import MonkeyPatch

    use_cuda_search_on_cpu(MonkeyPatch(), "H100", reverse=False)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument(
        "--device",
        choices=["cpu", "cuda", "emulation"],
        default="cpu",
        help="emulation runs the CUDA source on the CPU, slowly, for its gaps",
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="inputs")
    parser.add_argument(
        "--sizes", nargs="+", type=parse_positive_int, default=[20, 100, 1000], help="cities"
    )
    parser.add_argument("--efforts", nargs="+", type=float, default=[0, 1], help="of solve_batch")
    parser.add_argument(
        "--cities", type=parse_positive_int, default=51_200, help="total cities in a batch"
    )
    parser.add_argument("--json", type=parse_output_path, metavar="FILE", help="write the rows")
    args = parser.parse_args()
    if args.device == "emulation":
        enable_emulation()

    rows = []
    for name in args.cases:
        for city_count in args.sizes:
            for row in measure_case(name, city_count, args):
                rows.append(row)
                line = (
                    "{case:8} {instances:5} x {cities:<5} effort {effort:<4g} "
                    "gap {gap:6.3f} +- {standard_error:.3f} % {ms:9.2f} ms"
                )
                print(line.format(**row), flush=True)
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    main()
