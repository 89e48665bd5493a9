"""Shuffles each user's events of one instant by their content, so that no order of rows shows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.data.database import Database
from pipeline.data.kinds import Kinds
from pipeline.data.split import Array
from pipeline.data.stored_events import IS_TARGET, run_starts


@dataclass(frozen=True)
class TieShuffler:
    """Holds a draw for each user, item and kind, by its index.

    The draws are MD5 and the mixing is our own, so no version of a library changes an order.
    """

    users: Array
    items: Array
    kinds: Array

    @classmethod
    def drawn(cls, db: Database, seed: int, kinds: Kinds) -> "TieShuffler":
        return cls(drawn_ids(db, "users", seed), drawn_ids(db, "items", seed), kinds.draws)

    def shuffled(self, events: pl.DataFrame, instant: list[str]) -> pl.DataFrame:
        """Events tie if they share their part and the columns of `instant`, and are neighbours."""
        groups = run_starts(*instant, "part").cum_sum()
        grouped = events.with_columns(group=groups).with_row_index("place")
        group = pl.col("group")
        tied = grouped.filter((group == group.shift(1)) | (group == group.shift(-1)))
        places = tied["place"].to_numpy()
        # Equal events are numbered, or they would stay side by side: a pattern to learn.
        content = pl.exclude("group", "place", "part", "source_row", IS_TARGET, *instant)
        tied = tied.sort("group", content)
        row = pl.int_range(pl.len(), dtype=pl.UInt64)
        occurrence = row - pl.when(run_starts("group", "item", "kind")).then(row).forward_fill()

        draws = mixed(self.users[tied["user"].to_numpy()], tied["nanoseconds"].to_numpy())
        draws = mixed(draws, self.items[tied["item"].to_numpy()])
        if len(self.kinds):
            draws = mixed(draws, self.kinds[tied["kind"].to_numpy()])
        draws = mixed(draws, tied.select(occurrence).to_series().to_numpy())

        keys = tied["group"].to_numpy().astype(np.uint64) << 32 | draws >> 32
        order = np.arange(len(events))
        order[places] = tied["place"].to_numpy()[np.argsort(keys, kind="stable")]
        return events[order]


def drawn_ids(db: Database, side: str, seed: int) -> Array:
    """A number for each of the split's users or items, that follows from its id alone."""
    return db.query("draw_ids.sql", side=side, seed=seed)["draw"].to_numpy()


def mixed(state: Array, more: Array) -> Array:
    """SplitMix64's finaliser: each bit of either input moves every bit of the result."""
    state = (state ^ more.view(np.uint64)) + 0x9E3779B97F4A7C15
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
    state = (state ^ state >> 27) * 0x94D049BB133111EB
    return state ^ state >> 31
