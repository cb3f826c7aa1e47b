"""The output of the `info` command: the build, the backends and the bundled models."""

from typing import Any

import torch

import ptrnet_fast
from ptrnet_fast import _C
from ptrnet_fast.backends import cpu, select
from ptrnet_fast.model.files import load_model
from ptrnet_fast.model.storage import BUNDLED


def describe_installation() -> dict[str, str]:
    """Return the text of each output line, by label."""
    lines = {
        "ptrnet_fast": ptrnet_fast.__version__,
        "torch": str(torch.__version__),
        "CPU kernels": f"{cpu.ISA} in use; this processor runs {', '.join(_C.cpu_list_isas())}",
        "CPU threads": str(ptrnet_fast.get_num_threads()),
        "CUDA kernels": _C.CUDA_BUILD or "not built",
    }
    for name, backend in select.BACKENDS.items():
        reason = select.get_unavailable_reason(backend)
        lines[f"backend {name}"] = f"unusable: {reason}" if reason else "usable"

    devices = {"cpu": "cpu"}
    for index in range(torch.cuda.device_count()):
        devices[f"cuda:{index}"] = f"cuda:{index} ({torch.cuda.get_device_name(index)})"
    for device, label in devices.items():
        try:
            lines[f"auto on {label}"] = select.resolve_backend_name("auto", torch.device(device))
        except RuntimeError:
            lines[f"auto on {label}"] = "none"

    for name, path in BUNDLED.items():
        if name != path.stem:
            lines[f"model {name}"] = f"alias of {path.stem}"
        else:
            lines[f"model {name}"] = _format_provenance(load_model(name).provenance)
    return lines


def _format_provenance(provenance: dict[str, Any]) -> str:
    stage = "{seconds} s on {hardware}, {threads} thread(s): {command}".format_map(provenance)
    return (
        f"{_format_provenance(provenance['parent'])}; then {stage}"
        if "parent" in provenance
        else stage
    )
