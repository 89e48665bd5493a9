"""Digests of a split. They are of the values, as Parquet's bytes vary."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pipeline.data.stored_events import BASIC

_LENGTH = 32
# Any other setting stays out while it is None, so that adding one changes no fingerprint.
_ALWAYS = {"max_history"}
# Columns of the items that only some models read.
_READ_BY_SOME = {"attributes": "attributes", "vectors": "features"}


def fingerprints(
    events: Path, users: pl.DataFrame, items: pl.DataFrame, settings: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """That of the whole split; then that of all but the items' features, and theirs."""
    content, rows = hashlib.sha256(), pl.scan_parquet(events, glob=False)
    for name in ("item", "nanoseconds"):
        for batch in rows.select(pl.col(name).fill_null(0)).collect_batches():
            content.update(batch.to_series().to_numpy().data)
    for name in rows.drop(BASIC.names()).collect_schema():
        content.update(name.encode() + _column_digest(rows.select(name)))
    for text in _lines(users):
        content.update(text)
    used = {key: one for key, one in settings.items() if one is not None or key in _ALWAYS}

    def with_items(table: pl.DataFrame) -> str:
        whole = content.copy()
        for text in _lines(table):
            whole.update(text)
        return _digest(json.dumps([whole.hexdigest(), used], sort_keys=True).encode())

    return with_items(items.drop("title")), {
        "without_attributes": with_items(
            items.select(pl.exclude("title", *_READ_BY_SOME.values()))
        ),
        "item_digests": {
            aspect: _digest(*_lines(items.select(name))) if name in items.columns else None
            for aspect, name in _READ_BY_SOME.items()
        },
    }


def _column_digest(column: pl.LazyFrame) -> bytes:
    """Each stream has a hash of its own, so that it does not matter where a batch ends."""
    nulls, cells, lengths = hashlib.sha256(), hashlib.sha256(), hashlib.sha256()
    for batch in column.collect_batches():
        values = batch.to_series()
        nulls.update(values.is_null().to_numpy().data)
        values = values.drop_nulls()
        if values.dtype == pl.String:
            lengths.update(values.str.len_bytes().to_numpy().astype(np.uint32).data)
            cells.update(values.str.join().item().encode())
        else:
            cells.update(values.to_numpy().data)
    return nulls.digest() + cells.digest() + lengths.digest()


def _lines(table: pl.DataFrame) -> Iterator[bytes]:
    return (rows.write_ndjson().encode() for rows in table.iter_slices())


def _digest(*texts: bytes) -> str:
    return hashlib.sha256(b"".join(texts)).hexdigest()[:_LENGTH]
