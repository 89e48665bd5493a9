"""Shuffles each user's events of one instant by their content, so that no order of rows shows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.data.database import Database
from pipeline.data.dataset import TIEBREAK
from pipeline.data.split import Array


@dataclass(frozen=True)
class TieShuffler:
    """Holds a draw for each user and item by its index, and for each kind by its name.

    The draws are MD5 and the mixing is our own, so no version of a library changes an order.
    """

    users: Array
    items: Array
    kinds: dict[str, int]

    @classmethod
    def drawn(cls, db: Database, seed: int, has_kinds: bool) -> "TieShuffler":
        users, items = (
            db.query("draw_ids.sql", side=side, seed=seed)["draw"].to_numpy()
            for side in ("users", "items")
        )
        return cls(users, items, dict(db.query("draw_kinds.sql").rows()) if has_kinds else {})

    def shuffled(self, events: pl.DataFrame) -> pl.DataFrame:
        """`events` are in order of user, time and TIEBREAK."""
        instant = [name for name in ("user", "nanoseconds", TIEBREAK) if name in events.columns]
        grouped = events.with_columns(group=_run_starts(instant).cum_sum()).with_row_index("place")
        group = pl.col("group")
        tied = grouped.filter((group == group.shift(1)) | (group == group.shift(-1)))
        places = tied["place"].to_numpy()
        # Equal events are numbered, or they would stay side by side: a pattern to learn.
        tied = tied.sort("group", pl.exclude("group", "place", *instant))
        event = ["group", "item", *(["kind"] if self.kinds else [])]
        row = pl.int_range(pl.len(), dtype=pl.UInt64)
        occurrence = row - pl.when(_run_starts(event)).then(row).forward_fill()

        draws = _mixed(self.users[tied["user"].to_numpy()], tied["nanoseconds"].to_numpy())
        draws = _mixed(draws, self.items[tied["item"].to_numpy()])
        if self.kinds:
            kinds = tied["kind"].replace_strict(self.kinds, return_dtype=pl.UInt64)
            draws = _mixed(draws, kinds.to_numpy())
        draws = _mixed(draws, tied.select(occurrence).to_series().to_numpy())

        keys = tied["group"].to_numpy().astype(np.uint64) << 32 | draws >> 32
        order = np.arange(len(events))
        order[places] = tied["place"].to_numpy()[np.argsort(keys, kind="stable")]
        return events[order]


def _run_starts(columns: list[str]) -> pl.Expr:
    return pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in columns)


def _mixed(state: Array, more: Array) -> Array:
    """SplitMix64's finaliser: each bit of either input moves every bit of the result."""
    state = (state ^ more.view(np.uint64)) + 0x9E3779B97F4A7C15
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
    state = (state ^ state >> 27) * 0x94D049BB133111EB
    return state ^ state >> 31
