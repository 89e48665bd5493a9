"""Muon (Jordan et al., 2024), for the matrices between a network's layers.

torch's own always computes in bfloat16, which takes 25 times as long on a CPU without it, and it
reads the rate on the host, which no CUDA graph can replay.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.training.device import has_bfloat16

_MOMENTUM = 0.95
_ROUNDS, _LINEAR, _CUBIC, _QUINTIC = 5, 3.4445, -4.775, 2.0315
_ADAMS_STEP = 0.2  # The usual root mean square of one at a rate of 1 (Liu et al., 2025).


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[nn.Parameter], rate: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": rate, "weight_decay": weight_decay, "capturable": False})
        narrow = has_bfloat16(self.param_groups[0]["params"][0].device)
        self._dtype = torch.bfloat16 if narrow else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in (one for one in group["params"] if one.grad is not None):
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
            ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            size = _ADAMS_STEP * max(weight.shape) ** 0.5
            change = _orthogonal(ahead.to(self._dtype)).float().mul_(size)
            weight.sub_(change.add_(weight, alpha=group["weight_decay"]).mul_(group["lr"]))


def _orthogonal(matrix: Tensor) -> Tensor:
    """With the same singular vectors, and all singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ROUNDS):
        square = matrix @ matrix.T
        factor = torch.addmm(square, square, square, beta=_CUBIC, alpha=_QUINTIC)
        matrix = torch.addmm(matrix, factor, matrix, beta=_LINEAR)
    return matrix
