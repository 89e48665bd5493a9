"""torch's fused Adam, set up from a model's settings."""

from collections.abc import Iterable

import torch
from torch import Tensor

from pipeline.training.settings import TrainingSettings
from pipeline.training.tensors import Tensors, prefixed, under


class Optimizer:
    def __init__(
        self, weights: Iterable[Tensor], settings: TrainingSettings, capturable: bool = False
    ) -> None:
        """The weights must be contiguous. A step that a CUDA graph replays is `capturable`."""
        self._weights = list(weights)
        self._dense_gradients: dict[Tensor, Tensor] = {}
        decoupled = settings.decay == "decoupled"
        by_decay: dict[float, list[Tensor]] = {}
        for weight in self._weights:
            # Decoupled decay would pull gains and biases towards zero for no gain.
            decay = 0.0 if decoupled and weight.dim() <= 1 else settings.weight_decay
            by_decay.setdefault(decay, []).append(weight)
        self._adam = torch.optim.Adam(
            [{"params": some, "weight_decay": decay} for decay, some in by_decay.items()],
            # A tensor, so that a captured graph sees it change.
            lr=torch.tensor(settings.learning_rate, device=self._weights[0].device),
            decoupled_weight_decay=decoupled,
            fused=True,
            capturable=capturable,
        )

    def set_rate(self, rate: float) -> None:
        for group in self._adam.param_groups:
            group["lr"].fill_(rate)

    def step(self) -> None:
        """Uses up the gradients. A weight that has none stays as it is."""
        for weight in self._weights:
            if weight.grad is not None and weight.grad.is_sparse:
                # Adam takes no sparse gradient, and a large table is costly to allocate anew.
                if weight not in self._dense_gradients:
                    self._dense_gradients[weight] = torch.empty_like(weight)
                weight.grad = self._dense_gradients[weight].zero_().add_(weight.grad)
        self._adam.step()
        self._adam.zero_grad()

    def state(self) -> Tensors:
        state: Tensors = {}
        for index, moments in self._adam.state_dict()["state"].items():
            state |= prefixed(str(index), moments)
        return state

    def restore(self, tensors: Tensors) -> None:
        """Only before the first step, as it replaces the tensors that a graph would point to."""
        copies = {name: tensor.clone() for name, tensor in tensors.items()}
        indexes = {name.partition("/")[0] for name in copies}
        state = {int(index): under(index, copies) for index in indexes}
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state})
