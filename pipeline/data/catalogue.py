"""A split's items: what describes them, and which can be ranked without a training event."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.data.database import Database
from pipeline.data.item_rows import item_rows
from pipeline.data.split import Array

_NOTHING = pl.lit([], pl.List(pl.String))


@dataclass(frozen=True)
class Catalogue:
    rows: pl.DataFrame | None  # One for each item that was described when the fitted period ended.
    admitted: pl.DataFrame | None = None  # With vectors: the ids to rank, fitted or not.

    @classmethod
    def before_filter(
        cls, db: Database, path: Path | None, date: int | None, test_from: int | None
    ) -> "Catalogue":
        """An item that the cold filter drops existed all the same, so this looks first."""
        if path is None:
            return cls(None)
        period = db.row("find_periods.sql")
        ends = [date, test_from, period["fitted_end"] if period["has_test_part"] else None]
        rows = item_rows(path, min((end for end in ends if end is not None), default=None))
        if "vector" not in rows.columns:
            return cls(rows)

        since = pl.col("since") if "since" in rows.columns else pl.lit(None, pl.Int64)
        if date is not None:
            existed = (since < date).fill_null(False)
        elif test_from is not None:
            existed = (since < period["end"]).fill_null(True)
        else:
            existed = pl.lit(True)
        if period["has_test_part"]:
            # Any later row may be that of a test event, as these can precede the cut.
            existed &= pl.col("item").is_in(item_rows(path, period["start"])["item"].implode())
        met = db.query("list_met_items.sql", fitted_before=test_from)["id"]
        return cls(rows, rows.filter(existed | pl.col("item").is_in(met.implode())).select("item"))

    def items(self, db: Database) -> pl.DataFrame:
        """Numbers the table `items` for good, and describes its rows."""
        if self.admitted is None:
            return self._described(db.query("list_kept.sql", side="items"))
        db.view_frame("admitted", self.admitted)
        db.create("items", "admit_items.sql")
        return self._described(db.query("list_kept.sql", side="items")).with_columns(
            features=pl.when("ranked").then("features")
        )

    def vectors(self, ids: pl.Series) -> Array | None:
        """Zeros for an item with no row."""
        if self.rows is None or self.admitted is None:
            return None
        rows = self.rows.select("vector", id="item")
        found = ids.to_frame().with_row_index("row").join(rows, "id")
        known = found["vector"].to_numpy()
        vectors = np.zeros((len(ids), known.shape[1]), np.float32)
        vectors[found["row"].to_numpy()] = known
        return vectors

    def _described(self, items: pl.DataFrame) -> pl.DataFrame:
        if self.rows is None:
            return items.with_columns(title=pl.lit(None, pl.String), attributes=_NOTHING)
        # Not what is in stock: that is today's, whatever the split's date.
        rows = self.rows.select(pl.col("^(title|attributes|features)$"), id="item")
        joined = items.join(rows, "id", "left", validate="1:1", maintain_order="left")
        # Many times faster than list.sort on text.
        in_order = pl.element().unique().sort()
        return joined.with_columns(pl.col("attributes").fill_null(_NOTHING).list.eval(in_order))
