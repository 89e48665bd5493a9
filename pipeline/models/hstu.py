"""Gated pointwise attention with a bias for each distance (Zhai et al., ICML 2024).

It reads no times unless `gaps` is set, and never the time of the event it predicts. Departures:
gaps enter as input embeddings, not as an attention bias, and items are scored by a plain dot
product under the shared losses, not by cosine with a temperature.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu

from pipeline.models import (
    Dropout,
    EventInputs,
    GapTable,
    SequenceModel,
    Sequences,
    Stack,
    Table,
    Task,
    TransformerSettings,
)
from pipeline.models._transformer import SEARCH_SPACE, DistanceBias, join_heads, split_heads

# Far enough below zero that SiLU gives exactly zero.
_FUTURE = -1e4


class HstuSettings(TransformerSettings):
    gaps: bool = False


class HstuBlock(nn.Module):
    def __init__(self, settings: HstuSettings, length: int) -> None:
        super().__init__()
        self.heads, self.length = settings.heads, length
        self.project = nn.Linear(settings.dim, 4 * settings.dim, bias=False)
        nn.init.normal_(self.project.weight, std=0.02)
        self.distances = DistanceBias(torch.randn(1, length) * 0.02)
        self.dropout = Dropout(settings.dropout or 0)
        self.merge = nn.Linear(settings.dim, settings.dim)

    def forward(self, states: Tensor) -> Tensor:
        shape = states.shape[-1:]
        projected = silu(self.project(layer_norm(states, shape)))
        gate, query, key, value = map(Tensor.contiguous, split_heads(projected, self.heads, 4))
        logits = query @ key.mT
        attention = silu(logits + self.distances(states.shape[1], _FUTURE).to(logits.dtype))
        attended = layer_norm(join_heads(attention @ value) / self.length, shape, eps=1e-6)
        return states + self.merge(self.dropout(attended * join_heads(gate)))


class Hstu(SequenceModel):
    Settings = HstuSettings
    search_space = SEARCH_SPACE

    def __init__(self, settings: HstuSettings, task: Task) -> None:
        settings = settings.for_task(task)
        super().__init__(settings, task)
        self.max_length = task.readable(settings.max_length)
        self.items = Table(task.items, settings.dim, 0.02)
        self.positions = Table(self.max_length, settings.dim, 0.02)
        self.gaps = GapTable(settings.dim) if settings.gaps else None
        self.stack = Stack(
            settings, [HstuBlock(settings, self.max_length) for _ in range(settings.layers)]
        )
        self.event_inputs = EventInputs(task, settings.dim, settings)

    def states(self, batch: Sequences) -> Tensor:
        inputs = self.items(batch.items) + self.positions.weight[: batch.items.shape[1]]
        inputs = self.event_inputs(inputs, batch)
        return self.stack(inputs + self.gaps(batch.gaps) if self.gaps else inputs)

    def output(self) -> tuple[Tensor, None]:
        return self.items.weight, None
