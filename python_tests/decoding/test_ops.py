"""The kernels as torch operators."""

import emulation
import pytest
import torch
from helpers import make_attention_model, make_pointer_inputs, make_scaled_random_model
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

import ptrnet_fast as pf
from ptrnet_fast.decoding import frozen

ops = torch.ops.ptrnet_fast


@pytest.fixture(params=[lambda: make_scaled_random_model(16), make_attention_model])
def snapshot(request):
    return pf.freeze(request.param())


@pytest.mark.parametrize("lengths", [None, torch.tensor([9, 0, 4])])
def test_greedy_decode_passes_opcheck(snapshot, lengths):
    batch = torch.rand(3, 9, 2, requires_grad=True)
    results = torch.library.opcheck(ops.greedy_decode, (batch, lengths, *snapshot.packed))
    assert set(results.values()) == {"SUCCESS"}


def test_sample_decode_passes_opcheck(snapshot):
    seeds, first_cities = torch.randint(-20, 20, (2, 3, 4))
    arguments = torch.rand(3, 9, 2), None, *snapshot.packed, seeds, first_cities, 1.0
    assert set(torch.library.opcheck(ops.sample_decode, arguments).values()) == {"SUCCESS"}


def test_pointer_step_passes_opcheck(backend):
    inputs = [tensor.to(backend.device) for tensor in make_pointer_inputs(2, 5, 8)]
    inputs[0].requires_grad_()
    results = torch.library.opcheck(ops.pointer_step, (*inputs, backend.name))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("is_bundled", [False, True])
def test_public_calls_compile_without_graph_breaks(is_bundled, monkeypatch):
    monkeypatch.setattr(frozen, "_bundled", frozen._BundledCache())  # as in a new process
    model = "default" if is_bundled else pf.freeze(make_scaled_random_model(16))

    def run_both_calls(batch, lengths, step_inputs):
        return pf.greedy_decode(batch, model, lengths=lengths), pf.pointer_step(*step_inputs)

    torch.compiler.reset()
    compiled = torch.compile(run_both_calls, fullgraph=True)
    for count, cities in (3, 9), (4, 12):
        inputs = (
            torch.rand(count, cities, 2),
            torch.arange(count) + 5,
            make_pointer_inputs(count, cities, 8),
        )
        assert all(map(torch.equal, compiled(*inputs), run_both_calls(*inputs)))


def test_greedy_decode_under_tracers_and_transforms():
    def decode_batch(batch):
        return pf.greedy_decode(batch)

    first, second = torch.rand(2, 3, 9, 2)
    expected = decode_batch(second)
    assert torch.equal(make_fx(decode_batch)(first)(second), expected)
    assert torch.equal(torch.vmap(decode_batch)(second), expected)
    assert torch.equal(decode_batch(torch.complex(first, -second).conj().imag), expected)
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert decode_batch(second).shape == expected.shape


@pytest.mark.xdist_group("cuda")
def test_greedy_decode_cuda_compiles_without_graph_breaks(monkeypatch):
    emulation.use_cuda_on_cpu(monkeypatch, "T4", False)
    batch = torch.rand(2, 6, 2)
    lengths = torch.tensor([6, 4])

    def decode_batch(batch, lengths):
        return pf.greedy_decode(batch, lengths=lengths, backend="cuda", check=False)

    torch.compiler.reset()
    compiled = torch.compile(decode_batch, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(batch, lengths), pf.greedy_decode(batch, lengths=lengths))


def test_dispatch_mode_intercepts_operators():
    class RecordingMode(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            recorded.append(operator)
            return operator(*args, **kwargs or {})

    def run_both_calls():
        return pf.greedy_decode(batch), pf.pointer_step(*inputs)

    batch = torch.rand(2, 6, 2)
    inputs = make_pointer_inputs(2, 5, 8)
    recorded = []
    direct = run_both_calls()
    with RecordingMode():
        intercepted = run_both_calls()
    assert all(map(torch.equal, intercepted, direct))
    assert {ops.greedy_decode.default, ops.pointer_step.default} <= set(recorded)


def test_operators_invalid_arguments_raise(snapshot):
    batch = torch.rand(3, 9, 2)
    (vectors, matrices, sizes) = snapshot.packed
    for arguments in [
        (batch[..., :1], None, *snapshot.packed),
        (batch.half(), None, *snapshot.packed),
        (batch, torch.tensor([9, 9, 10]), *snapshot.packed),
        (batch, torch.tensor([9, 9, 9]).int(), *snapshot.packed),
        (batch, None, vectors[:-1], matrices, sizes),
        (batch, None, vectors[:1].expand_as(vectors), matrices, sizes),
        (batch, None, vectors.half(), matrices, sizes),
        (batch, None, vectors, matrices[:2], sizes),
        (batch, None, vectors, matrices.char(), sizes),
        (batch, None, vectors, matrices, sizes[:2]),
        (batch, None, vectors, matrices, (0, 64, 64, 0)),
        (batch, None, vectors, matrices, (1, 32, 32, -1)),
    ]:
        with pytest.raises(ValueError, match="must be"):
            ops.greedy_decode(*arguments)
    seeds = torch.zeros(3, 2, dtype=torch.int64)
    for sampling in (seeds[:2], seeds[:2]), (seeds, seeds[:, :1]), (seeds.int(), seeds.int()):
        with pytest.raises(ValueError, match="must both be"):
            ops.sample_decode(batch, None, *snapshot.packed, *sampling, 1.0)


def test_sample_decode_operator_reads_strided_seeds_and_first_cities(snapshot):
    batch = torch.rand(3, 9, 2)
    seeds, first_cities = torch.randint(9, (2, 4, 3)).mT
    tours = ops.sample_decode(batch, None, *snapshot.packed, seeds, first_cities, 5.0)
    assert torch.equal(tours[..., 0], first_cities)
    copies = seeds.contiguous(), first_cities.contiguous()
    assert torch.equal(tours, ops.sample_decode(batch, None, *snapshot.packed, *copies, 5.0))


@pytest.mark.parametrize("name", ["vectors", "matrices", "seeds", "first_cities"])
def test_sample_decode_operator_tensor_on_other_device_raises(name):
    vectors, matrices, sizes = pf.freeze(make_scaled_random_model(8)).packed
    indices = torch.zeros(1, 1, dtype=torch.int64)
    tensors = {"vectors": vectors, "matrices": matrices, "seeds": indices, "first_cities": indices}
    tensors[name] = tensors[name].to("meta")
    vectors, matrices, *sampling = tensors.values()
    arguments = torch.rand(1, 4, 2), None, vectors, matrices, sizes, *sampling, 1.0
    # A meta tensor would otherwise select the fake kernel.
    cpu_keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
    with pytest.raises(ValueError, match=f"{name} must be on the batch's device cpu, got meta"):
        ops.sample_decode.default.redispatch(cpu_keys, *arguments)
