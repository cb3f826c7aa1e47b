import ctypes
import os
from dataclasses import dataclass

import emulation
import pytest
import torch

import ptrnet_fast as pf
import ptrnet_fast.backends.ops  # a plugin imports the package before torch
from ptrnet_fast import _C
from ptrnet_fast.backends import cpu, select

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # read when triton is first imported

# Stop malloc from unmapping large tensors, since page faults slow the reference backend.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
for setting in M_TRIM_THRESHOLD, M_MMAP_THRESHOLD:
    ctypes.CDLL(None).mallopt(setting, 1 << 28)

CPU_VARIANTS = ["portable", "avx2", "avx512", "16-lanes"]
GPU_VARIANTS = ["cuda", "triton"] if HAS_GPU else ["cuda-on-cpu", "cuda-on-cpu-reversed", "triton"]


@dataclass
class Backend:
    """Runs the public calls on one backend, taking and returning CPU tensors."""

    name: str
    device: str = "cpu"
    emulated: bool = False  # emulation is thousands of times slower

    @property
    def interpreted(self):
        """Whether it runs in Triton's interpreter, the slowest emulation."""
        return self.emulated and self.name == "triton"

    def decode(self, batch, model=None, **options):
        if isinstance(model, pf.PointerNetwork) and self.device != "cpu":
            model = pf.freeze(model)
        tours = pf.greedy_decode(batch.to(self.device), model, backend=self.name, **options)
        assert tours.device.type == self.device and tours.dtype == torch.int64
        return tours.cpu()

    def run_pointer_step(self, *tensors):
        return pf.pointer_step(*(t.to(self.device) for t in tensors), backend=self.name).cpu()


def set_up_backend(variant, monkeypatch):
    if variant == "reference":
        return Backend("reference", "cuda" if HAS_GPU else "cpu")
    if variant == "16-lanes":
        emulation.use_wide_cpu(monkeypatch)
        return Backend("cpu")
    if variant in CPU_VARIANTS:
        if variant not in _C.cpu_list_isas():
            pytest.skip(f"this processor lacks {variant}")
        monkeypatch.setattr(cpu, "ISA", variant)
        return Backend("cpu")
    if HAS_GPU:
        if reason := select.get_unavailable_reason(select.BACKENDS[variant]):
            pytest.skip(reason)
        return Backend(variant, "cuda")
    if variant == "triton":
        pytest.importorskip("triton")
        emulation.use_triton_interpreter(monkeypatch)
        return Backend("triton", emulated=True)
    # The two thread orders use different devices, and so different launch shapes.
    reverse = variant.endswith("reversed")
    emulation.use_cuda_on_cpu(monkeypatch, "one multiprocessor" if reverse else "H100", reverse)
    return Backend("cuda", emulated=True)


def mark_variant(variant):
    if HAS_GPU and variant not in CPU_VARIANTS:
        return pytest.param(variant, marks=pytest.mark.gpu)
    if variant == "triton":
        return variant
    # One worker compiles each emulation, and one decodes the tours that the variants share.
    group = "cuda" if variant.startswith("cuda") else "cpu"
    return pytest.param(variant, marks=pytest.mark.xdist_group(group))


@pytest.fixture(params=map(mark_variant, ["reference", *CPU_VARIANTS, *GPU_VARIANTS]))
def backend(request, monkeypatch):
    return set_up_backend(request.param, monkeypatch)


@pytest.fixture(params=map(mark_variant, CPU_VARIANTS))
def cpu_backend(request, monkeypatch):
    return set_up_backend(request.param, monkeypatch)


@pytest.fixture(autouse=True)
def seed_and_restore_threads():
    torch.manual_seed(0)
    thread_count = torch.get_num_threads()
    yield
    torch.set_num_threads(thread_count)
    pf.set_num_threads(None)


@pytest.fixture(scope="session")
def classic_model():
    return pf.load_model("classic")


@pytest.fixture(scope="session")
def default_model():
    return pf.load_model("default")


@pytest.fixture(params=["classic", "default"])
def model_name(request):
    return request.param
