"""What a history says of its own items: how often and how lately it had them, and how."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from pipeline.data.split import NO_GAP, Task
from pipeline.models._recency import DAY
from pipeline.training.events import steps
from pipeline.training.sequences import Sequences

_DAYS = (0.02, 1.0, 10.0, 60.0)  # An event this old counts half.
_VISIT_FADES = (0.0, 0.7, 0.93)
_PAUSE = 3600  # Seconds. Without sessions, a longer gap begins a visit.
_LONG_AGO = 8.0  # As a log of events or of days.


def own_count(task: Task) -> int:
    timed = task.has_times * (len(_DAYS) + 2)
    visited = (task.has_times or task.has_sessions) * (len(_VISIT_FADES) + 1)
    return len(task.kinds) + 8 + timed + visited + len(task.values)


def own_signals(latest: Sequences, slots: Tensor, width: int, task: Task) -> Tensor:
    """Rows x width x `own_count`, the kinds' first, as a warm start matches those by name.

    `latest` has the newest event first. `slots` has each one's place among the `width` items in
    question, or `width`. NaN is a signal that the history lacks.
    """

    def by_item(values: Tensor, how: str = "sum") -> Tensor:
        found = values.new_zeros(len(values), width + 1, values.shape[2])
        return found.scatter_reduce_(1, slots[..., None].expand_as(values), values, how)[:, :width]

    back = steps(slots.shape[1], slots).float().expand_as(slots)
    per_query = max(task.targets_per_query, 1)
    lasting, fleeting = 1 / (1 + back / per_query), 0.6 ** (back / per_query**0.5)
    says = [torch.ones_like(back), back == 0, back == 1, fleeting, lasting]
    extremes = [_LONG_AGO - back.log1p()]
    distinct = (latest.items.sort(1).values.diff() != 0).sum(1) + latest.real.all(1)
    habits = [1 - distinct / latest.lengths.clamp(min=1)]
    if task.has_times:
        # A request may come without times.
        is_timed = (latest.gaps != NO_GAP).any(1) | (latest.lengths < 2)
        days = (_since(latest.gaps.clamp(min=0)) / DAY).where(is_timed[:, None], torch.nan)
        says += [1 / (1 + days / half_life) for half_life in _DAYS]
        extremes += [_LONG_AGO - days.log1p(), days.log1p()]
    if task.has_times or task.has_sessions:
        starts = latest.columns["session_starts"] if task.has_sessions else latest.gaps > _PAUSE
        visits = _since(starts)
        says += [fade**visits for fade in _VISIT_FADES]
        habits.append((visits * latest.real).amax(1).log1p())
    counts = by_item(torch.stack(says, 2))
    had = counts[..., :1]
    parts = [counts.log1p(), had.clamp(max=1), by_item(torch.stack(extremes, 2), "amax")]
    if task.kinds:
        kinds = one_hot(latest.columns["kinds"], len(task.kinds) + 1)[..., :-1]
        parts.insert(0, by_item(kinds * lasting[..., None]).log1p())
    if task.values:
        values = latest.columns["values"].float().nan_to_num(0.0).asinh()
        parts.append(by_item(values) / had.clamp(min=1))
    return torch.cat([*parts, torch.stack(habits, 1)[:, None].expand(-1, width, -1)], 2)


def _since(before_each: Tensor) -> Tensor:
    """From each event to the newest one."""
    return pad(before_each.float().cumsum(1)[:, :-1], (1, 0))
