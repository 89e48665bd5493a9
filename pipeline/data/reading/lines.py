"""The research formats without times: events are in the order of the file."""

from pathlib import Path

import polars as pl

from pipeline.errors import SeqbenchError

_FIELDS = pl.col("fields").list
_NO_TIME = pl.lit(None, pl.Datetime("ns", "UTC"))


def read_pairs(path: Path, name: str | None = None) -> pl.LazyFrame:
    """Lines of `user item`, or of `user item 1`. Errors call the file `name`."""
    third = _FIELDS.get(2, null_on_oob=True).cast(pl.Float64, strict=False)
    fits = (_FIELDS.len() == 2) | ((_FIELDS.len() == 3) & third.eq_missing(1))
    fits &= _FIELDS.len() == _FIELDS.len().first()
    lines = _lines(path, name, fits, "`user item 1` or `user item` on every line")
    return lines.select(user=_FIELDS.get(0), item=_FIELDS.get(1), time=_NO_TIME)


def read_sequences(path: Path, name: str | None = None) -> pl.LazyFrame:
    """Lines of `user item item ...`. Errors call the file `name`."""
    return numbered_sequences(path, name).select("user", "item", time=_NO_TIME)


def numbered_sequences(path: Path, name: str | None) -> pl.LazyFrame:
    """A row for each item: its line from 1, user and item."""
    lines = _lines(path, name, _FIELDS.len() > 1, "`user item item ...`")
    return lines.select("line", user=_FIELDS.get(0), item=_FIELDS.slice(1)).explode("item")


def _lines(path: Path, name: str | None, fits: pl.Expr, expected: str) -> pl.LazyFrame:
    lines = pl.scan_lines(path, name="text", row_index_name="line", row_index_offset=1, glob=False)
    fields = pl.col("text").str.strip_prefix("\ufeff").str.extract_all(r"[^ \t\r]+")
    lines, name = lines.select("line", fields=fields).filter(_FIELDS.len() > 0), name or path.name
    try:
        faults = lines.filter(~fits).head(1).collect().rows()
    except (pl.exceptions.ComputeError, OSError) as error:
        raise SeqbenchError(f"{name} cannot be read as UTF-8 text: {error}") from None
    for line, found in faults:
        raise SeqbenchError(
            f"{name}, line {line}, column {min(len(found), 2) + 1}: expected {expected}, with "
            f"spaces or tabs between, and found {' '.join(found)[:80]!r}"
        )
    return lines
