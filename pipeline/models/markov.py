"""What followed the latest items in the past, by counting; nearer followers count more."""

import torch
from pydantic import PositiveInt

from pipeline.config import Weight
from pipeline.models import Between, Events
from pipeline.models._neighbours import NeighbourModel, NeighbourSettings, item_blocks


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
        super().fit(events)
        items = self.task.items
        sources, positions = events.items[:-1].sort(stable=True)
        for block in item_blocks(items):
            first, last = torch.searchsorted(sources, sources.new_tensor([block.start, block.stop]))
            here, cells = positions[first:last], (sources[first:last] - block.start) * (items + 1)
            ends = events.offsets[events.users[here] + 1]
            counts = torch.zeros(block.stop - block.start, items + 1, device=events.device)
            for distance in range(1, self.task.readable(self.settings.reach) + 1):
                followers = events.targets[events.between(here + distance, here, ends)]
                tally = torch.bincount(cells + followers, minlength=counts.numel())
                counts += tally.view_as(counts) / distance
            counts = counts[:, :items]
            self.keep_best(block, counts / counts.sum(1, keepdim=True).clamp(min=1))
