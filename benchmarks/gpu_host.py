"""Build, test, sanitize, benchmark and train on a GPU host, offline, within eight minutes.

It needs torch, numpy, safetensors, tqdm, pytest, nvcc and the build requirements. The package is
built into a temporary directory, and every stage's outcome and output go into one JSON file.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from arguments import parse_output_path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = sys.executable
PROBE = "import torch, ptrnet_fast as p; p.greedy_decode(torch.rand(5, 2).cuda(), backend='cuda')"
REQUIRED_STAGES = "build", "cuda is usable"

# The tests that reach every kernel with inputs small enough for compute-sanitizer.
SANITIZED_TESTS = "every_plan or small_instances_match or endpoints or branches"

Stages = dict[str, list[Any]]
"""Commands by stage name, which run concurrently."""


def find_gpu_tests() -> list[Path]:
    """Return the test files that have GPU tests. Others may import packages that a host lacks."""
    gpu_test = re.compile(r"mark\.gpu|def test\w*\(([^)]*,)?\s*backend\b")
    paths = sorted((ROOT / "python_tests").rglob("test_*.py"))
    return [path for path in paths if gpu_test.search(path.read_text())]


def make_benchmark_command(script: str, options: str = "") -> list[Any]:
    return [PYTHON, ROOT / "benchmarks" / script, *options.split(), "--json", "result.json"]


def make_check_stages() -> Stages:
    pytest = [PYTHON, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-m", "gpu"]
    pytest += find_gpu_tests()
    stages = {
        "machine code": [PYTHON, ROOT / "benchmarks/sass.py"],
        "cuda tests": [*pytest, "-k", "not (triton or reference)"],
        "triton tests": [*pytest, "-k", "triton"],
        "reference tests": [*pytest, "-k", "reference"],
    }
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    for tool in "memcheck", "racecheck", "synccheck":
        options = [f"--tool={tool}", "--error-exitcode=1", "--kernel-name", "kns=ptrnet"]
        stages[tool] = [sanitizer, *options, *pytest, "-k", SANITIZED_TESTS]
    return stages


def make_rounds(package_directory: Path) -> list[tuple[float, Stages]]:
    """Return each round's timeout in seconds, and its stages. A benchmark has its own round."""
    install = [PYTHON, "-m", "pip", "install", "--no-build-isolation", "--no-deps", "--no-index"]
    latency_options = "--device cuda --sizes 100 --batches 1 1024 16384"
    return [
        (110, {"build": [*install, "--target", package_directory, ROOT]}),
        (20, {"cuda is usable": [PYTHON, "-c", PROBE]}),
        (60, {"latency": make_benchmark_command("latency.py", latency_options)}),
        (40, {"batches": make_benchmark_command("batches.py", "--device cuda")}),
        (40, {"other calls": make_benchmark_command("gpu_calls.py")}),
        (50, {"training": make_benchmark_command("training.py", "--device cuda")}),
        (150, make_check_stages()),
    ]


def run_stage(command: list[Any], timeout: float, package_directory: Path) -> dict[str, Any]:
    """Run `command` in a new directory, so that it imports the new build and not the checkout."""
    working_directory = Path(tempfile.mkdtemp(dir=package_directory))
    log_path = working_directory / "log.txt"
    result_path = working_directory / "result.json"
    environment = os.environ | {"PYTHONPATH": str(package_directory), "PYTHONUNBUFFERED": "1"}
    if "compute-sanitizer" in str(command[0]):  # so that each tensor is its own allocation
        environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    start_time = time.monotonic()
    with log_path.open("w") as log:
        try:
            process = subprocess.Popen(
                command,
                cwd=working_directory,
                env=environment,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        except OSError as error:
            return {"outcome": "failed", "seconds": 0.0, "output": str(error)}
        try:
            outcome = "failed" if process.wait(timeout) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "timed out"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    record = {"outcome": outcome, "seconds": round(time.monotonic() - start_time, 1)}
    record["output"] = log_path.read_text(errors="replace")[-20_000:]
    if result_path.exists():
        record["result"] = json.loads(result_path.read_text())
    return record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=parse_output_path, metavar="FILE", help="the results' path")
    args = parser.parse_args()
    report = {}
    deadline = time.monotonic()
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor() as pool:
        for timeout, stages in make_rounds(Path(directory)):
            deadline += timeout  # a round also gets the time that earlier rounds did not use
            remaining_seconds = deadline - time.monotonic()
            futures = {
                stage: pool.submit(run_stage, command, remaining_seconds, Path(directory))
                for stage, command in stages.items()
            }
            for stage, future in futures.items():
                report[stage] = record = future.result()
                args.json.write_text(json.dumps(report, indent=1) + "\n")
                print(f"{stage}: {record['outcome']} in {record['seconds']} s", flush=True)
            if stage in REQUIRED_STAGES and record["outcome"] != "passed":
                break
    sys.exit(any(record["outcome"] != "passed" for record in report.values()))


if __name__ == "__main__":
    main()
