"""`train`, its settings and its data."""

import copy
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import ROOT, have_same_weights, pack_model
from safetensors import safe_open

import ptrnet_fast as pf
from ptrnet_fast.cli import main
from ptrnet_fast.model.files import read_model_file
from ptrnet_fast.training.data import TrainingData
from ptrnet_fast.training.distributed import ProcessGroup
from ptrnet_fast.training.loader import load_batches
from ptrnet_fast.training.recipes import RECIPES
from ptrnet_fast.training.run import TrainingRun

TINY_CONFIG = pf.TrainConfig(
    sizes=[5, 7],
    epochs=2,
    steps_per_epoch=3,
    batch_size=8,
    validation_instances=16,
    hidden_size=8,
    embedding_size=4,
)
ATTENTION_CONFIG = replace(
    TINY_CONFIG,
    encoder="attention",
    embedding_size=32,
    layers=1,
    optimiser="soap",
    baseline="greedy",
    entropy=0.05,
    distributions=["clustered", "grids"],
)
SECTORS_CONFIG = replace(ATTENTION_CONFIG, encoder="sectors", damping=0.25, optimiser="adam")


def train_on_cpu(out, config=TINY_CONFIG, **changes):
    # Only CPU training is bit-for-bit reproducible.
    return pf.train(out, replace(config, **changes), device="cpu", progress_bar=False)


def read_metrics(out):
    lines = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    return [{key: value for key, value in line.items() if key != "seconds"} for line in lines]


def test_train_shortens_tours(tmp_path):
    sizes = {"sizes": [10], "batch_size": 64, "hidden_size": 32, "embedding_size": 64}
    model = train_on_cpu(tmp_path, steps_per_epoch=250, learning_rate=0.01, **sizes)
    batch = torch.rand(500, 10, 2)
    # Random tours average 5.2 and optimal ones 2.87.
    assert pf.tour_length(batch, pf.greedy_decode(batch, model)).mean() < 3.4
    assert have_same_weights(pf.load_model(tmp_path / "model.safetensors"), model)


@pytest.mark.parametrize(
    "method",
    [
        {"method": "imitation"},
        {"baseline": "shared", "samples": 4},
        {"baseline": "greedy"},
        {"encoder": "sectors", "damping": 0.25},
    ],
)
def test_train_attention_model_shortens_tours(tmp_path, method):
    options = {"sizes": [12], "epochs": 1, "steps_per_epoch": 150, "batch_size": 24}
    model = train_on_cpu(tmp_path, ATTENTION_CONFIG, learning_rate=0.01, **options, **method)
    batch = torch.rand(2000, 12, 2)
    # Optimal tours average 3.09, and nearest-neighbour ones 3.49.
    assert pf.tour_length(batch, pf.greedy_decode(batch, model)).mean() < 3.25


def test_train_average_baseline_is_moving_average(tmp_path):
    # Normalised, these have length 4 and 4 * sqrt(2). One is held out and each step takes another.
    np.save(tmp_path / "d.npy", [[[0, 0], [7, 0]], [[0, 0], [3, 3]], [[0, 0], [1, 0]]])
    train_on_cpu(
        tmp_path, sizes=[], data=[tmp_path / "d.npy"], batch_size=1, epochs=1, steps_per_epoch=2
    )
    (baseline,) = read_model_file(tmp_path / "checkpoint.safetensors")[1].values["baselines"]
    assert min(baseline - 4, 32**0.5 - baseline) == pytest.approx(0.1 * (32**0.5 - 4), rel=1e-4)


def test_train_average_baseline_is_per_source(tmp_path):
    paths = [tmp_path / "row.npy", tmp_path / "diagonal.npy"]
    np.save(paths[0], [[[0, 0], [1, 0]]] * 2)
    np.save(paths[1], [[[0, 0], [1, 1]]] * 2)
    train_on_cpu(tmp_path, sizes=[], data=paths)
    baselines = read_model_file(tmp_path / "checkpoint.safetensors")[1].values["baselines"]
    assert baselines == pytest.approx([4, 32**0.5])


def test_cli_train_init_fine_tunes(tmp_path):
    rows = np.random.default_rng(0).random((700, 40, 2))
    rows[..., 1] = np.resize([0, 0.03], 40)
    np.save(tmp_path / "rows.npy", rows[:400])
    command = f"train --init attention --data {tmp_path}/rows.npy --out {tmp_path} --quiet"
    assert main(f"{command} --epochs 1 --steps-per-epoch 40 --batch-size 16".split()) == 0
    parent = pf.load_model("attention")
    tuned = pf.load_model(tmp_path / "model.safetensors")

    def compute_mean_length(batch, model):
        return pf.tour_length(batch, pf.greedy_decode(batch, model)).mean()

    assert compute_mean_length(rows[400:], tuned) < 0.99 * compute_mean_length(rows[400:], parent)
    held_out = compute_mean_length(rows[360:400], parent)
    assert read_metrics(tmp_path)[0]["validation"][0]["length"] == pytest.approx(held_out, rel=1e-3)
    assert tuned.config == parent.config and tuned.provenance["parent"] == parent.provenance
    assert "--encoder" not in tuned.provenance["command"]


def test_train_init_converts_attention_to_sectors(tmp_path):
    model = train_on_cpu(tmp_path, ATTENTION_CONFIG, init="attention", encoder="sectors")
    assert model.config == pf.load_model("sectors").config
    assert "--init attention --encoder sectors" in model.provenance["command"]


def test_train_torchrun_matches_single_process(tmp_path):
    # Adam would magnify rounding in gradients that are nearly zero, so compare its running means.
    config = replace(TINY_CONFIG, sizes=[6, 20], batch_cities=30, epochs=1, steps_per_epoch=4)
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    launch += [
        "--local-addr=127.0.0.1",
        "-m",
        "ptrnet_fast",
        *shlex.split(config.format_command())[1:],
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [*launch, "--device", "cpu", "--out", tmp_path / "two"], check=True, env=environment
    )
    pf.train(tmp_path / "one", config, device="cpu", progress_bar=False)
    (model, two), (_, one) = (
        read_model_file(tmp_path / n / "checkpoint.safetensors") for n in ("two", "one")
    )
    assert model.provenance["processes"] == 2
    assert two.values["baselines"] == pytest.approx(one.values["baselines"])
    torch.testing.assert_close(two.tensors, one.tensors, atol=1e-4, rtol=1e-3)


def test_recipe_is_valid_and_accepts_overrides():
    for name in RECIPES:
        assert pf.TrainConfig.recipe(name, seed=4).seed == 4
    assert pf.TrainConfig.recipe("multi-size").generated_sizes == [100, 120, 140, 160]
    with pytest.raises(ValueError, match="unknown recipe"):
        pf.TrainConfig.recipe("tsp21")


def test_train_logs_step_zero_and_each_epoch(tmp_path):
    train_on_cpu(tmp_path)
    logged = read_metrics(tmp_path)
    assert [(line["epoch"], line["step"]) for line in logged] == [(0, 0), (1, 3), (2, 6)]
    assert logged[0]["train_length"] is None
    assert [result["cities"] for result in logged[0]["validation"]] == [5, 7]


def test_train_time_limit_completes_schedule(tmp_path, monkeypatch):
    learning_rates = []
    run_step = TrainingRun.run_step

    def record_and_run_step(run):
        learning_rates.append(None)
        run_step(run)
        learning_rates[-1] = run.optimiser.param_groups[0]["lr"].item()

    # Each step takes one second.
    clock = Mock(monotonic=lambda: len(learning_rates))
    monkeypatch.setattr("ptrnet_fast.training.run.time", clock)
    monkeypatch.setattr(TrainingRun, "run_step", record_and_run_step)
    settings = {"epochs": 50, "time_limit": 4, "learning_rate": 0.2}
    model = train_on_cpu(tmp_path, **settings)
    assert learning_rates == pytest.approx([0.01, 0.02 * 0.75, 0.03 * 0.5, 0.04 * 0.25])
    assert pack_model(model).matrices.dtype == torch.int16
    _, first, last = read_metrics(tmp_path)
    assert (last["epoch"], last["step"]) == (2, 4)
    assert last["train_length"] == pytest.approx(first["train_length"], rel=0.3)
    assert have_same_weights(train_on_cpu(tmp_path, **settings), model)
    assert len(learning_rates) == 4


def test_train_updates_soap_bases(tmp_path):
    train_on_cpu(tmp_path, optimiser="soap")
    tensors = read_model_file(tmp_path / "checkpoint.safetensors")[1].tensors
    basis = tensors["decoder.w2.weight.left_basis"]
    statistics = tensors["decoder.w2.weight.left"]
    assert (basis.T @ statistics @ basis).triu(1).norm() < 1e-5 * statistics.norm()


def test_load_batches_workers_match_main_process():
    data = TrainingData(SECTORS_CONFIG)
    group = ProcessGroup(torch.device("cpu"))
    batches = [list(load_batches(data, range(3, 8), group, count)) for count in (0, 2)]
    torch.testing.assert_close(*batches, atol=0, rtol=0)
    assert [source.item() for _, _, source, _ in batches[0]] == [1, 0, 1, 0, 1]
    assert len({seeds[0].item() for _, seeds, _, _ in batches[0]}) == 5


def test_train_is_deterministic_in_seed(tmp_path):
    first = train_on_cpu(tmp_path / "a")
    state = torch.manual_seed(5).get_state()
    assert have_same_weights(train_on_cpu(tmp_path / "b"), first)
    assert not have_same_weights(train_on_cpu(tmp_path / "c", seed=1), first)
    assert torch.equal(torch.get_rng_state(), state)


def test_train_resume_after_kill_matches_uninterrupted_run(tmp_path):
    config = replace(TINY_CONFIG, epochs=4, steps_per_epoch=25, instances=50)
    arguments = [*shlex.split(config.format_command())[1:], "--checkpoint-every", "7"]
    arguments += ["--device", "cpu", "--out"]
    killed = tmp_path / "killed"
    uninterrupted = tmp_path / "uninterrupted"
    checkpoint = killed / "checkpoint.safetensors"
    process = subprocess.Popen([sys.executable, "-m", "ptrnet_fast", *arguments, killed])
    while process.poll() is None and not (
        checkpoint.exists() and read_checkpoint_step(checkpoint) > 25
    ):
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert 25 < read_checkpoint_step(checkpoint) < config.total_steps

    assert main([*arguments, str(killed)]) == 0
    assert have_same_weights(
        pf.load_model(killed / "model.safetensors"), train_on_cpu(uninterrupted, config)
    )
    assert read_metrics(killed) == read_metrics(uninterrupted)


def train_until_first_checkpoint(out, config, monkeypatch):
    """Train until the first epoch's checkpoint is written."""
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            "ptrnet_fast.training.run.TrainingRun.write_metrics",
            Mock(side_effect=KeyboardInterrupt),
        )
        train_on_cpu(out, config)


def test_train_resume_with_soap_matches_uninterrupted_run(tmp_path, monkeypatch):
    config = replace(ATTENTION_CONFIG, steps_per_epoch=13)
    train_until_first_checkpoint(tmp_path / "a", config, monkeypatch)
    assert read_checkpoint_step(tmp_path / "a/checkpoint.safetensors") == 13
    assert have_same_weights(
        train_on_cpu(tmp_path / "a", config), train_on_cpu(tmp_path / "b", config)
    )


@pytest.mark.parametrize(
    ("version", "config"), [(1, TINY_CONFIG), (2, ATTENTION_CONFIG), (3, SECTORS_CONFIG)]
)
def test_train_resumes_each_format_version(tmp_path, monkeypatch, version, config):
    fixture = ROOT / f"python_tests/data/checkpoint-v{version}.safetensors"
    shutil.copy(fixture, tmp_path / "checkpoint.safetensors")
    assert safe_open(fixture, "pt").metadata()["format_version"] == str(version)
    snapshots = []
    run_step = TrainingRun.run_step

    def record_and_run_step(run):
        state = {
            f"{name}.{key}": value.clone()
            for name, parameter in run.model.named_parameters()
            for key, value in run.optimiser.state[parameter].items()
        }
        snapshots.append((run.progress.step, copy.deepcopy(run.model), state))
        run_step(run)

    monkeypatch.setattr(TrainingRun, "run_step", record_and_run_step)
    finished = train_on_cpu(tmp_path, config)
    saved, training = read_model_file(fixture)
    assert [number for number, _, _ in snapshots] == [3, 4, 5]
    _, model, state = snapshots[0]
    assert have_same_weights(model, saved) and not have_same_weights(finished, saved)
    torch.testing.assert_close(state, training.tensors, atol=0, rtol=0, check_dtype=False)
    lines = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert lines[:-1] == training.values["metrics"] and lines[-1]["step"] == 6


def read_checkpoint_step(path):
    return read_model_file(path)[1].values["step"]


def test_train_finished_run_is_unchanged(tmp_path):
    first = train_on_cpu(tmp_path)
    again = train_on_cpu(tmp_path)
    assert have_same_weights(again, first) and again.provenance == first.provenance
    assert have_same_weights(pf.load_model(tmp_path / "checkpoint.safetensors"), first)


def test_train_existing_run_is_not_overwritten(tmp_path):
    first = train_on_cpu(tmp_path)
    with pytest.raises(ValueError, match=r"seed 0 \(now 3\)"):
        train_on_cpu(tmp_path, seed=3)
    (tmp_path / "checkpoint.safetensors").unlink()
    with pytest.raises(FileExistsError, match="no checkpoint"):
        train_on_cpu(tmp_path, seed=3)
    assert have_same_weights(pf.load_model(tmp_path / "model.safetensors"), first)


def test_train_changed_init_error_names_bundled_model(tmp_path):
    train_on_cpu(tmp_path, init="attention", epochs=1, steps_per_epoch=1)
    with pytest.raises(ValueError, match=r"init attention \(now sectors\)"):
        train_on_cpu(tmp_path, init="default", epochs=1, steps_per_epoch=1)


def test_generate_writes_seeded_uniform_instances(tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        pf.generate(tmp_path / f"{name}.npy", 60_000, 20, seed)
    a, b, c = (np.load(tmp_path / f"{name}.npy") for name in "abc")
    assert a.shape == (60_000, 20, 2) and a.dtype == np.float32
    assert a.min() >= 0 and a.max() < 1 and abs(a.mean() - 0.5) < 0.001
    assert np.array_equal(a, b) and not np.array_equal(a, c)


def test_training_data_samples_training_split_without_replacement(tmp_path):
    np.save(tmp_path / "d.npy", np.arange(44).repeat(8).reshape(44, 4, 2))
    data = TrainingData(replace(TINY_CONFIG, sizes=[], data=[tmp_path / "d.npy"]))
    passes = np.concatenate([data[step].instances[:, 0, 0] for step in range(10)]).reshape(2, 40)
    assert sorted(passes[0]) == sorted(passes[1]) == list(range(40))
    assert passes[0].tolist() != passes[1].tolist()
    assert data.validation[0][:, 0, 0].tolist() == [40, 41, 42, 43]


def test_train_data_is_scale_invariant_and_recorded_by_name(tmp_path):
    points = np.random.default_rng(0).integers(0, 1024, (30, 6, 2))
    models = []
    for name, values in ("unit", points / 1024), ("metres", points + 5_400_000):
        np.save(tmp_path / f"{name}.npy", values)
        models.append(train_on_cpu(tmp_path / name, sizes=[], data=[tmp_path / f"{name}.npy"]))
    assert have_same_weights(*models)
    assert "--data unit.npy" in models[0].provenance["command"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (np.zeros((5, 4, 3)), "shape"),
        (np.zeros((0, 4, 2)), "no cities"),
        (np.zeros((1, 4, 2)), "one instance"),
        (np.array([[[0, 0]], [[0, np.nan]]]), "instance 1 contains NaN"),
        (np.array([[[None, 1]]]), "not a numeric"),
    ],
)
def test_train_invalid_data_raises_before_writing(tmp_path, contents, message):
    np.save(tmp_path / "d.npy", contents)
    with pytest.raises(ValueError, match=message):
        train_on_cpu(tmp_path / "run", data=[tmp_path / "d.npy"])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "changes",
    [
        {"sizes": [1]},
        {"sizes": 20},
        {"epochs": 0},
        {"epochs": 1.5},
        {"beta": 1},
        {"time_limit": -1},
        {"seed": -1},
        {"baseline": "none"},
        {"distributions": ["moon"]},
        {"distributions": []},
    ],
)
def test_train_config_invalid_setting_raises(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        replace(TINY_CONFIG, **changes)
