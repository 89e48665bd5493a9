"""A GRU over the items, with no user vector (Hidasi et al., ICLR 2016).

Departures: it trains on pieces of `max_length` events instead of parallel sessions, and by default
with a full softmax, which beats the paper's ranking losses.
"""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from pipeline.models import (
    Dropout,
    EventInputs,
    EventSettings,
    Gru,
    SequenceModel,
    Sequences,
    Table,
    Task,
)
from pipeline.models._recurrent import SEARCH_SPACE, RecurrentSettings


class Gru4recSettings(EventSettings, RecurrentSettings):
    dim: PositiveInt = 100
    max_length: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-2


class Gru4rec(SequenceModel):
    Settings = Gru4recSettings
    search_space = SEARCH_SPACE | {"targets": (1, 2, 3)}

    def __init__(self, settings: Gru4recSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.max_length = task.readable(settings.max_length)
        self.items = Table(task.items, settings.dim, settings.dim**-0.5)
        self.dropout = Dropout(settings.dropout)
        self.gru = Gru(settings.dim)
        self.dense = nn.Linear(settings.dim, settings.dim)
        self.bias = nn.Parameter(torch.zeros(task.items + 1))
        self.event_inputs = EventInputs(task, settings.dim, settings)

    def embed_items(self, items: Tensor) -> Tensor:
        return self.items(items)

    def states(self, batch: Sequences) -> Tensor:
        inputs = self.event_inputs(self.embed_items(batch.items), batch)
        return self.dense(self.dropout(self.gru.states(self.dropout(inputs))))

    def output(self) -> tuple[Tensor, Tensor]:
        return self.items.weight, self.bias
