"""2D convolutions over all pairs of the latest items (Yan et al., CIKM 2019).

Departures: layer norm over channels instead of batch norm, so that no score depends on the batch
and weights can be averaged; a full softmax by default; the epoch is chosen on validation.
"""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pipeline.models import (
    Between,
    Dropout,
    History,
    Norm,
    Rate,
    Table,
    Task,
    TrainingSettings,
    WindowModel,
    rows,
    steps,
)

_WINDOWS_AT_ONCE = 1024  # On a CPU, so that their patches stay in cache.


class CosrecSettings(TrainingSettings):
    dim: PositiveInt = 50
    window: Annotated[int, Field(ge=5)] = 5  # Two 3 x 3 filters without padding need five.
    targets: PositiveInt = 3
    channels: PositiveInt = 64
    dropout: Rate = 0.1
    epochs: PositiveInt = 20
    learning_rate: PositiveFloat = 1e-2
    weight_decay: NonNegativeFloat = 0.15
    patience: PositiveInt = 3


class ConvolutionStage(nn.Module):
    """A 3 x 3 filter on the output of a 1 x 1 one. Channels come last."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first_norm, self.second_norm = Norm(channels), Norm(channels)
        self.filter = nn.Conv2d(channels, channels, 3)

    def forward(self, grid: Tensor) -> Tensor:
        return self.second_norm(self.convolve(self.first_norm(grid).relu())).relu()

    def convolve(self, grid: Tensor) -> Tensor:
        """As one product of patches: on grids this small, a CPU's convolution is far slower."""
        cells = steps(grid.shape[:3].numel(), grid).view(grid.shape[:3])
        patches = rows(grid.flatten(0, 2), cells.unfold(1, 3, 1).unfold(2, 3, 1))
        weight = self.filter.weight.permute(0, 2, 3, 1).flatten(1)
        return nn.functional.linear(patches.flatten(3), weight, self.filter.bias)


class Cosrec(WindowModel):
    Settings = CosrecSettings
    settings: CosrecSettings
    search_space = {
        "dim": (20, 50, 100),
        "targets": (1, 2, 3),
        "dropout": Between(0.0, 0.6),
        "learning_rate": Between(2e-3, 2e-2, log=True),
        "weight_decay": Between(1e-2, 1.0, log=True),
    }

    def __init__(self, settings: CosrecSettings, task: Task) -> None:
        super().__init__(settings, task)
        dim, channels = settings.dim, settings.channels
        self.least_inputs = task.readable(settings.window)
        self.items = Table(task.items, dim, 1 / dim)
        self.users = Table(task.users, dim, 1 / dim)
        self.pair = nn.Linear(dim, 2 * channels)
        self.stages = nn.Sequential(
            ConvolutionStage(channels),
            nn.Linear(channels, 2 * channels),
            ConvolutionStage(2 * channels),
        )
        self.dropout = Dropout(settings.dropout)
        self.dense = nn.Linear(2 * channels, dim)
        self.outputs = Table(task.items, 2 * dim, 1 / (2 * dim))
        self.bias = nn.Parameter(torch.zeros(task.items + 1))

    def encode(self, history: History) -> Tensor:
        # A 1 x 1 filter on a pair is a sum of one term for each of its items.
        first, second = self.pair(self.items(history.last(self.settings.window))).chunk(2, -1)
        size = len(first) if first.is_cuda else _WINDOWS_AT_ONCE
        halves = zip(first[:, :, None].split(size), second[:, None].split(size), strict=True)
        features = torch.cat([self.stages(one + other).mean((1, 2)) for one, other in halves])
        return torch.cat([self.dense(self.dropout(features)).tanh(), self.users(history.users)], 1)

    def output(self) -> tuple[Tensor, Tensor]:
        return self.outputs.weight, self.bias
