"""The state of a run, and its checkpoint file."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ptrnet_fast.model.files import TrainingState, read_model_file, write_model_file
from ptrnet_fast.model.network import PointerNetwork
from ptrnet_fast.model.storage import BUNDLED
from ptrnet_fast.training.config import TrainConfig
from ptrnet_fast.training.data import compute_file_hash


@dataclass
class Progress:
    """The state, other than the weights and the optimiser's, that resuming a run needs."""

    settings: dict[str, Any]
    baselines: list[float | None]  # each source's moving average of the cost
    step: int = 0
    seconds: float = 0.0
    length_sum: float = 0.0  # the sum of the batches' mean lengths in this epoch
    metrics: list[dict[str, Any]] = field(default_factory=list)  # at step 0, and per finished epoch


def serialise_settings(config: TrainConfig) -> dict[str, Any]:
    """Return the settings as JSON values, with each file replaced by its SHA-256."""
    init = config.init and BUNDLED.get(str(config.init), config.init)
    return asdict(config) | {
        "init": init and compute_file_hash(init),
        "distributions": list(config.distributions),
        "sizes": config.generated_sizes,
        "data": [compute_file_hash(path) for path in config.data],
        "validation": [compute_file_hash(path) for path in config.validation],
    }


def _format_setting(value: Any) -> str:
    """Format a serialised setting, replacing a bundled model's hash with its name."""
    names = (name for name, path in BUNDLED.items() if compute_file_hash(path) == value)
    return next(names, str(value))


def save_checkpoint(
    path: Path, model: PointerNetwork, optimiser: torch.optim.Optimizer, progress: Progress
) -> None:
    tensors = {
        f"{name}.{key}": value
        for name, parameter in model.named_parameters()
        for key, value in optimiser.state[parameter].items()
    }
    write_model_file(path, model, TrainingState(asdict(progress), tensors))


def restore_checkpoint(
    path: Path, model: PointerNetwork, optimiser: torch.optim.Optimizer, settings: dict[str, Any]
) -> Progress:
    """Load a checkpoint into `model` and `optimiser`, after checking that it has `settings`."""
    saved_model, training = read_model_file(path)
    if training is None:
        raise ValueError(f"{path} contains a model but no training state")
    try:
        progress = Progress(**training.values)
        # Earlier format versions have fewer settings; the missing ones had their defaults.
        progress.settings = serialise_settings(TrainConfig()) | progress.settings
        changes = [
            f"{name} {_format_setting(saved_value)} (now {_format_setting(settings[name])})"
            for name, saved_value in progress.settings.items()
            if saved_value != settings[name]
        ]
        state: dict[int, dict[str, Tensor]] = {}
        names = [name for name, _ in saved_model.named_parameters()]
        for tensor_name, value in training.tensors.items():
            name, _, key = tensor_name.rpartition(".")
            state.setdefault(names.index(name), {})[key] = value
        for index in range(len(names)):
            if missing := {"step", "exp_avg", "exp_avg_sq"} - state[index].keys():
                raise KeyError(f"{names[index]}.{min(missing)}")
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"{path} is corrupt: {error!r}") from error
    if changes:
        raise ValueError(
            f"{path} is from a run with {', '.join(changes)}; "
            "repeat its settings to resume it, or choose another output directory"
        )
    model.load_state_dict(saved_model.state_dict())
    model.provenance = saved_model.provenance
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return progress
