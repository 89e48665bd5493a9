"""What the readers of datasets share."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline import progress
from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    import polars as pl


def read_events(statement: str, path: Path, scratch: Path, **parameters: Any) -> pl.LazyFrame:
    """Reads a text file through one of sql/read_*.sql, which give user, item and time."""
    import duckdb
    import polars as pl

    from pipeline.data.database import database, literal

    try:
        with database(scratch) as db:
            events = db.query(statement, path=literal(path), **parameters)
    except (duckdb.DataError, duckdb.InvalidInputException, duckdb.IOException) as error:
        cause = " ".join(str(error).partition("\n\n")[0].partition("Possible")[0].split())
        raise SeqbenchError(f"{path.name} is not in its publisher's layout: {cause}") from None
    for column in ("user", "item", "time"):
        if len(empty := events[column].is_null().arg_true()):
            raise SeqbenchError(f"{path.name}: event {empty[0] + 1:,} has no {column}")
    return events.lazy().with_columns(pl.col("time").cast(pl.Datetime("ns", "UTC")))


def require_header(path: Path, header: str) -> None:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        if file.readline(1000).strip().replace('"', "").lower() != header.lower():
            raise SeqbenchError(f"{path.name}, line 1: expected the header {header}")


def check_count(name: str, events: pl.LazyFrame, expected: int, allow_part: bool = False) -> None:
    import polars as pl

    count = events.select(pl.len()).collect().item()
    if count == expected:
        return
    message = f"{name} has {count:,} events, and the publisher's has {expected:,}."
    if not (allow_part and count):
        raise SeqbenchError(
            f"{message} Get the file again; to use a changed copy, declare it with `path`."
        )
    progress.say(f"  {message} Results hold for this copy only.", "yellow")


def item_table(rows: Sequence[tuple[str, str | None, list[str]]]) -> pl.DataFrame:
    import polars as pl

    # Through JSON, as Polars takes Python's lists slowly, one by one.
    flat = [(item, title, json.dumps(attributes)) for item, title, attributes in rows]
    table = pl.DataFrame(
        flat, dict.fromkeys(("item", "title", "attributes"), pl.String), orient="row"
    )
    return table.with_columns(pl.col("attributes").str.json_decode(pl.List(pl.String)))


def first_categories(events: pl.LazyFrame) -> pl.DataFrame:
    """Each item's category at its earliest event, so that later events change no earlier split."""
    import polars as pl

    earliest = events.filter(pl.col("time") == pl.col("time").min().over("item"))
    items = earliest.group_by("item").agg(pl.col("category").min()).sort("item")
    attributes = pl.concat_list("category").list.drop_nulls()
    return items.select("item", title=pl.lit(None, pl.String), attributes=attributes).collect()
