"""What is popular now, the same for everyone: counts that halve with age.

After Ji et al., "A Re-visit of the Popularity Baseline in Recommender Systems" (SIGIR 2020).
Departures: age counts from the latest fitted event, never from a target's time, and the half-life
comes from the fitted events unless it is set. Without times, or a cut at one instant, it is `pop`.
"""

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from pipeline.models import Between, Config, Events, History, Model, Task
from pipeline.models._recency import recent_shares


class RecentPopSettings(Config):
    half_life_days: PositiveFloat | None = None


class RecentPop(Model):
    Settings = RecentPopSettings
    settings: RecentPopSettings
    search_space = {"half_life_days": Between(0.1, 365, log=True)}

    def __init__(self, settings: RecentPopSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.shares = nn.Buffer(torch.zeros(task.items))

    def fit(self, events: Events) -> None:
        self.shares.copy_(recent_shares(events, self.settings.half_life_days))

    def score(self, history: History) -> Tensor:
        return self.shares.expand(len(history), -1)
