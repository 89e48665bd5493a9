"""The prepared table of items, as it stood at a time."""

from pathlib import Path

import polars as pl


def item_rows(path: Path, before: int | None) -> pl.DataFrame:
    """One row an item, without `time`: its latest strictly before these nanoseconds, or of all.

    A table that has no times holds at every time.
    """
    rows = pl.read_parquet(path, glob=False)
    if "time" not in rows.columns:
        return rows
    earlier = rows if before is None else rows.filter(pl.col("time") < before)
    return earlier.sort("item", "time").filter(pl.col("item").is_last_distinct()).drop("time")
