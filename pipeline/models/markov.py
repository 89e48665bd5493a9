"""What followed the latest items in the past, by counting; nearer followers count more.

Sequential rules (Ludewig and Jannach, UMUAI 2018). Departures: an item's counts are scaled to sum
to 1, and several of the latest items have a say.
"""

from collections.abc import Iterator

import torch
from pydantic import PositiveInt

from pipeline.config import Weight
from pipeline.models import Between, Events
from pipeline.models._followers import follower_counts
from pipeline.models._neighbours import NeighbourModel, NeighbourSettings, plain_shares
from pipeline.models._sparse import Cells, add_at
from pipeline.training.events import steps


class MarkovSettings(NeighbourSettings):
    """With `window` and `reach` at 1, it is the plain first-order chain."""

    window: PositiveInt = 10
    fade: Weight = 0.6
    reach: PositiveInt = 5


class Markov(NeighbourModel):
    Settings = MarkovSettings
    settings: MarkovSettings
    search_space = {"window": (1, 3, 10, 20), "fade": Between(0.2, 1.0), "reach": (1, 2, 5, 10, 20)}

    def fit(self, events: Events) -> None:
        self.keep_best(self._chances(events), plain_shares(events))

    def _chances(self, events: Events) -> Iterator[Cells]:
        distances = steps(self.task.readable(self.settings.reach), events.items) + 1
        for counts in follower_counts(events, 1 / distances):
            totals = add_at(torch.zeros_like(self.popularity), counts.rows, counts.values)
            yield counts._replace(values=counts.values / totals[counts.rows].clamp(min=1))
