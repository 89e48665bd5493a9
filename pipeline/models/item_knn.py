"""Items like the latest ones, by the cosine between their sets of users.

After Deshpande and Karypis (TOIS 2004). Departures: the cosine is shrunk, and older events count
less.
"""

from collections.abc import Iterator

import torch
from pydantic import NonNegativeFloat, PositiveInt

from pipeline.config import Weight
from pipeline.models import Between, Events
from pipeline.models._neighbours import (
    NeighbourModel,
    NeighbourSettings,
    co_occurrence,
    plain_shares,
)
from pipeline.models._sparse import Cells


class ItemKnnSettings(NeighbourSettings):
    window: PositiveInt = 20
    fade: Weight = 0.5
    shrinkage: NonNegativeFloat = 10.0


class ItemKnn(NeighbourModel):
    Settings = ItemKnnSettings
    settings: ItemKnnSettings
    search_space = {
        "neighbours": (20, 50, 100, 200, 500),
        "fade": Between(0.3, 1.0),
        "shrinkage": Between(0.1, 200, log=True),
    }

    def fit(self, events: Events) -> None:
        self.keep_best(self._cosines(events), plain_shares(events))

    def _cosines(self, events: Events) -> Iterator[Cells]:
        pairs = events.user_inputs, events.user_items
        as_input, as_target = (
            torch.bincount(items, minlength=self.task.items).clamp(min=1).sqrt()
            for _, items in pairs
        )
        for shared in co_occurrence(events, *pairs):
            if self.task.hide_seen and events.all_targets:  # Whatever a history holds is hidden.
                shared.values[shared.rows == shared.columns] = 0
            norms = as_input[shared.rows] * as_target[shared.columns]
            yield shared._replace(values=shared.values / (norms + self.settings.shrinkage))
