"""Our own: a causal transformer whose loss asks what the protocol will ask.

If the test hides seen items, so does the softmax. If a query has many targets, each position is
trained on as many upcoming events, the nearer ones weighing more. Inputs are the item, its
attributes and the time since the event before; the time of the predicted event is never read.
"""

import math

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pipeline.config import Rate
from pipeline.models import Between, SequenceModel, Table, Task
from pipeline.models._transformer import (
    SEARCH_SPACE,
    Block,
    DistanceBias,
    Stack,
    TransformerSettings,
)
from pipeline.training.events import steps
from pipeline.training.layers import Dropout, GapTable, rows

_MOST_TARGETS = 64


class HorizonSettings(TransformerSettings):
    # In queries' worth of targets: how far the targets reach, and over what span they fade.
    targets: PositiveInt = 3
    fade: PositiveFloat = 0.5
    hide_seen: bool = True
    gaps: bool = True
    attributes: bool = True
    expansion: PositiveInt = 2
    item_dropout: Rate = 0.0
    output_dropout: Rate = 0.0
    recency: NonNegativeFloat = 1.0
    tied: bool = True


class HorizonBlock(Block):
    def __init__(self, settings: HorizonSettings, length: int) -> None:
        super().__init__(settings, settings.expansion)
        # Heads start with different strengths of preference for recent events.
        slopes = torch.linspace(1.5, 0.5, settings.heads)[:, None] * settings.recency
        self.distances = DistanceBias(-slopes * torch.arange(length).log1p())

    def forward(self, states: Tensor, mask: Tensor | None = None) -> Tensor:
        return super().forward(states, self.distances(states.shape[1], -torch.inf)[None])


class Horizon(SequenceModel):
    Settings = HorizonSettings
    settings: HorizonSettings
    search_space = SEARCH_SPACE | {"fade": Between(0.2, 2.0, log=True)}

    def __init__(self, settings: HorizonSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.max_length = task.readable(settings.max_length)
        self.hides_seen_in_loss = settings.hide_seen and task.hide_seen
        self.items = Table(task.items, settings.dim, 0.02)
        self.outputs = None if settings.tied else Table(task.items, settings.dim, 0.02)
        self.bias = nn.Parameter(torch.zeros(task.items + 1))
        self.gaps = GapTable(settings.dim) if settings.gaps else None
        self.described: nn.Parameter | None = None
        if settings.attributes and task.attributes is not None:
            self.attributes = nn.Buffer(
                nn.functional.pad(torch.tensor(task.attributes), (0, 0, 0, 1)), persistent=False
            )
            self.described = nn.Parameter(
                torch.randn(task.attributes.shape[1], settings.dim) * 0.01
            )
        self.stack = Stack(
            settings, [HorizonBlock(settings, self.max_length) for _ in range(settings.layers)]
        )
        self.output_dropout = Dropout(settings.output_dropout)

    @property
    def target_count(self) -> int:
        return min(math.ceil(self.settings.targets * self.task.targets_per_query), _MOST_TARGETS)

    def target_weights(self, targets: Tensor) -> Tensor:
        span = self.settings.fade * self.task.targets_per_query
        weights = (targets < self.task.items) * (-steps(targets.shape[2], targets) / span).exp()
        return weights / weights.sum().clamp(min=1e-6)

    def states(self, users: Tensor, items: Tensor, gaps: Tensor) -> Tensor:
        if self.training and self.settings.item_dropout:
            items = items.where(
                torch.rand(items.shape, device=items.device) >= self.settings.item_dropout,
                self.task.items,
            )
        inputs = self.items(items)
        if self.described is not None:
            inputs = inputs + rows(self.attributes, items).float() @ self.described
        return self.output_dropout(self.stack(inputs + self.gaps(gaps) if self.gaps else inputs))

    def output(self) -> tuple[Tensor, Tensor]:
        table = (self.outputs or self.items).weight
        if self.described is not None:
            table = table + self.attributes.float() @ self.described
        return table, self.bias
