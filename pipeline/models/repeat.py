"""A user's own items, by decayed frequency, filled up with what is popular now.

After GP-TopFreq (Li et al., "A Next Basket Recommendation Reality Check", TOIS 2023). Departures:
older events count less, popularity is recent, and it is added to the user's counts, so that a
best-seller can pass an item that they had once, long ago.
"""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from pipeline.models import Between, Config, Events, History, Model, Task
from pipeline.models._recency import half_lives_back, newest_first, recent_shares, weighted_items
from pipeline.models._repeats import returns


class RepeatSettings(Config):
    window: PositiveInt = 1000
    half_life: PositiveFloat | None = None  # In events. Default: the median distance of a repeat.
    half_life_days: PositiveFloat | None = None  # In its place, where the history has times.
    popularity: PositiveFloat = 3.0  # Popular items count as this many half-lives of events.


class Repeat(Model):
    Settings = RepeatSettings
    settings: RepeatSettings
    search_space = {
        "half_life": Between(0.3, 300, log=True),
        "popularity": Between(0.03, 30, log=True),
    }

    def __init__(self, settings: RepeatSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.shares = nn.Buffer(torch.zeros(task.items))
        self.half_life = nn.Buffer(torch.ones(()))
        self.says = nn.Buffer(torch.ones(2))  # Of an event that is no target, and of a target.

    def fit(self, events: Events) -> None:
        found = returns(events)
        self.shares.copy_(recent_shares(events))
        self.half_life.fill_(self.settings.half_life or found.distance)
        rates = torch.stack([found.after_other, found.after_target.clamp(min=1e-6)])
        self.says.copy_(rates / rates.max())

    def score(self, history: History) -> Tensor:
        latest = newest_first(history, self.settings.window)
        # It halves once, and then ever more slowly: an old habit is never quite forgotten.
        weights = 1 / (1 + half_lives_back(latest, self.half_life, self.settings.half_life_days))
        if "is_target" in latest.columns:
            weights *= self.says[latest.columns["is_target"].long()]
        popular = self.shares * (self.settings.popularity * self.half_life)
        own = weighted_items(latest.items, weights, self.task.items)
        return own.add_to(popular.repeat(len(history), 1))
