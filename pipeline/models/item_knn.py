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
        pairs = events.user_inputs, events.user_items
        as_input, as_target = (
            torch.bincount(items, minlength=self.task.items).clamp(min=1).sqrt()
            for _, items in pairs
        )
        for block, shared in co_occurrence(events, *pairs):
            if self.task.hide_seen and events.all_targets:  # Whatever a history holds is hidden.
                shared.diagonal(block.start).zero_()
            norms = as_input[block, None] * as_target
            self.keep_best(block, shared / (norms + self.settings.shrinkage))
