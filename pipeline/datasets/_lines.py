"""The research formats without times: events are in the order of the file."""

from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    import polars as pl


def read_pairs(path: Path, name: str | None = None) -> "pl.LazyFrame":
    """Lines of `user item`, or of `user item 1`. Errors call the file `name`."""
    import polars as pl

    name, lines, fields = name or path.name, _split_lines(path), pl.col("fields")
    width = 2 if len(_first(lines, name)[1]) == 2 else 3
    third = fields.list.get(2, null_on_oob=True).cast(pl.Float64, strict=False)
    wrong = (fields.list.len() != width) | (third.ne_missing(1) & (width == 3))
    line, found = _first(lines.filter(wrong), name)
    if found:
        expected = "user item" if width == 2 else "user item 1"
        raise _malformed(name, line, min(len(found), 2) + 1, found, expected)
    return _untimed(lines.select(user=fields.list.get(0), item=fields.list.get(1)))


def read_sequences(path: Path, name: str | None = None) -> "pl.LazyFrame":
    """Lines of `user item item ...`. Errors call the file `name`."""
    import polars as pl

    name, lines, fields = name or path.name, _split_lines(path), pl.col("fields")
    line, found = _first(lines.filter(fields.list.len() < 2), name)
    if found:
        raise _malformed(name, line, 2, found, "user item item ...")
    return _untimed(
        lines.select(user=fields.list.get(0), item=fields.list.slice(1)).explode("item")
    )


def _split_lines(path: Path) -> "pl.LazyFrame":
    import polars as pl

    lines = pl.scan_lines(path, name="text", row_index_name="line", row_index_offset=1, glob=False)
    fields = pl.col("text").str.strip_prefix("\ufeff").str.extract_all(r"[^ \t\r]+")
    return lines.select("line", fields=fields).filter(pl.col("fields").list.len() > 0)


def _first(lines: "pl.LazyFrame", name: str) -> tuple[int, list[str]]:
    """The first line's number and fields; no fields if there is no line."""
    import polars as pl

    try:
        rows = lines.head(1).collect().rows()
    except (pl.exceptions.ComputeError, OSError) as error:
        raise SeqbenchError(f"{name} cannot be read as UTF-8 text: {error}") from None
    return rows[0] if rows else (0, [])


def _malformed(name: str, line: int, column: int, found: list[str], expected: str) -> SeqbenchError:
    return SeqbenchError(
        f"{name}, line {line}, column {column}: expected `{expected}` with spaces or tabs "
        f"between, and found {' '.join(found)[:80]!r}"
    )


def _untimed(events: "pl.LazyFrame") -> "pl.LazyFrame":
    import polars as pl

    return events.with_columns(time=pl.lit(None, pl.Datetime("ns", "UTC")))
