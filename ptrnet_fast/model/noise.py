"""Counter-based noise: a hash of a seed, a step and a city, so that all backends sample alike.

`csrc/decode/common/noise.h` is the C++ port of this file.
"""

import torch
from torch import Tensor

from ptrnet_fast.base.sampling import hash_uint32

_MANTISSA_BITS = 23


def sample_uniform(seeds: Tensor, step: int, cities: Tensor) -> Tensor:
    """Return float64 [B, C] in the open interval (0, 1), for seeds [B] and cities [B, C]."""
    hashes: Tensor = hash_uint32(hash_uint32(hash_uint32(seeds) + step)[:, None] + cities)
    mantissas = hashes >> (32 - _MANTISSA_BITS)
    return (mantissas.double() + 0.5) / (1 << _MANTISSA_BITS)


def sample_gumbel(seeds: Tensor, step: int, cities: Tensor) -> Tensor:
    """Return Gumbel noise. The argmax of logits plus this noise is a sample of their softmax."""
    return -torch.log(-torch.log(sample_uniform(seeds, step, cities)))
