"""The parts of a ready-made split must follow each other, for each user."""

import itertools
from typing import Any

import polars as pl

from pipeline.data.dataset import TIEBREAK
from pipeline.data.reading.table import ROW, FileTable, shown
from pipeline.errors import SeqbenchError


def require_apart(parts: dict[str, pl.LazyFrame], tables: list[FileTable]) -> None:
    """Only for events that have times. `file` numbers their tables."""

    def place(row: dict[str, Any], side: str) -> str:
        table = tables[row[f"file{side}"]]
        return f"{table.name}, {table.place_of(row[f'{ROW}{side}'])}"

    for (one, earlier), (other, later) in itertools.combinations(parts.items(), 2):
        columns = earlier.collect_schema()
        order = [name for name in ("nanoseconds", TIEBREAK) if name in columns]
        event = [name for name in ("user", "item", "kind", *order) if name in columns]
        firsts = later.sort(*order, "file", ROW).unique("user", keep="first")
        is_after = pl.lit(False)
        for name in reversed(order):
            left, right = pl.col(name), pl.col(f"{name}_right")
            is_after = (left > right) | ((left == right) & is_after)
        for problem, pairs in (
            ("is the same event as", earlier.join(later, on=event)),
            ("is later than", earlier.join(firsts, on="user").filter(is_after)),
        ):
            rows = pairs.select("user", "file", ROW, "file_right", f"{ROW}_right").collect()
            for row in rows.sort(pl.exclude("user")).head(1).to_dicts():
                more = rows.n_unique(["file", ROW]) - 1
                raise SeqbenchError(
                    f"the parts overlap: for the user {shown(row['user'])}, {place(row, '')} "
                    f"({one}) {problem} {place(row, '_right')} ({other})"
                    + f"; so with {more:,} more of {one}'s rows"
                    * bool(more)
                )
