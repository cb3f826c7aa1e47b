"""The CUDA training kernels against the CPU's, in the emulation and on a GPU."""

import pytest
import torch
from emulation.cuda_training import use_cuda_training_on_cpu
from helpers import make_attention_model, make_scaled_random_model, make_sectors_model, pack_model

import ptrnet_fast as pf
from ptrnet_fast.backends import cuda_training
from ptrnet_fast.training import kernels

pytestmark = pytest.mark.xdist_group("cuda")

MODELS = {"attention": make_attention_model, "sectors": make_sectors_model}


def make_batch(instance_count, city_count):
    """Return uniform instances, of which the first has duplicate points."""
    batch = torch.rand(instance_count, city_count, 2, dtype=torch.float64)
    batch[0, : city_count // 4] = batch[0, city_count - city_count // 4 :]
    return batch


def assert_matches_cpu(model, batch, steps, device="cpu", min_agreement=1.0):
    """Branch at `steps` [M] to cities shortly ahead in the tour, and to invalid ones."""
    weights = pack_model(model)
    device_weights = weights._replace(
        vectors=weights.vectors.to(device), matrices=weights.matrices.to(device)
    )
    trace = cuda_training.trace_greedy_tours(device_weights, batch.to(device))
    tours = trace.tours.cpu()
    lists = kernels.list_nearest(model.architecture.encoder, batch, tours)
    assert torch.equal(trace.neighbours.cpu(), lists.neighbours)
    assert torch.equal(trace.candidates.cpu(), lists.candidates)
    is_same_tour = (tours == pf.greedy_decode(batch, model)).all(1)
    assert is_same_tour.double().mean() >= min_agreement

    city_count = batch.shape[1]
    steps = steps.expand(len(batch), -1)
    cities = tours.gather(1, (steps + torch.randint(1, 4, steps.shape)).clamp(max=city_count - 1))
    invalid_steps = torch.tensor([-1, city_count, 0, 0, 0, city_count - 1]).expand(len(batch), -1)
    invalid_cities = torch.tensor([0, 0, -1, city_count]).expand(len(batch), -1)
    steps = torch.cat([steps, invalid_steps], 1)
    cities = torch.cat([cities, invalid_cities, tours[:, :1], tours[:, :1]], 1)
    extra_lengths = cuda_training.evaluate_branches(
        device_weights,
        batch.to(device),
        trace.tours,
        trace.states,
        steps.to(device),
        cities.to(device),
    ).cpu()
    expected = kernels.evaluate_branches(weights, batch, tours, steps, cities)
    assert ((extra_lengths - expected).abs() < 1e-4).double().mean() >= min_agreement
    assert not extra_lengths[:, -6:].any()
    assert city_count < 4 or expected.any()


@pytest.mark.parametrize(
    ("model_type", "instance_count", "city_count", "steps", "device", "reverse"),
    [
        ("sectors", 1, 1, [0], "H100", False),
        ("sectors", 2, 16, list(range(15, -1, -1)), "one multiprocessor", False),
        ("sectors", 3, 12, [0, 1, 2, 5, 9], "little memory", True),
        ("attention", 2, 12, [0, 1, 2, 5, 9], "H100", True),
        ("sectors", 1, 130, [1, 70, 100, 110, 120, 127], "H100", False),
        ("attention", 1, 130, [0, 100, 110, 120, 127], "one multiprocessor", True),
    ],
)
def test_trace_and_branches_match_cpu_in_emulation(
    monkeypatch, model_type, instance_count, city_count, steps, device, reverse
):
    record = use_cuda_training_on_cpu(monkeypatch, device, reverse)
    model = MODELS[model_type](layers=1)
    assert_matches_cpu(model, make_batch(instance_count, city_count), torch.tensor(steps))
    assert record.names[-2:] == ["trace", "branches"]


@pytest.mark.gpu
@pytest.mark.skipif("cuda" not in pf.available_backends(), reason="needs a GPU")
@pytest.mark.parametrize("model_type", MODELS)
@pytest.mark.parametrize(("instance_count", "city_count"), [(200, 20), (60, 100), (20, 300)])
def test_trace_and_branches_match_cpu_on_gpu(model_type, instance_count, city_count):
    batch = make_batch(instance_count, city_count)
    steps = torch.randint(city_count, (40,))
    assert_matches_cpu(MODELS[model_type](), batch, steps, "cuda", min_agreement=0.9)


def test_supports_model_rejects_other_architectures():
    assert cuda_training.supports_model(pack_model(make_sectors_model()))
    for model in make_scaled_random_model(32, 32), make_sectors_model(40), pf.load_model():
        assert not cuda_training.supports_model(pack_model(model))


def test_evaluate_branches_invalid_arguments_raise(monkeypatch):
    use_cuda_training_on_cpu(monkeypatch, "H100", False)
    indices = torch.zeros(2, 3, dtype=torch.int64)
    arguments = {
        "weights": pack_model(make_sectors_model()),
        "batch": torch.rand(2, 3, 2),
        "tours": indices,
        "states": torch.zeros(1, dtype=torch.uint8),
        "steps": indices,
        "cities": indices,
    }
    for name, value in [
        ("weights", pack_model(make_sectors_model(40))),
        ("batch", torch.rand(2, 3)),
        ("batch", torch.rand(2, 0, 2)),
        ("tours", indices[:, :2]),
        ("states", torch.zeros(2, dtype=torch.uint8)),
        ("steps", indices.int()),
        ("cities", indices[:, :2]),
    ]:
        with pytest.raises(ValueError, match=f"^{name} must"):
            cuda_training.evaluate_branches(**arguments | {name: value})


@pytest.mark.parametrize("city_count", [24, 129])
def test_trace_greedy_tours_orders_nearly_equal_distances(monkeypatch, city_count):
    # Distances from the centre of a circle differ only in their last bits.
    use_cuda_training_on_cpu(monkeypatch, "H100", False)
    angles = torch.rand(1, city_count, dtype=torch.float64) * 2 * torch.pi
    batch = torch.stack([angles.cos(), angles.sin()], 1).transpose(1, 2)  # not contiguous
    batch[0, 0] = 0
    model = make_sectors_model(layers=1)
    trace = cuda_training.trace_greedy_tours(pack_model(model), batch)
    lists = kernels.list_nearest(model.architecture.encoder, batch, trace.tours)
    assert torch.equal(trace.neighbours, lists.neighbours)
    assert torch.equal(trace.candidates, lists.candidates)
