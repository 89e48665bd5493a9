"""Seeded logs of any size, written in pieces: a few users and items have most of the events."""

import numpy as np
import pyarrow as pa
from pyarrow import parquet

EVENTS_A_USER = 50
_ROWS_AT_ONCE = 1_000_000
_FIRST_SECOND, _SPAN_SECONDS = 1_700_000_000, 365 * 86_400
_SCHEMA = pa.schema({"user": pa.string(), "item": pa.string(), "time": pa.timestamp("ms", "UTC")})
# As a benchmark file names the further columns of a detailed log.
DETAILS = {"kind": "kind", "session": "session", "values": ["price"]}
_DETAILED = pa.schema([*_SCHEMA, ("kind", pa.string()), ("session", pa.string()), ("price", "f8")])
_KINDS = {"view": 0.9, "cart": 0.07, "purchase": 0.03}


def _skewed_ids(rng, rows, count, power):
    """The first x of the ids get x ** (1 / power) of the rows."""
    return (rng.random(rows) ** power * count).astype(np.int64)


def _details(rng, users, milliseconds):
    """A session is a user's day. Its id has 19 or 20 digits, and hardly compresses."""
    kinds = pa.array(list(_KINDS)).take(rng.choice(len(_KINDS), len(users), p=[*_KINDS.values()]))
    visits = (users << 20 | milliseconds // 86_400_000).astype(np.uint64)
    return [kinds, visits * 0x9E3779B97F4A7C15, rng.lognormal(3, 1, len(users)).round(2)]


def generated_log(folder, events, items, seed=0, detailed=False, users=None):
    """A Parquet file in order of time, as a shop would log it. Made once and then kept.

    With `users`, it has exactly so many.
    """
    extras = "-detailed" * detailed + (f"-{users}-users" if users else "")
    path = folder / f"{events}-events-{items}-items-seed-{seed}{extras}.parquet"
    schema = _DETAILED if detailed else _SCHEMA
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    rng, partial = np.random.default_rng(seed), path.with_suffix(".partial")
    with parquet.ParquetWriter(partial, schema) as writer:
        for first in range(0, events, _ROWS_AT_ONCE):
            rows = np.arange(first, min(first + _ROWS_AT_ONCE, events))
            owners = _skewed_ids(rng, len(rows), users or max(events // EVENTS_A_USER, 1), power=2)
            columns = [
                np.where(rows < (users or 0), rows, owners),
                # Each item comes once at the start, so logs of any size share a catalogue.
                np.where(rows < items, rows, _skewed_ids(rng, len(rows), items, power=3)),
                (_FIRST_SECOND + rows * _SPAN_SECONDS // events) * 1000,
            ]
            if detailed:
                columns += _details(rng, columns[0], columns[2])
            writer.write_table(pa.table(columns, names=schema.names).cast(schema))
    return partial.replace(path)
