"""A split's files in the store, and the arrays and queries that follow from them.

stored_events.py describes events.parquet. users.parquet holds each user's id and cuts, and
items.parquet each item's id, title and attributes. In both, those that the fitted period has are
marked `fitted` and come first. With vectors, the catalogue's other items follow them. A rolling
fit's period keeps what the cold filter would drop, and marks the others `warm`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl
from safetensors.numpy import load_file

from pipeline.data import stored_events as stored
from pipeline.data.asked_users import asked_column
from pipeline.data.asking import Asker
from pipeline.data.split import PARTS, Array, Candidates, Part, Queries, Split, Task, offsets_of
from pipeline.errors import NotEnoughDataError, SeqbenchError

MAX_ATTRIBUTE_CELLS = 2**31
VECTORS = "vectors.npy"
CANDIDATES = "candidates.safetensors"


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

    @property
    def has_test_part(self) -> bool:
        """The period of a rolling protocol's fit has none."""
        return bool(self.output.info.get("has_test_part", True))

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

    def exports(self) -> dict[str, pl.LazyFrame]:
        """For other tools, by the ending of the file's name."""
        tables = {".parquet": self.scan()}
        if self.protocol.get("candidates"):
            parts = (self.candidates(one).select(pl.all(), part=pl.lit(one)) for one in PARTS)
            tables[".candidates.parquet"] = pl.concat(parts).lazy()
        return tables

    def query_ids(self, part: Part) -> pl.DataFrame:
        """Each query's user, and its number within that user."""
        users = self.split.queries[part].users
        numbers = np.arange(len(users)) - np.searchsorted(users, users)
        return pl.DataFrame({"user": self.users["id"].gather(users), "query": numbers})

    def candidates(self, part: Part) -> pl.DataFrame:
        """user, query and item, for a split that has them. Nothing tells the targets."""
        own = self.split.queries[part].candidates
        assert own
        queries = np.repeat(np.arange(len(own.offsets) - 1), np.diff(own.offsets))
        return self.query_ids(part)[queries].with_columns(item=self.items["id"].gather(own.items))

    @cached_property
    def attribute_names(self) -> pl.Series:
        """Of the columns of `task.attributes`."""
        catalogue = self.items.head(self.output.info["catalogue"])
        return catalogue["attributes"].explode().drop_nulls().unique().sort()

    def can_ask(self, part: Part) -> bool:
        return bool(len(self.split.queries[part]) and self.split.train_lengths.any())

    def require_queries(self) -> None:
        for part in PARTS if self.has_test_part else PARTS[:1]:
            if not self.can_ask(part):
                counts = ", ".join(f"{n:,} {name}" for name, n in self.output.info["parts"].items())
                raise NotEnoughDataError(f"no {part} query can be asked; events: {counts}")

    @cached_property
    def split(self) -> Split:
        info, events, offsets = self.output.info, self._events(), self._offsets
        catalogue, kinds = info["catalogue"], tuple(info.get("kinds", ()))
        users, items = int(self.users["fitted"].sum()), stored.array_of(events, pl.col("item"))

        # An item outside the catalogue can be a target, but is no part of a history.
        outside = np.flatnonzero(items >= catalogue)
        log = stored.read_log(
            events.filter(pl.col("item") < catalogue) if len(outside) else events,
            np.delete(items, outside) if len(outside) else items,
            offsets - np.searchsorted(outside, offsets),
            kinds,
        )
        asker = Asker(
            self.protocol["queries"],
            offsets,
            items,
            outside,
            stored.kind_numbers(events, kinds) if len(outside) else log.kinds,
            stored.optional(events, stored.IS_TARGET),
            stored.optional(events, stored.BASKET, stored.run_starts("user", stored.BASKET)),
            info.get("asks_new_users", False),
        )
        validation, test = offsets[:-1] + self._cuts
        spans = {"validation": (validation, test), "test": (test, offsets[1:])}
        asked = {part: asker.queries(*self._of_asked_users(part, *spans[part])) for part in PARTS}
        queries = self._with_candidates(asked)
        counts, target_kinds = queries["validation"].target_counts, info.get("target_kinds")
        task = Task(
            users=users,
            items=catalogue,
            hide_seen=self.protocol["seen"] == "hidden",
            max_history=self.protocol["max_history"],
            targets_per_query=float(counts.mean()) if len(counts) else 1.0,
            events_per_item=info["parts"]["train"] / int(self.items["fitted"].sum()),
            attributes=self._attributes(catalogue),
            kinds=kinds,
            target_kinds=None if target_kinds is None else tuple(target_kinds),
            values=stored.value_names(events),
            has_sessions=log.session_starts is not None,
            has_times=log.times is not None,
            asks_after_end=log.mostly_follows(*self._cuts),
            vectors=self._vectors(),
            new_items=catalogue - int(self.items["fitted"].sum()),
            item_ids=self.items["id"].head(catalogue).to_list(),
        )
        return Split(
            task=task,
            log=log,
            train_lengths=self._cuts[0, :users],
            refit_lengths=self._cuts[1, :users],
            queries=queries,
            refit=self.protocol["refit"],
            select_by=self.protocol["select_by"],
            warm=self._warm(),
        )

    def _of_asked_users(self, part: Part, begins: Array, ends: Array) -> tuple[Array, Array]:
        if asked_column(part) not in self.users.columns:
            return begins, ends
        return begins, np.where(self.users[asked_column(part)].to_numpy(), ends, begins)

    def _with_candidates(self, queries: dict[Part, Queries]) -> dict[Part, Queries]:
        if not self.protocol.get("candidates"):
            return queries
        saved = load_file(self.output.path(CANDIDATES))
        own = {part: Candidates(saved[f"{part}.offsets"], saved[f"{part}.items"]) for part in PARTS}
        return {part: replace(queries[part], candidates=own[part]) for part in PARTS}

    def _warm(self) -> tuple[Array, Array] | None:
        if "warm" not in self.users:
            return None
        return self.users["warm"].to_numpy(), self.items["warm"].to_numpy()

    @cached_property
    def _offsets(self) -> Array:
        return offsets_of(self.users["events"].to_numpy())

    @cached_property
    def _cuts(self) -> Array:
        """Two rows: how many of each user's events precede the validation part, and the test."""
        return np.stack([self.users[cut].to_numpy() for cut in ("validation_from", "test_from")])

    def _events(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.output.path("events.parquet"), glob=False)

    def _vectors(self) -> Array | None:
        if not self.output.info.get("has_vectors"):
            return None
        return np.load(self.output.path(VECTORS))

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
