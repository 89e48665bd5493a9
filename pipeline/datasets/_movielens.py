"""What the MovieLens datasets share."""

from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    import polars as pl

TERMS = (
    "MovieLens is from GroupLens, University of Minnesota. It is for research only: do not "
    "redistribute it, use it commercially without permission, or imply their endorsement. Cite "
    "Harper and Konstan, 'The MovieLens Datasets: History and Context', ACM TiiS 5(4), 2015."
)


def read_ratings(path: Path, separator: str, expected: int, header: bool = False) -> "pl.LazyFrame":
    import duckdb
    import polars as pl

    from pipeline.database import database

    try:
        with database() as db:
            events = db.query(
                "read_ratings.sql", path=str(path), separator=separator, header=header
            )
    except duckdb.Error as error:
        cause = " ".join(str(error).partition("Possible")[0].split())
        raise SeqbenchError(f"{path.name} is not a MovieLens ratings file: {cause}") from None
    if len(events.drop_nulls()) != expected:
        raise SeqbenchError(
            f"{path.name} has {len(events.drop_nulls()):,} ratings, and the publisher's has "
            f"{expected:,}. Get the file again; to use a changed copy, declare it with `path`."
        )
    return events.lazy().with_columns(pl.col("time").mul(10**9).cast(pl.Datetime("ns", "UTC")))


def read_rows(path: Path, separator: str, width: int, encoding: str = "latin-1") -> list[list[str]]:
    with path.open(encoding=encoding) as file:
        rows = [line.rstrip("\n").split(separator) for line in file if line.strip()]
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            raise SeqbenchError(f"{path.name}, row {number}: {len(row)} fields, not {width}")
    return rows


def item_table(rows: list[tuple[str, str, list[str]]]) -> "pl.DataFrame":
    import polars as pl

    schema = pl.Schema(
        {"item": pl.String(), "title": pl.String(), "attributes": pl.List(pl.String)}
    )
    return pl.DataFrame(rows, schema, orient="row")
