"""Models that keep each item's best neighbours and add them up over the latest items."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from pipeline.config import Config, Weight
from pipeline.data.split import Task
from pipeline.models._recency import weighted_items
from pipeline.models._sparse import Cells, SparseTable
from pipeline.training.events import Events, History, steps
from pipeline.training.model import Model

# Far too small to reorder other scores; popularity times this orders the items that have none.
TIE_BREAK = 1e-9


class NeighbourSettings(Config):
    neighbours: PositiveInt = 200
    window: PositiveInt
    fade: Weight  # Each step back multiplies an item's say by this.


class NeighbourModel(Model):
    settings: NeighbourSettings

    def __init__(self, settings: NeighbourSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.table = SparseTable()
        self.popularity = nn.Buffer(torch.zeros(task.items))
        self.register_load_state_dict_pre_hook(_read_dense_format)  # type: ignore[no-untyped-call]

    def keep_best(self, affinities: Iterable[Cells], shares: Tensor) -> None:
        best = (cells.take(cells.strongest(self.settings.neighbours)) for cells in affinities)
        self.table.fill(self.task.items, best)
        self.popularity.copy_(shares * TIE_BREAK)

    def says(self) -> Tensor:
        """The weights of the latest items, the newest first."""
        return self.settings.fade ** steps(self.settings.window, self.popularity).float()

    def score(self, history: History) -> Tensor:
        says = self.says()
        latest = weighted_items(history.last(len(says)).flip(1), says, self.task.items)
        return self.table.add_rows(latest, self.popularity.repeat(len(history), 1))


def _read_dense_format(model: NeighbourModel, saved: dict[str, Tensor], at: str, *_: Any) -> None:
    """Earlier versions saved `neighbours` and `weights`, as items x neighbours."""
    if f"{at}neighbours" in saved:
        neighbours, weights = saved.pop(f"{at}neighbours"), saved.pop(f"{at}weights")
        del model.neighbours, model.weights  # `load_weights` took them for buffers made in `fit`.
        cells = weighted_items(neighbours, weights, model.task.items)
        model.table.fill(model.task.items, [cells.where(cells.values > 0)])
        saved.update(model.table.state_dict(prefix=f"{at}table."))


def plain_shares(events: Events) -> Tensor:
    return events.item_counts / events.nowhere


def co_occurrence(
    events: Events, first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor]
) -> Iterator[Cells]:
    """How many users have one item among the `first` pairs and another among the `second`."""
    ones = [torch.ones(len(users), device=events.device) for users, _ in (first, second)]
    owned = SparseTable().to(events.device).fill(len(events.offsets) - 1, [Cells(*second, ones[1])])
    return owned.products(Cells(first[1], first[0], ones[0]).summed(), events.task.items)
