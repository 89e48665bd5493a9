"""From prepared events to a split's files and its fingerprint."""

import hashlib
import json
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
from pipeline.data.database import Database
from pipeline.data.dataset import Dataset
from pipeline.data.protocol import Protocol
from pipeline.data.split import Array, offsets_of
from pipeline.errors import NotEnoughDataError, SeqbenchError

MAX_CATALOGUE = 10_000_000
# Users are sorted in blocks of about this many events, as one sort of a large log would spill.
EVENTS_AT_ONCE = 2**23
_ROW_GROUP = 2**17  # Readers take a group for each thread.
_EVENTS = pl.Schema({"user": pl.Int32(), "item": pl.Int32(), "nanoseconds": pl.Int64()})


@dataclass(frozen=True)
class Splitter:
    db: Database
    dataset: Dataset
    protocol: Protocol
    as_of: datetime | None

    def write(self, prepared: dict[str, Path], folder: Path) -> tuple[str, dict[str, Any]]:
        """Returns the fingerprint, and the facts that `SplitFiles` and the audit read."""
        db, protocol = self.db, self.protocol
        before = self._snapshot(prepared["events.parquet"])
        dropped = 0
        if self.dataset.repeats == "first":
            dropped = before["events"] - db.create("events", "drop_repeats.sql")
        instants = protocol.instants(db)
        users, items = self._filter(before, instants.get("test_from"))
        users = users.hstack(protocol.cuts(db, instants).drop("user"))
        items = _described(items, prepared.get("items.parquet"))
        if protocol.ties == "shuffled":
            db.create("events", "shuffle_ties.sql", seed=protocol.tie_seed)

        events = folder / "events.parquet"
        repeats = self._write_events(events, users["events"].to_numpy())
        users.write_parquet(folder / "users.parquet")
        items.write_parquet(folder / "items.parquet")

        settings = protocol.model_dump(mode="json") | {"seen": self._seen_rule(repeats)}
        ends = users.select(pl.col("validation_from", "test_from", "events").sum()).row(0)
        fingerprint, without_attributes = _fingerprints(events, users, items, settings)
        return fingerprint, {
            "without_attributes": without_attributes,
            "protocol": settings,
            "before": before,
            "after": {"events": ends[2], "users": len(users), "items": len(items)},
            "parts": {"train": ends[0], "validation": ends[1] - ends[0], "test": ends[2] - ends[1]},
            "catalogue": items["fitted"].sum(),
            "repeats": repeats,
            "dropped_repeats": dropped,
            "instants": instants,
            "has_attributes": "items.parquet" in prepared and self.dataset.describes_items(),
        }

    def _snapshot(self, source: Path) -> dict[str, int]:
        db, as_of = self.db, nanoseconds(self.as_of) if self.as_of else None
        db.view_parquet("source", source)
        if (self.as_of or self.protocol.needs_times) and db.row("count_untimed.sql")["events"]:
            needs = "a date" if self.as_of else "this protocol"
            raise SeqbenchError(f"{needs} needs the events' times, and this dataset has none")
        users = db.create("source_users", "number_users.sql", as_of=as_of)
        items = db.create("source_items", "number_items.sql", as_of=as_of)
        events = db.create("events", "snapshot.sql", as_of=as_of)
        if not events:
            raise NotEnoughDataError(f"there are no events{self._date_clause}")
        return {"events": events, "users": users, "items": items}

    def _filter(
        self, before: dict[str, int], fitted_before: int | None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Drops cold events, and returns the users and the items that are left."""
        db, least = self.db, self.dataset.model_dump(include={"min_user_events", "min_item_events"})
        while db.delete("drop_cold.sql", fitted_before=fitted_before, **least):
            pass
        users, items = (self._index(side, fitted_before) for side in ("users", "items"))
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

    def _index(self, side: str, fitted_before: int | None) -> pl.DataFrame:
        self.db.create(side, "index_kept.sql", side=side, fitted_before=fitted_before)
        return self.db.query("list_kept.sql", side=side)

    def _write_events(self, path: Path, user_sizes: Array) -> int:
        """Returns how many of them are repeats."""
        block_of_user = offsets_of(user_sizes)[:-1] // EVENTS_AT_ONCE
        first_users = np.flatnonzero(np.diff(block_of_user, prepend=-1)).tolist()
        repeats = 0
        with ParquetWriter(path, _EVENTS.to_arrow(), use_dictionary=False) as file:
            for begin, end in pairwise([*first_users, len(user_sizes)]):
                block = self.db.query("order_events.sql", begin=begin, end=end)
                file.write_table(block.to_arrow(), _ROW_GROUP)
                repeats += _count_repeats(block)
        return repeats

    def _seen_rule(self, repeats: int) -> str:
        if self.protocol.seen != "auto":
            return self.protocol.seen
        if repeats:
            progress.say(
                f"  {repeats:,} events repeat an item, so seen items are ranked, not hidden. "
                'To predict only new items, set repeats = "first" on the dataset.',
                "yellow",
            )
        return "ranked" if repeats else "hidden"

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


def _count_repeats(events: pl.DataFrame) -> int:
    """The events whose user has the item already."""
    pairs = events["user"].to_numpy().astype(np.int64) << 32
    pairs |= events["item"].to_numpy()
    pairs.sort()
    return int(np.count_nonzero(pairs[1:] == pairs[:-1]))


def _fingerprints(
    events: Path, users: pl.DataFrame, items: pl.DataFrame, settings: dict[str, Any]
) -> list[str]:
    """With the items' attributes and without. Of the values, as Parquet's bytes vary."""
    content = hashlib.sha256()
    for column in ("item", "nanoseconds"):
        values = pl.scan_parquet(events, glob=False).select(pl.col(column).fill_null(0))
        for batch in values.collect_batches():
            content.update(batch.to_series().to_numpy().data)
    for rows in users.iter_slices():
        content.update(rows.write_ndjson().encode())
    digests = []
    for table in (items.drop("title"), items.drop("title", "attributes")):
        whole = content.copy()
        for rows in table.iter_slices():
            whole.update(rows.write_ndjson().encode())
        text = json.dumps([whole.hexdigest(), settings], sort_keys=True)
        digests.append(hashlib.sha256(text.encode()).hexdigest()[:32])
    return digests
