"""The settings of a training run. The command line's options are generated from them."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from ptrnet_fast.base.architecture import ENCODERS, EncoderType
from ptrnet_fast.base.atomic import StrPath
from ptrnet_fast.training.distributions import DISTRIBUTIONS
from ptrnet_fast.training.recipes import RECIPES

_ARCHITECTURE_FIELDS = ("encoder", "layers", "hidden_size", "embedding_size")


def _make_field(
    default: Any,
    help_text: str,
    value_type: type = int,
    minimum: float = 1,
    choices: Sequence[str] = (),
) -> Any:
    metadata = {
        "help": help_text,
        "type": str if choices else value_type,
        "minimum": minimum,
        "choices": choices,
        "is_list": isinstance(default, tuple),
    }
    return field(default=default, metadata=metadata)


def _check_setting(name: str, value: Any, metadata: Mapping[str, Any]) -> None:
    if metadata["is_list"] and not isinstance(value, list | tuple | range):
        raise ValueError(f"{name} must be a list, got {value!r}")
    value_type = metadata["type"]
    minimum = metadata["minimum"]
    choices = metadata["choices"]
    for item in value if metadata["is_list"] else [value]:
        if choices and item not in choices:
            raise ValueError(f"{name} must be {' or '.join(choices)}, got {item!r}")
        is_numeric = value_type in (int, float)
        if is_numeric and not (isinstance(item, value_type | int) and minimum <= item < math.inf):
            raise ValueError(
                f"{name} must be a finite {value_type.__name__} of at least {minimum}, got {item!r}"
            )


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The settings that determine a run's result. The default is the classic TSP-20 model."""

    sizes: Sequence[int] = _make_field(
        (), "cities per generated instance; 20 if no data", minimum=2
    )
    distributions: Sequence[str] = _make_field(
        ("uniform",),
        "distributions to generate; repeat one to weight it",
        choices=[*DISTRIBUTIONS],
    )
    instances: int = _make_field(
        0, "size of a fixed training set per size; 0 generates each batch", minimum=0
    )
    data: Sequence[StrPath] = _make_field((), ".npy training sets [count, N, 2]", Path)
    validation: Sequence[StrPath] = _make_field((), ".npy validation sets", Path)
    validation_instances: int = _make_field(
        1000, "instances generated per size, or held out per training set"
    )

    epochs: int = _make_field(10, "epochs, each followed by validation")
    steps_per_epoch: int = _make_field(1000, "optimiser steps per epoch")
    time_limit: float = _make_field(
        0.0, "seconds in which to complete the schedule; 0 for no limit", float, 0
    )
    batch_size: int = _make_field(128, "maximum instances per step")
    batch_cities: int = _make_field(0, "maximum cities per step; 0 for no limit", minimum=0)

    method: str = _make_field("reinforce", "learning method", choices=["reinforce", "imitation"])
    baseline: str = _make_field(
        "average", "REINFORCE baseline", choices=["average", "shared", "greedy"]
    )
    beta: float = _make_field(0.9, "decay of the average baseline", float, 0)
    samples: int = _make_field(8, "tours per instance, for the shared baseline", minimum=2)
    branches: float = _make_field(0.5, "branches per city, for the greedy baseline", float, 0)
    damping: float = _make_field(
        0.0, "damping of large advantages, for the greedy baseline", float, 0
    )
    entropy: float = _make_field(0.0, "weight of the policy's entropy in the objective", float, 0)
    optimiser: str = _make_field("adam", "optimiser", choices=["adam", "soap"])
    learning_rate: float = _make_field(
        2e-3, "peak learning rate, which decays linearly to 0", float, 0
    )

    init: StrPath | None = _make_field(None, "a bundled name or a model file to start from", str)  # noqa: RUF009
    encoder: str = _make_field(
        "lstm", "encoder of a new model; sectors also converts an attention init", choices=ENCODERS
    )
    layers: int = _make_field(6, "layers of a new attention encoder")
    hidden_size: int = _make_field(128, "LSTM width of a new model")
    embedding_size: int = _make_field(128, "city embedding width of a new model")
    seed: int = _make_field(0, "seed of the initial weights, the data and the samples", minimum=0)

    def __post_init__(self) -> None:
        for setting in fields(self):
            _check_setting(setting.name, getattr(self, setting.name), setting.metadata)
        if self.beta >= 1:
            raise ValueError(f"beta must be below 1, got {self.beta}")
        if not self.distributions:
            raise ValueError(f"distributions must not be empty, got {self.distributions!r}")

    @classmethod
    def recipe(cls, name: str, **changes: Any) -> "TrainConfig":
        """Return the settings of the recipe `name`, overridden by `changes`."""
        if name not in RECIPES:
            raise ValueError(f"unknown recipe {name!r}; choose {', '.join(RECIPES)}")
        return cls(**RECIPES[name] | changes)

    @property
    def generated_sizes(self) -> list[int]:
        return list(self.sizes or ([] if self.data else [20]))

    @property
    def total_steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    @property
    def tours_per_instance(self) -> int:
        return self.samples if (self.method, self.baseline) == ("reinforce", "shared") else 1

    def compute_batch_size(self, city_count: int) -> int:
        """Return the number of instances per step at `city_count` cities."""
        if not self.batch_cities:
            return self.batch_size
        return min(self.batch_size, max(1, self.batch_cities // city_count))

    def format_command(self) -> str:
        """Return the equivalent command line. File names have no directory."""
        arguments = ["ptrnet-fast", "train", "--out", "run"]
        for setting in fields(self):
            value = self.generated_sizes if setting.name == "sizes" else getattr(self, setting.name)
            values = value if setting.metadata["is_list"] else [value]
            is_set_by_init = self.init is not None and setting.name in _ARCHITECTURE_FIELDS
            is_unused = is_set_by_init and value != EncoderType.SECTORS
            if values and value is not None and not is_unused:
                arguments.append(f"--{setting.name.replace('_', '-')}")
                arguments.extend(Path(str(item)).name for item in values)
        return shlex.join(arguments)
