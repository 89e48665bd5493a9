"""A user's taste plus a factorised Markov chain on the last item (Rendle et al., WWW 2010)."""

import torch
from torch import Tensor

from pipeline.models import History, Table, Task, WindowModel
from pipeline.models._factors import SEARCH_SPACE, FactorSettings


class Fpmc(WindowModel):
    Settings = FactorSettings
    search_space = SEARCH_SPACE

    def __init__(self, settings: FactorSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.users = Table(task.users, settings.dim, 0.05)
        self.sources = Table(task.items, settings.dim, 0.05)
        # One half meets the user's vector, the other the last item's.
        self.items = Table(task.items, 2 * settings.dim, 0.05)

    def encode(self, history: History) -> Tensor:
        return torch.cat([self.users(history.users), self.sources(history.last(1)[:, 0])], 1)

    def output(self) -> tuple[Tensor, None]:
        return self.items.weight, None
