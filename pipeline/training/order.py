"""The one order of a catalogue: higher scores first, and of equal ones the earlier item."""

import math

import numpy as np
import torch
from torch import Tensor

from pipeline.data.ranking import NO_ITEM
from pipeline.training.events import steps

# The items that a row may not list: (rows, items), a mask of rows x catalogue, or none.
Hidden = tuple[Tensor, Tensor] | Tensor | None

_HIDDEN = -torch.inf
_WIDE = 2**13  # Items from which a pass over a row outweighs a turn of a Python loop.
_COUNTS_FOR_A_SORT = 64
_LOWEST = torch.finfo(torch.float32).min


class Order:
    """A batch of scores, cut into runs of neighbouring items so that few passes see them all."""

    def __init__(self, scores: Tensor, hidden: Hidden, offered: Tensor | None = None) -> None:
        """Only the items that the mask `offered` has can be listed, in any row."""
        count, self._items = scores.shape
        self._run = 16 * math.ceil(math.sqrt(self._items) / 64)
        self._scores = scores.new_empty(count, math.ceil(self._items / self._run) * self._run)
        # A model's own minus infinity ranks last, but is not hidden.
        own = torch.clamp(scores, min=_LOWEST, out=self._scores[:, : self._items])
        if offered is not None:
            own.clamp_(max=torch.where(offered, torch.inf, _HIDDEN))
        self._scores[:, self._items :] = _HIDDEN
        if hidden is not None:
            own[hidden] = _HIDDEN
        self._runs = self._scores.view(count, -1, self._run)

    def top(self, length: int) -> Tensor:
        """Rows x length, with NO_ITEM once a row has only hidden items left."""
        # The best items lie in the runs with the best maxima.
        maxima = self._runs.amax(2)
        best_runs = _keys(maxima).topk(min(length, maxima.shape[1]), sorted=False).indices
        items = self._items_of(best_runs).flatten(1)
        scores = self._scores.gather(1, items)
        places = _keys(scores, items).topk(length).indices
        return items.gather(1, places).where(scores.gather(1, places) > _HIDDEN, NO_ITEM)

    def ranks(self, targets: Tensor, counts: Tensor) -> Tensor:
        """Row r has the next counts[r] targets. One that is hidden or unknown gets infinity."""
        if not len(targets):
            return targets.double()
        owners, items = torch.repeat_interleave(counts), targets.clamp(max=self._items - 1)
        scores = self._scores[owners, items]
        is_wide = scores.is_cpu and self._items >= _WIDE
        if is_wide and len(targets) <= _COUNTS_FOR_A_SORT * len(counts):
            ahead = self._count_each(owners, items)
        elif (counts == 1).all():
            ahead = self._count_ahead(items[:, None], scores[:, None])
        else:
            ahead = self._search_ahead(_keys(scores, items), owners, counts)
        return (ahead.double() + 1).where((targets < self._items) & (scores > _HIDDEN), torch.inf)

    def _items_of(self, runs: Tensor) -> Tensor:
        return runs[..., None] * self._run + steps(self._run, runs)

    def _count_ahead(self, items: Tensor, scores: Tensor) -> Tensor:
        own_run = items // self._run
        # In earlier runs an equal score is ahead too, so there the bar is one step lower.
        just_below = scores.nextafter(torch.full_like(scores, _HIDDEN))
        bars = just_below.where(steps(self._runs.shape[1], items) < own_run, scores)
        above = (self._runs > bars[..., None]).view(torch.uint8).sum(2, dtype=torch.int16).sum(1)
        neighbours = self._items_of(own_run[:, 0])
        earlier_ties = (self._scores.gather(1, neighbours) == scores) & (neighbours < items)
        return above + earlier_ties.sum(1)

    def _count_each(self, owners: Tensor, items: Tensor) -> Tensor:
        """numpy compares and counts a row several times faster than torch."""
        rows, counts = self._scores.numpy(), []
        for owner, item in zip(owners.tolist(), items.tolist(), strict=True):
            before, own, after = rows[owner, :item], rows[owner, item], rows[owner, item:]
            counts.append(np.count_nonzero(before >= own) + np.count_nonzero(after > own))
        return torch.tensor(counts)

    def _search_ahead(self, target_keys: Tensor, owners: Tensor, counts: Tensor) -> Tensor:
        keys = _keys(self._scores)
        # numpy's vectorised sort is many times faster than torch's on a CPU.
        ordered = keys.sort().values if keys.is_cuda else torch.from_numpy(np.sort(keys.numpy()))
        places = steps(len(owners), owners) - (counts.cumsum(0) - counts)[owners]
        wanted = keys.new_zeros(len(keys), int(counts.max()))
        wanted[owners, places] = target_keys
        return keys.shape[1] - torch.searchsorted(ordered, wanted, right=True)[owners, places]


def _keys(scores: Tensor, items: Tensor | None = None) -> Tensor:
    """Distinct integers in that order, the highest first. `items` defaults to the columns."""
    bits = (scores + 0.0).view(torch.int32)  # Adding zero turns -0.0 into 0.0.
    # Flipping a negative float's lower 31 bits makes the integer order the float order.
    ordered = (bits >> 31).bitwise_and_(0x7FFFFFFF).bitwise_xor_(bits)
    items = steps(scores.shape[1], scores) if items is None else items
    return ordered.long().bitwise_left_shift_(32).sub_(items)
