"""From prepared events to a split's files and its fingerprint, in DuckDB."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from pipeline import keys, progress
from pipeline.config import nanoseconds
from pipeline.database import Database
from pipeline.datasets import Dataset
from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.protocols import Protocol
from pipeline.store import Draft

MAX_CATALOGUE = 10_000_000


@dataclass(frozen=True)
class Splitter:
    db: Database
    dataset: Dataset
    protocol: Protocol
    as_of: datetime | None

    def write(self, prepared: dict[str, Path], draft: Draft) -> None:
        db, protocol = self.db, self.protocol
        before = self._snapshot(prepared["events.parquet"])
        dropped = 0
        if self.dataset.repeats == "first":
            dropped = before["events"] - db.create("events", "drop_repeats.sql")
        instants = protocol.instants(db)
        after = self._filter(before, instants.get("test_from"))
        repeats = db.row("count_repeats.sql")["repeats"]

        events = draft.folder / "events.parquet"
        if protocol.ties == "shuffled":
            db.create("events", "shuffle_ties.sql", seed=protocol.tie_seed)
        db.export(events, "order_events.sql")
        users = self._index("users").hstack(protocol.cuts(db, instants).drop("user"))
        items = _described(self._index("items"), prepared.get("items.parquet"))
        users.write_parquet(draft.folder / "users.parquet")
        items.write_parquet(draft.folder / "items.parquet")

        settings = protocol.model_dump(mode="json") | {"seen": self._seen_rule(repeats)}
        ends = users.select(pl.col("validation_from", "test_from", "events").sum()).row(0)
        draft.digest = _fingerprint(events, users, items.drop("title"), settings)
        draft.info = {
            "protocol": settings,
            "before": before,
            "after": after,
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
        db.create("source_users", "number_users.sql", as_of=as_of)
        db.create("source_items", "number_items.sql", as_of=as_of)
        db.create("events", "snapshot.sql", as_of=as_of)
        counts = db.row("count_events.sql")
        if not counts["events"]:
            raise NotEnoughDataError(f"there are no events{self._date_clause}")
        return counts

    def _filter(self, before: dict[str, int], fitted_before: int | None) -> dict[str, int]:
        db, least = self.db, self.dataset.model_dump(include={"min_user_events", "min_item_events"})
        while db.change("drop_cold.sql", fitted_before=fitted_before, **least):
            pass
        for side in ("users", "items"):
            db.create(side, "index_kept.sql", side=side, fitted_before=fitted_before)
        catalogue = self._index("items")["fitted"].sum()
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
        return db.row("count_events.sql")

    def _index(self, table: str) -> pl.DataFrame:
        return self.db.connection.table(table).order('"index"').select("id", "fitted").pl()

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
    return joined.with_columns(pl.col("attributes").fill_null(nothing).list.unique().list.sort())


def _fingerprint(
    events: Path, users: pl.DataFrame, items: pl.DataFrame, settings: dict[str, Any]
) -> str:
    """Of the values, not the files: Parquet's bytes vary with threads and versions."""
    content = hashlib.sha256()
    for column in ("item", "nanoseconds"):
        values = pl.scan_parquet(events, glob=False).select(pl.col(column).fill_null(0))
        for batch in values.collect_batches():
            content.update(batch.to_series().to_numpy().data)
    for table in (users, items):
        for rows in table.iter_slices():
            content.update(rows.write_ndjson().encode())
    return keys.digest([content.hexdigest(), settings])
