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
        alike: dict[torch.Size, list[Tensor]] = {}
        for weight in (one for one in group["params"] if one.grad is not None):
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
            alike.setdefault(_wide(weight).shape, []).append(weight)
        # Matrices of one shape go through together, as each is too small to fill a device.
        for shape, weights in alike.items():
            change = _orthogonal(self._ahead(weights).to(self._dtype)).float()
            change *= _ADAMS_STEP * shape[1] ** 0.5
            change.add_(torch.stack(list(map(_wide, weights))), alpha=group["weight_decay"])
            for weight, own in zip(weights, change.mul_(group["lr"]), strict=True):
                _wide(weight).sub_(own)

    def _ahead(self, weights: list[Tensor]) -> Tensor:
        """Updates their momentum, and gives Nesterov's direction."""
        ahead = [
            one.grad.lerp(self.state[one]["momentum"].lerp_(one.grad, 1 - _MOMENTUM), _MOMENTUM)
            for one in weights
            if one.grad is not None
        ]
        return torch.stack(list(map(_wide, ahead)))


def hidden_matrices(model: nn.Module) -> list[nn.Parameter]:
    """Those of its linear and recurrent layers. Tables and single rows do better with Adam."""
    layers = (one for one in model.modules() if isinstance(one, nn.Linear | nn.RNNBase))
    weights = dict.fromkeys(weight for layer in layers for weight in layer.parameters())
    return [one for one in weights if one.dim() == 2 and min(one.shape) > 1]


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


def _orthogonal(matrices: Tensor) -> Tensor:
    """Each with the same singular vectors, and all singular values near 1."""
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ROUNDS):
        square = matrices @ matrices.mT
        factor = torch.baddbmm(square, square, square, beta=_CUBIC, alpha=_QUINTIC)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=_LINEAR)
    return matrices
