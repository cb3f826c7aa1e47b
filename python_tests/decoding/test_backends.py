"""Backend selection, cached weights and the handling of torch's settings."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import emulation
import pytest
import torch
from helpers import make_attention_model, make_scaled_random_model, pack_model

import ptrnet_fast as pf
from ptrnet_fast import _C
from ptrnet_fast.backends import cuda, native, select

GPU = torch.device("cuda", 0)


def test_resolve_backend_name_warns_on_fallback_and_retries_cuda(monkeypatch):
    reasons = iter(["the driver is too old", None])
    monkeypatch.setattr(select, "_available", set())
    monkeypatch.setattr(select.CUDA, "is_built", True)
    monkeypatch.setattr(select.CUDA, "get_unavailable_reason", lambda device: next(reasons))
    monkeypatch.setattr(select.TRITON, "get_unavailable_reason", lambda device: None)
    with pytest.warns(UserWarning, match="the driver is too old; using 'triton'"):
        assert select.resolve_backend_name("auto", GPU) == "triton"
    assert (
        select.resolve_backend_name("auto", GPU)
        == select.resolve_backend_name("auto", GPU)
        == "cuda"
    )


def test_frozen_model_pickle_excludes_device_copies():
    snapshot = pf.freeze(make_scaled_random_model(8))
    before = pickle.dumps(snapshot)
    snapshot.get_packed_weights(torch.device("meta"))
    snapshot.get_module(torch.device("meta"))
    assert pickle.dumps(snapshot) == before


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("call", [pf.greedy_decode, pf.sample_decode, pf.best_decode])
def test_operator_is_cudagraph_unsafe_only_with_check(call, check):
    snapshot = pf.freeze(make_scaled_random_model(8))
    graphs = []

    def record_graph(graph, inputs):
        graphs.append(graph)
        return graph

    def decode_batch(batch):
        return call(batch, snapshot, check=check)

    torch.compiler.reset()
    batch = torch.rand(2, 6, 2)
    assert torch.equal(
        torch.compile(decode_batch, fullgraph=True, backend=record_graph)(batch),
        decode_batch(batch),
    )
    (operator,) = (n.target for n in graphs[0].graph.nodes if "ptrnet_fast" in str(n.target))
    assert (torch.Tag.cudagraph_unsafe in operator.tags) == check


def test_reference_backend_allows_cudnn_flags_in_another_thread():
    def use_flags():
        with torch.backends.cudnn.flags(enabled=True):
            return torch.backends.cudnn.enabled

    model = make_scaled_random_model(8)
    flag_values = []
    with ThreadPoolExecutor() as pool:
        model.register_forward_pre_hook(
            lambda *_: flag_values.append(pool.submit(use_flags).result())
        )
        pf.greedy_decode(torch.rand(5, 2), model, backend="reference")
    assert flag_values == [True]


def test_cuda_backend_records_each_stream_once_and_launches_on_it(monkeypatch):
    launch_streams = []
    recorded_after = []

    def record_launch(weights, batch, request, check, scratch, stream):
        launch_streams.append(stream)
        return True

    emulation.allow_gpu_backends_on_cpu(monkeypatch)
    monkeypatch.setattr(_C, "cuda_compute_scratch_bytes", lambda *_: 0, raising=False)
    monkeypatch.setattr(_C, "cuda_decode", record_launch, raising=False)
    monkeypatch.setattr(
        cuda, "record_stream_use", lambda *_: recorded_after.append(launch_streams[-1])
    )
    snapshot = pf.freeze(make_scaled_random_model(8))
    for stream in 5, 5, 7, 5:
        monkeypatch.setattr(cuda, "get_stream_handle", lambda _, stream=stream: stream)
        pf.greedy_decode(torch.rand(4, 2), snapshot, backend="cuda")
    assert (launch_streams, recorded_after) == ([5, 5, 7, 5], [5, 7])


def test_native_struct_is_read_by_field_name():
    weights = native.make_weight_arguments(pack_model(make_attention_model(40, 64)))
    expected = _C.compute_packed_counts(weights)
    assert _C.compute_packed_counts(dict(reversed(weights.items()))) == expected
    del weights["width"]
    with pytest.raises(TypeError):
        _C.compute_packed_counts(weights)


@pytest.mark.parametrize(
    ("exponent", "dtype"), [(7, torch.int16), (8, torch.float32), (23, torch.float32)]
)
def test_pack_weights_uses_bfloat16_only_if_lossless(exponent, dtype):
    model = make_scaled_random_model(8).bfloat16().float()
    model.decoder.w2.weight.data[0, 0] = 1 + 2**-exponent
    assert pack_model(model).matrices.dtype == dtype
