"""The inputs, results and errors of `greedy_decode` and `tour_length`."""

import pickle

import numpy as np
import pytest
import torch
from helpers import assert_agrees, make_scaled_random_model

import ptrnet_fast as pf
from ptrnet_fast.base.checks import MAX_CITIES

pytestmark = pytest.mark.filterwarnings("error")

POINTS = np.random.default_rng(0).integers(0, 100, (3, 15, 2))


def make_read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "batch",
    [
        *(POINTS.astype(dtype) for dtype in ["f2", "f4", ">f8", "g", "u1", "u2", ">i4", "u8", "Q"]),
        make_read_only(POINTS.astype("f4")),
        np.asfortranarray(POINTS),
        POINTS[:, ::-1].copy()[:, ::-1],
        POINTS.tolist(),
        list(POINTS),
    ],
)
def test_greedy_decode_array_or_list_returns_array(batch):
    before = np.array(batch)
    tours = pf.greedy_decode(batch)
    assert isinstance(tours, np.ndarray) and tours.dtype == np.int64
    assert tours.tolist() == pf.greedy_decode(torch.tensor(POINTS)).tolist()
    assert np.array_equal(batch, before)


@pytest.mark.parametrize("backend_name", ["cpu", "reference"])
@pytest.mark.parametrize(
    "batch",
    [
        *(torch.tensor(POINTS).to(dtype) for dtype in [torch.bfloat16, torch.half, torch.int8]),
        torch.tensor(POINTS).float().requires_grad_(),
        torch.tensor(POINTS).float().permute(2, 1, 0).contiguous().permute(2, 1, 0),
    ],
)
def test_greedy_decode_tensor_returns_normal_tensor(batch, backend_name):
    before = batch.detach().clone()
    tours = pf.greedy_decode(batch, backend=backend_name)
    assert tours.tolist() == pf.greedy_decode(POINTS).tolist()
    assert not tours.is_inference() and torch.equal(batch, before)


def test_greedy_decode_unbatched_input():
    assert pf.greedy_decode(POINTS[1]).tolist() == pf.greedy_decode(POINTS)[1].tolist()
    assert pf.greedy_decode([]).shape == (0,)
    assert pf.greedy_decode([[], []]).shape == (2, 0)


@pytest.mark.parametrize("backend_name", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("batch", "lengths", "message"),
    [
        (torch.rand(4, 5, 3), None, r"shape .* got \[4, 5, 3\]"),
        (torch.rand(2), None, "shape"),
        (torch.rand(1, 4, 5, 2), None, "shape"),
        (torch.rand(5, 2, dtype=torch.complex64), None, "real numbers"),
        ([["a", "b"]], None, "real numbers"),
        (None, None, "real numbers"),
        ([[0, 0], [0, 0, 1]], None, r"ragged: .* item 1 has shape \[3\]"),
        (torch.zeros(2).expand(10**6, MAX_CITIES + 1, 2), None, "exceed the limit"),
        (torch.zeros(2).int().expand(10**6, MAX_CITIES + 1, 2), None, "exceed the limit"),
        (torch.rand(2, 5, 2), [5, 6], "instance 1 has 6"),
        (torch.rand(2, 5, 2), [-1, 5], "instance 0 has -1"),
        (torch.rand(2, 5, 2), [5], r"shape \[2\]"),
        (torch.rand(2, 5, 2), [4.5, 5], "integers"),
    ],
)
def test_greedy_decode_invalid_input_raises(batch, lengths, message, backend_name):
    with pytest.raises(ValueError, match=message):
        pf.greedy_decode(batch, lengths=lengths, backend=backend_name)


def test_greedy_decode_unknown_backend_or_model_raises():
    with pytest.raises(ValueError, match="unknown backend 'gpu'"):
        pf.greedy_decode(POINTS, backend="gpu")
    with pytest.raises(ValueError, match=r"unknown model 'best'.*classic"):
        pf.greedy_decode(POINTS, "best")
    with pytest.raises(TypeError, match="got Linear"):
        pf.greedy_decode(POINTS, torch.nn.Linear(2, 2))


@pytest.mark.parametrize("backend_name", ["cuda", "triton"])
def test_greedy_decode_unavailable_backend_raises(backend_name):
    with pytest.raises(RuntimeError, match=r"no CUDA device|needs cuda|without nvcc|not installed"):
        pf.greedy_decode(POINTS, backend=backend_name)


def test_greedy_decode_auto_never_selects_reference():
    with pytest.raises(RuntimeError, match="unusable"):
        pf.greedy_decode(torch.rand(1, 5, 2, device="meta"))


def test_available_backends_lists_cpu_backends_first():
    names = pf.available_backends()
    assert names[:2] == ["reference", "cpu"]
    assert torch.cuda.is_available() or len(names) == 2


def test_greedy_decode_module_on_other_device_raises():
    with pytest.raises(ValueError, match="model is on meta but the batch is on cpu"):
        pf.greedy_decode(POINTS, pf.PointerNetwork(4).to("meta"))


@pytest.mark.parametrize("backend_name", ["cpu", "reference"])
def test_freeze_ignores_later_weight_changes(backend_name):
    model = make_scaled_random_model(16)
    batch = torch.rand(4, 20, 2)
    snapshot = pf.freeze(model)
    before = pf.greedy_decode(batch, model, backend=backend_name)
    for parameter in model.parameters():
        parameter.data.neg_()
    after = pf.greedy_decode(batch, model, backend=backend_name)
    assert not torch.equal(after, before)
    assert_agrees(model, batch, after)
    assert torch.equal(pf.greedy_decode(batch, snapshot, backend=backend_name), before)


def test_frozen_model_is_immutable_and_picklable():
    snapshot = pf.freeze(make_scaled_random_model(16).double())
    with pytest.raises(AttributeError):
        snapshot.packed = None
    copy = pickle.loads(pickle.dumps(snapshot))
    assert np.array_equal(pf.greedy_decode(POINTS, copy), pf.greedy_decode(POINTS, snapshot))


SQUARE = [[0, 0], [3, 0], [3, 4], [0, 4]]


def test_tour_length_is_closed_and_in_input_units():
    assert pf.tour_length(SQUARE, [0, 1, 2, 3]) == 14
    lengths = pf.tour_length(torch.tensor([SQUARE] * 2).float(), [[0, 1, 2, 3], [0, 2, 1, 3]])
    assert lengths.dtype == torch.float32 and lengths.tolist() == [14, 18]
    assert pf.tour_length(np.add(SQUARE, 5.4e9), [3, 2, 1, 0]) == 14
    assert pf.tour_length(np.multiply(SQUARE, 1e200), [3, 2, 1, 0]) == pytest.approx(14e200)


def test_tour_length_skips_padding():
    batch = np.array([SQUARE] * 4, float)
    batch[:, 3] = batch[3] = np.nan
    tours = [[2, 1, 0, -1], [1, 0, -1, -1], [0, -1, -1, -1], [-1] * 4]
    assert pf.tour_length(batch, tours).tolist() == [12, 6, 0, 0]
    assert pf.tour_length(np.zeros((2, 0, 2)), np.zeros((2, 0), int)).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("points", "tour", "message"),
    [
        (SQUARE, [0, 1, 2], "shape"),
        (SQUARE, [0, 1, 2, 4], "index 4, outside"),
        (SQUARE, [0, 1, 2, -2], "index -2, outside"),
        (SQUARE, [0, -1, 2, 3], "index 2 after its -1"),
        (SQUARE, [0.0, 1, 2, 3], "integers"),
        ([[0, 0], [np.nan, 1]], [0, 1], "instance 0 has a NaN"),
    ],
)
def test_tour_length_invalid_input_raises(points, tour, message):
    with pytest.raises(ValueError, match=message):
        pf.tour_length(points, tour)
