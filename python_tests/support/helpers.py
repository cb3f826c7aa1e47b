import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

import ptrnet_fast as pf
from ptrnet_fast.model.agreement import LOGIT_TOLERANCE, compute_max_logit_gap
from ptrnet_fast.training.distributions import DISTRIBUTIONS

ROOT = Path(__file__).parents[2]


def run_python(code, imports="torch, ptrnet_fast as pf", **environment):
    command = [sys.executable, "-c", f"import {imports}\n{code}"]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | environment
    )


def assert_permutations(tours, lengths=None):
    city_count = tours.shape[1]
    for tour, n in zip(tours.tolist(), lengths or [city_count] * len(tours), strict=True):
        assert sorted(tour[:n]) == list(range(n))
        assert tour[n:] == [-1] * (city_count - n)


def assert_agrees(model, batch, tours, lengths=None):
    assert_permutations(tours, lengths)
    assert compute_max_logit_gap(model, batch, tours) <= LOGIT_TOLERANCE


def make_scaled_random_model(hidden_size, embedding_size=8):
    """Return an untrained model whose logit differences are well above LOGIT_TOLERANCE."""
    model = pf.PointerNetwork(hidden_size, embedding_size)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.mul_(3)
    return model


def make_attention_model(hidden_size=8, width=32, layers=2, encoder="attention"):
    model = pf.PointerNetwork(hidden_size, width, encoder, layers)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.mul_(1.5)
    return model


def make_sectors_model(hidden_size=8, width=32, layers=2):
    return make_attention_model(hidden_size, width, layers, "sectors")


def make_degenerate_instances(city_count):
    """Return instances with tied distances or extreme scales, keyed by layout name."""
    rng = np.random.default_rng(city_count)
    instances = {
        name: torch.from_numpy(generate(rng, city_count)).float()
        for name, generate in DISTRIBUTIONS.items()
    }
    outlier = torch.rand(city_count, 2)
    tiny_cluster = torch.rand(city_count, 2) * 1e-25
    outlier[city_count // 2] = 1e6
    tiny_cluster[0] = -1
    tiny_cluster[-1] = 1
    return instances | {
        "far outlier": outlier,
        "tiny cluster": tiny_cluster,
        "line": torch.randperm(city_count)[:, None] * torch.tensor([1.0, 0]),
        "repeated": torch.randint(3, (city_count, 2)).float(),
        "one point": torch.ones(city_count, 2),
    }


def make_degenerate_batch(city_count, *names):
    instances = make_degenerate_instances(city_count)
    return torch.stack([instances[name] for name in names or instances])


def have_same_weights(first_model, second_model):
    a = first_model.state_dict()
    b = second_model.state_dict()
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def pack_model(model):
    return pf.freeze(model).packed


def make_pointer_inputs(batch_size, city_count, hidden_size, scale=1.0):
    """Return random keys, query, v and visited for `pointer_step`."""
    keys = torch.randn(batch_size, city_count, hidden_size) * scale
    query = torch.randn(batch_size, hidden_size) * scale
    return keys, query, torch.randn(hidden_size), torch.rand(batch_size, city_count) < 0.4


def assert_best_logit(chosen, keys, query, v, visited):
    """Assert that each chosen city has the largest unvisited float64 logit, within 1e-4."""
    logits = (keys.double() + query.double()[:, None]).tanh() @ v.double()
    logits[visited] = -torch.inf
    assert chosen.dtype == torch.int64
    assert torch.equal(chosen < 0, visited.all(1))
    for row, city in zip(logits, chosen.tolist(), strict=True):
        assert city == -1 or row[city] >= row.max() - 1e-4
