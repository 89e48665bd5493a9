"""From prepared events to a split's files and its fingerprint."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pipeline import progress
from pipeline.config import nanoseconds
from pipeline.data.asked_users import with_asked
from pipeline.data.auditing import REASONS
from pipeline.data.catalogue import Catalogue
from pipeline.data.database import Database
from pipeline.data.dataset import Dataset, LeftOut
from pipeline.data.details import DETAILS
from pipeline.data.event_writer import BY_ROW, EventWriter
from pipeline.data.fingerprints import fingerprints
from pipeline.data.kinds import Kinds
from pipeline.data.protocol import IDLE_SEED, Protocol
from pipeline.data.split_files import VECTORS
from pipeline.errors import NotEnoughDataError, SeqbenchError

MAX_CATALOGUE = 10_000_000
RANKED_FROM_PERCENT = 1  # Of repeats among the training part's targets, for seen = "auto".
UNORDERED_PERCENT = 90
_NO_TEXT = "NULL::VARCHAR"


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
        db.view_parquet("source", prepared["events.parquet"], kind=_NO_TEXT, part=_NO_TEXT)
        source = pl.scan_parquet(prepared["events.parquet"], glob=False)
        ties, kinds = self._ties(), Kinds.of_source(db, protocol.target_kinds)
        seed = None if ties == "source" else protocol.tie_seed
        before, dropped = self._snapshot(seed, kinds, self._since(prepared)), 0
        if self.dataset.repeats == "first":
            by_details = seed is not None and bool(source.select(pl.col(DETAILS)).collect_schema())
            order = {"order": BY_ROW[:-1] if by_details else BY_ROW, "by_details": by_details}
            dropped = before["events"] - db.create("events", "drop_repeats.sql", **order)
        protocol.set_aside(db)
        instants = self._instants()
        test_from = instants.get("test_from")
        catalogue = Catalogue.before_filter(
            db, prepared.get("items.parquet"), self._date, test_from
        )
        writer = EventWriter(db, source, kinds, seed, ties == "together")
        users, items_with_events = self._kept(writer, test_from)
        items = catalogue.items(db)
        ranked = self._ranked(items, before)
        if ties == "together":
            db.create("users", "count_baskets.sql")

        events = folder / "events.parquet"
        users = writer.write(events, users.hstack(protocol.cuts(db, instants).drop("user")))
        counts, fitted_kinds = writer.counts, writer.fitted_kinds
        if protocol.ties == "auto" and ties == "shuffled":
            _require_order(counts["unordered users"], int((users["events"] > 1).sum()))
        users, sampled = self._sampled(users, len(ranked))
        users, items = self._marked(users, items)
        users.write_parquet(folder / "users.parquet")
        items.write_parquet(folder / "items.parquet")
        if (vectors := catalogue.vectors(ranked)) is not None:
            np.save(folder / VECTORS, vectors)

        ends = users.select(pl.col("validation_from", "test_from", "events").sum()).row(0)
        seen = self._seen_rule(*self._repeats(counts))
        settings = self._settings() | {"seen": seen, "ties": ties}
        left_out = Counter(unread)
        left_out["later"] += source.select(pl.len()).collect().item() - before["events"]
        left_out["repeats"], left_out["protocol"] = dropped, counts["dropped by the protocol"]
        left_out["cold"] = before["events"] - dropped - left_out["protocol"] - ends[2]
        fingerprint, digests = fingerprints(events, users, items, settings)
        return fingerprint, {
            **digests,
            **self._facts(),
            **({"sampled": sampled} if sampled else {}),
            "protocol": settings,
            "before": before,
            "after": {"events": ends[2], "users": len(users), "items": items_with_events},
            "parts": {"train": ends[0], "validation": ends[1] - ends[0], "test": ends[2] - ends[1]},
            "catalogue": len(ranked),
            "new_items": len(ranked) - items["fitted"].sum(),
            "kinds": sorted(fitted_kinds),
            "target_kinds": kinds.targets and sorted(fitted_kinds.intersection(kinds.targets)),
            "targets": counts["targets"],
            "repeats": counts["repeats"],
            "left_out": self._reported(left_out, ends[2]),
            "dropped_repeats": dropped,
            "instants": instants,
            "has_attributes": "items.parquet" in prepared and self.dataset.describes_items(),
            "has_vectors": vectors is not None,
        }

    def _ties(self) -> str:
        """Events without times have only the source's order."""
        protocol, untimed = self.protocol, self.db.row("count_untimed.sql")["events"]
        needing_times = {
            "a date": self.as_of,
            "this protocol": protocol.needs_times,
            'ties = "together"': protocol.ties == "together",
        }
        for setting, needs in needing_times.items():
            if untimed and needs:
                raise SeqbenchError(f"{setting} needs the events' times, and this dataset has none")
        if protocol.ties != "auto":
            return "source" if untimed else protocol.ties
        ties = "source" if untimed else self.dataset.usual_ties
        if protocol.tie_seed and ties == "source":
            raise SeqbenchError(IDLE_SEED)
        return ties

    def _snapshot(self, seed: int | None, kinds: Kinds, since: int | None) -> dict[str, int]:
        """With a seed, users and items get codes that no order of the rows changes."""
        db, span = self.db, {"as_of": self._date, "since": since}
        users = db.create("source_users", "number_users.sql", seed=seed, **span)
        items = db.create("source_items", "number_items.sql", seed=seed, **span)
        events = db.create(
            "events", "snapshot.sql", kinds=kinds.names, targets=kinds.targets, **span
        )
        if not events:
            nothing = f"there are no events{self._date_clause}"
            raise NotEnoughDataError(nothing if since is None else self._nothing_to_fit({}))
        if kinds.targets and since is None and not db.row("count_targets.sql")["events"]:
            raise NotEnoughDataError(f"there are no events of target_kinds{self._date_clause}")
        return {"events": events, "users": users, "items": items}

    def _kept(self, writer: EventWriter, fitted_before: int | None) -> tuple[pl.DataFrame, int]:
        """Drops cold events. Returns the users that are left, and how many items are."""
        self._drop_unfitted(fitted_before)
        return self._indexed(fitted_before, by_row=writer.seed is None)

    def _indexed(self, fitted_before: int | None, by_row: bool) -> tuple[pl.DataFrame, int]:
        db = self.db
        period = {"fitted_before": fitted_before, "holds_out_users": self.protocol.holds_out_users}
        db.create("users", "index_kept.sql", side="users", by_row=by_row, **period)
        items = db.create("items", "index_kept.sql", side="items", by_row=by_row, **period)
        return db.query("list_kept.sql", side="users"), items

    def _ranked(self, items: pl.DataFrame, before: dict[str, int]) -> pl.Series:
        """The ids of the catalogue."""
        if not items["fitted"].any():
            raise NotEnoughDataError(self._nothing_to_fit(before))
        ids = items.filter("ranked" if "ranked" in items.columns else "fitted")["id"]
        if len(ids) > MAX_CATALOGUE:
            advice = "raise min_item_events" + (", or describe fewer" * ("ranked" in items.columns))
            raise SeqbenchError(
                f"{len(ids):,} items exceed the limit of {MAX_CATALOGUE:,}; {advice}"
            )
        return ids

    def _sampled(self, users: pl.DataFrame, catalogue: int) -> tuple[pl.DataFrame, dict[Any, Any]]:
        draws = cache(lambda: self.db.query("draw_ids.sql", side="users", seed="asked")["draw"])
        users, sampled = with_asked(users, catalogue, self.protocol, lambda: draws().to_numpy())
        for part, counts in sampled.items():
            self._say(
                f"  {part}: a fixed sample of {counts['drawn']:,} of {counts['of']:,} users is "
                'asked; test_users = "all" asks everyone'
            )
        return users, sampled

    def _seen_rule(self, repeats: int, targets: int) -> str:
        """From the training part's counts, so that no held-out event changes the task."""
        if self.protocol.seen != "auto":
            return self.protocol.seen
        if not repeats or repeats * 100 < targets * RANKED_FROM_PERCENT:
            return "hidden"
        counted = "targets" if self.protocol.target_kinds else "events"
        advice = ' To predict only new items, set repeats = "first" on the dataset.'
        self._say(
            f"  {repeats:,} of {targets:,} training {counted} repeat an item, so seen items are "
            f"ranked, not hidden.{advice if self.dataset.repeats == 'keep' else ''}",
            "yellow",
        )
        return "ranked"

    def _reported(self, left_out: Counter[LeftOut], kept: int) -> dict[LeftOut, int]:
        counts = {reason: left_out[reason] for reason in REASONS if left_out[reason]}
        if counts:
            reasons = "; ".join(f"{count:,} {REASONS[reason]}" for reason, count in counts.items())
            self._say(
                f"  {kept:,} of {kept + left_out.total():,} rows are kept. Left out: {reasons}"
            )
        return counts

    def _drop_cold(self, fitted_before: int | None) -> None:
        while self.db.delete("drop_cold.sql", fitted_before=fitted_before, **self._least):
            pass

    # The splits of a rolling protocol differ in what follows.

    def _since(self, prepared: dict[str, Path]) -> int | None:
        """A time before which no event has any effect on the split."""
        return None

    def _instants(self) -> dict[str, int]:
        return self.protocol.instants(self.db)

    def _drop_unfitted(self, fitted_before: int | None) -> None:
        self._drop_cold(fitted_before)

    def _marked(
        self, users: pl.DataFrame, items: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """With any further columns. The events have been written by now."""
        return users, items

    def _repeats(self, counts: Counter[str]) -> tuple[int, int]:
        return counts["training repeats"], counts["training targets"]

    def _settings(self) -> dict[str, Any]:
        return self.protocol.settings(self.db)

    def _facts(self) -> dict[str, Any]:
        return {}

    def _nothing_to_fit(self, before: dict[str, int]) -> str:
        thresholds = " and ".join(f"{name} = {value}" for name, value in self._least.items())
        return (
            f"the cold filter leaves nothing: {before['events']:,} events of "
            f"{before['users']:,} users and {before['items']:,} items{self._date_clause}, "
            f"and 0 to fit on with {thresholds}"
        )

    def _say(self, message: str, style: str | None = None) -> None:
        progress.say(message, style)

    @property
    def _least(self) -> dict[str, int]:
        settings = self.protocol.filter_for(self.dataset)
        return {name: settings[name] for name in ("min_user_events", "min_item_events")}

    @property
    def _date(self) -> int | None:
        return nanoseconds(self.as_of) if self.as_of else None

    @property
    def _date_clause(self) -> str:
        return f" before {self.as_of.isoformat()}" if self.as_of else ""


def _require_order(unordered: int, users: int) -> None:
    """A shuffle of whole histories would leave a sequential model nothing to learn."""
    if unordered and unordered * 100 >= users * UNORDERED_PERCENT:
        raise NotEnoughDataError(
            f"{unordered:,} of {users:,} users have all their events at one time, so their order "
            'is unknown. If a second column orders them, set columns = { time = ["first", '
            '"second"] }; if the rows do, set ties = "source" on the protocol; or else "shuffled"'
        )
