"""Threads, forks and memory."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from helpers import run_python

import ptrnet_fast as pf


def test_greedy_decode_from_concurrent_count_threads():
    batches = [torch.rand(1 + i % 9, 30, 2) for i in range(64)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(pf.greedy_decode, batches))
    assert all(map(torch.equal, results, map(pf.greedy_decode, batches)))


def test_greedy_decode_releases_gil():
    batch = torch.rand(64, 200, 2)
    finished = threading.Event()
    arguments = batch, None, *pf.freeze(pf.PointerNetwork()).packed
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # this thread resumes only when the worker releases the GIL
    try:
        call = torch.ops.ptrnet_fast.greedy_decode
        worker = threading.Thread(target=lambda: (call(*arguments), finished.set()))
        worker.start()
        poll_count = 0
        while not finished.wait(0.0001):
            poll_count += 1
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert poll_count > 20


def test_greedy_decode_uses_torch_thread_count_and_bounded_scratch():
    result = run_python("""
import os, resource
count_threads = lambda: len(os.listdir("/proc/self/task"))
get_peak_bytes = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
torch.set_num_threads(1)
batch, model = torch.rand(50_000, 10, 2), pf.freeze(pf.PointerNetwork(32))
threads_before, peak_before = count_threads(), get_peak_bytes()
tours = pf.greedy_decode(batch, model)
print(count_threads() - threads_before, get_peak_bytes() - peak_before - tours.nbytes < 4e6)
torch.set_num_threads(3)
threads_before = count_threads()
pf.greedy_decode(batch[:100], model)
print(count_threads() - threads_before)
""")
    assert result.stdout.split() == ["0", "True", "2"], result.stderr


def test_isa_environment_variable_selects_kernels():
    program = "print(pf.backends.cpu.ISA)", "ptrnet_fast as pf"
    assert run_python(*program, PTRNET_FAST_ISA="portable").stdout == "portable\n"
    assert "this processor runs" in run_python(*program, PTRNET_FAST_ISA="mmx").stderr


def test_first_call_imports_few_modules():
    result = run_python("""
import sys
before = len(sys.modules)
for name in "default", "classic":
    pf.solve(torch.rand(20, 2), initial="network", model=name)
print(len(sys.modules) - before)
""")
    assert int(result.stdout) < 10, result.stderr


def test_cli_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "ptrnet_fast", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--recipe" in result.stdout and "argparse" in result.stderr
    assert " torch" not in result.stderr
