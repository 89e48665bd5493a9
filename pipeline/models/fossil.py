"""Item similarity plus a personalised higher-order Markov chain (He and McAuley, ICDM 2016).

Departure: the similarity term sums over the latest `max_length` items before the target, not over
all of the user's other items. Training then sees what the test sees, and costs one running sum.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from pipeline.models import Between, SequenceModel, Sequences, Table, Task, Weight, steps
from pipeline.models._factors import SEARCH_SPACE, FactorSettings


class FossilSettings(FactorSettings):
    window: PositiveInt = 8
    alpha: Weight = 0.5
    max_length: PositiveInt = 200


class Fossil(SequenceModel):
    Settings = FossilSettings
    settings: FossilSettings
    search_space = SEARCH_SPACE | {"window": (1, 2, 4, 8), "alpha": Between(0.2, 1.0)}

    def __init__(self, settings: FossilSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.max_length = task.readable(settings.max_length)
        self.inputs = Table(task.items, settings.dim, 0.05)
        self.outputs = Table(task.items, settings.dim, 0.05)
        self.bias = nn.Parameter(torch.zeros(task.items + 1))
        self.shared_lags = nn.Parameter(1 / torch.arange(1.0, settings.window + 1))
        self.user_lags = Table(task.users, settings.window, 0.0)

    def states(self, batch: Sequences) -> Tensor:
        inputs, length = self.inputs(batch.items), batch.items.shape[1]
        lags = self.shared_lags + self.user_lags(batch.users)
        states = inputs.cumsum(1) * (steps(length, inputs)[:, None] + 1.0) ** -self.settings.alpha
        # Each step's latest `window` items, newest first, as shifted views of one padded tensor.
        shifted = nn.functional.pad(inputs, (0, 0, self.settings.window - 1, 0))
        recent = shifted.unfold(1, length, 1).transpose(2, 3)
        return states + (recent * lags.flip(1)[:, :, None, None]).sum(1)

    def output(self) -> tuple[Tensor, Tensor]:
        return self.outputs.weight, self.bias
