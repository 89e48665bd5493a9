"""A linear item-to-item model with a closed form (Steck, WWW 2019).

Departure: older events count less when scoring. `fade = 1` is the paper's order-blind model.
"""

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from pipeline.config import Weight
from pipeline.models import Between, Config, Events, History, Model, Task
from pipeline.models._neighbours import co_occurrence
from pipeline.training.events import steps


class EaseSettings(Config):
    l2: PositiveFloat = 500.0
    fade: Weight = 0.8


class Ease(Model):
    Settings = EaseSettings
    settings: EaseSettings
    search_space = {"l2": Between(10, 10_000, log=True), "fade": Between(0.3, 1.0)}

    def __init__(self, settings: EaseSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.weights = nn.Buffer(torch.zeros(task.items, task.items))

    @classmethod
    def extra_bytes(cls, settings: EaseSettings, task: Task) -> int:
        return 2 * 4 * task.items**2  # The Cholesky factor and the inverse.

    def fit(self, events: Events) -> None:
        self._count(events, events.user_inputs)
        self.weights.diagonal().add_(self.settings.l2)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(self.weights))
        if events.all_targets:
            torch.div(inverse, -inverse.diagonal(), out=self.weights).fill_diagonal_(0)
            return
        # The same regression, from all events to the targets, has no such shortcut.
        self._count(events, events.user_items)
        free = inverse @ self.weights
        excess = free.diagonal() / inverse.diagonal()
        torch.addcmul(free, inverse, -excess, out=self.weights).fill_diagonal_(0)

    def _count(self, events: Events, pairs: tuple[Tensor, Tensor]) -> None:
        self.weights.zero_()
        for shared in co_occurrence(events, events.user_inputs, pairs):
            self.weights[shared.rows, shared.columns] = shared.values

    def score(self, history: History) -> Tensor:
        rows, items = history.pairs()
        ends = history.lengths.cumsum(0)
        says = self.settings.fade ** (ends[rows] - 1 - steps(len(rows), rows)).float()
        return nn.functional.embedding_bag(
            items, self.weights, ends - history.lengths, mode="sum", per_sample_weights=says
        )
