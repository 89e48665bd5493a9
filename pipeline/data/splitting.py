"""From prepared events to a split's files and its fingerprint."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pyarrow.parquet import ParquetWriter

from pipeline import progress
from pipeline.config import nanoseconds
from pipeline.data.auditing import REASONS
from pipeline.data.database import Database
from pipeline.data.dataset import TIEBREAK, Dataset, LeftOut, Ties
from pipeline.data.fingerprints import fingerprints
from pipeline.data.protocol import IDLE_SEED, Protocol
from pipeline.data.split import Array, offsets_of, ragged_range
from pipeline.data.ties import TieShuffler
from pipeline.errors import NotEnoughDataError, SeqbenchError

MAX_CATALOGUE = 10_000_000
# Users are sorted in blocks of about this many events, as one sort of a large log would spill.
EVENTS_AT_ONCE = 2**23
RANKED_FROM_PERCENT = 1  # Of repeats in the training part, for seen = "auto".
UNORDERED_PERCENT = 90
_BY_ROW = ["nanoseconds", TIEBREAK, "source_row"]
_ROW_GROUP = 2**17  # Readers take a group for each thread.
_EVENTS = pl.Schema({"user": pl.Int32(), "item": pl.Int32(), "nanoseconds": pl.Int64()})


@dataclass(frozen=True)
class Splitter:
    db: Database
    dataset: Dataset
    protocol: Protocol
    as_of: datetime | None

    def write(
        self, prepared: dict[str, Path], folder: Path, unread: Mapping[LeftOut, int]
    ) -> tuple[str, dict[str, Any]]:
        """Returns the fingerprint, and the facts that `SplitFiles` and the audit read.

        `unread` counts the rows that were left out of the prepared events.
        """
        db, protocol = self.db, self.protocol
        db.view_parquet("source", prepared["events.parquet"])
        columns = pl.scan_parquet(prepared["events.parquet"], glob=False)
        extras = columns.drop("user", "item", "time").collect_schema()
        ties = self._ties()
        seed = protocol.tie_seed if ties == "shuffled" else None
        before = self._snapshot(seed)
        dropped = 0
        if self.dataset.repeats == "first":
            order = _BY_ROW if seed is None else ["nanoseconds", *extras]
            dropped = before["events"] - db.create("events", "drop_repeats.sql", order=order)
        instants = protocol.instants(db)
        users, items = self._filter(before, instants.get("test_from"), by_row=seed is None)
        users = users.hstack(protocol.cuts(db, instants).drop("user"))
        items = _described(items, prepared.get("items.parquet"))

        events = folder / "events.parquet"
        counts = self._write_events(events, users, seed, extras)
        if protocol.ties == "auto" and ties == "shuffled":
            _require_order(counts["unordered users"], int((users["events"] > 1).sum()))
        users.write_parquet(folder / "users.parquet")
        items.write_parquet(folder / "items.parquet")

        ends = users.select(pl.col("validation_from", "test_from", "events").sum()).row(0)
        seen = self._seen_rule(counts["training repeats"], ends[0])
        settings = protocol.model_dump(mode="json") | {"seen": seen, "ties": ties}
        left_out = Counter(unread)
        left_out["later"] += columns.select(pl.len()).collect().item() - before["events"]
        left_out["repeats"], left_out["cold"] = dropped, before["events"] - dropped - ends[2]
        fingerprint, digests = fingerprints(events, users, items, settings)
        return fingerprint, {
            **digests,
            "kinds": _fitted_kinds(events, users) if "kind" in extras else [],
            "protocol": settings,
            "before": before,
            "after": {"events": ends[2], "users": len(users), "items": len(items)},
            "parts": {"train": ends[0], "validation": ends[1] - ends[0], "test": ends[2] - ends[1]},
            "catalogue": items["fitted"].sum(),
            "repeats": counts["repeats"],
            "left_out": _reported(left_out, ends[2]),
            "dropped_repeats": dropped,
            "instants": instants,
            "has_attributes": "items.parquet" in prepared and self.dataset.describes_items(),
        }

    def _ties(self) -> Ties:
        """Events without times have only the source's order."""
        protocol, untimed = self.protocol, self.db.row("count_untimed.sql")["events"]
        if untimed and (self.as_of or protocol.needs_times):
            needs = "a date" if self.as_of else "this protocol"
            raise SeqbenchError(f"{needs} needs the events' times, and this dataset has none")
        if protocol.ties != "auto":
            return "source" if untimed else protocol.ties
        ties = "source" if untimed else self.dataset.usual_ties
        if protocol.tie_seed and ties == "source":
            raise SeqbenchError(IDLE_SEED)
        return ties

    def _snapshot(self, seed: int | None) -> dict[str, int]:
        """With a seed, users and items get codes that no order of the rows changes."""
        db, as_of = self.db, nanoseconds(self.as_of) if self.as_of else None
        users = db.create("source_users", "number_users.sql", as_of=as_of, seed=seed)
        items = db.create("source_items", "number_items.sql", as_of=as_of, seed=seed)
        events = db.create("events", "snapshot.sql", as_of=as_of)
        if not events:
            raise NotEnoughDataError(f"there are no events{self._date_clause}")
        return {"events": events, "users": users, "items": items}

    def _filter(
        self, before: dict[str, int], fitted_before: int | None, by_row: bool
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Drops cold events, and returns the users and the items that are left."""
        db, least = self.db, self.dataset.model_dump(include={"min_user_events", "min_item_events"})
        while db.delete("drop_cold.sql", fitted_before=fitted_before, **least):
            pass
        users, items = (self._index(side, fitted_before, by_row) for side in ("users", "items"))
        catalogue = items["fitted"].sum()
        if not catalogue:
            thresholds = " and ".join(f"{name} = {value}" for name, value in least.items())
            raise NotEnoughDataError(
                f"the cold filter leaves nothing: {before['events']:,} events of "
                f"{before['users']:,} users and {before['items']:,} items{self._date_clause}, "
                f"and 0 to fit on with {thresholds}"
            )
        if catalogue > MAX_CATALOGUE:
            raise SeqbenchError(
                f"{catalogue:,} items exceed the limit of {MAX_CATALOGUE:,}; raise min_item_events"
            )
        return users, items

    def _index(self, side: str, fitted_before: int | None, by_row: bool) -> pl.DataFrame:
        self.db.create(
            side, "index_kept.sql", side=side, fitted_before=fitted_before, by_row=by_row
        )
        return self.db.query("list_kept.sql", side=side)

    def _write_events(
        self, path: Path, users: pl.DataFrame, seed: int | None, extras: pl.Schema
    ) -> Counter[str]:
        """Returns the counts of repeats, of training repeats and of unordered users."""
        offsets, trained = offsets_of(users["events"].to_numpy()), users["validation_from"]
        first_users = np.flatnonzero(np.diff(offsets[:-1] // EVENTS_AT_ONCE, prepend=-1)).tolist()
        shuffler = None if seed is None else TieShuffler.drawn(self.db, seed, "kind" in extras)
        schema = pl.Schema(_EVENTS | {name: extras[name] for name in extras if name != TIEBREAK})
        columns = schema.to_arrow(compat_level=pl.CompatLevel.oldest())
        counts: Counter[str] = Counter()
        with ParquetWriter(path, columns, use_dictionary=False) as file:
            for begin, end in pairwise([*first_users, len(users)]):
                block = self.db.query("order_events.sql", begin=begin, end=end, order=_BY_ROW)
                starts = offsets[begin : end + 1] - offsets[begin]
                counts["unordered users"] += _count_unordered(block, starts)
                block = (shuffler.shuffled(block) if shuffler else block).select(schema.names())
                file.write_table(block.to_arrow().cast(columns), _ROW_GROUP)
                counts["repeats"] += _count_repeats(block)
                training = ragged_range(starts[:-1], trained[begin:end].to_numpy())
                counts["training repeats"] += _count_repeats(block.select("user", "item")[training])
        return counts

    def _seen_rule(self, repeats: int, events: int) -> str:
        """From the training part's counts, so that no held-out event changes the task."""
        if self.protocol.seen != "auto":
            return self.protocol.seen
        if not repeats or repeats * 100 < events * RANKED_FROM_PERCENT:
            return "hidden"
        progress.say(
            f"  {repeats:,} of {events:,} training events repeat an item, so seen items are "
            'ranked, not hidden. To predict only new items, set repeats = "first" on the dataset.',
            "yellow",
        )
        return "ranked"

    @property
    def _date_clause(self) -> str:
        return f" before {self.as_of.isoformat()}" if self.as_of else ""


def _described(items: pl.DataFrame, descriptions: Path | None) -> pl.DataFrame:
    nothing = pl.lit([], pl.List(pl.String))
    if descriptions is None:
        return items.with_columns(title=pl.lit(None, pl.String), attributes=nothing)
    table = pl.read_parquet(descriptions, glob=False)
    joined = items.join(
        table, left_on="id", right_on="item", how="left", validate="1:1", maintain_order="left"
    )
    # Many times faster than list.sort on text.
    in_order = pl.element().unique().sort()
    return joined.with_columns(pl.col("attributes").fill_null(nothing).list.eval(in_order))


def _fitted_kinds(events: Path, users: pl.DataFrame) -> list[str]:
    kinds = pl.read_parquet(events, columns=["kind"], glob=False)["kind"]
    rows = ragged_range(offsets_of(users["events"].to_numpy())[:-1], users["test_from"].to_numpy())
    return kinds.gather(rows).unique().sort().to_list()


def _count_repeats(events: pl.DataFrame) -> int:
    """The events whose user has the item already."""
    pairs = events["user"].to_numpy().astype(np.int64) << 32
    pairs |= events["item"].to_numpy()
    pairs.sort()
    return int(np.count_nonzero(pairs[1:] == pairs[:-1]))


def _count_unordered(events: pl.DataFrame, offsets: Array) -> int:
    """The users with several events that nothing puts in order. Each user's are sorted."""
    instants = events.select(pl.col(f"^(nanoseconds|{TIEBREAK})$")).to_struct()
    alike = instants.gather(offsets[:-1]) == instants.gather(offsets[1:] - 1)
    return int((alike & pl.Series(np.diff(offsets) > 1)).sum())


def _require_order(unordered: int, users: int) -> None:
    """A shuffle of whole histories would leave a sequential model nothing to learn."""
    if unordered and unordered * 100 >= users * UNORDERED_PERCENT:
        raise NotEnoughDataError(
            f"{unordered:,} of {users:,} users have all their events at one time, so their order "
            'is unknown. If a second column orders them, set columns = { time = ["first", '
            '"second"] }; if the rows do, set ties = "source" on the protocol; or else "shuffled"'
        )


def _reported(left_out: Counter[LeftOut], kept: int) -> dict[LeftOut, int]:
    counts = {reason: left_out[reason] for reason in REASONS if left_out[reason]}
    if counts:
        reasons = "; ".join(f"{count:,} {REASONS[reason]}" for reason, count in counts.items())
        progress.say(
            f"  {kept:,} of {kept + left_out.total():,} rows are kept. Left out: {reasons}"
        )
    return counts
