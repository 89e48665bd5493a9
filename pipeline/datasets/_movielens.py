"""What the MovieLens datasets share."""

from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.datasets._tables import check_count, read_events
from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    import polars as pl

TERMS = (
    "MovieLens is from GroupLens, University of Minnesota. It is for research only: do not "
    "redistribute it, use it commercially without permission, or imply their endorsement. Cite "
    "Harper and Konstan, 'The MovieLens Datasets: History and Context', ACM TiiS 5(4), 2015."
)


def read_ratings(
    path: Path, scratch: Path, separator: str, expected: int, header: bool = False
) -> pl.LazyFrame:
    events = read_events("read_ratings.sql", path, scratch, separator=separator, header=header)
    check_count(path.name, events, expected)
    return events


def read_rows(path: Path, separator: str, width: int, encoding: str = "latin-1") -> list[list[str]]:
    with path.open(encoding=encoding) as file:
        rows = [line.rstrip("\n").split(separator) for line in file if line.strip()]
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            raise SeqbenchError(f"{path.name}, row {number}: {len(row)} fields, not {width}")
    return rows
