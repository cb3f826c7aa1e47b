"""The decoding benchmarks run and report the expected rows. No time is asserted."""

import json
import sys

import calls
import decoders
import gpu_calls
import latency
import numpy as np
import pytest
import report
import starting
import timing
import torch
import training

import ptrnet_fast as pf


@pytest.fixture(autouse=True)
def disable_pauses(monkeypatch):
    monkeypatch.setattr(timing, "SETTLE_SECONDS", 0)


def run_latency(monkeypatch, tmp_path, options):
    options += " --sizes 12 --seconds 0.001 --gap-instances 5"
    options += " --ortools-limit 0.1 --ortools-instances 2"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", f"latency.py --json out.json {options}".split())
    latency.main()
    return {row["name"]: row for row in json.loads((tmp_path / "out.json").read_text())["rows"]}


def test_latency_reports_every_call_and_peer(monkeypatch, tmp_path):
    for package in "ortools", "onnx", "onnxruntime":
        pytest.importorskip(package)
    options = "--peers onnx ortools --batches 1 3 --plot out.png --model classic"
    rows = run_latency(monkeypatch, tmp_path, options)
    greedy = rows["greedy_decode"]
    assert greedy["length"] == rows["eager PyTorch"]["length"] == rows["ONNX Runtime"]["length"]
    assert greedy["gap_percent"] > rows["best_decode"]["gap_percent"] > -1e-6
    assert greedy["gap_percent"] > rows["solve_batch"]["gap_percent"] > -1e-6
    for name in "greedy_decode", "best_decode", "solve_batch":
        assert rows[name]["p99_ms"] >= rows[name]["median_ms"] > 0 < rows[name]["first_call_ms"]
    for strategy in "PATH_CHEAPEST_ARC", "CHRISTOFIDES":
        assert rows[f"OR-Tools {strategy}, 0.1 s"]["instances"] == 2
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_latency_skips_unavailable_peer(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(decoders._PACKAGES, "ortools", ["no_such_package"])
    rows = run_latency(monkeypatch, tmp_path, "--batches 2")
    assert "ortools is unavailable" in capsys.readouterr().out
    assert {"greedy_decode", "eager PyTorch"} <= rows.keys()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda batch: pf.greedy_decode(batch).flip(1), "wrong chose a city"),
        (lambda batch: pf.greedy_decode(batch) // 2, "wrong returned a tour that is not"),
    ],
)
def test_verify_implementation_wrong_tours_exit(call, message):
    implementation = timing.Implementation("wrong", call, "cpu", 1, "default")
    with pytest.raises(SystemExit, match=message):
        latency.verify_implementation(implementation, [torch.rand(2, 9, 2)], 2)


def test_compute_gap_percent_averages_leading_instances():
    assert latency.compute_gap_percent(np.array([3, 4]), np.array([2, 4, 1])) == 25


def test_scale_to_batch_spreads_instances_over_threads():
    row = report.Row(20, 1, "OR-Tools", "cpu", 1, 10.0, None, None, 4, 1.0, 3.9, 4, [(2.0, 5.0)])
    scaled = latency.scale_to_batch(row, batch_size=5, thread_count=2)
    assert (scaled.median_ms, scaled.threads, scaled.progress) == (30, 2, [(6, 5)])


def test_gpu_calls_times_each_case(monkeypatch, tmp_path):
    monkeypatch.setattr(gpu_calls, "CITY_COUNT", 12)
    options = f"--batch 2 --max-cities 200 --seconds 1e-9 --json {tmp_path}/rows.json"
    monkeypatch.setattr(sys, "argv", ["gpu_calls.py", *options.split()])
    gpu_calls.main()
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert {"solve_batch asymmetric matrix", "pointer_step"} < {row["name"] for row in rows}
    assert [1, 200, 2] in [row["shape"] for row in rows]


def test_training_benchmark_reports_each_size(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["training.py", "--sizes", "4", "6", "--batch", "2"])
    training.main()
    first_words = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert first_words == ["cities", "4", "6"]


def test_calls_times_every_part(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["calls.py", "--max-size", "12", "--seconds", "1e-9"])
    calls.main()
    output = capsys.readouterr().out
    assert all(word in output for word in ("tour_length", "outlier", "best of", "Fiji", "MB"))


def test_starting_times_each_program(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["starting.py", "--repeats", "1"])
    starting.main()
    rows = [line.rsplit(maxsplit=3) for line in capsys.readouterr().out.splitlines()[1:]]
    assert [row[0] for row in rows] == list(starting.make_programs("")) and rows[0][2] == "1.00"
