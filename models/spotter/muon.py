"""Muon: momentum steps made orthogonal, which learn in far fewer steps than Adam's.

torch's own version takes only matrices, one at a time, and iterates in bfloat16 even on CPUs that emulate it.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from minimarket.models.ops.precision import fastest


class Muon(torch.optim.Optimizer):
    """`lr` is a tensor, so that a schedule can change it after the step has been captured in a CUDA graph."""

    def __init__(self, weights: Iterable[Tensor], lr: Tensor, momentum: float = 0.9, decay: float = 0.03) -> None:
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for weight in weights:
            by_shape.setdefault(weight.shape, []).append(weight)
        groups = [{"params": alike} for alike in by_shape.values()]
        super().__init__(groups, {"lr": lr, "momentum": momentum, "decay": decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights, momentum = group["params"], group["momentum"]
            gradients = torch.stack([weight.grad for weight in weights])
            state = self.state[weights[0]]
            if not state:
                state["velocity"] = torch.zeros_like(gradients)
            state["velocity"].lerp_(gradients, 1 - momentum)
            directions = _orthogonalised(gradients.lerp(state["velocity"], momentum).flatten(2))
            steps = directions.reshape(gradients.shape).add(torch.stack(weights), alpha=group["decay"]) * group["lr"]
            for weight, step in zip(weights, steps, strict=True):
                weight.sub_(step)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Newton–Schulz steps that bring every singular value of B×M×N matrices near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)).to(fastest(matrices.device))
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices.float()
