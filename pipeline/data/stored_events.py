"""The columns of a split's events.parquet, and the arrays that models get of them.

The rows are grouped by user, oldest first. user and item are rows of the split's other two files,
and nanoseconds is the time. Then come kind, session and `value:<name>`, if the source has them;
IS_TARGET, if the protocol names target kinds; and BASKET, if it keeps ties together.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.data.split import NO_GAP, Array, Log

BASIC = pl.Schema({"user": pl.Int32(), "item": pl.Int32(), "nanoseconds": pl.Int64()})
IS_TARGET = "is_target"
BASKET = "basket"  # Numbers each user's instants from 0.
_VALUE = "value:"


def run_starts(*columns: str) -> pl.Expr:
    """Whether a row differs from the one before it. The first column has no nulls."""
    return pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in columns)


def value_names(events: pl.LazyFrame) -> tuple[str, ...]:
    names = events.collect_schema()
    return tuple(name.removeprefix(_VALUE) for name in names if name.startswith(_VALUE))


def array_of(events: pl.LazyFrame, column: pl.Expr) -> Array:
    return events.select(column).collect().to_series().to_numpy()


def optional(events: pl.LazyFrame, name: str, column: pl.Expr | None = None) -> Array | None:
    """The named column, or what is made of it. None if the events lack it."""
    if name not in events.collect_schema():
        return None
    return array_of(events, pl.col(name) if column is None else column)


def kind_numbers(events: pl.LazyFrame, kinds: Sequence[str]) -> Array | None:
    """Each event's place in `kinds`, or their count if it has none."""
    known = pl.col("kind").cast(pl.Enum(kinds), strict=False).to_physical()
    return optional(events, "kind", known.cast(pl.Int16).fill_null(len(kinds)))


def read_log(events: pl.LazyFrame, items: Array, offsets: Array, kinds: Sequence[str]) -> Log:
    """`items` and `offsets` are those of `events`."""
    time = pl.col("nanoseconds")
    seconds = (time.diff() / 1e9).cast(pl.Float32).fill_null(NO_GAP)
    gaps = events.select(seconds).collect().to_series().to_numpy(writable=True)
    gaps[offsets[offsets < len(gaps)]] = NO_GAP
    is_timed = events.select(time).head(1).collect().item() is not None
    numbers = pl.col([_VALUE + name for name in value_names(events)]).cast(pl.Float32)
    values = events.select(numbers).collect()
    return Log(
        items,
        gaps,
        offsets,
        times=array_of(events, time) if is_timed else None,
        kinds=kind_numbers(events, kinds),
        session_starts=optional(events, "session", run_starts("user", "session")),
        values=np.ascontiguousarray(values.to_numpy()) if values.width else None,
        is_target=optional(events, IS_TARGET),
    )
