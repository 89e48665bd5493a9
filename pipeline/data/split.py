"""What every protocol yields, as plain arrays.

Items are numbered by first appearance in the source. The catalogue is 0 .. items - 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Part = Literal["validation", "test"]
PARTS: tuple[Part, ...] = get_args(Part)
NO_GAP = -1.0
_COUNTED_AT_ONCE = 2**24


def offsets_of(counts: Array) -> Array:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def ragged_range(begins: Array, counts: Array) -> Array:
    """begins[0], begins[0] + 1, ... for counts[0] steps, then the same for each other row."""
    offsets = offsets_of(counts)
    return np.asarray(np.repeat(begins - offsets[:-1], counts) + np.arange(offsets[-1]))


@dataclass(frozen=True)
class Log:
    """Events grouped by user, oldest first. User u owns offsets[u] : offsets[u + 1]."""

    items: Array
    gaps: Array  # Seconds since the user's previous event, or NO_GAP.
    offsets: Array
    times: Array | None = None  # Nanoseconds since 1970.
    kinds: Array | None = None  # Places in `Task.kinds`.
    session_starts: Array | None = None  # Boolean.
    values: Array | None = None  # Events x `Task.values`; NaN if missing.
    is_target: Array | None = None  # Boolean; the others are only history. None means all.

    @property
    def columns(self) -> dict[str, Array]:
        """The per-event arrays that this log has, by name."""
        arrays = vars(self).items()
        return {name: array for name, array in arrays if name != "offsets" and array is not None}

    def values_by_name(self, names: Sequence[str]) -> dict[str, Array]:
        return {} if self.values is None else dict(zip(names, self.values.T, strict=True))

    def among(self, begins: Array, ends: Array) -> Array:
        """Whether `between` keeps each event. Positions would take eight times the memory."""
        starts = self.offsets[: len(ends)]
        edges = np.stack([starts + begins, starts + ends], 1).ravel()
        runs = np.diff(edges, prepend=0, append=len(self.items))
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs)

    def between(self, begins: Array, ends: Array) -> "Log":
        """A copy with user u's events from begins[u] up to ends[u], and with no further users."""
        lengths, kept = ends - begins, self.among(begins, ends)
        columns = {name: column[kept] for name, column in self.columns.items()}
        offsets = offsets_of(lengths)
        columns["gaps"][offsets[:-1][(begins > 0) & (lengths > 0)]] = NO_GAP
        return Log(offsets=offsets, **columns)

    def head(self, lengths: Array) -> "Log":
        """A copy that holds only each user's first events."""
        return self.between(np.zeros_like(lengths), lengths)

    def histories(self, queries: "Queries") -> "Log":
        """A copy with all that these queries are given, and nothing else."""
        lengths = np.zeros(len(self.offsets) - 1, np.int64)
        np.maximum.at(lengths, queries.users, queries.lengths)
        return self.head(lengths)

    def mostly_follows(self, begins: Array, ends: Array) -> bool:
        """Whether most of these spans start no earlier than every user's events before them."""
        starts = self.offsets[:-1] + begins
        if self.times is None or not (begins.any() and (ends > begins).any()):
            return True
        latest = self.times[starts[begins > 0] - 1].max()
        return bool((self.times[starts[ends > begins]] >= latest).mean() >= 0.5)

    def item_counts(self, items: int, kept: Array | None = None) -> Array:
        """How often each item is a target, among the events that the mask keeps."""
        if self.is_target is not None:
            kept = self.is_target if kept is None else kept & self.is_target
        targets = self.items if kept is None else self.items[kept]
        # In blocks, as bincount copies its input to 64 bits.
        blocks = np.array_split(targets, 1 + len(targets) // _COUNTED_AT_ONCE)
        return np.sum([np.bincount(one, minlength=items) for one in blocks], 0)


def _take_rows(offsets: Array, values: Array, chosen: Array) -> tuple[Array, Array]:
    begins = offsets[:-1][chosen]
    counts = offsets[1:][chosen] - begins
    return offsets_of(counts), values[ragged_range(begins, counts)]


@dataclass(frozen=True)
class Candidates:
    """Query q is answered from items[offsets[q] : offsets[q + 1]]; another target is a miss.

    Equal scores go to the item that comes first here.
    """

    offsets: Array
    items: Array

    def take(self, chosen: Array) -> "Candidates":
        return Candidates(*_take_rows(self.offsets, self.items, chosen))


@dataclass(frozen=True)
class Queries:
    """Query q asks what `users[q]` does after their first `lengths[q]` events."""

    users: Array
    lengths: Array
    target_offsets: Array
    targets: Array  # Distinct within a query; may lie outside the catalogue.
    candidates: Candidates | None = None  # None means the whole catalogue.
    target_kinds: Array | None = None  # Of each target's first event in its query.

    def __len__(self) -> int:
        return len(self.users)

    @property
    def target_counts(self) -> Array:
        return np.diff(self.target_offsets)

    @property
    def query_of_target(self) -> Array:
        return np.repeat(np.arange(len(self)), self.target_counts)

    def take(self, chosen: Array) -> "Queries":
        targets = _take_rows(self.target_offsets, self.targets, chosen)
        candidates, kinds = self.candidates and self.candidates.take(chosen), self.target_kinds
        if kinds is not None:
            _, kinds = _take_rows(self.target_offsets, kinds, chosen)
        return Queries(self.users[chosen], self.lengths[chosen], *targets, candidates, kinds)


@dataclass(frozen=True)
class Task:
    """All that a model is told of the data and the protocol. Nothing here depends on the test."""

    users: int
    items: int
    hide_seen: bool = True
    max_history: int | None = None
    targets_per_query: float = 1.0
    events_per_item: float = 100.0  # In the training part.
    attributes: Array | None = None  # 0/1, items x attributes.
    kinds: tuple[str, ...] = ()  # A kind that only the test part has gets the number len(kinds).
    target_kinds: tuple[str, ...] | None = None  # Among `kinds`. None means every kind.
    values: tuple[str, ...] = ()  # The names of the log's numbers.
    has_sessions: bool = False
    has_times: bool = True
    asks_after_end: bool = True  # False if queries lie among other users' fitted events in time.
    vectors: Array | None = None  # Items x dim. With them, an item may have no training event.
    new_items: int = 0  # How many of the catalogue's last items are in it only by their vectors.
    item_ids: Sequence[str] = ()  # The source's, to join other files by.

    def readable(self, length: int) -> int:
        """How many of the `length` latest events the protocol lets a model read."""
        return min(length, self.max_history or length)


@dataclass(frozen=True)
class Split:
    task: Task
    log: Log
    train_lengths: Array
    refit_lengths: Array  # Train and validation.
    queries: dict[Part, Queries]
    refit: bool
    select_by: str
    warm: tuple[Array, Array] | None = None  # By user and by item, if the cold ones were kept.

    def fitted_lengths(self, part: Part) -> Array:
        return self.refit_lengths if part == "test" and self.refit else self.train_lengths

    def fitted(self, part: Part) -> Log:
        """The events that the model answering `part` is fitted on."""
        return self.log.head(self.fitted_lengths(part))

    def is_fitted(self, part: Part) -> Array:
        """Whether `fitted` keeps each event."""
        ends = self.fitted_lengths(part)
        return self.log.among(np.zeros_like(ends), ends)

    def item_counts(self, part: Part) -> Array:
        return self.log.item_counts(self.task.items, self.is_fitted(part))
