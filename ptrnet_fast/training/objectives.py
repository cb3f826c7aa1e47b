"""The losses. Kernels decode the tours without gradients, and the model replays them with."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ptrnet_fast.backends import cuda_training, select
from ptrnet_fast.backends.interface import DecodeCall
from ptrnet_fast.base.geometry import CORNER, normalise
from ptrnet_fast.base.sampling import SamplingParams
from ptrnet_fast.decoding.frozen import LiveModel
from ptrnet_fast.model.geometry import clamp_outlier, compute_closed_length, gather_tour_points
from ptrnet_fast.model.nearest import NeighbourLists
from ptrnet_fast.model.network import PointerNetwork, Replay
from ptrnet_fast.model.noise import sample_uniform
from ptrnet_fast.solving.instance import Instance
from ptrnet_fast.solving.tsp import solve_closed_tours
from ptrnet_fast.training import kernels
from ptrnet_fast.training.config import TrainConfig

# The `effort` of the teacher's `solve` calls, low enough that labels cost less than the gradient.
TEACHER_EFFORT = 0.12

# The branch count stops growing at this size, because each branch already takes O(N) time.
MAX_BRANCHING_CITIES = 200

BaselineUpdate = Callable[[Tensor], Tensor]
"""Adds the instances' costs [B] to a moving average, and returns that average."""


class StepInput(NamedTuple):
    """The inputs of one optimiser step."""

    batch: Tensor
    """float64 [B, N, 2]."""

    seeds: Tensor
    """int64 [B]: each instance's seed for sampling."""

    weights: LiveModel
    update_baseline: BaselineUpdate


class DecodedTours(NamedTuple):
    tours: Tensor
    """[B * S, N]: S tours of each of B instances."""

    lists: NeighbourLists | None
    """None if the replay has to compute them."""

    decoder_states: Any = None
    """The CUDA kernels' record of the decode, from which they continue branches."""


class Rollouts(NamedTuple):
    """Decoded tours, replayed with gradients."""

    decoded: DecodedTours
    replay: Replay

    log_p: Tensor
    """[B * S, N, C]: the policy at each step."""

    costs: Tensor
    """[B, S]: lengths in normalised coordinates, so that the data's units do not matter."""

    @property
    def city_count(self) -> int:
        return self.log_p.shape[1]

    @property
    def log_likelihoods(self) -> Tensor:
        """[B, S], excluding the steps whose city is not a candidate."""
        is_chosen = self.replay.make_chosen_mask(self.decoded.tours)
        return self.log_p.where(is_chosen, 0).sum((1, 2)).view_as(self.costs)

    @property
    def mean_edge_lengths(self) -> Tensor:
        """[B, 1]. Advantages in this unit, and losses per city, weight all sizes equally."""
        return self.costs.mean(1, keepdim=True).clamp(min=1e-9) / self.city_count


class ObjectiveOutput(NamedTuple):
    losses: Tensor
    """[B]."""

    lengths: Tensor
    """[B]: the mean length of each instance's tours, in the batch's units."""


class Objective(nn.Module, ABC):
    """A model and its loss as one module, for DistributedDataParallel to wrap."""

    temperature = 1.0
    """The sampling temperature of the rollouts."""

    def __init__(self, model: PointerNetwork, config: TrainConfig) -> None:
        super().__init__()
        self.model = model
        self.config = config
        self._backend = select.resolve_backend("auto", model.decoder.v)

    @property
    def is_sync_free(self) -> bool:
        """Whether `forward` runs entirely on a GPU with no sync, as graph capture requires."""
        return self._backend.name == "cuda"

    def decode_tours(self, step: StepInput) -> DecodedTours:
        """Return the tours to learn from."""
        samples = torch.arange(self.config.tours_per_instance, device=step.seeds.device)
        seeds = step.seeds[:, None] + samples
        sampling = SamplingParams(seeds, torch.full_like(seeds, -1), self.temperature)
        call = DecodeCall(step.batch, None, step.weights, check=False)
        tours: Tensor = self._backend.decode(call, sampling).flatten(0, 1)
        return DecodedTours(tours, kernels.precompute_lists(self.model, step.batch, tours))

    @abstractmethod
    def compute_losses(self, step: StepInput, rollouts: Rollouts) -> Tensor:
        """Return [B, S], without the entropy bonus."""

    def forward(
        self, batch: Tensor, seeds: Tensor, update_baseline: BaselineUpdate
    ) -> ObjectiveOutput:
        """Decode tours and compute their losses. The arguments are fields of `StepInput`."""
        step = StepInput(batch, seeds, LiveModel(self.model), update_baseline)
        decoded = self.decode_tours(step)
        tours = decoded.tours
        path = gather_tour_points(batch.repeat_interleave(len(tours) // len(batch), 0), tours)
        # Costs use the model's coordinates, in which a far outlier does not dominate the length.
        model_path = clamp_outlier(path) if self.model.architecture.sectors else path
        costs = compute_closed_length(normalise(model_path)).float().view(len(batch), -1)

        replay = self.model.replay(batch, tours, decoded.lists, may_be_padded=False)
        log_p = replay.compute_log_probabilities()
        losses = self.compute_losses(step, Rollouts(decoded, replay, log_p, costs))
        if self.config.entropy:
            entropy = -(log_p.exp() * log_p.nan_to_num(neginf=0)).sum(2).mean(1)
            losses = losses - self.config.entropy * entropy.view_as(losses)
        return ObjectiveOutput(losses.mean(1), compute_closed_length(path).view_as(costs).mean(1))


class Imitation(Objective):
    """Cross-entropy along near-optimal tours."""

    @property
    def is_sync_free(self) -> bool:
        return False  # `solve` runs on the CPU

    def decode_tours(self, step: StepInput) -> DecodedTours:
        tours = solve_teacher_tours(step.batch)
        return DecodedTours(tours, kernels.precompute_lists(self.model, step.batch, tours))

    def compute_losses(self, step: StepInput, rollouts: Rollouts) -> Tensor:
        return -rollouts.log_likelihoods / rollouts.city_count


class AverageBaseline(Objective):
    """REINFORCE with a moving average of the cost as the baseline."""

    def compute_losses(self, step: StepInput, rollouts: Rollouts) -> Tensor:
        baseline = step.update_baseline(rollouts.costs[:, 0])
        return (rollouts.costs - baseline) * rollouts.log_likelihoods


class SharedBaseline(Objective):
    """REINFORCE with the mean cost of an instance's samples as the baseline."""

    def compute_losses(self, step: StepInput, rollouts: Rollouts) -> Tensor:
        extra_lengths = rollouts.costs - rollouts.costs.mean(1, keepdim=True)
        advantages = extra_lengths / rollouts.mean_edge_lengths
        return advantages * rollouts.log_likelihoods / rollouts.city_count


class GreedyBaseline(Objective):
    """REINFORCE on branches, each of which deviates from the greedy tour at one step.

    The greedy tour is the baseline. This class evaluates the branches on the CPU.
    """

    temperature = 0.0

    @property
    def is_sync_free(self) -> bool:
        return False

    def evaluate_branches(
        self, step: StepInput, decoded: DecodedTours, steps: Tensor, cities: Tensor
    ) -> Tensor:
        """Return [B, M]: each branch's length minus its greedy tour's."""
        weights = step.weights.get_packed_weights(step.batch.device)
        return kernels.evaluate_branches(weights, step.batch, decoded.tours, steps, cities)

    def compute_losses(self, step: StepInput, rollouts: Rollouts) -> Tensor:
        decoded, replay, log_p, _ = rollouts
        is_chosen = replay.make_chosen_mask(decoded.tours)
        branch_count = round(self.config.branches * min(rollouts.city_count, MAX_BRANCHING_CITIES))
        indices, sample_weights = sample_branches(
            log_p.detach().masked_fill(is_chosen, -torch.inf), step.seeds, branch_count
        )
        steps = indices // log_p.shape[2]
        cities = replay.cities.flatten(1).gather(1, indices)
        extra_lengths = self.evaluate_branches(step, decoded, steps, cities).to(log_p)
        advantages = extra_lengths / rollouts.mean_edge_lengths
        if self.config.damping:
            advantages = damp_advantages(advantages, sample_weights, self.config.damping)
        branch_log_p = log_p.flatten(1).gather(1, indices).nan_to_num(neginf=0)
        losses = (sample_weights * advantages * branch_log_p).sum(1, keepdim=True)
        return losses / rollouts.city_count


class CudaGreedyBaseline(GreedyBaseline):
    """`GreedyBaseline` with the lists and branches computed by the CUDA kernels."""

    @property
    def is_sync_free(self) -> bool:
        return True

    def decode_tours(self, step: StepInput) -> DecodedTours:
        weights = step.weights.get_packed_weights(step.batch.device)
        trace = cuda_training.trace_greedy_tours(weights, step.batch)
        return DecodedTours(
            trace.tours, NeighbourLists(trace.neighbours, trace.candidates), trace.states
        )

    def evaluate_branches(
        self, step: StepInput, decoded: DecodedTours, steps: Tensor, cities: Tensor
    ) -> Tensor:
        weights = step.weights.get_packed_weights(step.batch.device)
        return cuda_training.evaluate_branches(
            weights, step.batch, decoded.tours, decoded.decoder_states, steps, cities
        )


_BASELINE_CLASSES: dict[str, type[Objective]] = {
    "average": AverageBaseline,
    "shared": SharedBaseline,
    "greedy": GreedyBaseline,
}


def make_objective(model: PointerNetwork, config: TrainConfig) -> Objective:
    """Return the objective that `config` selects, for a model on its training device."""
    if config.method == "imitation":
        return Imitation(model, config)
    if config.baseline == "greedy" and _can_branch_on_gpu(model):
        return CudaGreedyBaseline(model, config)
    return _BASELINE_CLASSES[config.baseline](model, config)


def _can_branch_on_gpu(model: PointerNetwork) -> bool:
    parameter = model.decoder.v
    if select.resolve_backend("auto", parameter).name != "cuda":
        return False
    return cuda_training.supports_model(LiveModel(model).get_packed_weights(parameter.device))


def damp_advantages(advantages: Tensor, sample_weights: Tensor, power: float) -> Tensor:
    """Compress large advantages [B, M], and downweight instances by their mean square.

    A branch that skips a group of cities is dozens of edges longer. Without damping, such branches
    and the distributions that have many of them dominate the gradient.
    """
    advantages = advantages.asinh()
    weight_sums = sample_weights.sum(1, keepdim=True).clamp(min=1e-9)
    mean_squares = (sample_weights * advantages**2).sum(1, keepdim=True) / weight_sums
    return advantages * ((1 + mean_squares) / 2) ** -power


def solve_teacher_tours(batch: Tensor) -> Tensor:
    """Return near-optimal tours [B, N], anticlockwise from the city nearest to `CORNER`."""
    instances = [Instance(points=points) for points in batch.cpu().numpy()]
    tours = torch.from_numpy(np.stack(solve_closed_tours(instances, TEACHER_EFFORT)))
    tours = tours.to(batch.device)
    path = gather_tour_points(normalise(batch), tours)
    x, y = path.unbind(2)
    signed_area = (x * y.roll(-1, 1) - y * x.roll(-1, 1)).sum(1, keepdim=True)
    first_step = (path - CORNER).square().sum(2).argmin(1, keepdim=True)
    steps = torch.arange(tours.shape[1], device=batch.device)
    return tours.gather(1, (first_step + torch.where(signed_area < 0, -steps, steps)) % len(steps))


def sample_branches(log_p: Tensor, seeds: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Sample `count` entries of log_p [B, N, C] without replacement, by their probabilities.

    This is priority sampling (Duffield, Lund and Thorup, 2007).

    Returns:
        The entries' flat indices and their weights, both [B, count]. The expected weight of an
        entry, counted as 0 when it is not sampled, is its probability.
    """
    probabilities = log_p.flatten(1).exp()
    entry_count = probabilities.shape[1]
    entries = torch.arange(entry_count, device=log_p.device)[None]
    uniform = sample_uniform(seeds, 0, entries).to(probabilities)
    priorities, indices = (probabilities / uniform).topk(min(max(1, count) + 1, entry_count))
    indices = indices[:, :-1]
    threshold = priorities[:, -1:]
    return indices, probabilities.gather(1, indices).maximum(threshold)
