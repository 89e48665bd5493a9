"""Each user's whole history, as today's events have it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from pipeline.data import stored_events as stored
from pipeline.data.database import database
from pipeline.data.dataset import Dataset
from pipeline.data.split import Array, Log, offsets_of, ragged_range
from pipeline.data.splitting import Splitter
from pipeline.protocols.leave_one_out import LeaveOneOutProtocol
from pipeline.recommender.histories import next_of
from pipeline.recommender.packed import as_asked


def order_events(events: Path, dataset: Dataset, rules: Mapping[str, Any], folder: Path) -> None:
    """Writes a split that drops nothing as cold. Only its order counts, which `rules` give.

    `events` are prepared ones, and `rules` are the settled settings of a split's protocol.
    """
    in_source_order = rules.get("ties", "source") == "source"
    protocol = LeaveOneOutProtocol(
        ties="source" if in_source_order else "shuffled",
        tie_seed=0 if in_source_order else rules.get("tie_seed", 0),
        target_kinds=rules.get("target_kinds"),
        seen="ranked",
    )
    unfiltered = dataset.model_copy(update={"min_user_events": 1, "min_item_events": 1})
    with database(folder) as db:
        Splitter(db, unfiltered, protocol, None).write({"events.parquet": events}, folder, {})


@dataclass(frozen=True)
class LatestHistories:
    """Of the users to recommend to, without the items that the model does not know."""

    users: pl.Series
    strangers: pl.Series  # Those among them whom the events do not have.
    knows_an_item: bool  # Whether the model knows any item of anyone's events.
    _rows: Array  # Each user's place in the log. Its last user has no event.
    _items: Sequence[str]
    _log: Log
    _kinds: Sequence[str]
    _values: Sequence[str]

    @classmethod
    def read(
        cls, folder: Path, wanted: pl.Series | None, items: Sequence[str], kinds: Sequence[str]
    ) -> Self:
        """`folder` is that of `order_events`. `items` and `kinds` are the model's."""
        everyone, met = (
            pl.read_parquet(folder / f"{side}.parquet", columns=["id"], glob=False)["id"]
            for side in ("users", "items")
        )
        users = everyone if wanted is None else wanted
        rows = _places(users, everyone)
        numbers = _places(met, pl.Series(items, dtype=pl.String))
        known = np.flatnonzero(numbers < len(items)).astype(np.int32)
        events = pl.scan_parquet(folder / "events.parquet", glob=False)
        events = events.filter(pl.col("item").is_in(pl.Series(known).implode()))
        if wanted is not None:
            events = events.filter(pl.col("user").is_in(pl.Series(rows).implode()))
        counts = np.bincount(stored.array_of(events, pl.col("user")), minlength=len(everyone) + 1)
        own = numbers[stored.array_of(events, pl.col("item"))]
        log = Log(own, np.zeros(0, np.float32), offsets_of(counts))
        if len(own):
            log = stored.read_log(events, own, log.offsets, kinds)
        strangers = users.filter(rows == len(everyone))
        values = stored.value_names(events)
        return cls(users, strangers, bool(len(known)), rows, items, log, kinds, values)

    @property
    def lengths(self) -> Array:
        return np.diff(self._log.offsets)[self._rows]

    def batches(self, size: int) -> Iterator[tuple[pl.Series, dict[str, Any], Array]]:
        """Some users, the queries that ask a packed model about them, and each one's place."""
        all_lengths = self.lengths
        for first in range(0, len(self.users), size):
            some = slice(first, first + size)
            users, lengths = self.users[some], all_lengths[some]
            kept = ragged_range(self._log.offsets[self._rows[some]], lengths)
            columns = {name: column[kept] for name, column in self._log.columns.items()}
            log, ids = Log(offsets=offsets_of(lengths), **columns), (users.to_list(), self._items)
            order = np.argsort(lengths, kind="stable")  # A model reads each length in a pass.
            asked = as_asked(ids, log, self._kinds, self._values, next_of(log).take(order))
            yield users, asked, np.argsort(order)


def _places(ids: pl.Series, among: pl.Series) -> Array:
    """An id that is not among them gets their count."""
    places = pl.int_range(len(among), dtype=pl.Int32, eager=True)
    return ids.replace_strict(among, places, default=len(among), return_dtype=pl.Int32).to_numpy()
