"""Models that keep each item's best neighbours and add them up over the latest items."""

import warnings
from collections.abc import Iterator

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from pipeline.config import Config, Weight
from pipeline.data.split import Task
from pipeline.training.events import Events, History, steps
from pipeline.training.model import Model

_CELLS_AT_ONCE = 2**23


class NeighbourSettings(Config):
    neighbours: PositiveInt = 200
    window: PositiveInt
    fade: Weight  # Each step back multiplies an item's say by this.


class NeighbourModel(Model):
    settings: NeighbourSettings

    def __init__(self, settings: NeighbourSettings, task: Task) -> None:
        super().__init__(settings, task)
        shape = (task.items + 1, min(settings.neighbours, task.items))
        self.neighbours = nn.Buffer(torch.zeros(shape, dtype=torch.int32))
        self.weights = nn.Buffer(torch.zeros(shape))
        self.popularity = nn.Buffer(torch.zeros(task.items))

    def keep_best(self, block: slice, affinity: Tensor) -> None:
        self.weights[block], self.neighbours[block] = affinity.topk(self.weights.shape[1])

    def fit(self, events: Events) -> None:
        # Far too small to reorder neighbours; it orders the items that have no other score.
        self.popularity.copy_(events.item_counts / events.nowhere * 1e-9)

    def score(self, history: History) -> Tensor:
        scores = self.popularity.repeat(len(history), 1)
        for back, items in enumerate(history.last(self.settings.window).flip(1).T):
            scores.scatter_add_(
                1, self.neighbours[items].long(), self.weights[items] * self.settings.fade**back
            )
        return scores


def item_blocks(items: int) -> Iterator[slice]:
    """Rows of an items x items table, few enough at a time to hold."""
    size = max(1, _CELLS_AT_ONCE // items)
    return (slice(first, min(first + size, items)) for first in range(0, items, size))


def co_occurrence(
    events: Events, first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor]
) -> Iterator[tuple[slice, Tensor]]:
    """How many users have one item among the `first` pairs and another among the `second`."""
    inputs = _ownership(events, *first)
    owned = inputs if second is first else _ownership(events, *second)
    for block in item_blocks(events.task.items):
        owners = inputs.index_select(1, steps(block.stop, events.items)[block]).T
        with warnings.catch_warnings(action="ignore"):  # torch calls its sparse product "beta".
            shared = torch.sparse.mm(owners, owned)
        yield block, shared.to_dense()


def _ownership(events: Events, users: Tensor, items: Tensor) -> Tensor:
    shape = (len(events.offsets) - 1, events.task.items)
    ones = torch.ones(len(users), device=events.device)
    with torch.sparse.check_sparse_tensor_invariants():
        return torch.sparse_coo_tensor(torch.stack([users, items]), ones, shape)
