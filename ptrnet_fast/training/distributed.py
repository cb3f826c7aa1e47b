"""Device selection, and the process group of a run. Without `torchrun` it has one process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel


class ProcessGroup(NamedTuple):
    device: torch.device
    rank: int = 0
    size: int = 1

    def wrap_module(self, module: nn.Module) -> nn.Module:
        """Return a module whose backward pass averages the gradients across the processes."""
        return module if self.size == 1 else DistributedDataParallel(module)

    def all_reduce_sum(self, value: Tensor) -> Tensor:
        """Sum `value` across the processes in place, and return it."""
        if self.size > 1:
            distributed.all_reduce(value)
        return value

    def all_gather(self, value: float) -> list[float]:
        """Return each process's `value`, in rank order."""
        values = torch.zeros(self.size, dtype=torch.float64)
        values[self.rank] = value
        return self.all_reduce_sum(values.to(self.device)).tolist()


@contextmanager
def init_process_group(device_name: str | torch.device | None) -> Iterator[ProcessGroup]:
    device = resolve_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(device)
        return
    if device == torch.device("cuda"):
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    owns_group = not distributed.is_initialized()
    if owns_group:
        distributed.init_process_group(distributed.get_default_backend_for_device(device))
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        if owns_group:
            distributed.destroy_process_group()


def resolve_device(name: str | torch.device | None) -> torch.device:
    """Return the device `name`. None selects the GPU if there is one, and otherwise the CPU."""
    available = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.cuda.is_available():
        available.append("cuda")
    if name is not None and str(name) not in available:
        raise ValueError(f"device must be {' or '.join(available)}, got {str(name)!r}")
    return torch.device(name or available[-1])
