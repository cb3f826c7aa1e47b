"""SOAP (Vyas and others, 2024): Adam in the eigenbases of each matrix's gradient covariances.

For matrices of this network's size a step is cheap, and far fewer are needed than with Adam.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.9
DECAY = 0.98
STEPS_PER_BASIS = 20
EPSILON = 1e-9

_SIDES = ("left", "right")


def is_basis_update_due(step_count: int) -> bool:
    """Return whether to call `Soap.update_bases` after `step_count` steps."""
    return step_count < STEPS_PER_BASIS // 2 or step_count % STEPS_PER_BASIS == 0


class Soap(torch.optim.Optimizer):
    """`step` makes no device sync, so a CUDA graph can capture it. `update_bases` makes one.

    Args:
        parameters: vectors and matrices on one device. For a vector the update is Adam's.
        lr: the learning rate, a scalar tensor on that device.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: Tensor) -> None:
        # With "capturable", `load_state_dict` moves the step counters to the parameters' device.
        super().__init__(parameters, {"lr": lr, "capturable": True})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = group["params"]
            for parameter in parameters:
                if not self.state[parameter]:
                    self.state[parameter] = _make_initial_state(parameter)
            directions = _compute_directions(
                [parameter.grad for parameter in parameters],
                [self.state[parameter] for parameter in parameters],
            )
            torch._foreach_mul_(directions, group["lr"])
            torch._foreach_sub_(parameters, directions)

    @torch.no_grad()
    def update_bases(self) -> None:
        """Recompute the eigenbases in place. `eigh` of small matrices is faster on the CPU."""
        for state in self.state.values():
            for side in state.keys() & _SIDES:
                eigenvectors = torch.linalg.eigh(state[side].cpu().double()).eigenvectors
                state[f"{side}_basis"].copy_(eigenvectors)


def _make_initial_state(parameter: Tensor) -> dict[str, Tensor]:
    state = {
        "step": parameter.new_zeros((), dtype=torch.float32),
        "exp_avg": torch.zeros_like(parameter),
        "exp_avg_sq": torch.zeros_like(parameter),
    }
    if parameter.ndim == 2:
        for side, size in zip(_SIDES, parameter.shape, strict=True):
            state[side] = parameter.new_zeros(size, size)
            state[f"{side}_basis"] = torch.eye(size, dtype=parameter.dtype, device=parameter.device)
    return state


def _compute_directions(gradients: list[Tensor], states: list[dict[str, Tensor]]) -> list[Tensor]:
    """Update `states` with `gradients`, and return each parameter's update direction."""
    steps = [state["step"] for state in states]
    means = [state["exp_avg"] for state in states]
    squares = [state["exp_avg_sq"] for state in states]
    torch._foreach_add_(steps, 1)
    torch._foreach_lerp_(means, gradients, 1 - MOMENTUM)
    for gradient, state in zip(gradients, states, strict=True):
        if gradient.ndim == 2:
            state["left"].addmm_(gradient, gradient.T, beta=DECAY)
            state["right"].addmm_(gradient.T, gradient, beta=DECAY)

    projected = list(map(_project_to_bases, gradients, states))
    torch._foreach_lerp_(squares, torch._foreach_mul(projected, projected), 1 - DECAY)
    bias_correction = 1 - torch.pow(DECAY, steps[0].to(gradients[0].dtype))
    denominators = torch._foreach_div(squares, bias_correction)
    torch._foreach_sqrt_(denominators)
    torch._foreach_add_(denominators, EPSILON)
    directions = torch._foreach_div(list(map(_project_to_bases, means, states)), denominators)
    return list(map(_project_from_bases, directions, states))


def _project_to_bases(tensor: Tensor, state: dict[str, Tensor]) -> Tensor:
    return state["left_basis"].T @ tensor @ state["right_basis"] if tensor.ndim == 2 else tensor


def _project_from_bases(tensor: Tensor, state: dict[str, Tensor]) -> Tensor:
    return state["left_basis"] @ tensor @ state["right_basis"].T if tensor.ndim == 2 else tensor
