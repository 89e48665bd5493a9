"""The order of a query's own candidates: higher scores first, and of equal ones the earlier."""

import numpy as np
import torch
from torch import Tensor

from pipeline.data.ranking import NO_ITEM
from pipeline.data.split import Candidates, ragged_range
from pipeline.training.events import steps
from pipeline.training.order import Order


class OrderAmong:
    """Answers as `Order` does. `hidden` is rows x catalogue, and lists hold up to `length`."""

    def __init__(self, scores: Tensor, hidden: Tensor, candidates: Candidates, length: int) -> None:
        rows, self._catalogue = scores.shape
        counts = np.diff(candidates.offsets)
        width = max(int(counts.max()), length) + 1  # The last place is always empty.
        items = torch.full((rows * width,), self._catalogue)
        places = ragged_range(width * np.arange(rows), counts)
        items[torch.tensor(places)] = torch.tensor(candidates.items).long()
        items = items.view(rows, width).to(scores.device)
        self._items = items.where((items >= 0) & (items < self._catalogue), self._catalogue)

        own_places = steps(width, scores).expand(rows, -1)
        self._places = own_places.new_full((rows, self._catalogue + 1), width - 1)
        self._places.scatter_reduce_(1, self._items, own_places, "amin")
        is_void = (self._items == self._catalogue) | (
            self._places.gather(1, self._items) != own_places
        )
        columns = self._items.clamp(max=self._catalogue - 1)
        self._order = Order(scores.gather(1, columns), is_void | hidden.gather(1, columns))

    def top(self, length: int) -> Tensor:
        places = self._order.top(length)
        return self._items.gather(1, places.clamp(min=0)).where(places != NO_ITEM, NO_ITEM)

    def ranks(self, targets: Tensor, counts: Tensor) -> Tensor:
        places = self._places[torch.repeat_interleave(counts), targets.clamp(max=self._catalogue)]
        return self._order.ranks(places, counts)
