"""The whole-tour CUDA kernels on emulated devices, with each type of launch plan."""

import re

import emulation
import pytest
import torch
from helpers import (
    assert_agrees,
    assert_permutations,
    make_attention_model,
    make_degenerate_batch,
    make_scaled_random_model,
    make_sectors_model,
)

import ptrnet_fast as pf
from ptrnet_fast.model.agreement import LOGIT_TOLERANCE, compute_max_logit_gap

pytestmark = pytest.mark.xdist_group("cuda")

both_orders = pytest.mark.parametrize("reverse", [False, True])

# One model for the LSTM kernel, two for the warp kernel, and one for the block kernel.
MODELS = {
    "lstm": lambda: make_scaled_random_model(8),
    "attention": lambda: make_attention_model(layers=1),
    "sectors": lambda: make_sectors_model(layers=1),
    "wide": lambda: make_sectors_model(40, 64, 1),
}
each_model_type = pytest.mark.parametrize("model_type", MODELS)


def decode_on_cuda(batch, model=None, **options):
    return pf.greedy_decode(batch, model, backend="cuda", **options)


@pytest.mark.parametrize(
    ("cities", "device", "reverse"),
    [(1, "T4", 0), (2, "T4", 1), (31, "H100", 1), (33, "T4", 0), (128, "T4", 0), (129, "H100", 1)],
)
def test_greedy_decode_boundary_sizes_match_reference_with_fixed_launches(
    monkeypatch, model_name, device, reverse, cities
):
    record = emulation.use_cuda_on_cpu(monkeypatch, device, reverse)
    model, batch = pf.load_model(model_name), torch.rand(1, cities, 2)
    assert_agrees(model, batch, decode_on_cuda(batch, model_name))
    if model_name == "classic":
        assert record.launches == [("prepare", 1), ("resident lstm", 1)]
    else:
        tours = "warp tours from " + ("sorted lists" if cities <= 128 else "a tree")
        stages = [*["encoder"] * (model.config["layers"] + 1), "links"]
        if cities <= {"T4": 24, "H100": 128}[device]:
            stages = ["fused encoder"]
        assert record.names == ["prepare", "neighbours", *stages, tours]


def test_greedy_decode_attention_model_matches_cpu(monkeypatch):
    emulation.use_cuda_on_cpu(monkeypatch, "H100", False)
    batch = torch.rand(2, 60, 2)
    assert torch.equal(decode_on_cuda(batch, "attention"), pf.greedy_decode(batch, "attention"))


@pytest.mark.parametrize(("model_type", "reverse"), [("attention", False), ("sectors", True)])
def test_greedy_decode_degenerate_instances_match_between_searches(
    monkeypatch, model_type, reverse
):
    record = emulation.use_cuda_on_cpu(monkeypatch, "T4", reverse)
    model, batch = MODELS[model_type](), make_degenerate_batch(36)
    tours = decode_on_cuda(batch, model)
    assert torch.equal(tours, pf.greedy_decode(batch, model))
    padded = torch.nn.functional.pad(batch, (0, 0, 0, 100), value=torch.nan)
    assert torch.equal(decode_on_cuda(padded, model, lengths=[36] * len(batch))[:, :36], tours)
    assert {"warp tours from sorted lists", "warp tours from a tree"} < set(record.names)


def test_greedy_decode_large_instance_is_parallel_and_near_linear(monkeypatch):
    # The tree has three levels, and the sorts use global memory.
    record = emulation.use_cuda_on_cpu(monkeypatch, "H100", True)
    model, batch = MODELS["sectors"](), torch.rand(1, 1060, 2) ** 3
    assert_agrees(model, batch, decode_on_cuda(batch, model))
    blocks = dict(record.launches)
    assert blocks["neighbours"] > 250 and blocks["encoder"] > 30

    small_record = emulation.use_cuda_on_cpu(monkeypatch, "H100", True)
    decode_on_cuda(batch[:, :132], model)
    assert record.exchanges / 1060 < 2 * small_record.exchanges / 132


@both_orders
def test_sample_decode_duplicate_points_with_first_cities_match_cpu(monkeypatch, reverse):
    emulation.use_cuda_on_cpu(monkeypatch, "T4", reverse)
    batch, weights = torch.randint(6, (1, 600, 2)).float(), pf.freeze(MODELS["sectors"]()).packed
    sampling = torch.arange(3)[None], torch.tensor([[599, -1, 300]]), 0.5
    on_cuda, on_cpu = (
        torch.ops.ptrnet_fast.sample_decode(batch, None, *weights, *sampling, True, backend)
        for backend in ("cuda", "cpu")
    )
    assert torch.equal(on_cuda, on_cpu) and on_cuda[0, ::2, 0].tolist() == [599, 300]


def test_sample_decode_is_independent_of_block_size_and_encoder_kernel(monkeypatch):
    batch = torch.rand(1, 31, 2)
    results = []
    for device, reverse in ("H100", True), ("one multiprocessor", False):
        record = emulation.use_cuda_on_cpu(monkeypatch, device, reverse)
        results.append(pf.sample_decode(batch, samples=9, backend="cuda"))
        assert ("fused encoder" in record.names) == (device == "H100")
    assert torch.equal(*results)
    assert torch.equal(results[0], pf.sample_decode(batch, samples=9))


@pytest.mark.parametrize("model_type", ["lstm", "sectors", "wide"])
def test_greedy_decode_is_independent_of_launch_plan(monkeypatch, model_type):
    # Keys at the level of rounding noise: any change in the arithmetic would change these tours.
    model = make_scaled_random_model(40) if model_type == "lstm" else MODELS[model_type]()
    batch, lengths = torch.rand(7, 9, 2), [9, 3, 0, 9, 1, 8, 9]
    getattr(model.encoder, "glimpse", model.encoder).w1.weight.data.mul_(1e-6)
    results, plans = [], []
    for index, device in enumerate(emulation.DEVICES):
        if (model_type, device) == ("sectors", "little shared memory"):
            continue  # every real device has shared memory for the warp kernel's weights
        record = emulation.use_cuda_on_cpu(monkeypatch, device, reverse=index % 2)
        results.append(decode_on_cuda(batch, model, lengths=lengths).tolist())
        plans.append(record.launches[-1])
    assert results == results[:1] * len(results)
    assert decode_on_cuda(batch[5, :8], model).tolist() == results[0][5][:8]
    expected = {
        "lstm": {("lstm tours", 14), ("lstm tiles", 1), ("lstm tiles", 2)},
        "sectors": {("warp tours from sorted lists", blocks) for blocks in (7, 1)},
        "wide": {("block tours", blocks) for blocks in (7, 2, 4, 1)},
    }
    assert set(plans) >= expected[model_type]


@pytest.mark.parametrize(
    ("count", "device", "reverse", "blocks"),
    [
        (2, "one multiprocessor", True, 1),
        (7, "one multiprocessor", False, 1),
        (5, "little memory", True, 2),
    ],
)
def test_sample_decode_resident_lstm_matches_cpu(monkeypatch, count, device, reverse, blocks):
    record = emulation.use_cuda_on_cpu(monkeypatch, device, reverse)
    batch, options = torch.rand(count, 10, 2), {"lengths": [10, 3, 0, 9, 1, 6, 2][:count]}
    tours = pf.sample_decode(batch, "classic", samples=2, backend="cuda", **options)
    assert torch.equal(tours, pf.sample_decode(batch, "classic", samples=2, **options))
    assert record.launches[-1] == ("resident lstm", blocks)


@pytest.mark.parametrize(
    ("model_type", "device", "reverse"),
    [
        ("lstm", "one multiprocessor", False),
        ("lstm", "little shared memory", True),
        ("attention", "one multiprocessor", True),
        ("sectors", "little memory", False),
        ("wide", "little shared memory", True),
    ],
)
def test_sample_decode_on_small_devices_matches_cpu(monkeypatch, model_type, device, reverse):
    record = emulation.use_cuda_on_cpu(monkeypatch, device, reverse)
    model, batch = MODELS[model_type](), torch.rand(7, 6, 2, dtype=torch.float64)
    options = {"samples": 2, "lengths": [6, 2, 0, 6, 5, 1, 6]}
    tours = pf.sample_decode(batch, model, backend="cuda", **options)
    assert torch.equal(tours, pf.sample_decode(batch, model, **options))
    assert (record.names.count("prepare") > 1) == (device == "little memory")


@each_model_type
def test_best_decode_matches_cpu_with_one_extra_launch(monkeypatch, model_type):
    record = emulation.use_cuda_on_cpu(monkeypatch, "H100", model_type in ("lstm", "sectors"))
    model, batch = MODELS[model_type](), torch.rand(3, 9, 2)
    greedy, launches = decode_on_cuda(batch, model), record.names
    best = pf.best_decode(batch, model, backend="cuda")
    assert torch.equal(best, pf.best_decode(batch, model)) and not torch.equal(best, greedy)
    assert record.names == [*launches, *launches, "select best"]


@both_orders
def test_best_decode_in_chunks_matches_cpu(monkeypatch, reverse):
    record = emulation.use_cuda_on_cpu(monkeypatch, "little memory", reverse)
    model, batch = MODELS["sectors"](), torch.rand(4, 9, 2)
    batch[0, 5:], batch[1, 3], batch[3, 2:] = batch[0, :4], -1e4, torch.nan
    options = {"reflections": 3, "starts": 3, "samples": 2, "lengths": [9, 9, 0, 2], "seed": 4}
    tours = pf.best_decode(batch, model, backend="cuda", **options)
    assert torch.equal(tours, pf.best_decode(batch, model, **options))
    assert record.names.count("select best") == 4


@each_model_type
def test_best_decode_unchecked_input_stays_in_bounds(monkeypatch, model_type):
    emulation.use_cuda_on_cpu(monkeypatch, "T4", False)
    monkeypatch.setattr(
        "ptrnet_fast.backends.native.validate_and_move_lengths", lambda lengths, *_: lengths
    )
    batch, options = torch.rand(3, 4, 2), {"lengths": [-5, 2**40, 3], "check": False}
    batch[1, 0, 0], batch[2, 1, 1] = torch.nan, torch.inf
    tours = pf.best_decode(
        batch, MODELS[model_type](), reflections=2, starts=2, backend="cuda", **options
    )
    assert_permutations(tours, [0, 4, 3])


def test_greedy_decode_float16_overflow_returns_permutations(monkeypatch):
    emulation.use_cuda_on_cpu(monkeypatch, "T4", False)
    model = MODELS["sectors"]()
    model.encoder.output.weight.data.mul_(1e9)
    assert_permutations(decode_on_cuda(torch.rand(1, 12, 2), model))


@pytest.mark.parametrize(
    ("name", "file", "preceding_code"),
    [
        ("classic", "resident_tours.cuh", "lstm.multiply_hidden_state(storage_.halves[0]);"),
        ("default", "warp_decoder.cuh", "words[get_lane_id()] = split_scalar(value);"),
    ],
)
def test_emulation_detects_removed_barrier(monkeypatch, name, file, preceding_code):
    """Neither barrier guards an index, so the kernel terminates without it."""
    path = emulation.CSRC / "decode/cuda" / file
    source_prefix = re.match(f"(?s).*?{re.escape(preceding_code)}\\s*__sync", path.read_text())[0]
    model, batch, logit_gaps = pf.load_model(name), torch.rand(1, 20, 2), []
    for barrier in "", f"{path}:{len(source_prefix.splitlines())}":
        record = emulation.use_cuda_on_cpu(monkeypatch, "H100", False, barrier)
        tours = decode_on_cuda(batch, name)
        assert_permutations(tours)
        assert (record.skipped_barrier_count > 0) == bool(barrier)
        logit_gaps.append(compute_max_logit_gap(model, batch, tours))
    assert logit_gaps[0] <= LOGIT_TOLERANCE and 0.01 < logit_gaps[1] < torch.inf
