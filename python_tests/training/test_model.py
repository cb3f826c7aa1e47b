"""The network and its files."""

import json
import os
import pickle

import pytest
import safetensors.torch
import torch
from helpers import ROOT, have_same_weights, make_scaled_random_model, pack_model

import ptrnet_fast as pf
from ptrnet_fast.base.geometry import normalise


def test_pointer_network_defaults_to_classic_architecture(classic_model):
    model = pf.PointerNetwork()
    assert model.config == classic_model.config
    assert model.embedding.weight.shape == (128, 2)
    assert model.encoder.lstm.bidirectional and model.encoder.lstm.hidden_size == 128
    assert model.decoder.lstm.hidden_size == 128


def test_normalise_keeps_aspect_ratio():
    points = torch.tensor([[[10, 100], [50, 110], [20, 105]]])
    assert normalise(points).tolist() == [[[-1, -0.25], [1, 0.25], [-0.5, 0]]]


def test_step_logits_match_documented_equations():
    model = make_scaled_random_model(6).double()
    batch = torch.rand(1, 5, 2)
    tour = [3, 0, 4, 1, 2]
    embedded = model.embedding(normalise(batch)[0])
    encoded, (hidden, cell) = model.encoder.lstm(embedded)
    state = (hidden.mean(0), cell.mean(0))
    previous = model.decoder.first_input
    logits = model.step_logits(batch, torch.tensor([tour]))[0]
    for step, city in enumerate(tour):
        state = model.decoder.lstm(previous, state)
        u = torch.tanh(model.encoder.w1(encoded) + model.decoder.w2(state[0])) @ model.decoder.v
        u[tour[:step]] = -torch.inf
        torch.testing.assert_close(logits[step], u)
        previous = embedded[city]


def test_greedy_decode_classic_gap_is_below_article():
    # 3.830 is the expected optimum, a lower bound on any baseline.
    batch = torch.rand(10_000, 20, 2, generator=torch.Generator().manual_seed(20))
    assert pf.tour_length(batch, pf.greedy_decode(batch, "classic")).mean() < 3.830 * 1.0406


def test_load_model_classic_has_provenance(classic_model):
    assert classic_model.provenance["command"].startswith("ptrnet-fast train")
    assert classic_model.provenance["steps"] == 10_000 and classic_model.provenance["seconds"] > 0
    assert pack_model(classic_model).matrices.dtype == torch.int16


def test_load_model_returns_new_module_and_keeps_rng_state(classic_model):
    state = torch.get_rng_state()
    model = pf.load_model("classic")
    assert torch.equal(torch.get_rng_state(), state)
    assert all(parameter.requires_grad for parameter in model.parameters())
    model.decoder.v.data.zero_()
    assert have_same_weights(pf.load_model("classic"), classic_model)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_save_model_round_trips(tmp_path, dtype):
    model = pf.PointerNetwork(5, 3).to(dtype)
    path = tmp_path / "m.safetensors"
    model.provenance = {"note": "mine"}
    pf.save_model(model, path)
    loaded = pf.load_model(str(path))
    assert have_same_weights(loaded, model)
    assert (loaded.config, loaded.provenance) == (model.config, model.provenance)


def test_load_model_version_1_logits_are_unchanged():
    model = pf.load_model(ROOT / "python_tests/data/model-v1.safetensors")
    batch = torch.tensor([[[0, 0], [9, 2], [4, 7], [1, 5]]])
    tours = torch.tensor([[2, 0, 3, 1]])
    logits = model.step_logits(batch, tours)[0, 1, [0, 1, 3]].tolist()
    assert logits == pytest.approx([0.092461, 0.184391, 0.202704], abs=1e-5)


def test_load_model_version_2_logits_are_unchanged():
    model = pf.load_model(ROOT / "python_tests/data/checkpoint-v2.safetensors")
    batch = (torch.arange(24.0) ** 2 % 23).view(1, 12, 2)
    logits = model.step_logits(batch, torch.arange(12)[None])[0, 3]
    assert logits[logits.isfinite()][:3].tolist() == pytest.approx(
        [0.3248, 1.462208, 0.884212], abs=1e-5
    )


def test_load_model_version_3_logits_are_unchanged():
    model = pf.load_model(ROOT / "python_tests/data/checkpoint-v3.safetensors")
    batch = (torch.arange(40.0) ** 2 % 23).view(1, 20, 2)
    batch[0, 18] = batch[0, 9]
    batch[0, 19] = 900
    logits = model.step_logits(batch, torch.arange(20)[None])[0, 3]
    assert logits.isfinite().nonzero()[:, 0].tolist() == [3, 4, 5, 6, 10, 11, 16, 17]
    assert logits[3:6].tolist() == pytest.approx([1.466819, 2.418132, 2.392522], abs=1e-5)


@pytest.fixture
def model_path(tmp_path):
    pf.save_model(pf.PointerNetwork(5, 3), tmp_path / "m.safetensors")
    return tmp_path / "m.safetensors"


def test_save_model_failure_keeps_existing_file(model_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError("no space left")

    before = model_path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="no space"):
        pf.save_model(pf.PointerNetwork(4), model_path)
    assert model_path.read_bytes() == before and list(model_path.parent.iterdir()) == [model_path]


def test_save_model_non_finite_weights_raise(model_path):
    model = pf.PointerNetwork(4)
    model.decoder.v.data[0] = torch.nan
    with pytest.raises(ValueError, match=r"decoder\.v contains NaN"):
        pf.save_model(model, model_path)


@pytest.mark.parametrize("byte_count", [0, 5, 100, -1])
def test_load_model_truncated_file_raises(model_path, byte_count):
    model_path.write_bytes(model_path.read_bytes()[:byte_count])
    with pytest.raises(ValueError, match="truncated"):
        pf.load_model(model_path)


def test_load_model_pickle_raises_without_executing(model_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (model_path.parent / "ran",)

    model_path.write_bytes(pickle.dumps(Payload()))
    with pytest.raises(ValueError, match="not a safetensors file"):
        pf.load_model(model_path)
    assert not (model_path.parent / "ran").exists()


@pytest.mark.parametrize(
    ("metadata", "tensors", "message"),
    [
        ({"format": "pt"}, {}, "not a ptrnet_fast model"),
        ({"format_version": "4"}, {}, "version 4 is newer"),
        ({"config": "{"}, {}, "corrupt"),
        ({"config": json.dumps({"layers": 2})}, {}, "corrupt"),
        ({"config": json.dumps({"hidden_size": 6})}, {}, "corrupt.*size mismatch"),
        ({"config": json.dumps({"hidden_size": 10**9})}, {}, "hidden_size must be"),
        ({}, {"decoder.v": torch.full((5,), torch.inf)}, "NaN or infinity"),
        ({}, {"decoder.v": torch.zeros(5).int()}, "corrupt"),
        (
            {},
            {"decoder.v": torch.zeros(5).double()},
            "one dtype, got torch.float32 and torch.float64",
        ),
        ({}, {"unexpected_key": torch.zeros(1)}, "corrupt.*unexpected_key"),
    ],
)
def test_load_model_invalid_file_raises(model_path, metadata, tensors, message):
    with safetensors.safe_open(model_path, "pt") as file:
        metadata = file.metadata() | metadata
    tensors = safetensors.torch.load(model_path.read_bytes()) | tensors
    safetensors.torch.save_file(tensors, model_path, metadata)
    with pytest.raises(ValueError, match=message):
        pf.load_model(model_path)


def test_load_model_missing_file_lists_bundled_names():
    with pytest.raises(FileNotFoundError, match="attention, classic, sectors, default"):
        pf.load_model("clasic")
