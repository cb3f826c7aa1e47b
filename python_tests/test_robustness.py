"""Seeded random input, corrupt files, interrupted processes and memory exhaustion."""

import multiprocessing
import os
import random
import signal
import time

import numpy as np
import pytest
import torch
from helpers import ROOT, assert_agrees, make_attention_model, make_scaled_random_model, run_python

import ptrnet_fast as pf
from ptrnet_fast.training.distributions import DISTRIBUTIONS

TRIAL_COUNT = 150


@pytest.mark.parametrize("seed", range(12))
def test_greedy_decode_is_invariant_to_scale_offset_and_batch(cpu_backend, seed):
    rng = np.random.default_rng(seed)
    hidden_size, count, city_count = (int(rng.integers(2, limit)) for limit in (70, 15, 90))
    model = [
        make_scaled_random_model(hidden_size),
        make_attention_model(hidden_size),
        pf.load_model(),
    ][seed % 3]
    distributions = rng.choice(list(DISTRIBUTIONS.values()), count)
    # Integer coordinates, which a power-of-two scale and an integer offset transform exactly.
    batch = torch.tensor(np.stack([draw(rng, city_count) for draw in distributions])).double()
    batch = (batch * 2.0 ** rng.integers(2, 20)).round()
    lengths = rng.integers(0, city_count + 1, count).tolist()

    tours = cpu_backend.decode(batch, model, lengths=lengths)
    assert_agrees(model, batch, tours, lengths)
    for points, tour, n in zip(batch, tours, lengths, strict=True):
        transformed = (points[:n] + int(rng.integers(10**9))) * 2.0 ** rng.integers(-500, 500)
        assert torch.equal(cpu_backend.decode(transformed, model), tour[:n])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_tour_length_kernel_matches_autograd_path(dtype):
    batch, lengths = torch.rand(700, 30, 2, dtype=dtype), torch.randint(31, (700,))
    tours = pf.greedy_decode(batch, lengths=lengths)
    expected = pf.tour_length(batch.clone().requires_grad_(), tours)
    assert expected.requires_grad
    torch.testing.assert_close(pf.tour_length(batch, tours), expected)


def mutate_bytes(data, seed, span):
    """Change, drop or repeat a few of the first `span` bytes."""
    rng = random.Random(seed)
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(min(span, len(data)))
        data[index : index + 1] = rng.choices(
            [bytes([rng.choice(b'0189-.,e"[{ \n\0\xff')]), b"", data[index : index + 9]], [8, 1, 1]
        )[0]
    return data


def make_instance_files(directory):
    points = np.random.default_rng(0).integers(99, size=(12, 2))
    rows = "".join(f"{i} {x} {y}\n" for i, (x, y) in enumerate(points, 1))
    header = "DIMENSION: 12\nEDGE_WEIGHT_TYPE: "
    matrix = "EXPLICIT\nEDGE_WEIGHT_FORMAT: UPPER_ROW\nEDGE_WEIGHT_SECTION\n" + "7 3 5\n" * 22
    np.save(directory / "a.npy", points)
    return {
        "a.npy": (directory / "a.npy").read_bytes(),
        "a.csv": f"id lat lon\n{rows}".replace(" ", ",").replace(",9", ",").encode(),
        "a.tsp": f"{header}GEO\nNODE_COORD_SECTION\n{rows}".encode(),
        "matrix.tsp": f"{header}{matrix}".encode(),
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file", ["a.npy", "a.csv", "a.tsp", "matrix.tsp"])
def test_read_instance_corrupt_file_parses_or_raises_with_path(tmp_path, file):
    data = make_instance_files(tmp_path)[file]
    error_count = 0
    for seed in range(TRIAL_COUNT):
        (tmp_path / file).write_bytes(mutate_bytes(data, seed, 200))
        try:
            instance = pf.read_instance(tmp_path / file)
        except ValueError as error:
            assert file in str(error)
            error_count += 1
        else:
            assert sorted(pf.solve(instance, time_limit=0).tour) == list(range(len(instance)))
    assert error_count


@pytest.mark.parametrize("file", ["model-v1", "checkpoint-v1", "checkpoint-v2", "checkpoint-v3"])
def test_load_model_corrupt_file_loads_or_raises_with_path(tmp_path, file):
    data = (ROOT / "python_tests" / "data" / f"{file}.safetensors").read_bytes()
    path = tmp_path / "mine.safetensors"
    error_count = 0
    for seed in range(TRIAL_COUNT):
        path.write_bytes(mutate_bytes(data, seed, 1500))
        try:
            model = pf.load_model(path)
        except ValueError as error:
            assert "mine.safetensors" in str(error)
            error_count += 1
        else:
            assert sorted(pf.greedy_decode(torch.rand(9, 2), model)) == list(range(9))
    assert error_count


def test_save_model_is_atomic_when_interrupted(tmp_path):
    path = tmp_path / "model.safetensors"
    model = pf.load_model("classic")

    def save_repeatedly():
        torch.set_num_threads(1)  # torch's own threads do not survive a fork
        while True:
            pf.save_model(model, path)

    process = multiprocessing.get_context("fork").Process(target=save_repeatedly)
    process.start()
    try:
        while not path.exists():
            assert process.is_alive()
            time.sleep(0.01)
        for _ in range(20):  # a stopped process has left on disk what a killed one would
            os.kill(process.pid, signal.SIGSTOP)
            assert pf.load_model(path).config["hidden_size"] == 128
            os.kill(process.pid, signal.SIGCONT)
            time.sleep(0.003)
    finally:
        process.kill()
        process.join()
    assert pf.load_model(path).provenance


def test_public_calls_do_not_leak_memory():
    result = run_python("""
import os
page_size = os.sysconf("SC_PAGE_SIZE")
get_resident_bytes = lambda: int(open("/proc/self/statm").read().split()[1]) * page_size
batch = torch.rand(1, 5, 2)
for calls in 1000, 20_000:
    before = get_resident_bytes()
    for _ in range(calls):
        pf.tour_length(batch.numpy(), pf.greedy_decode(batch))
        pf.solve(batch[0].numpy())
        pf.solve_batch(batch)
print(get_resident_bytes() - before)
""")
    assert int(result.stdout) < 300_000, result.stderr


def test_out_of_memory_raises_and_process_continues(tmp_path):
    code = f"""
from ptrnet_fast import cli
os.chdir({str(tmp_path)!r})
large = np.random.default_rng(0).random((1_000_000, 2))
np.save("large.npy", large)
pf.greedy_decode(large[:800].reshape(8, 100, 2))
used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (used + 100_000_000, -1))
for call in (
    lambda: pf.greedy_decode(large[:200_000]),
    lambda: pf.sample_decode(large[:100], samples=10**7),
    lambda: pf.solve(large),
    lambda: pf.solve([large, large]),
):
    try:
        call()
    except MemoryError as error:
        print("alloc" in str(error))
print(cli.main(["solve", "large.npy"]), len(pf.greedy_decode(large[:50])))
"""
    result = run_python(code, "os, resource, numpy as np, ptrnet_fast as pf")
    assert result.stdout.split() == ["True"] * 4 + ["1", "50"], result.stderr
    assert "out of memory" in result.stderr and result.stderr.count("\n") == 1
