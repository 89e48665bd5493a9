"""What the fitted events say of each item, whoever asks."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from pipeline.data.split import Task
from pipeline.models._recency import days_before_end, half_life_at_end, recent_shares
from pipeline.models._sparse import add_at
from pipeline.training.events import Events, steps

_HALF_LIVES = (1 / 16, 1 / 64, 1 / 256)  # As shares of the events' span.
_SKETCH_WIDTH = 128


class ItemSignals(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        count = 10 + len(_HALF_LIVES) + len(task.values)
        self.facts = nn.Buffer(torch.zeros(task.items + 1, count))
        self.shares = nn.Buffer(torch.zeros(task.items))
        self.is_fitted = nn.Buffer(torch.zeros(task.items, dtype=torch.bool))
        # Of the network's own vectors, the attributes and the items' given vectors.
        self.descriptions = 1 + sum(one is not None for one in (task.attributes, task.vectors))
        shape = task.items + 1, self.descriptions, _SKETCH_WIDTH
        self.sketches = nn.Buffer(torch.zeros(shape, dtype=torch.float16))

    def fit(self, events: Events, table: Tensor) -> None:
        self.facts[:-1] = _facts(events)
        self.shares.copy_(recent_shares(events, half_life_at_end(events)))
        self.is_fitted[events.items[:-1]] = True
        described = [table[:-1]]
        if self.task.attributes is not None:
            flags = torch.tensor(self.task.attributes, device=events.device).float()
            known = flags[self.is_fitted]
            described.append(flags * ((len(known) + 1) / (known.sum(0) + 1)).log())
        if self.task.vectors is not None:
            vectors = torch.tensor(self.task.vectors, device=events.device).float()
            described.append((vectors - vectors[self.is_fitted].mean(0)) * vectors.any(1, True))
        for place, description in enumerate(described):
            self.sketches[:-1, place] = _sketch(description)


def _facts(events: Events) -> Tensor:
    """How popular an item is, how it is repeated, how late it comes, and its mean values."""
    task, users, items = events.task, events.users[:-1], events.items[:-1]

    def total(weights: Tensor) -> Tensor:
        return add_at(torch.zeros(task.items, device=events.device), items, weights.float())

    is_target = events.targets[:-1] < task.items
    pairs, order = (users * task.items + items).sort(stable=True)
    returns = pad(pairs.diff() == 0, (1, 0))
    is_first, is_second = torch.empty_like(returns), torch.empty_like(returns)
    is_first[order], is_second[order] = ~returns, returns & ~returns.roll(1)
    lengths, places = events.offsets.diff()[users], steps(len(items), items) - events.offsets[users]
    is_last, met = places == lengths - 1, total(torch.ones_like(items))
    facts = [
        total(is_target).log1p(),
        _log_rate(total(is_target), met),
        _log_rate(total(is_second), total(is_first)),
        _log_rate(total(~is_last & (events.items[1:] == items)), met),
        total(is_last).log1p(),
        (total((places + 0.5) / lengths) + 1) / (met + 2),
    ]
    # Without times, sessions are often in their order. If not, the mixer finds no use for this.
    ages = days_before_end(events).float() if task.has_times else (users.max() - users).float()
    in_spans = ages / ages.max().clamp(min=1e-9)
    facts += [total(is_target * 0.5 ** (in_spans / one)).log1p() for one in _HALF_LIVES]
    lately = 0.5 ** (in_spans / _HALF_LIVES[0])
    facts += [total(some * lately).log1p() for some in (is_first, ~is_first)]
    for how in ("amin", "amax"):
        ends = torch.zeros_like(met).scatter_reduce_(0, items, ages, how, include_self=False)
        facts.append(ends.log1p())
    if task.values:
        values = events.columns["values"][:-1].nan_to_num(0.0).asinh()
        facts += [total(column) / met.clamp(min=1) for column in values.T]
    return torch.stack(facts, 1)


def _log_rate(some: Tensor, among: Tensor) -> Tensor:
    return ((some + 0.3) / (among + 3)).log()


def _sketch(description: Tensor) -> Tensor:
    """Narrow rows of length 1, with about the same cosines."""
    missing = _SKETCH_WIDTH - description.shape[1]
    if missing >= 0:
        return normalize(pad(description, (0, missing)))
    generator = torch.Generator().manual_seed(0)
    axes = torch.randn(description.shape[1], _SKETCH_WIDTH, generator=generator)
    return normalize(description @ axes.to(description.device))
