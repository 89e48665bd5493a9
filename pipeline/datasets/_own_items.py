"""A user's table of items: titles, and the attributes that diversity is measured on."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from pipeline import progress
from pipeline.data.reading.formats import read_table
from pipeline.data.reading.table import ROW, FileTable, Wanted, shown, text_of
from pipeline.datasets._deliveries import deliveries
from pipeline.datasets._own_ids import is_missing, require_id
from pipeline.datasets._own_settings import Items
from pipeline.datasets._tables import item_table
from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    from pipeline.datasets._own_events import EventReader
    from pipeline.datasets.files import Files

# A list as JSON, Python, NumPy, Spark or Postgres writes it, and a value in one at any depth.
_LIST = r"""(?s)^\[(\s*(null|None|["'\[]).*|[^\]]*)\]$|^\{[^:]*\}$"""
_VALUE = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,\[\]{}][^,\[\]{}]*"""


def item_columns(source: "Files", items: Items) -> dict[str, Wanted]:
    like_events = source.columns.item if isinstance(source.columns.item, str) else "item"
    names = (items.item,) if items.item else (like_events, "item", "item_id", "id")
    wanted = {"item": Wanted(names, advice='Name the right one with item = "..." in `items`')}
    wanted |= {"title": Wanted((items.title,))} if items.title else {}
    return wanted | {f"attribute {one}": Wanted((one,), many=True) for one in items.attributes}


def read_items(
    reader: "EventReader", items: Items, files: dict[str, Path], events: pl.LazyFrame
) -> pl.DataFrame:
    source, described = reader.source, item_table([])
    used = events.select("item").unique(maintain_order=True).collect()["item"]
    for one in deliveries("items", files):
        wanted = item_columns(source, items)
        if not (
            table := read_table(
                reader.db, files[one.stored], one.name, items, wanted, reader.scratch
            )
        ):
            continue
        table = table.with_text("item")
        if source.id_spaces == "strip":
            table = table.having(table.rows.with_columns(text_of("item")))
        if reader.before is not None:
            table = table.having(table.rows.filter(pl.col("item").is_in(used.implode())))
        table.refuse_ragged()
        if not source.without_id:
            require_id(table, "item", source)
        elif count := table.rows.select(is_missing("item", source).sum()).collect().item():
            progress.say(f"  {count:,} rows of {one.name} have no id, and are left out", "yellow")
            table = table.having(table.rows.remove(is_missing("item", source)))
        described = pl.concat([described, _describe(table, items)], how="diagonal").unique(
            ["item", "title", "attributes"], keep="first", maintain_order=True
        )
        if len(again := described.filter(~pl.col("item").is_first_distinct())):
            problem = f"{shown(again['item'][0])} was already described, and differently"
            raise table.error(again[ROW][0], "item", problem)
    _report_missing(used, described["item"], items.path)
    return described.select("item", "title", "attributes")


def _describe(table: FileTable, items: Items) -> pl.DataFrame:
    lists, value = [pl.lit([], pl.List(pl.String))], pl.element().str.strip_chars()
    for column in items.attributes:
        # The colour "orange" is not the flavour "orange".
        prefix = f"{column}=" if len(items.attributes) > 1 else ""
        values = _values(table, f"attribute {column}", items)
        lists.append(values.list.eval(prefix + value.filter(value != "")).fill_null([]))
    title = text_of("title") if items.title else pl.lit(None, pl.String)
    attributes = pl.concat_list(lists).list.eval(pl.element().unique().sort())
    return table.rows.select(ROW, "item", title=title, attributes=attributes).collect()


def _values(table: FileTable, role: str, items: Items) -> pl.Expr:
    kind, cell, text = table.type_of(role), pl.col(role), text_of(role)
    if kind.is_nested():
        while isinstance(kind := getattr(kind, "inner", kind), pl.List):
            cell = cell.list.eval(pl.element().explode())
        table.refuse(pl.lit(kind.is_nested()), role, "must be text or a list of text")
        return cell.cast(pl.List(pl.String))
    table.refuse(text.str.contains(r"""^\[?\s*\{["'].*:"""), role, "must be text or a list of text")
    split_on = items.split_on
    if split_on is None:
        split_on = " " if items.format_of(table.name) == "recbole" else "|"
        _require_no_other_separator(table, role)
    value = pl.element().filter(~pl.element().is_in(["null", "None", "nan"]))
    commas = pl.when(text.str.contains(r"^\[[\d\s]*\]$")).then(text.str.replace_all(r"\s", ","))
    listed = commas.otherwise(text).str.extract_all(_VALUE)
    listed = listed.list.eval(value.str.replace(r"""(?s)^["'](.*)["']$""", "$1"))
    plain = text.str.split(split_on) if split_on else pl.concat_list(text)
    return pl.when(text.str.contains(_LIST)).then(listed).otherwise(plain)


def _require_no_other_separator(table: FileTable, role: str) -> None:
    """`Paris, France` is one value; `x, y` is two if x or y also stands alone or elsewhere."""
    cells = table.rows.select(text_of(role)).unique().drop_nulls().collect().to_series()
    cells = cells.filter(~cells.str.contains(_LIST))
    for mark in "" if cells.str.contains("|", literal=True).any() else ",;":
        parts = cells.str.split(mark).list.eval(pl.element().str.strip_chars())
        several = parts.filter(parts.list.len() > 1)
        moves = several.list.slice(1).explode().is_in(parts.list.first().implode()).any()
        if moves or several.list.first().is_in(cells.implode()).any():
            advice = f'set split_on = "{mark}" in `items`, or split_on = "" if it is one value'
            table.refuse(text_of(role).str.contains(mark), role, f"looks like a list; {advice}")


def _report_missing(used: pl.Series, described: pl.Series, path: str) -> None:
    missing = used.filter(~used.is_in(described.implode()))
    if len(missing) and len(missing) == len(used):
        has = f"; it has {', '.join(map(shown, described.head(3)))}" if len(described) else ""
        raise SeqbenchError(
            f"{path} describes none of the events' items, such as {shown(used[0])}{has}"
        )
    if len(missing):
        progress.say(
            f"  {len(missing):,} of {len(used):,} items, such as {shown(missing[0])}, are not in "
            f"{path}, so they have no attributes",
            "yellow",
        )
