"""Support for `torch.compile` without importing torch."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def is_traced() -> bool:
    """Return whether `torch.compile` is tracing this call. It cannot trace the extension."""
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    return compiler is not None and compiler.is_compiling()


def mark_constant_result(function: Function) -> Function:
    """Mark `function` as `torch.compiler.assume_constant_result` does, without its slow imports.

    A compiled caller runs `function` once, during tracing.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function
