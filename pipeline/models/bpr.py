"""Matrix factorisation with a pairwise loss; it ignores order (Rendle et al., UAI 2009)."""

import torch
from torch import Tensor, nn

from pipeline.models import History, Table, Task, WindowModel
from pipeline.models._factors import SEARCH_SPACE, FactorSettings


class Bpr(WindowModel):
    Settings = FactorSettings
    search_space = SEARCH_SPACE
    least_inputs = 0

    def __init__(self, settings: FactorSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.users = Table(task.users, settings.dim, 0.05)
        self.items = Table(task.items, settings.dim, 0.05)
        self.bias = nn.Parameter(torch.zeros(task.items + 1))

    def encode(self, history: History) -> Tensor:
        return self.users(history.users)

    def output(self) -> tuple[Tensor, Tensor]:
        return self.items.weight, self.bias
