"""The fused pointer step on every backend."""

import numpy as np
import pytest
import torch
from helpers import assert_best_logit, make_pointer_inputs

import ptrnet_fast as pf


@pytest.mark.parametrize(
    "shape",
    [(1, 1, 1), (3, 2, 7), (2, 31, 33), (5, 33, 128), (2, 129, 151), (1, 70, 300), (40, 9, 16)],
)
def test_pointer_step_selects_best_unvisited_city(backend, shape):
    inputs = make_pointer_inputs(*shape)
    assert_best_logit(backend.run_pointer_step(*inputs), *inputs)


@pytest.mark.parametrize("scale", [1e-2, 30, 1e6])
def test_pointer_step_small_and_saturated_inputs(backend, scale):
    inputs = make_pointer_inputs(4, 40, 48, scale)
    assert_best_logit(backend.run_pointer_step(*inputs), *inputs)


def test_pointer_step_large_keys_cancel_large_queries(backend):
    keys, query, v, visited = make_pointer_inputs(4, 20, 32)
    inputs = keys + 100, query - 100, v, visited
    assert_best_logit(backend.run_pointer_step(*inputs), *inputs)


@pytest.mark.parametrize("hidden_size", [5, 128])
def test_pointer_step_ties_select_lowest_index(backend, hidden_size):
    keys, query, v, _ = make_pointer_inputs(7, 1, hidden_size)
    first_unvisited = torch.tensor([0, 1, 31, 33, 65, 148, 150])
    visited = torch.arange(151) < first_unvisited[:, None]
    assert torch.equal(
        backend.run_pointer_step(keys.expand(-1, 151, -1), query, v, visited), first_unvisited
    )


def test_pointer_step_all_visited_returns_minus_one(backend):
    keys, query, v, visited = make_pointer_inputs(3, 5, 8)
    visited[:] = True
    visited[1, 4] = False
    assert backend.run_pointer_step(keys, query, v, visited).tolist() == [-1, 4, -1]
    assert backend.run_pointer_step(*make_pointer_inputs(2, 0, 8)).tolist() == [-1, -1]
    assert backend.run_pointer_step(*make_pointer_inputs(0, 5, 8)).tolist() == []


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("argument", range(3))
def test_pointer_step_non_finite_inputs_select_unvisited_city(backend, argument, value):
    inputs = make_pointer_inputs(3, 40, 1)
    inputs[argument].fill_(value)
    inputs[3][:, 0] = True
    chosen = backend.run_pointer_step(*inputs)
    assert (chosen >= 0).all() and not inputs[3].gather(1, chosen[:, None]).any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_pointer_step_any_float_dtype_and_strides(backend, dtype):
    keys, query, v, visited = make_pointer_inputs(6, 22, 40)
    inputs = keys.to(dtype)[::2, 1::2, ::2], query.to(dtype)[::2, ::2], v[::2], visited[::2, ::2]
    assert_best_logit(backend.run_pointer_step(*inputs), *inputs)


def test_pointer_step_arrays_return_array():
    inputs = make_pointer_inputs(3, 9, 4)
    chosen = pf.pointer_step(*(tensor.numpy() for tensor in inputs))
    assert isinstance(chosen, np.ndarray)
    assert_best_logit(torch.from_numpy(chosen), *inputs)


def test_pointer_step_large_batch_on_several_threads(cpu_backend):
    torch.set_num_threads(3)
    inputs = make_pointer_inputs(101, 50, 64)
    assert_best_logit(cpu_backend.run_pointer_step(*inputs), *inputs)


@pytest.mark.parametrize("argument", range(4))
def test_pointer_step_mismatched_shapes_raise(argument):
    inputs = list(make_pointer_inputs(3, 9, 4))
    inputs[argument] = inputs[argument][..., :-1]
    with pytest.raises(ValueError, match="expected shapes"):
        pf.pointer_step(*inputs)


def test_pointer_step_non_bool_mask_raises():
    *floats, visited = make_pointer_inputs(3, 9, 4)
    with pytest.raises(ValueError, match="visited must be bool"):
        pf.pointer_step(*floats, visited.float())
