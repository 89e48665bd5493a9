"""Counts in which older events weigh less: of all users' items, and of one history's."""

import torch
from torch import Tensor

from pipeline.data.split import NO_GAP, Task
from pipeline.models import Events, History, Sequences, steps
from pipeline.models._sparse import Cells, add_at

DAY = 86_400  # Seconds.
# A half-life is judged on this share of the latest targets, or on these days if they are fewer.
_JUDGED_SHARE, _JUDGED_DAYS = 0.05, 14
_HALVINGS = 12  # The half-lives tried are the events' span, half of it, a quarter, ...
_FORGOTTEN = 40  # Half-lives.
_LEAST_SAY = 1e-3


def days_before_end(events: Events) -> Tensor:
    """Each event's age at the latest one; 0 if there are no times."""
    if "times" not in events.columns:
        return torch.zeros(events.nowhere, device=events.device)
    times = events.columns["times"][:-1]
    return (times.max() - times) / (DAY * 1e9)


def popularity_half_life(events: Events) -> float:
    """What is popular at the log's end says little of queries from all over its span."""
    return half_life_at_end(events) if events.task.asks_after_end else torch.inf


def half_life_at_end(events: Events) -> float:
    """In days: the one with which the earlier targets best foretell the latest ones."""
    items, ages = _aged_targets(events)
    if not ages.any():
        return torch.inf
    cut = min(float(ages.kthvalue(int(len(ages) * _JUDGED_SHARE) + 1).values), _JUDGED_DAYS)
    earlier = ages > cut
    if not earlier.any():
        return torch.inf
    latest = torch.bincount(items[~earlier], minlength=events.task.items).double()
    options = [torch.inf, *(float(ages.max()) / 2**halvings for halvings in range(_HALVINGS))]
    items, ages = items[earlier], ages[earlier]

    def cosine(half_life: float) -> float:
        counts = _decayed(items, ages, half_life, len(latest))
        return round(float(counts @ latest / counts.norm() / latest.norm()), 6)

    return max(options, key=cosine)


def recent_shares(events: Events, half_life_days: float | None = None) -> Tensor:
    """Each item's share of the targets, whose weights halve with age. Items long gone keep the
    order of their plain counts."""
    half_life = half_life_days or popularity_half_life(events)
    counts = _decayed(*_aged_targets(events), half_life, events.task.items)
    counts += events.item_counts * 2.0**-_FORGOTTEN
    return (counts / counts.sum().clamp(min=1)).float()


def _aged_targets(events: Events) -> tuple[Tensor, Tensor]:
    items, ages = events.items[:-1], days_before_end(events)
    if events.all_targets:
        return items, ages
    kept = events.columns["is_target"][:-1]
    return items[kept], ages[kept]


def _decayed(items: Tensor, ages: Tensor, half_life: float, size: int) -> Tensor:
    """The youngest weighs 1."""
    counts = ages.new_zeros(size, dtype=torch.float64)
    if not len(ages):
        return counts
    halvings = (ages - ages.min()) / half_life
    weights = halvings.clamp(max=_FORGOTTEN).neg_().exp2_()
    return add_at(counts, items, weights.double())


def newest_first(history: History, window: int) -> Sequences:
    """The latest events, with no more padding than the batch's longest history needs."""
    latest = history.latest(max(min(window, int(history.lengths.max())), 1), pad_left=True)
    return Sequences(latest.users, {name: one.flip(1) for name, one in latest.columns.items()})


def half_lives_back(latest: Sequences, in_events: Tensor, in_days: float | None) -> Tensor:
    """Each event's age at its history's last one. An unknown gap counts as one event."""
    lengths = (1 / in_events).expand_as(latest.gaps)
    if in_days:
        lengths = lengths.where(latest.gaps == NO_GAP, latest.gaps / (in_days * DAY))
    return torch.nn.functional.pad(lengths.cumsum(1)[:, :-1], (1, 0))


def fading_by_query(fade: float, window: int, task: Task, like: Tensor) -> Tensor:
    """The latest events' weights, the newest first, as far back as they matter.

    Where a query asks for many items, it takes as many events to fade by one step.
    """
    says = fade ** (steps(window, like) / max(task.targets_per_query, 1))
    return says[says >= _LEAST_SAY]


def weighted_items(items: Tensor, weights: Tensor, padding: int) -> Cells:
    """Rows x steps of items as (row, item, weight), without the padding."""
    parts = torch.broadcast_tensors(steps(len(items), items)[:, None], items, weights)
    cells = Cells(*(part.flatten() for part in parts))
    return cells.where(cells.columns < padding)
