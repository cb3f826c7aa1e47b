"""Loads each step's batch onto the training device."""

import os
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ptrnet_fast.training.data import TrainingData
from ptrnet_fast.training.distributed import ProcessGroup

MAX_WORKERS = 14
_PREFETCH_BATCHES_PER_WORKER = 4


def choose_worker_count(device: torch.device) -> int:
    """Return the number of data-generating processes. A CPU run is far slower than its data."""
    if device.type == "cpu":
        return 0
    core_count = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(0, min(MAX_WORKERS, core_count - 1))


def load_batches(
    data: TrainingData, steps: range, group: ProcessGroup, worker_count: int
) -> Iterator[tuple[Tensor, ...]]:
    """Yield this process's arguments to `TrainingStep` for each of `steps`, with no device sync."""
    loader = DataLoader(
        cast(Dataset[Any], data),
        batch_size=None,
        sampler=steps,
        num_workers=worker_count,
        prefetch_factor=_PREFETCH_BATCHES_PER_WORKER if worker_count else None,
        collate_fn=tuple,  # arrays go through a pipe, whereas tensors need space in /dev/shm
        generator=torch.Generator(),  # leaves the global generator's state unchanged
    )
    for source, instances, seeds in loader:
        instance_count = len(instances)
        # A process whose rank exceeds the batch repeats an instance, with weight zero.
        rows = slice(group.rank % instance_count, None, group.size)
        weight = (group.rank < instance_count) / instance_count
        arrays = instances[rows], seeds[rows], np.array([source]), np.array(weight)
        yield tuple(_copy_to_device(array, group.device) for array in arrays)


def _copy_to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array).contiguous()
    if device.type == "cpu":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)
