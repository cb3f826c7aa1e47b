"""Atomic file writes: the target is either replaced completely or left unchanged."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

StrPath = str | os.PathLike[str]


def _format_choices(choices: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))


def check_target(path: StrPath, suffixes: Sequence[str] = ()) -> Path:
    """Return the file that writing to `path` would replace, or raise if it is not writable.

    With `suffixes`, the file extension must be one of them, ignoring case.
    """
    if suffixes and Path(path).suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {path}: the name must end in {_format_choices(suffixes)}")
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"cannot write {path}: the directory {target.parent} does not exist"
        )
    # A rename needs only directory permission, and root passes os.access, so test the mode too.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"cannot write {path}: it is read-only")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot write {path}: the directory {target.parent} is read-only")
    return target


@contextmanager
def open_atomic(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a binary file that atomically replaces `path` if the block succeeds."""
    target = check_target(path)
    temporary_path = target.with_name(f".{os.urandom(16).hex()}.partial")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        if error.errno is None or str(error.filename or temporary_path) != str(temporary_path):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()
