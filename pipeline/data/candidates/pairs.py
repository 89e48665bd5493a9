"""Pairs of a query or a user and an item, each packed into one number that sorts by the first."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.split import Array, Log, ragged_range

_NEVER = np.iinfo(np.int64).max


def packed(owners: Array, items: Array) -> Array:
    return owners.astype(np.int64) << 32 | items


def unpacked(pairs: Array) -> tuple[Array, Array]:
    return pairs >> 32, pairs & 0xFFFFFFFF


@dataclass(frozen=True)
class FirstMeetings:
    """Where in a user's events each of their items first comes."""

    pairs: Array  # Sorted, and ending in one that matches nothing.
    places: Array

    @classmethod
    def of(cls, log: Log, users: Array, only_targets: bool = False) -> "FirstMeetings":
        lengths = np.diff(log.offsets)[users]
        rows, owners = ragged_range(log.offsets[users], lengths), np.repeat(users, lengths)
        if only_targets and log.is_target is not None:
            rows, owners = rows[log.is_target[rows]], owners[log.is_target[rows]]
        pairs = packed(owners, log.items[rows])
        order = pairs.argsort(kind="stable")
        places = rows - log.offsets[owners]
        return cls(np.append(pairs[order], _NEVER), np.append(places[order], _NEVER))

    def within(self, users: Array, items: Array, lengths: Array) -> Array:
        """Whether each item is among its user's first `lengths` events."""
        wanted = packed(users, items)
        found = np.searchsorted(self.pairs, wanted)
        return np.asarray((self.pairs[found] == wanted) & (self.places[found] < lengths))
