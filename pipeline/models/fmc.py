"""A factorised Markov chain: the last item alone predicts the next (Rendle et al., WWW 2010)."""

from torch import Tensor

from pipeline.models import History, Table, Task, WindowModel
from pipeline.models._factors import SEARCH_SPACE, FactorSettings


class Fmc(WindowModel):
    Settings = FactorSettings
    search_space = SEARCH_SPACE

    def __init__(self, settings: FactorSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.sources = Table(task.items, settings.dim, 0.05)
        self.destinations = Table(task.items, settings.dim, 0.05)

    def encode(self, history: History) -> Tensor:
        return self.sources(history.last(1)[:, 0])

    def output(self) -> tuple[Tensor, None]:
        return self.destinations.weight, None
