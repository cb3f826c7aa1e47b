"""`ptrnet-fast evaluate`."""

import json

import numpy as np
import pytest

import ptrnet_fast as pf
from ptrnet_fast.cli import main
from ptrnet_fast.evaluation import baselines
from ptrnet_fast.evaluation.strategies import FIRST_SOLUTION_STRATEGIES


@pytest.fixture
def run_evaluate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_command(options, status=0):
        assert main(["evaluate", *options.split()]) == status
        return capsys.readouterr()

    return run_command


def test_evaluate_scores_models_on_same_instances(run_evaluate):
    options = "--model default classic --sizes 30 --instances 40 --ortools-instances 0 --json"
    default, classic = json.loads(run_evaluate(options).out)
    assert default["near_optimal_length"] == classic["near_optimal_length"]
    assert 0 < default["gap"] < 2 < classic["gap"]
    ratio = default["length"] / default["near_optimal_length"]
    assert default["gap"] == pytest.approx(100 * ratio - 100, abs=0.1)
    assert default["same_when_shuffled"] == 100 > classic["same_when_shuffled"]
    assert default["gap_when_sorted"] == default["gap"] and default["ortools_gap"] is None


def test_evaluate_caches_ortools_tours_per_strategy(run_evaluate, tmp_path, monkeypatch):
    pytest.importorskip("ortools")
    options = "--sizes 9 --instances 3 --ortools-instances 3 --ortools-limit 0.1 --json"
    (first,) = json.loads(run_evaluate(options).out)
    assert first["ortools_length"] == pytest.approx(first["near_optimal_length"])

    from ptrnet_fast.evaluation import guided_search

    calls = []
    search = guided_search.run_guided_search
    monkeypatch.setattr(
        guided_search, "run_guided_search", lambda *args: calls.append(args) or search(*args)
    )
    next((tmp_path / "ortools-cache").iterdir()).write_text("[0, 1")
    assert json.loads(run_evaluate(options).out)[0]["ortools_length"] == first["ortools_length"]
    assert [strategy for _, _, strategy in calls] == ["CHRISTOFIDES"]

    points = np.random.default_rng(0).random((9, 2))
    paths = {
        baselines.OrToolsBaseline(time_limit, strategy, tmp_path).get_cache_path(points)
        for time_limit in (1, 2)
        for strategy in FIRST_SOLUTION_STRATEGIES
    }
    assert len(paths) == 4


def test_run_guided_search_strategy_selects_first_solution():
    pytest.importorskip("ortools")
    from ptrnet_fast.evaluation.guided_search import run_guided_search

    points = np.random.default_rng(0).random((20, 2))
    first_lengths = {
        round(run_guided_search(points, 0.1, strategy).trace[0][1], 4)
        for strategy in FIRST_SOLUTION_STRATEGIES
    }
    assert len(first_lengths) == 2
    with pytest.raises(ValueError, match="strategy must be"):
        run_guided_search(points, 0.1, "SAVINGS")


def test_evaluate_files_without_ortools(run_evaluate, tmp_path, monkeypatch):
    monkeypatch.setattr(baselines, "is_ortools_installed", lambda: False)
    (tmp_path / "square.csv").write_text("0,0\n0,5\n5,0\n5,5\n")
    np.save(tmp_path / "same.npy", np.ones((3, 6, 2)))
    result = run_evaluate("square.csv same.npy")
    assert "skipping OR-Tools" in result.err
    rows = [line.split()[:5] for line in result.out.splitlines()[1:]]
    assert rows == [["square", "4", "1", "20", "0.00"], ["same", "6", "3", "0", "0.00"]]


def test_evaluate_uses_reference_tours_and_optima(run_evaluate, tmp_path):
    nodes = "1 0 0\n2 30 0\n3 30 40\n4 0 40\n"  # 140 around, and 160 crossed
    (tmp_path / "box.tsp").write_text(
        f"DIMENSION: 4\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n{nodes}"
    )
    np.save(tmp_path / "crossed.npy", [[0, 1, 3, 2]])
    (tmp_path / "optima.txt").write_text("Best lengths\n\nother : 3 (CEIL_2D)\nBox,100\n")

    def read_score(options):
        (score,) = json.loads(
            run_evaluate(f"{options} --ortools-instances 0 --device cpu --json").out
        )
        return score["reference"], score["near_optimal_length"], round(score["gap"], 6)

    assert read_score("box.tsp") == ("solve", 140, 0)
    assert read_score("box.tsp --optima optima.txt") == ("optimum", 100, 40)
    assert read_score("box.tsp --tours crossed.npy") == ("tours", 160, -12.5)
    (tmp_path / "box.opt.tour").write_text("TYPE: TOUR\nTOUR_SECTION\n1 2 4 3 -1\nEOF\n")
    assert read_score("box.tsp") == ("tours", 160, -12.5)
    (tmp_path / "set.txt").write_text("0 0 30 0 30 40 0 40 output 1 2 4 3 1\n" * 2)
    assert read_score("set.txt") == ("tours", 160, -12.5)
    np.save(tmp_path / "crossed.npy", [[0, 1, 3, 3]])
    assert "not a permutation" in run_evaluate("box.tsp --tours crossed.npy", status=1).err


def test_evaluate_gap_error_is_standard_error(run_evaluate, tmp_path):
    # The optimal tour has length 140. Half of the reference tours are crossed, with length 160.
    rows = [f"0 0 30 0 30 40 0 40 output {tour}\n" for tour in ("1 2 3 4 1", "1 2 4 3 1")]
    (tmp_path / "set.txt").write_text("".join(rows * 2))
    (score,) = json.loads(run_evaluate("set.txt --ortools-instances 0 --json").out)
    assert (score["gap"], score["gap_error"]) == pytest.approx((-6.25, 6.25 / 2))


def test_evaluate_writes_figures(run_evaluate, tmp_path):
    config = pf.TrainConfig(epochs=2, steps_per_epoch=1, batch_size=2, hidden_size=4)
    pf.train(tmp_path / "$run^$", config, progress_bar=False)
    run_evaluate("--sizes 10 12 --instances 2 --ortools-instances 0 --figures out --runs $run^$")
    signatures = {path.name: path.read_bytes()[:4] for path in (tmp_path / "out").iterdir()}
    assert signatures == dict.fromkeys(["by-size.png", "tours.png", "validation.png"], b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model nothing", "neither a model file"),
        ("--sizes 300000", "limit"),
        ("missing.csv", "missing.csv"),
        ("--device cuda:99", "device must be cpu"),
        ("--tours a.tour", "got 1 for 0"),
        ("--optima missing.txt", "missing.txt"),
        ("--runs .", "needs figures"),
        ("--runs . --figures out", "metrics.jsonl"),
    ],
)
def test_evaluate_invalid_option_fails_before_writing(run_evaluate, tmp_path, options, message):
    assert message in run_evaluate(options, status=1).err
    assert not list(tmp_path.iterdir())
