"""What an event tells besides its item: its kind, whether it starts a session, and its values."""

import torch
from torch import Tensor, nn

from pipeline.config import Config
from pipeline.data.split import Task
from pipeline.training.events import Events
from pipeline.training.layers import rows
from pipeline.training.model import FittedLayer
from pipeline.training.sequences import Sequences

_QUANTILES = 64
_MOST_VALUES_SORTED = 2**20
_FEATURES_OF_A_VALUE = 4


class EventSettings(Config):
    """Each is read only where the data has it."""

    kinds: bool = True
    sessions: bool = True
    values: bool = True


class EventInputs(nn.Module):
    """Adds each event's own columns to its input. Without any, it has no weights and adds nothing.

    All start at zero, so what training never meets, such as a later kind, has no effect.
    """

    def __init__(self, task: Task, dim: int, settings: EventSettings | None = None) -> None:
        super().__init__()
        wanted = settings or EventSettings()
        self.kinds = _zeros(len(task.kinds) + 1, dim) if wanted.kinds and task.kinds else None
        self.sessions = _zeros(2, dim) if wanted.sessions and task.has_sessions else None
        self.values = _Values(len(task.values), dim) if wanted.values and task.values else None

    def forward(self, inputs: Tensor, batch: Sequences) -> Tensor:
        """`inputs` is rows x steps x dim."""
        if self.kinds is not None:
            inputs = inputs + rows(self.kinds, batch.columns["kinds"])
        if self.sessions is not None:
            inputs = inputs + rows(self.sessions, batch.columns["session_starts"].long())
        if self.values is not None:
            inputs = inputs + self.values(batch.columns["values"])
        return inputs


class _Values(FittedLayer):
    """A number counts by its rank among the fitted ones, so neither unit nor outlier matters."""

    def __init__(self, count: int, dim: int) -> None:
        super().__init__()
        self.quantiles = nn.Buffer(torch.zeros(count, _QUANTILES))
        self.weight = _zeros(count * _FEATURES_OF_A_VALUE, dim)

    def fit(self, events: Events) -> None:
        for quantiles, column in zip(self.quantiles, events.columns["values"][:-1].T, strict=True):
            given = column[~column.isnan()]
            if len(given):
                ordered = given[:: 1 + len(given) // _MOST_VALUES_SORTED].sort().values
                middles = (2 * torch.arange(_QUANTILES) + 1) * len(ordered) // (2 * _QUANTILES)
                quantiles.copy_(ordered[middles])

    def forward(self, values: Tensor) -> Tensor:
        values = values.float()[..., None]
        # From -1 to 1. Equal numbers share their middle rank, and NaN compares as false: 0.
        above, below = values > self.quantiles, values < self.quantiles
        ranks = (above.sum(-1, keepdim=True) - below.sum(-1, keepdim=True)) / _QUANTILES
        # The sign apart: a return is no small purchase.
        features = torch.cat([ranks, ranks.abs(), values < 0, values.isnan()], -1)
        return features.flatten(-2) @ self.weight


def _zeros(count: int, dim: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(count, dim))
