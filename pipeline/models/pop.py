"""The most popular items, the same for everyone."""

import torch
from torch import Tensor, nn

from pipeline.models import Config, Events, History, Model, Task


class Pop(Model):
    def __init__(self, settings: Config, task: Task) -> None:
        super().__init__(settings, task)
        self.counts = nn.Buffer(torch.zeros(task.items))

    def fit(self, events: Events) -> None:
        self.counts.copy_(events.item_counts)

    def score(self, history: History) -> Tensor:
        return self.counts.expand(len(history), -1)
