"""Another tool's lists: read from its file, and checked against a split's test queries."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import polars as pl

from pipeline.data.database import database
from pipeline.data.reading import Dialect
from pipeline.data.reading.formats import read_table
from pipeline.data.reading.table import ROW, FileTable, Wanted, shown, text_of
from pipeline.data.split_files import SplitFiles
from pipeline.errors import SeqbenchError
from pipeline.store import keys

# The optional columns of lists.parquet, which say what a row belongs to.
LABELS = ("dataset", "protocol", "model", "seed")


@dataclass(frozen=True)
class Lists:
    # Its columns: user, item, rank, and those of query and LABELS that the file has.
    table: FileTable = field(repr=False)
    recipe: dict[str, Any]  # All that settles the rows.

    @classmethod
    def read(cls, path: Path, dialect: Dialect, scratch: Path) -> Self:
        if not path.is_file():
            raise SeqbenchError(f"there is no file {path}")
        wanted = {
            "user": Wanted(("user", "user_id")),
            "item": Wanted(("item", "item_id")),
            "rank": Wanted(("rank",)),
        }
        wanted |= {role: Wanted((role,), required=False) for role in ("query", *LABELS)}
        recipe = {"file": keys.file_digest(path), "dialect": dialect.model_dump()}
        with database(scratch) as db:
            table = read_table(db, path, path.name, dialect, wanted, scratch)
        if not table or not table.first(pl.lit(True)):
            raise SeqbenchError(f"{path.name} has no rows")
        table.refuse_ragged()
        for role in table.titles:
            if role in ("rank", "query", "seed"):
                table = table.with_whole_numbers(role)
            else:
                table = table.with_text(role)
                table.refuse(text_of(role).fill_null("") == "", role, "")
        return cls(table.having(table.rows.collect().lazy()), recipe)

    @property
    def is_empty(self) -> bool:
        return self.table.first(pl.lit(True)) is None

    def values(self, label: str) -> list[Any]:
        """Those in one of the LABELS columns; none if the file lacks it."""
        if label not in self.table.titles:
            return []
        return self.table.rows.select(label).unique().sort(label).collect()[label].to_list()

    def only(self, label: str, value: str | int) -> Self:
        if label not in self.table.titles:
            return self
        rows = self.table.rows.filter(pl.col(label) == value)
        return type(self)(self.table.having(rows), self.recipe | {label: value})

    def entries(self, files: SplitFiles) -> pl.DataFrame:
        """`asked` (the test query's index, or null if the user has none), `index` and `rank`."""
        table, queries = self.table, files.query_ids("test").with_row_index("asked")
        if "query" not in table.titles:
            if queries["query"].max():
                raise SeqbenchError(
                    f"{table.name} needs a column 'query': this protocol asks once for each of a "
                    "user's test targets or baskets, numbered from 0"
                )
            table = table.having(table.rows.with_columns(query=pl.lit(0, pl.Int64)))
        items = files.items.select(item="id").with_row_index("index")
        rows = table.rows.join(items.lazy(), "item", "left", maintain_order="left")
        rows = rows.join(queries.lazy(), ["user", "query"], "left", maintain_order="left")
        table = table.having(rows.collect().lazy())

        user = pl.col("user")
        for faulty, role, ids in (
            (~user.is_in(files.users["id"].implode()), "user", files.users["id"]),
            (pl.col("index").is_null(), "item", files.items["id"]),
        ):
            table.refuse(faulty, role, f"is not in this split, whose ids are like {shown(ids[0])}")
        outside = pl.col("index") >= files.split.task.items
        table.refuse(outside, "item", "is outside the catalogue: only the test part has it")
        surplus = pl.col("asked").is_null() & user.is_in(queries["user"].implode())
        table.refuse(surplus, "query", "is past the user's last query; they are numbered from 0")
        if files.protocol.get("candidates"):
            table = table.having(_among_candidates(table.rows, files))
            advice = "rank those that `seqbench split` writes"
            table.refuse(~pl.col("among"), "item", f"is no candidate of its query; {advice}")
        for role in ("item", "rank"):
            again = ~pl.struct("user", "query", role).is_first_distinct()
            table.refuse(again, role, "comes twice in one list")

        first = min(1, table.rows.select(pl.col("rank").min()).collect().item())
        in_turn = pl.col("rank").rank("ordinal").over("user", "query") - 1 + first
        table.refuse(pl.col("rank") != in_turn, "rank", f"follows a gap: ranks run on from {first}")
        return (
            table.rows.sort("asked", "rank", ROW)
            .select("user", pl.col("asked", "index").cast(pl.Int64), pl.col("rank") + 1 - first)
            .collect()
        )


def _among_candidates(rows: pl.LazyFrame, files: SplitFiles) -> pl.LazyFrame:
    """Adds `among`, which is null for a user who has no test query."""
    allowed = files.candidates("test").lazy().with_columns(among=True)
    rows = rows.join(allowed, ["user", "query", "item"], "left", maintain_order="left")
    among = pl.when(pl.col("asked").is_not_null()).then(pl.col("among").fill_null(False))
    return rows.with_columns(among).collect().lazy()
