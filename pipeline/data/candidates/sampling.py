"""Draws negatives without replacement, from hashes of the ids: no order of rows changes them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.data.candidates.pairs import FirstMeetings, packed, unpacked
from pipeline.data.split import Array
from pipeline.data.ties import mixed

_SPARE_TRIES = 16


@dataclass(frozen=True)
class Sampler:
    count: int
    weights: Array  # Whole numbers, for each item of the catalogue.
    item_draws: Array
    met: FirstMeetings
    lengths: Array  # By user: the items of that many events are never drawn for them.

    def negatives(self, users: Array, draws: Array) -> tuple[Array, Array]:
        """A place in `users`, and an item. Where too few items are left, all of them come."""
        if not self._bounds[-1]:
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        tries = np.arange(2 * self.count + _SPARE_TRIES)
        points = mixed(draws[:, None], tries) % np.uint64(self._bounds[-1])
        drawn = self._pool[np.searchsorted(self._bounds, points.astype(np.int64), "right")]

        items, turns = unpacked(np.sort(packed(drawn, tries), axis=1))
        is_new = (np.diff(items, axis=1, prepend=-1) > 0) & ~self._is_own(users[:, None], items)
        kept = np.empty_like(is_new)
        np.put_along_axis(kept, turns, is_new, axis=1)
        kept &= kept.cumsum(axis=1) <= self.count

        rows, found = [np.nonzero(kept)[0]], [drawn[kept]]
        for row in np.flatnonzero(kept.sum(axis=1) < self.count):
            found.append(self._rest(users[row, None], draws[row, None], drawn[row, kept[row]]))
            rows.append(np.full(len(found[-1]), row))
        return np.concatenate(rows), np.concatenate(found)

    def _rest(self, user: Array, draw: Array, drawn: Array) -> Array:
        """The first of all items to arrive after exponential waits: as if the tries went on."""
        is_left = (self.weights > 0) & ~self._is_own(user, np.arange(len(self.weights)))
        is_left[drawn] = False
        left, wanted = np.flatnonzero(is_left), self.count - len(drawn)
        if len(left) <= wanted:
            return left
        chances = ((mixed(draw, self.item_draws[left]) >> 11) + 1) / 2**53
        return left[np.argpartition(-np.log(chances) / self.weights[left], wanted)[:wanted]]

    def _is_own(self, users: Array, items: Array) -> Array:
        return self.met.within(users, items, self.lengths[users])

    @cached_property
    def _pool(self) -> Array:
        return self.item_draws.argsort()

    @cached_property
    def _bounds(self) -> Array:
        return self.weights[self._pool].cumsum()
