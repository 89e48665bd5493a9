"""Puts each user's events in order, cuts them, and writes a split's events.parquet."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from pyarrow.parquet import ParquetWriter

from pipeline.data.database import Database
from pipeline.data.dataset import TIEBREAK
from pipeline.data.details import Details
from pipeline.data.kinds import Kinds
from pipeline.data.split import PARTS, Array, offsets_of, ragged_range
from pipeline.data.stored_events import BASIC, BASKET, IS_TARGET, run_starts
from pipeline.data.ties import TieShuffler
from pipeline.errors import SeqbenchError

# Users are sorted in blocks of about this many events, as one sort of a large log would spill.
EVENTS_AT_ONCE = 2**23
BY_ROW = ["part", "nanoseconds", TIEBREAK, "source_row"]
_ROW_GROUP = 2**17  # Readers take a group for each thread.


@dataclass(frozen=True)
class EventWriter:
    db: Database
    source: pl.LazyFrame
    kinds: Kinds
    seed: int | None  # Of the shuffle of ties, if there is one.
    together: bool
    # What writing finds out.
    counts: Counter[str] = field(default_factory=Counter)
    fitted_kinds: set[str] = field(default_factory=set)

    def write(self, path: Path, users: pl.DataFrame) -> pl.DataFrame:
        """`users` have the protocol's cuts. Returns them with every cut counted in events."""
        columns, cut = self._schema.to_arrow(compat_level=pl.CompatLevel.oldest()), []
        names = pl.Series(self.kinds.names, dtype=pl.String)
        with ParquetWriter(path, columns, use_dictionary=["kind"]) as file:
            for own, block in self.blocks(users):
                starts = offsets_of(own["events"].to_numpy())
                cut.append(self._cut_in_events(block, starts, own))
                self._count(block, starts, cut[-1])
                if "kind" in self._extras:
                    block = block.with_columns(kind=names.gather(block["kind"]))
                file.write_table(block.select(columns.names).to_arrow().cast(columns), _ROW_GROUP)
        return pl.concat(cut)

    def blocks(self, users: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Some of the `users`, who have `id` and `events`, and their events in order."""
        block_of_user = offsets_of(users["events"].to_numpy())[:-1] // EVENTS_AT_ONCE
        first_users = np.flatnonzero(np.diff(block_of_user, prepend=-1)).tolist()
        details = Details.dealt(self.db, self.source, block_of_user)
        shuffler = None if self.seed is None else TieShuffler.drawn(self.db, self.seed, self.kinds)
        for begin, end in pairwise([*first_users, len(users)]):
            block = self.db.query("order_events.sql", begin=begin, end=end, order=BY_ROW)
            block, own = details.added(block, block_of_user[begin]), users[begin:end]
            block = shuffler.shuffled(block, self._instant) if shuffler else block
            if self.together:
                self._require_whole_baskets(block, users["id"])
                starts = offsets_of(own["events"].to_numpy())
                opens = block.select(run_starts(*self._instant)).to_series().to_numpy()
                numbers = opens.cumsum(dtype=np.int32)
                numbers -= np.repeat(numbers[starts[:-1]], np.diff(starts))
                block = block.with_columns(pl.Series(BASKET, numbers))
            yield own, block

    @cached_property
    def _extras(self) -> pl.Schema:
        return self.source.drop("user", "item", "time").collect_schema()

    @property
    def _schema(self) -> pl.Schema:
        kept = {name: kind for name, kind in self._extras.items() if name not in (TIEBREAK, "part")}
        kept |= {IS_TARGET: pl.Boolean()} if self.kinds.targets else {}
        return pl.Schema(BASIC | kept | ({BASKET: pl.Int32()} if self.together else {}))

    @property
    def _instant(self) -> list[str]:
        return ["user", "nanoseconds", *([TIEBREAK] if TIEBREAK in self._extras else [])]

    def _cut_in_events(self, block: pl.DataFrame, starts: Array, own: pl.DataFrame) -> pl.DataFrame:
        """A cut at a step falls just before it, so the events that lead up to it are history."""
        in_steps = [part for part in PARTS if f"{part}_step" in own.columns]
        if in_steps:
            rows = np.flatnonzero(block[IS_TARGET].to_numpy())
            if self.together:
                opens = np.flatnonzero(block.select(run_starts("user", BASKET)).to_series())
                rows = opens[np.searchsorted(opens, rows, "right") - 1]
                rows = rows[np.diff(rows, prepend=-1) > 0]
            firsts, rows = np.searchsorted(rows, starts[:-1]), np.append(rows, len(block))
        for part in in_steps:
            at = rows[np.minimum(firsts + own[f"{part}_step"].to_numpy(), len(rows) - 1)]
            own = own.with_columns(pl.Series(f"{part}_from", at - starts[:-1]))
        cuts = ["validation_from", "test_from", "events"]
        # A step past the user's last lies in a later part, or among the next user's events.
        in_turn = (pl.min_horizontal(cuts[place:]).alias(cut) for place, cut in enumerate(cuts))
        return own.select("id", "fitted", *in_turn)

    def _count(self, block: pl.DataFrame, starts: Array, own: pl.DataFrame) -> None:
        instants = block.select(self._instant).to_struct()
        alike = instants.gather(starts[:-1]) == instants.gather(starts[1:] - 1)
        self.counts["unordered users"] += int((alike & (own["events"] > 1)).sum())
        pairs = block.select("user", "item", IS_TARGET)
        training = pairs[ragged_range(starts[:-1], own["validation_from"].to_numpy())]
        for name, events in {"": pairs, "training ": training}.items():
            targets = events.filter(IS_TARGET)
            self.counts[f"{name}targets"] += len(targets)
            self.counts[f"{name}repeats"] += _count_repeats(targets)
        if "kind" in self._extras:
            fitted = (own["test_from"] * own["fitted"]).to_numpy()
            codes = block["kind"].gather(ragged_range(starts[:-1], fitted))
            self.fitted_kinds.update(self.kinds.names[code] for code in codes.unique())

    def _require_whole_baskets(self, block: pl.DataFrame, ids: pl.Series) -> None:
        parted = block.filter(run_starts("part") & ~run_starts(*self._instant))
        if len(parted):
            raise SeqbenchError(
                f"user {ids[parted['user'][0]]!r} has events of one time in two of the given "
                'parts, so ties cannot be "together"'
            )


def _count_repeats(events: pl.DataFrame) -> int:
    """The events whose user has the item already."""
    pairs = events["user"].to_numpy().astype(np.int64) << 32
    pairs |= events["item"].to_numpy()
    pairs.sort()
    return int(np.count_nonzero(pairs[1:] == pairs[:-1]))
