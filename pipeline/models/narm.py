"""A GRU's last state beside an attention-weighted sum of all its states (Li et al., CIKM 2017)."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from pipeline.models import Dropout, History, Task, WindowModel
from pipeline.models._recurrent import SEARCH_SPACE, RecurrentSettings, WindowEncoder


class NarmSettings(RecurrentSettings):
    window: PositiveInt = 9


class Narm(WindowModel):
    Settings = NarmSettings
    search_space = SEARCH_SPACE

    def __init__(self, settings: NarmSettings, task: Task) -> None:
        super().__init__(settings, task)
        dim = settings.dim
        self.encoder = WindowEncoder(task, dim, settings.window, settings.dropout)
        self.from_last = nn.Linear(dim, dim, bias=False)
        self.from_each = nn.Linear(dim, dim, bias=False)
        self.attention = nn.Linear(dim, 1, bias=False)
        self.dropout = Dropout(settings.dropout)
        self.bilinear = nn.Linear(2 * dim, dim, bias=False)

    def encode(self, history: History) -> Tensor:
        states, last, real = self.encoder(history)
        weights = self.attention((self.from_last(last)[:, None] + self.from_each(states)).sigmoid())
        purpose = (states * (weights * real[..., None])).sum(1)
        return self.bilinear(self.dropout(torch.cat([last, purpose], 1)))

    def output(self) -> tuple[Tensor, None]:
        return self.encoder.items.weight, None
