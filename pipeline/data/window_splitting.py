"""The splits of a rolling protocol: a date's windows, and the period that one fit sees."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.config import moment_of, nanoseconds
from pipeline.data.splitting import Splitter
from pipeline.data.windows import WindowProtocol

_END_OF_TIME = 2**63 - 1


@dataclass(frozen=True)
class WindowSplitter(Splitter):
    """Keeps cold events, which a history holds and a counting model uses."""

    protocol: WindowProtocol

    @cached_property
    def _date(self) -> int:
        if self.as_of:
            return nanoseconds(self.as_of)
        return self._after_newest(_END_OF_TIME)

    def _after_newest(self, before: int) -> int:
        newest = self.db.row("newest_event.sql", as_of=before)["nanoseconds"]
        return before if newest is None else int(newest) + 1

    def _instants(self) -> dict[str, int]:
        ends = self.protocol.fit_ends(self._date)
        return {"validation_from": ends["validation"], "test_from": ends["test"], "end": self._date}

    def _drop_unfitted(self, fitted_before: int | None) -> None:
        pass

    def _nothing_to_fit(self, before: dict[str, int]) -> str:
        return (
            f"all {before['events']:,} events{self._date_clause} lie in the test window of "
            f"{self.protocol.test_days:g} days, which leaves none to fit on"
        )

    def _facts(self) -> dict[str, Any]:
        return {"asks_new_users": True}


@dataclass(frozen=True)
class PeriodSplitter(WindowSplitter):
    """Has no test part. Its last window with events validates, and all of it is refitted on."""

    end: int

    @cached_property
    def _date(self) -> int:
        return self.end

    @property
    def _date_clause(self) -> str:
        return f" before {moment_of(self.end).isoformat()}"

    def _since(self, prepared: dict[str, Path]) -> int | None:
        # Older events tell what is a repeat, and which items with vectors existed.
        items = prepared.get("items.parquet")
        has_vectors = items and "vector" in pl.scan_parquet(items, glob=False).collect_schema()
        needs_older = has_vectors or self.dataset.repeats == "first"
        return None if needs_older else self.protocol.fitted_from(self.end)

    def _instants(self) -> dict[str, int]:
        # Only an empty window moves, so that the fits of a dead feed are all one.
        last, window = self._after_newest(self.end) - 1, self.protocol.window
        windows = (self.end - 1 - last) // window + 1
        return {"validation_from": self.end - windows * window, "test_from": self.end}

    def _drop_unfitted(self, fitted_before: int | None) -> None:
        if (begin := self.protocol.fitted_from(self.end)) is not None:
            self.db.delete("drop_earlier.sql", begin=begin)

    def _marked(
        self, users: pl.DataFrame, items: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        self._drop_cold(self.end)
        warm_users, warm_items = (
            self.db.query("list_warm.sql", side=s) for s in ("users", "items")
        )
        return users.hstack(warm_users), items.hstack(warm_items)

    def _repeats(self, counts: Counter[str]) -> tuple[int, int]:
        return counts["repeats"], counts["targets"]

    def _settings(self) -> dict[str, Any]:
        # Neither changes what a fit on these events gives.
        return super()._settings() | {"afresh_every": None, "train_days": None}

    def _nothing_to_fit(self, before: dict[str, int]) -> str:
        return f"no event lies in the train_days{self._date_clause}"

    def _facts(self) -> dict[str, Any]:
        return {"has_test_part": False}

    def _say(self, message: str, style: str | None = None) -> None:
        """The date's own split has said it."""
