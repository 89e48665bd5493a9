"""A user's table of items: titles, and the attributes that diversity is measured on."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from pipeline import progress
from pipeline.data.database import Database
from pipeline.data.reading.endings import require_whole
from pipeline.data.reading.formats import read_table
from pipeline.data.reading.table import ROW, FileTable, Wanted, shown, usual
from pipeline.datasets._deliveries import deliveries
from pipeline.datasets._tables import item_table
from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    from pipeline.datasets.files import Files, Items

_LIST = pl.List(pl.String)


def read_items(
    db: Database, source: "Files", files: dict[str, Path], events: pl.LazyFrame, scratch: Path
) -> pl.DataFrame | None:
    if not (items := source.items):
        return None
    like_events = source.columns.item if isinstance(source.columns.item, str) else "item"
    advice = 'Name the right one with item = "..." in `items`'
    wanted = {"item": usual("item", items.item, like_events, "id", advice=advice)}
    if items.title:
        wanted["title"] = Wanted((items.title,))
    wanted |= {f"attribute {column}": Wanted((column,), many=True) for column in items.attributes}

    described = item_table([])
    for delivery in deliveries("items", files):
        path = files[delivery.stored]
        require_whole(path, delivery.name, items, delivery.delivered)
        if table := read_table(db, path, delivery.name, items, wanted, scratch):
            rows = _describe(table.with_ids("item"), items, source.id_spaces == "strip")
            described = pl.concat([described, rows], how="diagonal").unique(
                ["item", "title", "attributes"], keep="first", maintain_order=True
            )
            if len(again := described.filter(~pl.col("item").is_first_distinct())):
                problem = f"{shown(again['item'][0])} was already described, and differently"
                raise table.error(again[ROW][0], "item", problem)
    _report_missing(events, described, items.path)
    return described.select("item", "title", "attributes")


def _describe(table: FileTable, items: "Items", strip_ids: bool) -> pl.DataFrame:
    def attributes(column: str | int) -> pl.Expr:
        values = _values(table, f"attribute {column}", items).list.eval(
            pl.element().str.strip_chars().filter(pl.element().str.strip_chars() != "")
        )
        # The colour "orange" is not the flavour "orange".
        prefix = f"{column}=" if len(items.attributes) > 1 else ""
        return values.list.eval(pl.lit(prefix) + pl.element()).fill_null([])

    lists = [pl.lit([], _LIST), *map(attributes, items.attributes)]
    title = pl.col("title") if items.title else pl.lit(None)
    try:
        return table.rows.select(
            ROW,
            item=pl.col("item").str.strip_chars() if strip_ids else "item",
            title=title.cast(pl.String).str.strip_chars(),
            attributes=pl.concat_list(lists).list.eval(pl.element().unique().sort()),
        ).collect()
    except pl.exceptions.PolarsError:
        raise SeqbenchError(f"{table.name}: an attribute must be text or a list of text") from None


def _values(table: FileTable, role: str, items: "Items") -> pl.Expr:
    if table.type_of(role).is_nested():
        return pl.col(role).cast(_LIST)
    text, split_on = pl.col(role).cast(pl.String), items.split_on
    if split_on is None:
        split_on = " " if items.format_of(table.name) == "recbole" else "|"
    return text.str.split(split_on) if split_on else pl.concat_list(text)


def _report_missing(events: pl.LazyFrame, described: pl.DataFrame, path: str) -> None:
    used = events.select("item").unique(maintain_order=True).collect()["item"]
    missing = used.filter(~used.is_in(described["item"].implode()))
    if len(missing) and len(missing) == len(used):
        has = ", ".join(map(shown, described["item"].head(3))) or "no rows"
        raise SeqbenchError(
            f"{path} describes none of the events' items, such as {shown(used[0])}; it has {has}"
        )
    if len(missing):
        progress.say(
            f"  {len(missing):,} of {len(used):,} items, such as {shown(missing[0])}, are not in "
            f"{path}, so they have no attributes",
            "yellow",
        )
