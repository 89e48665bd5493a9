"""A log on the device. Batches are positions in it, so no window is ever stored."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from pipeline.data.split import NO_GAP, Array, Log, Queries, Task
from pipeline.training.kernels.negatives import Negatives
from pipeline.training.layers import rows
from pipeline.training.sequences import Sequences

# The loss hides at most this many earlier items a row, which bounds its memory.
MAX_HIDDEN_IN_TRAINING = 2048


def steps(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


class Events:
    """Position `nowhere`, one past the last event, holds the padding item `task.items`.

    An event that is no target is only history: it is not predicted, counted or seen.
    """

    def __init__(self, log: Log, task: Task, device: torch.device) -> None:
        self.task = task
        self.device = device
        self.nowhere = len(log.items)
        self.host_offsets = torch.tensor(log.offsets)
        self.offsets = self.host_offsets.to(device)
        self.longest = int(self.host_offsets.diff().max())
        padding = {"items": task.items, "gaps": NO_GAP}
        self.columns = {
            name: _padded(column, padding.get(name, 0)).to(device)
            for name, column in log.columns.items()
        }
        self.items, self.gaps = self.columns["items"], self.columns["gaps"]
        self.target_count = self.nowhere if log.is_target is None else int(log.is_target.sum())
        self.all_targets = self.target_count == self.nowhere

    @classmethod
    def given_to(cls, queries: Queries, log: Log, task: Task, device: torch.device) -> "Events":
        """Only these queries' histories, as a large log is costly to copy whole."""
        return cls(log.histories(queries), task, device)

    @cached_property
    def users(self) -> Tensor:
        """Each position's user. `nowhere` counts as the last user's."""
        owners = torch.repeat_interleave(self.offsets.diff())
        return torch.cat([owners, owners[-1:]])

    @cached_property
    def targets(self) -> Tensor:
        """Like `items`, with padding for an event that is no target."""
        if self.all_targets:
            return self.items
        return self.items.where(self.columns["is_target"], self.task.items)

    @cached_property
    def item_counts(self) -> Tensor:
        return torch.bincount(self.targets)[: self.task.items]

    @cached_property
    def user_items(self) -> tuple[Tensor, Tensor]:
        """The distinct (user, item) pairs among the targets, sorted."""
        return self._distinct_pairs(self.targets)

    @cached_property
    def user_inputs(self) -> tuple[Tensor, Tensor]:
        """Like `user_items`, among all events."""
        return self.user_items if self.all_targets else self._distinct_pairs(self.items)

    def _distinct_pairs(self, items: Tensor) -> tuple[Tensor, Tensor]:
        count = self.task.items
        pairs = torch.unique((self.users * count + items)[items < count])
        return pairs // count, pairs % count

    @cached_property
    def _target_positions(self) -> Tensor:
        positions = self.columns["is_target"].nonzero()[:, 0]
        return torch.cat([positions, positions.new_tensor([self.nowhere])])

    def targets_before(self, positions: Tensor) -> Tensor:
        """How many of the log's targets precede each position, on the positions' device."""
        if self.all_targets:
            return positions
        counts = torch.searchsorted(self._target_positions, positions.to(self.device))
        return counts.to(positions.device)

    def target_at(self, ordinals: Tensor) -> Tensor:
        """The positions of the log's first, second, ... target, counted from 0."""
        if self.all_targets:
            return ordinals
        return rows(self._target_positions, ordinals.clamp(max=self.target_count))

    def between(self, positions: Tensor, begins: Tensor, ends: Tensor) -> Tensor:
        """The positions, with those outside their row's span moved to `nowhere`."""
        return positions.where((positions >= begins) & (positions < ends), self.nowhere)

    def sequences(self, users: Tensor, positions: Tensor) -> Sequences:
        """A copy of the events at the positions, which are rows x steps."""
        columns = {name: rows(column, positions) for name, column in self.columns.items()}
        # The gap before a row's first event would tell of an event outside the row.
        later = positions > positions.amin(1, keepdim=True)
        columns["gaps"] = columns["gaps"].where(later, NO_GAP)
        return Sequences(users, columns, self.task.items)

    def at(self, positions: Tensor) -> Sequences:
        """The same, for rows that each begin with an event of their user."""
        return self.sequences(self.users[positions[:, 0]], positions)

    def history(self, users: Tensor, ends: Tensor) -> "History":
        """What a model may read of the users' events before the positions `ends`."""
        begins = rows(self.offsets, users)
        if self.task.max_history:
            begins = begins.maximum(ends - self.task.max_history)
        return History(users.clamp(max=self.task.users), self, begins, ends)

    def seen(self, users: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        """(row, item) for all targets before `ends`, however far back a model may read."""
        firsts = self.targets_before(self.offsets[users])
        owners, ordinals = spans(firsts, self.targets_before(ends))
        return owners, self.items[self.target_at(ordinals)]

    def earlier(self, users: Tensor, ends: Tensor) -> Tensor:
        """Like `seen`, but padded to a fixed width, as CUDA graphs need."""
        width = min(self.longest, MAX_HIDDEN_IN_TRAINING)
        return History(users, self, self.offsets[users], ends).seen(width)

    @cached_property
    def _new_targets(self) -> Tensor:
        pairs, order = (self.users * (self.task.items + 1) + self.targets).sort(stable=True)
        return self.targets.index_fill(0, order[1:][pairs.diff() == 0], self.task.items)

    def upcoming(self, users: Tensor, positions: Tensor, count: int, new: bool = False) -> Tensor:
        """The `count` targets from each position on, padded past the user's last one.

        A position that holds no target has none. With `new`, a seen item is padding too.
        """
        wanted = self.target_at(self.targets_before(positions)[..., None] + steps(count, positions))
        real = wanted < rows(self.offsets[1:], users[:, None, None])
        if not self.all_targets:
            real &= wanted[..., :1] == positions[..., None]
        return rows(self._new_targets if new else self.items, wanted.where(real, self.nowhere))

    @cached_property
    def _by_target(self) -> tuple[Tensor, Tensor, Tensor]:
        """The positions sorted by target, each one's place there, and where each item's begin."""
        targets, order = self.targets.sort(stable=True)
        return (
            order,
            order.argsort(),
            torch.searchsorted(targets, steps(self.task.items + 2, order)),
        )

    def same_target(self, positions: Tensor) -> Tensor:
        """For each target's position, a random other one of that item; itself if there is none."""
        order, places, offsets = self._by_target
        targets = self.targets[positions]
        firsts, counts = offsets[targets], offsets[targets + 1] - offsets[targets]
        shifts = 1 + torch.randint_like(positions, 2**62) % (counts - 1).clamp(min=1)
        others = order[firsts + (places[positions] - firsts + shifts) % counts]
        return others.where(targets < self.task.items, positions)

    @cached_property
    def session_begins(self) -> Tensor:
        """For each position, the latest one up to it that starts a session."""
        return (self.columns["session_starts"] * steps(self.nowhere + 1, self.items)).cummax(0)[0]

    @cached_property
    def negatives(self) -> Negatives:
        return Negatives(*self.user_items, len(self.offsets) - 1, self.task.items)


@dataclass(frozen=True)
class History:
    """A batch of histories. Padding is the item `task.items`; a new user is `task.users`."""

    users: Tensor
    _events: Events
    _begins: Tensor
    _ends: Tensor

    def __len__(self) -> int:
        return len(self.users)

    @property
    def lengths(self) -> Tensor:
        return self._ends - self._begins

    def latest(self, count: int, pad_left: bool = False) -> Sequences:
        """Every column of the latest events."""
        return self._events.sequences(self.users, self._positions(count, pad_left))

    def last(self, count: int) -> Tensor:
        """The latest items, oldest first, padded on the left: rows x count."""
        return rows(self._events.items, self._positions(count, pad_left=True))

    def seen(self, count: int) -> Tensor:
        """Like `last`, with padding for an event that is no target."""
        return rows(self._events.targets, self._positions(count, pad_left=True))

    def tail(self, count: int) -> tuple[Tensor, Tensor]:
        """The latest items and the seconds before each, oldest first, padded on the right."""
        latest = self.latest(count)
        return latest.items, latest.gaps

    def pairs(self, only_targets: bool = False) -> tuple[Tensor, Tensor]:
        """(row, item) for every readable event, without padding."""
        owners, positions = spans(self._begins, self._ends)
        if only_targets and not self._events.all_targets:
            kept = self._events.columns["is_target"][positions]
            owners, positions = owners[kept], positions[kept]
        return owners, self._events.items[positions]

    def last_session(self) -> "History":
        """Without sessions, all of it."""
        if "session_starts" not in self._events.columns:
            return self
        begins = rows(self._events.session_begins, (self._ends - 1).clamp(min=0))
        return replace(self, _begins=begins.maximum(self._begins))

    def take(self, rows: Tensor) -> "History":
        return History(self.users[rows], self._events, self._begins[rows], self._ends[rows])

    def _positions(self, count: int, pad_left: bool) -> Tensor:
        firsts = self._ends - count if pad_left else self._begins.maximum(self._ends - count)
        positions = firsts[:, None] + steps(count, firsts)
        return self._events.between(positions, self._begins[:, None], self._ends[:, None])


def spans(begins: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """(row, number) for every number from a row's begin up to its end."""
    lengths = ends - begins
    owners = torch.repeat_interleave(lengths)
    return owners, steps(len(owners), owners) + (ends - lengths.cumsum(0))[owners]


def _padded(column: Array, padding: float) -> Tensor:
    """With one more row. Whole numbers become int64, so that they can index a table."""
    values = torch.tensor(column, dtype=torch.int64 if column.dtype.kind in "iu" else None)
    return torch.cat([values, values.new_full((1, *values.shape[1:]), padding)])
