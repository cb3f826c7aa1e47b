"""One optimiser step. Its inputs, state and results are tensors on the training device."""

import math
import warnings

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from ptrnet_fast.model.network import PointerNetwork
from ptrnet_fast.training.config import TrainConfig
from ptrnet_fast.training.distributed import ProcessGroup
from ptrnet_fast.training.objectives import make_objective
from ptrnet_fast.training.soap import Soap

MAX_GRADIENT_NORM = 1.0

# Adam warns about the eager warm-up steps that precede graph capture.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


def make_optimiser(model: PointerNetwork, name: str) -> torch.optim.Optimizer:
    """Return "adam" or "soap". The learning rate is a tensor, so it can change between replays."""
    learning_rate = model.decoder.v.new_zeros(())
    if name == "soap":
        return Soap(model.parameters(), learning_rate)
    return torch.optim.Adam(
        model.parameters(), learning_rate, fused=True, capturable=learning_rate.is_cuda
    )


class TrainingStep:
    """Computes the loss of a batch and updates the model.

    A call makes no device sync if the objective's `is_sync_free` is true.
    """

    def __init__(
        self,
        model: PointerNetwork,
        optimiser: torch.optim.Optimizer,
        config: TrainConfig,
        group: ProcessGroup,
        baselines: list[float | None],
    ) -> None:
        self.objective = make_objective(model, config)
        self._distributed_objective = group.wrap_module(self.objective)
        self._optimiser = optimiser
        self._beta = config.beta
        self._group = group
        values = [math.nan if baseline is None else baseline for baseline in baselines]
        self._baselines = torch.tensor(values, dtype=torch.float64, device=group.device)
        self._length_sum = self._baselines.new_zeros(())
        self._gradient_norm_sum = self._baselines.new_zeros(())

    def __call__(self, batch: Tensor, seeds: Tensor, source: Tensor, weight: Tensor) -> None:
        """Update the model and the totals.

        Args:
            batch: float64 [B, N, 2], this process's instances.
            seeds: int64 [B], one per instance.
            source: int64 [1], the index of the batch's data source.
            weight: float64 scalar, the weight of each instance in the mean over all processes.
        """

        def update_baseline(costs: Tensor) -> Tensor:
            mean = self._group.all_reduce_sum(costs.sum() * weight)
            previous = self._baselines.gather(0, source)
            average = self._beta * previous + (1 - self._beta) * mean
            baseline = torch.where(previous.isnan(), mean, average)
            self._baselines.scatter_(0, source, baseline)
            return baseline.to(costs.dtype)

        losses, lengths = self._distributed_objective(batch, seeds, update_baseline)
        (losses.sum() * (weight * self._group.size)).backward()  # DDP divides by the group's size
        self._gradient_norm_sum += clip_grad_norm_(self.objective.parameters(), MAX_GRADIENT_NORM)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._length_sum += lengths.sum() * weight

    def pop_length_sum(self) -> float:
        """Return the sum of the batches' mean tour lengths since the last call. Syncs the device.

        Raises:
            ValueError: a gradient was not finite.
        """
        if not math.isfinite(gradient_norm := self._gradient_norm_sum.item()):
            raise ValueError(
                f"training diverged: the gradient norm is {gradient_norm}; lower learning_rate"
            )
        length_sum = self._group.all_reduce_sum(self._length_sum).item()
        self._length_sum.zero_()
        return length_sum

    def read_baselines(self) -> list[float | None]:
        """Return each source's moving average, or None if it has none yet. Syncs the device."""
        return [None if math.isnan(value) else value for value in self._baselines.tolist()]
