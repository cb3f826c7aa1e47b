"""The safetensors container of models and checkpoints, and the bundled models."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors

from ptrnet_fast.base.atomic import StrPath

FORMAT = "ptrnet_fast"
FORMAT_VERSION = 3

_WEIGHTS_DIRECTORY = Path(__file__).parent.parent / "weights"

BUNDLED = {
    name: _WEIGHTS_DIRECTORY / f"{name}.safetensors" for name in ("attention", "classic", "sectors")
}
BUNDLED["default"] = BUNDLED["sectors"]


def make_metadata(fields: dict[str, Any]) -> dict[str, str]:
    """Return the safetensors metadata for `fields`, each serialised as JSON."""
    header = {"format": FORMAT, "format_version": str(FORMAT_VERSION)}
    return header | {name: json.dumps(value) for name, value in fields.items()}


@contextmanager
def open_model_file(
    path: StrPath, framework: str
) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    """Yield a file's metadata and its arrays, for the framework "np" or "pt".

    Parsing errors, including those raised in the `with` block, become a `ValueError` naming `path`.
    """
    try:
        with safetensors.safe_open(path, framework) as file:
            metadata = file.metadata() or {}
            _check_format(metadata)
            yield metadata, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated or is not a safetensors file ({error})") from error
    except (KeyError, TypeError, RuntimeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is corrupt: {' '.join(str(error).split())}") from error
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from error


def _check_format(metadata: dict[str, str]) -> None:
    if metadata.get("format") != FORMAT:
        raise ValueError(f"not a ptrnet_fast model: format is {metadata.get('format')!r}")
    version = int(metadata["format_version"])
    if version > FORMAT_VERSION:
        raise ValueError(
            f"format version {version} is newer than this release's {FORMAT_VERSION}; "
            "upgrade ptrnet_fast"
        )
