"""Items like the latest ones, by the cosine between their sets of users."""

import torch
from pydantic import NonNegativeFloat, PositiveInt

from pipeline.config import Weight
from pipeline.models import Between, Events
from pipeline.models._neighbours import NeighbourModel, NeighbourSettings, co_occurrence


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
        super().fit(events)
        norms = torch.bincount(events.user_items[1], minlength=self.task.items).clamp(min=1).sqrt()
        for block, shared in co_occurrence(events):
            if self.task.hide_seen:
                shared.diagonal(block.start).zero_()
            self.keep_best(block, shared / (norms[block, None] * norms + self.settings.shrinkage))
