"""`gpu_host.py`, and the benchmark of `solve_batch` that it runs."""

import json
import sys

import batches
import gpu_host
import pytest


def test_make_rounds_fit_eight_minutes(tmp_path):
    assert sum(timeout for timeout, _ in gpu_host.make_rounds(tmp_path)) < 8 * 60


def test_find_gpu_tests_includes_marked_tests_and_backend_fixtures():
    names = {path.name for path in gpu_host.find_gpu_tests()}
    assert {"test_solve_batch.py", "test_agreement.py"} <= names
    assert "test_cli.py" not in names


def test_gpu_host_records_every_outcome(monkeypatch, tmp_path):
    passing_command = ["sh", "-c", "echo hello; echo [1] > result.json"]
    rounds = [
        (0.2, {"slow": ["sleep", "600"]}),
        (60, {"missing": ["no-such-program"], "failing": ["false"], "passing": passing_command}),
    ]
    monkeypatch.setattr(gpu_host, "make_rounds", lambda directory: rounds)
    monkeypatch.setattr(sys, "argv", ["gpu_host.py", str(tmp_path / "out.json")])
    with pytest.raises(SystemExit, match="True"):
        gpu_host.main()
    report = json.loads((tmp_path / "out.json").read_text())
    assert [r["outcome"] for r in report.values()] == ["timed out", "failed", "failed", "passed"]
    assert (report["passing"]["output"], report["passing"]["result"]) == ("hello\n", [1])


def test_batches_benchmark_reports_no_gap_on_exactly_solved_sizes(monkeypatch, tmp_path):
    path = tmp_path / "out.json"
    arguments = f"batches.py --sizes 6 --cities 18 --efforts 1 --json {path}"
    monkeypatch.setattr(sys, "argv", arguments.split())
    batches.main()
    gaps = {row["case"]: row["gap"] for row in json.loads(path.read_text())}
    assert gaps == pytest.approx(dict.fromkeys(batches.CASES, 0), abs=1e-4)
