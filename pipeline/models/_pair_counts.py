"""How often two items came close to each other in a history, and in which order."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from pipeline.data.split import Task
from pipeline.models._followers import near_targets
from pipeline.models._sparse import Cells, add_at
from pipeline.training.events import Events, spans, steps

_REACH = 10
_DISTANCE_POWER = 0.7
_KEPT_PER_ITEM = 300
_SMOOTHING = 2.0
_BACKWARD_SAY = 0.5
_LAST_KEY = torch.iinfo(torch.int64).max

# Of a pair (a, b): how often b came right after a, soon after, shortly before, and near at all.
# Then b's share of a's company.
_NEXT, _AFTER, _BEFORE, _NEAR, _SHARE = range(MEASURES := 5)
_GAIN = 30  # Brings shares and cosines to about the size of the counts' logs.


class PairCounts(nn.Module):
    """Each item's strongest pairs. A last row of zeros stands for all others."""

    def __init__(self) -> None:
        super().__init__()
        self.keys: Tensor = nn.Buffer(torch.tensor([_LAST_KEY]))
        self.values: Tensor = nn.Buffer(torch.zeros(1, MEASURES, dtype=torch.float16))

    def fit(self, events: Events) -> None:
        keys, values = zip(*_strongest_pairs(events), strict=True)
        self.keys = torch.cat([*keys, self.keys[-1:]])
        self.values = torch.cat([*values, self.values[-1:]])

    def between(self, firsts: Tensor, seconds: Tensor) -> Tensor:
        """... x MEASURES."""
        wanted = firsts << 32 | seconds
        places = torch.searchsorted(self.keys, wanted)
        return self.values[places.where(self.keys[places] == wanted, -1)].float()

    def company(self, items: Cells) -> Cells:
        """Each (row, item, weight) gives way to the item's pairs, by their shares."""
        bounds = (torch.searchsorted(self.keys, items.columns + more << 32) for more in (0, 1))
        owners, places = spans(*bounds)
        shares = self.values[places, _SHARE] * items.values[owners]
        return Cells(items.rows[owners], self.keys[places] & 0xFFFFFFFF, shares)


def most_bytes(task: Task) -> int:
    """Of the table, and of the copy that is saved."""
    pairs = task.items * min(2 * _REACH * task.events_per_item, _KEPT_PER_ITEM)
    return round(2 * pairs * (8 + 2 * MEASURES))


def _strongest_pairs(events: Events) -> Iterator[tuple[Tensor, Tensor]]:
    ahead = steps(events.task.readable(_REACH), events.items) + 1
    distances = torch.cat([ahead, -ahead])
    says = torch.stack([distances == 1, distances > 0, distances < 0], 1)
    says = pad(says * distances.abs()[:, None] ** -_DISTANCE_POWER, (0, 1), value=1)
    roots = (torch.bincount(events.items) + _SMOOTHING).sqrt()
    for near in near_targets(events, distances):
        near = near.where(near.rows != near.columns)  # Repeats have signals of their own.
        pairs, _ = near._replace(values=says[near.values]).merged()
        strengths = pairs.values[:, _AFTER] + pairs.values[:, _BEFORE] * _BACKWARD_SAY
        totals = add_at(strengths.new_full((events.task.items,), _SMOOTHING), pairs.rows, strengths)
        cosines = pairs.values[:, _NEAR] / roots[pairs.rows] / roots[pairs.columns]
        ratios = torch.stack([cosines / 3, strengths / totals[pairs.rows]], 1) * _GAIN
        values = torch.cat([pairs.values[:, :_NEAR].log1p(), ratios], 1)
        kept = pairs._replace(values=strengths).strongest(_KEPT_PER_ITEM).sort().values
        yield (pairs.rows << 32 | pairs.columns)[kept], values[kept].half()
