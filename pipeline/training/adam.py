"""Adam, straight through torch's fused kernel.

torch.optim calls the same kernel, but its bookkeeping costs as much again for a small model.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from pipeline.training.settings import TrainingSettings


class Adam:
    def __init__(self, weights: Iterable[Tensor], settings: TrainingSettings) -> None:
        self._weights = list(weights)
        self._means = [torch.zeros_like(weight) for weight in self._weights]
        self._squares = [torch.zeros_like(weight) for weight in self._weights]
        # Tensors, so that a captured graph sees them change.
        self.rate = torch.tensor(settings.learning_rate, device=self._weights[0].device)
        self._steps = torch.zeros_like(self.rate)
        decoupled = settings.decay == "decoupled"
        self._kernel = torch._fused_adamw_ if decoupled else torch._fused_adam_
        self._buffers: dict[int, Tensor] = {}
        self._by_decay: dict[float, list[int]] = {}
        for index, weight in enumerate(self._weights):
            # Decoupled decay would pull gains and biases towards zero for no gain.
            decay = 0.0 if decoupled and weight.dim() <= 1 else settings.weight_decay
            self._by_decay.setdefault(decay, []).append(index)

    def step(self) -> None:
        """Uses up the gradients. A weight that has none stays as it is."""
        self._steps += 1
        for decay, indexes in self._by_decay.items():
            gradients = {i: grad for i in indexes if (grad := self._weights[i].grad) is not None}
            if gradients:
                self._kernel(
                    [self._weights[index].data for index in gradients],
                    [self._dense(index, gradient) for index, gradient in gradients.items()],
                    [self._means[index] for index in gradients],
                    [self._squares[index] for index in gradients],
                    [],
                    [self._steps] * len(gradients),
                    lr=self.rate,
                    beta1=0.9,
                    beta2=0.999,
                    weight_decay=decay,
                    eps=1e-8,
                    amsgrad=False,
                    maximize=False,
                )
        for weight in self._weights:
            weight.grad = None

    def _dense(self, index: int, gradient: Tensor) -> Tensor:
        if not gradient.is_sparse:
            return gradient
        if index not in self._buffers:
            self._buffers[index] = torch.empty_like(self._means[index])
        return self._buffers[index].zero_().add_(gradient)

    def state(self) -> dict[str, Tensor]:
        """The live tensors: copying into them restores a checkpoint."""
        moments = [*self._means, *self._squares]
        return {"steps": self._steps} | {str(index): one for index, one in enumerate(moments)}
