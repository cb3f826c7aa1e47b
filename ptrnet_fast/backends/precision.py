"""Keeps the parts of a decode that run in torch at float32 precision or better.

By default cuDNN runs LSTMs in TF32, and a program may let matrix products use TF32 or bfloat16.
Either would exceed the logit tolerance. These settings are process-wide, and changing them
temporarily would affect other threads, so under them a decode runs in float64 instead.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ptrnet_fast.model.network import PointerNetwork


def is_precision_reduced(device_type: str, runs_lstm: bool) -> bool:
    """Return whether torch may round the inputs of float32 matmuls, or of `nn.LSTM`."""
    backends: Any = torch.backends
    is_cuda = device_type == "cuda"
    settings = [backends.cuda.matmul if is_cuda else backends.mkldnn.matmul]
    if runs_lstm:
        settings.append(backends.cudnn.rnn if is_cuda else backends.mkldnn.rnn)
    return any(setting.fp32_precision not in ("ieee", "none") for setting in settings)


@contextmanager
def use_full_precision(module: PointerNetwork, runs_lstm: bool) -> Iterator[PointerNetwork]:
    """Disable autocast in this thread, and yield `module`, or a float64 copy if necessary."""
    parameter = module.decoder.v
    if parameter.dtype == torch.float32 and is_precision_reduced(parameter.device.type, runs_lstm):
        module = copy.deepcopy(module).double()
    with torch.autocast(parameter.device.type, enabled=False):
        yield module
