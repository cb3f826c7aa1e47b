"""Travelling-salesman tours from a Pointer Network, decoded by fused kernels."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from ptrnet_fast.backends.select import available_backends
from ptrnet_fast.base.threads import get_num_threads, set_num_threads
from ptrnet_fast.decoding.calls import best_decode, greedy_decode, pointer_step, sample_decode
from ptrnet_fast.decoding.frozen import FrozenModel, freeze
from ptrnet_fast.decoding.lengths import tour_length
from ptrnet_fast.io.drill import reorder_holes
from ptrnet_fast.io.files import (
    read_examples,
    read_instance,
    read_plan,
    read_routes,
    read_tour,
    write_solution,
)
from ptrnet_fast.io.plot import plot_tour
from ptrnet_fast.solving.batch import BatchSolution, solve_batch
from ptrnet_fast.solving.fleet_instance import FleetInstance, Plan
from ptrnet_fast.solving.instance import Instance, NoRouteError, Solution
from ptrnet_fast.solving.tsp import solve
from ptrnet_fast.solving.vehicle import Vehicle
from ptrnet_fast.solving.vrp import solve_vrp

if TYPE_CHECKING:
    from ptrnet_fast.model.files import load_model, save_model
    from ptrnet_fast.model.network import PointerNetwork
    from ptrnet_fast.training.config import TrainConfig
    from ptrnet_fast.training.data import generate
    from ptrnet_fast.training.likelihood import log_likelihood
    from ptrnet_fast.training.run import train

__version__ = "0.4.0"

# These are imported on first use, since most of them need torch.
_LAZY = {
    "PointerNetwork": "model.network",
    "TrainConfig": "training.config",
    "generate": "training.data",
    "load_model": "model.files",
    "log_likelihood": "training.likelihood",
    "save_model": "model.files",
    "train": "training.run",
}

__all__ = [
    "BatchSolution",
    "FleetInstance",
    "FrozenModel",
    "Instance",
    "NoRouteError",
    "Plan",
    "PointerNetwork",
    "Solution",
    "TrainConfig",
    "Vehicle",
    "available_backends",
    "best_decode",
    "freeze",
    "generate",
    "get_num_threads",
    "greedy_decode",
    "load_model",
    "log_likelihood",
    "plot_tour",
    "pointer_step",
    "read_examples",
    "read_instance",
    "read_plan",
    "read_routes",
    "read_tour",
    "reorder_holes",
    "sample_decode",
    "save_model",
    "set_num_threads",
    "solve",
    "solve_batch",
    "solve_vrp",
    "tour_length",
    "train",
    "write_solution",
]

if "torch" in sys.modules:  # the operators then cost next to nothing
    importlib.import_module("ptrnet_fast.backends.ops")

if not TYPE_CHECKING:  # to a type checker, this would make every name valid

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
