"""Muon: momentum whose step for each weight matrix is made nearly orthogonal.

`torch.optim.Muon` refuses convolution kernels and always computes in bfloat16, which makes a step
about 25 times slower on a CPU without it.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ITERATIONS = 5
_QUINTIC = (3.4445, -4.7750, 2.0315)
# The typical size of an entry in Adam's steps. Matching it lets both share one learning rate.
_STEP_SIZE = 0.2


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1 by Newton-Schulz iteration, keeping the singular vectors."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    """Moves weights of two or more dimensions, orthogonalising in the precision `dtype`."""

    def __init__(
        self, weights: Iterable[Tensor], *, lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__([{"params": list(weights)}], {"lr": lr, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]  # (it has no use for a closure)
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(self._direction(weight, weight.grad), alpha=group["lr"])

    def _direction(self, weight: Tensor, gradient: Tensor) -> Tensor:
        if not (state := self.state[weight]):
            state["momentum"] = torch.zeros_like(weight)
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        look_ahead = gradient.lerp(momentum, _MOMENTUM).flatten(1)
        scale = _STEP_SIZE * math.sqrt(max(look_ahead.shape))
        return scale * orthogonalise(look_ahead.to(self._dtype)).reshape(weight.shape)
