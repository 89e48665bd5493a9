"""A split's files in the store, and the arrays and queries that follow from them.

events.parquet holds item and nanoseconds, grouped by user. users.parquet holds each user's id and
cuts. items.parquet holds each item's id, title and attributes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.split import (
    NO_GAP,
    PARTS,
    Array,
    Log,
    Part,
    Queries,
    Split,
    Task,
    offsets_of,
    ragged_range,
)
from pipeline.store import Output, Store

MAX_ATTRIBUTE_CELLS = 2**31


@dataclass(frozen=True)
class SplitFiles:
    store: Store
    output: Output

    @property
    def protocol(self) -> dict[str, Any]:
        """The protocol's settings, with `seen` settled."""
        return self.output.info["protocol"]

    @cached_property
    def users(self) -> pl.DataFrame:
        return pl.read_parquet(self.store.path(self.output, "users.parquet"), glob=False)

    @cached_property
    def items(self) -> pl.DataFrame:
        return pl.read_parquet(self.store.path(self.output, "items.parquet"), glob=False)

    def events(self) -> pl.DataFrame:
        """user and item as indexes, nanoseconds, and part; each user's rows in order."""
        events = pl.read_parquet(self.store.path(self.output, "events.parquet"), glob=False)
        cuts = self.users.select("validation_from", "test_from", "events").to_numpy()
        sizes = np.diff(cuts, prepend=0).ravel()
        parts = np.repeat(np.tile(np.arange(3, dtype=np.uint8), len(cuts)), sizes)
        names = pl.Series(["train", *PARTS], dtype=pl.Enum(["train", *PARTS]))
        return events.with_columns(part=names.gather(parts))

    def export(self) -> pl.DataFrame:
        """The events in the source's own ids."""
        events = self.events()
        return pl.DataFrame(
            {
                "user": self.users["id"].gather(events["user"]),
                "item": self.items["id"].gather(events["item"]),
                "time": events["nanoseconds"].cast(pl.Datetime("ns", "UTC")),
                "part": events["part"].cast(pl.String),
            }
        )

    def query_ids(self, part: Part) -> pl.DataFrame:
        """Each query's user, and its number within that user."""
        users = self.split.queries[part].users
        numbers = np.arange(len(users)) - np.searchsorted(users, users)
        return pl.DataFrame({"user": self.users["id"].gather(users), "query": numbers})

    def require_queries(self) -> None:
        for part in PARTS:
            if not len(self.split.queries[part]) or not self.split.train_lengths.any():
                counts = ", ".join(f"{n:,} {name}" for name, n in self.output.info["parts"].items())
                raise NotEnoughDataError(f"no {part} query can be asked; events: {counts}")

    @cached_property
    def split(self) -> Split:
        columns = ["item", "nanoseconds"]
        events = pl.read_parquet(
            self.store.path(self.output, "events.parquet"), columns=columns, glob=False
        )
        catalogue, users = int(self.items["fitted"].sum()), int(self.users["fitted"].sum())
        items = events["item"].to_numpy()
        offsets = offsets_of(self.users["events"].to_numpy())
        bounds = [
            offsets[:-1] + self.users[cut].to_numpy() for cut in ("validation_from", "test_from")
        ]
        spans: dict[Part, tuple[Array, Array]] = {
            "validation": (bounds[0], bounds[1]),
            "test": (bounds[1], offsets[1:]),
        }

        # An item outside the catalogue can be a target, but is no part of a history.
        outside = np.flatnonzero(items >= catalogue)
        known = events.filter(pl.col("item") < catalogue) if len(outside) else events
        known_offsets = offsets - np.searchsorted(outside, offsets)
        gaps = (
            (known["nanoseconds"].diff() / 1e9)
            .cast(pl.Float32)
            .fill_null(NO_GAP)
            .to_numpy(writable=True)
        )
        gaps[known_offsets[known_offsets < len(gaps)]] = NO_GAP
        queries = {
            part: _queries(self.protocol["queries"], items, offsets, outside, *spans[part])
            for part in PARTS
        }
        counts = queries["validation"].target_counts
        task = Task(
            users=users,
            items=catalogue,
            hide_seen=self.protocol["seen"] == "hidden",
            max_history=self.protocol["max_history"],
            targets_per_query=float(counts.mean()) if len(counts) else 1.0,
            attributes=self._attributes(catalogue),
        )
        return Split(
            task=task,
            log=Log(known["item"].to_numpy(), gaps, known_offsets),
            train_lengths=self.users["validation_from"].to_numpy()[:users],
            refit_lengths=self.users["test_from"].to_numpy()[:users],
            queries=queries,
            refit=self.protocol["refit"],
            select_by=self.protocol["select_by"],
        )

    def _attributes(self, catalogue: int) -> Array | None:
        if not self.output.info["has_attributes"]:
            return None
        pairs = self.items.head(catalogue).with_row_index("row").select("row", "attributes")
        pairs = pairs.explode("attributes").drop_nulls()
        columns = pairs["attributes"].rank("dense").to_numpy().astype(np.int64) - 1
        width = int(columns.max(initial=0)) + 1
        if catalogue * width > MAX_ATTRIBUTE_CELLS:
            raise SeqbenchError(
                f"{catalogue:,} items with {width:,} distinct attributes are too many (the limit "
                f"on their product is {MAX_ATTRIBUTE_CELLS:,}); use coarser attributes"
            )
        matrix = np.zeros((catalogue, width), np.uint8)
        matrix[pairs["row"].to_numpy(), columns] = 1
        return matrix


def _queries(
    rule: str, items: Array, offsets: Array, outside: Array, begins: Array, ends: Array
) -> Queries:
    users = np.flatnonzero(ends > begins)
    begins, sizes = begins[users], (ends - begins)[users]
    if rule == "each-event":
        users, begins = np.repeat(users, sizes), ragged_range(begins, sizes)
    elif rule == "last-event":
        begins = begins + sizes - 1
    if rule != "whole-part":
        sizes = np.ones_like(begins)
    starts = offsets[users]
    lengths = (
        begins - starts - (np.searchsorted(outside, begins) - np.searchsorted(outside, starts))
    )
    asked = lengths > 0
    users, lengths, begins, sizes = users[asked], lengths[asked], begins[asked], sizes[asked]
    pairs = np.unique(
        np.repeat(np.arange(len(users)), sizes) << 32 | items[ragged_range(begins, sizes)]
    )
    counts = np.bincount(pairs >> 32, minlength=len(users))
    return Queries(users, lengths, offsets_of(counts), (pairs & 0xFFFFFFFF).astype(np.int32))
