"""Smoke tests of the `solve` benchmarks. No wall-clock time is asserted."""

import argparse
import json
import sys

import pytest
import quality
import solve_costs

import ptrnet_fast as pf


def test_compare_solvers_measures_gap_to_shortest_tour():
    square = pf.Instance(points=[[0, 0], [0, 3], [4, 3], [4, 0]])
    solvers = {
        "perimeter": lambda points, seconds: [0, 1, 2, 3],
        "crossing": lambda points, seconds: [0, 2, 1, 3],
        "none": lambda points, seconds: None,
    }
    args = argparse.Namespace(budgets=[1], seconds=1)
    gaps = {row.name: row.gap for row in quality.compare_solvers(args, solvers, [square] * 2)}
    assert gaps == {"perimeter": 0, "crossing": pytest.approx(100 * (18 / 14 - 1)), "none": None}
    del solvers["perimeter"]
    assert quality.compare_solvers(args, solvers, [square])[0].gap == gaps["crossing"]


def test_quality_main_reports_every_solver_and_file(monkeypatch, tmp_path):
    (tmp_path / "optima.txt").write_text("two : 8\nring : 3\n")
    nodes = "NODE_COORD_SECTION\n1 0 0\n2 3 4\n"
    (tmp_path / "two.tsp").write_text(f"DIMENSION: 2\nEDGE_WEIGHT_TYPE: EUC_2D\n{nodes}")
    layout = "EDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: FULL_MATRIX\nEDGE_WEIGHT_SECTION"
    (tmp_path / "ring.atsp").write_text(f"TYPE: ATSP\nDIMENSION: 3\n{layout}\n0 9 1 1 0 9 9 1 0\n")
    options = "--sizes 25 --budgets 10 --seconds 0.01 --reference-seconds 0.01 --tsplib ."
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", f"quality.py {options} --json o.json --plot o.png".split())
    quality.main()
    results = json.loads((tmp_path / "o.json").read_text())
    assert [row["name"] for row in results["rows"]] == list(quality.make_solvers())
    assert results["tsplib"] == {"two": 25, "ring": 0} and (tmp_path / "o.png").exists()


def test_solve_costs_main_reports_every_input_type(monkeypatch, capsys):
    options = "--points 15 --matrices 15 --seconds 1e-9 --thread-cities 30 --thread-limits 0.001"
    monkeypatch.setattr(sys, "argv", f"solve_costs.py {options}".split())
    solve_costs.main()
    report = capsys.readouterr().out
    assert all(words in report for words in ("chebyshev, 3-D", "missing arcs", "two threads"))
