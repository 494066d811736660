"""Momentum steps made orthogonal (the Muon method), which learn in far fewer steps than Adam's.

torch's own version takes only matrices, and iterates in bfloat16, which most CPUs emulate very slowly.
"""

from collections.abc import Iterable

import torch
from torch import Tensor


class Orthogonal(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], lr: float, momentum: float = 0.9, decay: float = 0.03) -> None:
        super().__init__(weights, {"lr": lr, "momentum": momentum, "decay": decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.lerp_(weight.grad, 1 - group["momentum"])
                direction = _orthogonalised(weight.grad.lerp(velocity, group["momentum"]).flatten(1))
                weight.mul_(1 - group["lr"] * group["decay"]).sub_(direction.view(weight.shape), alpha=group["lr"])


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton–Schulz steps that bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T.contiguous()
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
