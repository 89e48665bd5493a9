"""A split's files in the store, and the arrays and queries that follow from them.

events.parquet holds user, item and nanoseconds, grouped by user; users and items are rows of the
other two files. Then come kind, session and `value:<name>` columns, if the source has them.
users.parquet holds each user's id and cuts, and items.parquet each item's id,
title and attributes. In both, those that the fitted period has are marked `fitted` and come first.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from pipeline.data.split import (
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
from pipeline.errors import NotEnoughDataError, SeqbenchError

MAX_ATTRIBUTE_CELLS = 2**31


class Stored(Protocol):
    """What a split needs of the output that holds it."""

    info: dict[str, Any]

    def path(self, name: str) -> Path: ...


@dataclass(frozen=True)
class SplitFiles:
    output: Stored

    @property
    def protocol(self) -> dict[str, Any]:
        """The protocol's settings, with `seen` and `ties` settled."""
        return self.output.info["protocol"]

    @cached_property
    def users(self) -> pl.DataFrame:
        return pl.read_parquet(self.output.path("users.parquet"), glob=False)

    @cached_property
    def items(self) -> pl.DataFrame:
        return pl.read_parquet(self.output.path("items.parquet"), glob=False)

    def scan(self) -> pl.LazyFrame:
        """user, item, time, part and any others, in the source's ids; each user's rows in order."""
        user_ids, item_ids, names = self.users["id"], self.items["id"], pl.Series(["train", *PARTS])
        offsets, cuts = self._offsets, self._cuts

        def in_source_ids(events: pl.DataFrame) -> pl.DataFrame:
            users, rows = events["user"].to_numpy(), events["row"].to_numpy()
            return events.select(
                user=user_ids.gather(users),
                item=item_ids.gather(events["item"]),
                time=pl.col("nanoseconds").cast(pl.Datetime("ns", "UTC")),
                part=names.gather((rows - offsets[users] >= cuts[:, users]).sum(axis=0)),
            ).hstack(events.drop("row", "user", "item", "nanoseconds"))

        events = self._events().with_row_index("row")
        return events.map_batches(
            in_source_ids, schema=in_source_ids(events.head(0).collect()).schema, streamable=True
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
        catalogue, users = int(self.items["fitted"].sum()), int(self.users["fitted"].sum())
        items, offsets = self._events().select("item").collect()["item"].to_numpy(), self._offsets
        validation, test = offsets[:-1] + self._cuts
        spans = {"validation": (validation, test), "test": (test, offsets[1:])}

        # An item outside the catalogue can be a target, but is no part of a history.
        outside = np.flatnonzero(items >= catalogue)
        known = np.delete(items, outside) if len(outside) else items
        known_offsets = offsets - np.searchsorted(outside, offsets)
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
            events_per_item=self.output.info["parts"]["train"] / catalogue,
            attributes=self._attributes(catalogue),
        )
        return Split(
            task=task,
            log=Log(known, self._gaps(catalogue, known_offsets), known_offsets),
            train_lengths=self._cuts[0, :users],
            refit_lengths=self._cuts[1, :users],
            queries=queries,
            refit=self.protocol["refit"],
            select_by=self.protocol["select_by"],
        )

    @cached_property
    def _offsets(self) -> Array:
        return offsets_of(self.users["events"].to_numpy())

    @cached_property
    def _cuts(self) -> Array:
        """Two rows: how many of each user's events precede the validation part, and the test."""
        return np.stack([self.users[cut].to_numpy() for cut in ("validation_from", "test_from")])

    def _events(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.output.path("events.parquet"), glob=False)

    def _gaps(self, catalogue: int, offsets: Array) -> Array:
        seconds = (pl.col("nanoseconds").diff() / 1e9).cast(pl.Float32).fill_null(NO_GAP)
        known = self._events().filter(pl.col("item") < catalogue)
        gaps = known.select(seconds).collect().to_series().to_numpy(writable=True)
        gaps[offsets[offsets < len(gaps)]] = NO_GAP
        return gaps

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
    pairs = np.repeat(np.arange(len(users)) << 32, sizes)
    pairs |= items[ragged_range(begins, sizes)]
    # Many times faster than np.unique, which hashes.
    pairs.sort()
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    counts = np.bincount(pairs >> 32, minlength=len(users))
    return Queries(users, lengths, offsets_of(counts), (pairs & 0xFFFFFFFF).astype(np.int32))
