"""The training step on a GPU: its kernels, its freedom from syncs, and its CUDA graphs."""

import json
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
import training as training_benchmark
from emulation.cuda_training import use_cuda_training_on_cpu
from helpers import make_degenerate_batch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ptrnet_fast as pf
from ptrnet_fast.backends import cuda_training, select
from ptrnet_fast.model.files import read_model_file
from ptrnet_fast.training import recipes
from ptrnet_fast.training.cuda_graphs import CudaGraphCache
from ptrnet_fast.training.distributed import ProcessGroup
from ptrnet_fast.training.objectives import CudaGreedyBaseline, GreedyBaseline
from ptrnet_fast.training.run import TrainingRun
from ptrnet_fast.training.step import TrainingStep, make_optimiser

CONFIG = pf.TrainConfig.recipe(
    "gpu", sizes=[20, 150], batch_cities=3000, epochs=2, steps_per_epoch=4, validation_instances=8
)


def requires_gpu(test):
    skip = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    return pytest.mark.gpu(skip(test))


def compute_gradient(objective_class, model, batch, config):
    """Return the losses and the flattened gradient, on the CPU."""
    seeds = torch.arange(len(batch), device=batch.device)
    losses = objective_class(model, config)(batch, seeds, None).losses
    gradients = torch.autograd.grad(losses.sum(), model.parameters())
    return losses.detach().cpu(), torch.cat([gradient.flatten() for gradient in gradients]).cpu()


def make_batch(city_count):
    batch = make_degenerate_batch(city_count, "uniform", "towns").double()
    batch[1, 3] = batch[1, 7]
    return batch


@pytest.mark.xdist_group("cuda")
@pytest.mark.parametrize(("model_name", "reverse"), [("sectors", False), ("attention", True)])
def test_cuda_greedy_baseline_emulated_gradient_matches_cpu(model_name, reverse, monkeypatch):
    model = pf.load_model(model_name)
    with torch.no_grad():
        model.decoder.w2.weight *= 1.001  # not bfloat16 values, as during training
    batch = make_batch(20)
    expected = compute_gradient(GreedyBaseline, model, batch, CONFIG)
    use_cuda_training_on_cpu(monkeypatch, "H100", reverse)
    actual = compute_gradient(CudaGreedyBaseline, model, batch, CONFIG)
    assert expected[1].norm() > 0.01
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-3)


class RejectHostTensors(TorchDispatchMode):
    """Fails on a CPU tensor. A CUDA graph would freeze its value, or fail to capture its copy."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        leaves = tree_leaves((args, kwargs, result))
        assert not any(torch.is_tensor(leaf) and leaf.is_cpu for leaf in leaves), operator
        return result


@pytest.mark.parametrize(
    "changes",
    [{}, {"baseline": "shared", "samples": 2}, {"baseline": "average", "init": "classic"}],
)
def test_training_step_makes_no_sync(changes, monkeypatch):
    # Meta tensors have no values, so an operation that reads one on the host raises.
    def make_indices(*shape):
        return torch.empty(shape, dtype=torch.int64, device="meta")

    lists = make_indices(2, 18, 8)
    trace = cuda_training.Trace(make_indices(2, 18), lists, lists, None)
    backend = Mock(decode=lambda call, sampling: make_indices(*sampling.seeds.shape, 18))
    backend.name = "cuda"
    monkeypatch.setattr(select, "resolve_backend", lambda *_: backend)
    monkeypatch.setattr(cuda_training, "trace_greedy_tours", lambda *_: trace)
    monkeypatch.setattr(cuda_training, "evaluate_branches", lambda *args: args[-1].float())

    config = replace(CONFIG, **changes)
    model = pf.load_model(config.init).to("meta")
    optimiser = make_optimiser(model, "soap")
    step = TrainingStep(model, optimiser, config, ProcessGroup(torch.device("meta")), [None])
    batch = torch.empty(2, 18, 2, dtype=torch.float64, device="meta")
    with RejectHostTensors():
        step(batch, make_indices(2), make_indices(1), batch.new_empty(()))
    assert step.objective.is_sync_free
    assert len(optimiser.state) == len(list(model.parameters()))


def test_training_benchmark_reports_cities_per_second(tmp_path, monkeypatch):
    monkeypatch.setitem(
        recipes.RECIPES, "gpu", recipes.RECIPES["gpu"] | {"sizes": [10], "batch_size": 4}
    )
    path = tmp_path / "result.json"
    monkeypatch.setattr(sys, "argv", ["training.py", "--device", "cpu", "--json", str(path)])
    monkeypatch.setattr(training_benchmark, "time", Mock(perf_counter=iter([0, 1, 1, 3]).__next__))
    training_benchmark.main()
    assert json.loads(path.read_text())["cities_per_second"] == {"one CPU core": 3 * 40 / 2}


@requires_gpu
@pytest.mark.parametrize("city_count", [20, 150])
def test_cuda_greedy_baseline_gradient_matches_cpu(city_count):
    model = pf.load_model("sectors")
    batch = make_batch(city_count)
    _, expected = compute_gradient(GreedyBaseline, model, batch, CONFIG)
    _, actual = compute_gradient(CudaGreedyBaseline, model.cuda(), batch.cuda(), CONFIG)
    assert (actual - expected).norm() < 0.02 * expected.norm()  # cuDNN's LSTM may use TF32


@requires_gpu
def test_cuda_graph_cache_applies_each_call_once():
    total = torch.zeros((), device="cuda")
    function = Mock(side_effect=lambda values: total.add_(values.sum()))
    graphs = CudaGraphCache(function, total.device)
    for value in range(1, 9):
        graphs(torch.full((1 + value % 2,), float(value), device="cuda"))
    assert total.item() == 2 * (1 + 3 + 5 + 7) + (2 + 4 + 6 + 8)
    assert function.call_count == 4


@requires_gpu
@pytest.mark.parametrize(
    "changes", [{}, {"init": "classic", "baseline": "average", "optimiser": "adam"}]
)
def test_train_resumed_graphs_match_eager_steps(tmp_path, monkeypatch, changes):
    config = replace(CONFIG, learning_rate=1e-6, steps_per_epoch=6, **changes)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingRun, "write_metrics", Mock(side_effect=KeyboardInterrupt))
        pf.train(tmp_path / "graphs", config, device="cuda", progress_bar=False)
    pf.train(tmp_path / "graphs", config, device="cuda", progress_bar=False)
    monkeypatch.setattr("ptrnet_fast.training.run.CudaGraphCache", lambda step, device: step)
    pf.train(tmp_path / "eager", config, device="cuda", progress_bar=False)

    actual, expected = (
        read_model_file(tmp_path / name / "checkpoint.safetensors")[1].tensors
        for name in ("graphs", "eager")
    )
    assert actual["decoder.v.step"] == expected["decoder.v.step"] == 12
    momentum = expected["decoder.v.exp_avg"]
    assert (actual["decoder.v.exp_avg"] - momentum).norm() < 0.1 * momentum.norm()
