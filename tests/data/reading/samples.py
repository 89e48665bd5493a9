"""Reads files as a dataset would, with no store."""

import tempfile
from pathlib import Path

import polars as pl

from pipeline.datasets.files import Files
from pipeline.settings import Settings

SECOND = 10**9
CLEAN = "user,item,time\nann,007,1700000000\nann,7,1700000060\nbo,é x,1700000120\n"
EVENTS = [
    ("ann", "007", 1700000000 * SECOND),
    ("ann", "7", 1700000060 * SECOND),
    ("bo", "é x", 1700000120 * SECOND),
]


def put(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load(folder, path, **settings):
    """The events as (user, item, nanoseconds), the table of items, and the rows left out."""
    source = Files.parse({"path": path} | settings, "shop")
    with tempfile.TemporaryDirectory() as scratch:
        tables = source.read(source.locate(Settings(), folder, Path(scratch)), Path(scratch))
        rows = tables.events.with_columns(pl.col("time").cast(pl.Int64)).collect().rows()
        return rows, tables.items, tables.left_out


def events(folder, content, name="events.csv", **settings):
    put(folder, name, content)
    return load(folder, name, **settings)[0]
