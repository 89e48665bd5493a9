"""A log on the device. Batches are positions in it, so no window is ever stored."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pipeline.data.split import NO_GAP, Log, Task
from pipeline.training.kernels.negatives import Negatives
from pipeline.training.layers import rows

# The loss hides at most this many earlier items a row, which bounds its memory.
MAX_HIDDEN_IN_TRAINING = 2048


def steps(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


class Events:
    """Position `nowhere`, one past the last event, holds the padding item `task.items`."""

    def __init__(self, log: Log, task: Task, device: torch.device) -> None:
        self.task = task
        self.device = device
        self.nowhere = len(log.items)
        self.host_offsets = torch.tensor(log.offsets)
        self.offsets = self.host_offsets.to(device)
        self.longest = int(self.host_offsets.diff().max())
        self.items = torch.cat([torch.tensor(log.items), torch.tensor([task.items])]).to(device)
        self.gaps = torch.cat([torch.tensor(log.gaps), torch.tensor([NO_GAP])]).to(device)

    @cached_property
    def users(self) -> Tensor:
        """Each position's user. `nowhere` counts as the last user's."""
        owners = torch.repeat_interleave(self.offsets.diff())
        return torch.cat([owners, owners[-1:]])

    @cached_property
    def item_counts(self) -> Tensor:
        return torch.bincount(self.items[:-1], minlength=self.task.items)

    @cached_property
    def user_items(self) -> tuple[Tensor, Tensor]:
        """The distinct (user, item) pairs, sorted."""
        pairs = torch.unique(self.users[:-1] * self.task.items + self.items[:-1])
        return pairs // self.task.items, pairs % self.task.items

    def between(self, positions: Tensor, begins: Tensor, ends: Tensor) -> Tensor:
        """The positions, with those outside their row's span moved to `nowhere`."""
        return positions.where((positions >= begins) & (positions < ends), self.nowhere)

    def history(self, users: Tensor, ends: Tensor) -> "History":
        """What a model may read of the users' events before the positions `ends`."""
        begins = rows(self.offsets, users)
        if self.task.max_history:
            begins = begins.maximum(ends - self.task.max_history)
        return History(users.clamp(max=self.task.users), self, begins, ends)

    def seen(self, users: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        """(row, item) for all events before `ends`, however far back a model may read."""
        return History(users, self, self.offsets[users], ends).pairs()

    def earlier(self, users: Tensor, ends: Tensor) -> Tensor:
        """Like `seen`, but padded to a fixed width, as CUDA graphs need."""
        width = min(self.longest, MAX_HIDDEN_IN_TRAINING)
        return History(users, self, self.offsets[users], ends).last(width)

    @cached_property
    def _new_items(self) -> Tensor:
        pairs, order = (self.users * (self.task.items + 1) + self.items).sort(stable=True)
        return self.items.index_fill(0, order[1:][pairs.diff() == 0], self.task.items)

    def upcoming(self, users: Tensor, positions: Tensor, count: int, new: bool = False) -> Tensor:
        """The `count` items from each position on, padded past the user's last event.

        With `new`, an item that the user has had before is padding too.
        """
        wanted = positions[..., None] + steps(count, positions)
        ends = rows(self.offsets[1:], users[:, None, None])
        items = self._new_items if new else self.items
        return rows(items, wanted.where(wanted < ends, self.nowhere))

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

    def last(self, count: int) -> Tensor:
        """The latest items, oldest first, padded on the left: rows x count."""
        positions = self._ends[:, None] - count + steps(count, self._ends)
        return rows(self._events.items, self._inside(positions))

    def tail(self, count: int) -> tuple[Tensor, Tensor]:
        """The latest items and the seconds before each, oldest first, padded on the right."""
        firsts = self._begins.maximum(self._ends - count)
        positions = self._inside(firsts[:, None] + steps(count, firsts))
        items, gaps = rows(self._events.items, positions), rows(self._events.gaps, positions)
        return items, gaps.where(positions > firsts[:, None], NO_GAP)

    def pairs(self) -> tuple[Tensor, Tensor]:
        """(row, item) for every readable event, without padding."""
        lengths = self.lengths
        owners = torch.repeat_interleave(lengths)
        shifts = self._ends - lengths.cumsum(0)
        return owners, self._events.items[steps(len(owners), owners) + shifts[owners]]

    def take(self, rows: Tensor) -> "History":
        return History(self.users[rows], self._events, self._begins[rows], self._ends[rows])

    def _inside(self, positions: Tensor) -> Tensor:
        return self._events.between(positions, self._begins[:, None], self._ends[:, None])
