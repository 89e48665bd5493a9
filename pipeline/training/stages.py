"""The stages of a training, such as pre-training and then fine-tuning."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor, nn

from pipeline.errors import SeqbenchError
from pipeline.training.batches import Epoch
from pipeline.training.events import Events
from pipeline.training.terms import Loss, require_name

Weights = dict[str, nn.Parameter]
Optimizers = torch.optim.Optimizer | Sequence[torch.optim.Optimizer]


@dataclass(frozen=True)
class Stage:
    """What it leaves as None is as the model's own methods and settings have it.

    Only the last stage is validated and averaged, and its length is the setting `epochs`.
    """

    name: str
    epochs: int | None = None  # With 0, the stage is left out.
    _: KW_ONLY
    loss: Callable[[Events, Tensor], Loss] | None = None
    epoch: Callable[[Events, int], Epoch] | None = None
    optimizers: Callable[[Weights, float], Optimizers] | None = None
    schedule: Callable[[float], float] | None = None
    learning_rate: float | None = None
    frozen: Sequence[nn.Module | nn.Parameter] = ()
    begin: Callable[[Events], None] | None = None  # Like `fit`, but after the stages before.

    def frozen_weights(self) -> list[nn.Parameter]:
        parts = [self.frozen] if isinstance(self.frozen, nn.Module | Tensor) else self.frozen
        return [
            weight
            for part in parts
            for weight in (part.parameters() if isinstance(part, nn.Module) else [part])
        ]


def checked(stages: Sequence[Stage]) -> list[Stage]:
    """Those that have any epoch to run."""
    if not stages or stages[-1].epochs is not None:
        raise SeqbenchError(
            "`training_stages` must end with one that has no epochs, such as Stage('finetune'): "
            "the setting `epochs` and early stopping decide those"
        )
    names = [stage.name for stage in stages]
    for stage in stages:
        require_name(stage.name, "a stage")
        if names.count(stage.name) > 1:
            raise SeqbenchError(f"two stages are named '{stage.name}'")
        if stage is not stages[-1] and (stage.epochs is None or stage.epochs < 0):
            raise SeqbenchError(f"the stage '{stage.name}' is not the last, so give its epochs")
    return [stage for stage in stages if stage.epochs != 0]
