"""Reads a user's file of users or of items."""

from pathlib import Path

import polars as pl

from pipeline.data.database import database
from pipeline.data.reading import Dialect
from pipeline.data.reading.formats import read_table
from pipeline.data.reading.table import Wanted, shown, text_of
from pipeline.errors import SeqbenchError

_NAMED = 10


def read_ids(path: Path, role: str, dialect: Dialect, strips: bool, scratch: Path) -> pl.Series:
    """The distinct ids of the column `role`, in the file's order. `strips` takes spaces off."""
    if not path.is_file():
        raise SeqbenchError(f"there is no file {path}")
    wanted = Wanted((role, f"{role}_id"), advice=f"Its first line must name a column '{role}'")
    with database(scratch) as db:
        table = read_table(db, path, path.name, dialect, {role: wanted}, scratch)
    if not table or not table.first(pl.lit(True)):
        raise SeqbenchError(f"{path.name} has no rows")
    table.refuse_ragged()
    table = table.with_text(role)
    table.refuse(text_of(role).fill_null("") == "", role, "")
    ids = table.rows.select(text_of(role) if strips else role).collect().to_series()
    return ids.unique(maintain_order=True)


def named(ids: list[str]) -> str:
    more = f" and {len(ids) - _NAMED:,} more" if len(ids) > _NAMED else ""
    return ", ".join(map(shown, ids[:_NAMED])) + more
