"""Checks decoded tours against the network's argmax in float64."""

import copy

import torch
from torch import Tensor

from ptrnet_fast.model.network import PointerNetwork

LOGIT_TOLERANCE = 1e-4
"""On every backend, each chosen city's float64 logit is within this of the step's maximum."""


@torch.no_grad()
def compute_max_logit_gap(model: PointerNetwork, batch: Tensor, tours: Tensor) -> float:
    """Replay tours [B, N] in float64 and return the largest (maximum logit - chosen logit).

    Returns infinity if a tour repeats a city or chooses one that is not a candidate.
    """
    tours = tours.cpu()
    replay = copy.deepcopy(model).cpu().double().replay(batch.cpu(), tours)
    chosen_logits = replay.logits.where(replay.make_chosen_mask(tours), -torch.inf).amax(2)
    gaps = (replay.logits.amax(2) - chosen_logits).masked_fill(chosen_logits.isneginf(), torch.inf)
    return gaps.masked_fill(tours < 0, 0).max().item()
