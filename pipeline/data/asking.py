"""Turns a part's events into queries, by the protocol's rule."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.split import Array, Queries, offsets_of, ragged_range


@dataclass(frozen=True)
class Asker:
    """Holds a value for each event of a split, also for those outside the catalogue."""

    rule: str
    offsets: Array
    items: Array
    outside: Array  # The rows that are no part of a history.
    kinds: Array | None
    is_target: Array | None
    opens_basket: Array | None
    asks_new_users: bool = False  # Also those with no history.

    def queries(self, begins: Array, ends: Array) -> Queries:
        """Each user's part runs from a row in `begins` up to one in `ends`."""
        rows = ragged_range(begins, ends - begins)
        users = np.repeat(np.arange(len(begins)), ends - begins)
        if self.is_target is not None:
            users, rows = users[self.is_target[rows]], rows[self.is_target[rows]]
        # Where the history of each target's query ends.
        stops = begins[users] if self.rule == "whole-part" else self._step_starts(rows)
        lengths = self._known_before(stops) - self._known_before(self.offsets)[users]
        asked = (lengths > 0) | self.asks_new_users
        if self.rule == "last-event":
            lasts = np.bincount(users).cumsum() - 1
            asked &= stops == stops[lasts[users]]
        users, rows, stops, lengths = users[asked], rows[asked], stops[asked], lengths[asked]

        opens = np.diff(stops, prepend=-1) > 0
        pairs = (opens.cumsum() - 1) << 32 | self.items[rows]
        # Many times faster than np.unique, which hashes.
        order = pairs.argsort(kind="stable")
        firsts = order[np.diff(pairs[order], prepend=-1) > 0]
        return Queries(
            users[opens],
            lengths[opens],
            offsets_of(np.bincount(pairs[firsts] >> 32)),
            self.items[rows[firsts]],
            target_kinds=None if self.kinds is None else self.kinds[rows[firsts]],
        )

    def _step_starts(self, rows: Array) -> Array:
        if self.opens_basket is None:
            return rows
        starts = np.flatnonzero(self.opens_basket)
        return starts[np.searchsorted(starts, rows, "right") - 1]

    def _known_before(self, rows: Array) -> Array:
        return rows - np.searchsorted(self.outside, rows)
