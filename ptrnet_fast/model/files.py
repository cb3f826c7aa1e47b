"""Model files and training checkpoints. `docs/formats.md` describes both."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from ptrnet_fast.base.atomic import StrPath, open_atomic
from ptrnet_fast.model import storage
from ptrnet_fast.model.network import PointerNetwork
from ptrnet_fast.model.storage import BUNDLED

_TRAINING_PREFIX = "training."


@dataclass(frozen=True)
class TrainingState:
    """The contents of a checkpoint other than the model."""

    values: dict[str, Any]
    tensors: dict[str, Tensor]


def save_model(model: PointerNetwork, path: StrPath) -> None:
    """Write the weights, configuration and provenance to one safetensors file, atomically."""
    if not isinstance(model, PointerNetwork):
        raise TypeError(f"model must be a PointerNetwork, got {type(model).__name__}")
    write_model_file(path, model)


def load_model(source: StrPath = "default") -> PointerNetwork:
    """Return a new module on the CPU from a bundled name, a model file or a checkpoint."""
    path = BUNDLED.get(source, source) if isinstance(source, str) else source
    if not Path(path).is_file():
        raise FileNotFoundError(
            f"{source} is neither a model file nor a bundled model ({', '.join(BUNDLED)})"
        )
    return read_model_file(path)[0]


def write_model_file(
    path: StrPath, model: PointerNetwork, training: TrainingState | None = None
) -> None:
    """Write a model file, or a checkpoint if `training` is given."""
    tensors = dict(model.state_dict())
    _check_finite(tensors)
    fields = {"config": model.config, "provenance": model.provenance}
    if training is not None:
        tensors |= {_TRAINING_PREFIX + name: value for name, value in training.tensors.items()}
        fields["training"] = training.values
    # safetensors rejects tensors that share storage, as the weights of a cuDNN LSTM do.
    copies = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
    with open_atomic(path) as file:
        file.write(safetensors.torch.save(copies, storage.make_metadata(fields)))


def read_model_file(path: StrPath) -> tuple[PointerNetwork, TrainingState | None]:
    """Read a model file or a checkpoint. Raises `ValueError` for any other content."""
    with storage.open_model_file(path, "pt") as (metadata, tensors):
        # Clone the tensors so that none keeps the file memory-mapped.
        return _parse_model(metadata, {name: value.clone() for name, value in tensors.items()})


def _check_finite(weights: dict[str, Tensor]) -> None:
    for name, value in weights.items():
        if not value.isfinite().all():
            raise ValueError(f"model parameter {name} contains NaN or infinity")


def _parse_model(
    metadata: dict[str, str], tensors: dict[str, Tensor]
) -> tuple[PointerNetwork, TrainingState | None]:
    training_tensors = {
        name.removeprefix(_TRAINING_PREFIX): tensors.pop(name)
        for name in list(tensors)
        if name.startswith(_TRAINING_PREFIX)
    }
    _check_finite(tensors)
    model = PointerNetwork.from_state(json.loads(metadata["config"]), tensors)
    dtypes = sorted({str(value.dtype) for value in tensors.values()})
    if len(dtypes) > 1:
        raise ValueError(f"the weights must all have one dtype, got {' and '.join(dtypes)}")
    model.provenance = json.loads(metadata["provenance"])
    if "training" not in metadata:
        return model, None
    return model, TrainingState(json.loads(metadata["training"]), training_tensors)
