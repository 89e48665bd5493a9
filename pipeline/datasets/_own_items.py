"""A user's tables of items and of their vectors, checked and joined into one."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import polars as pl

from pipeline import progress
from pipeline.data.reading.formats import read_table
from pipeline.data.reading.table import ROW, FileTable, shown, text_of
from pipeline.datasets._deliveries import deliveries
from pipeline.datasets._own_columns import item_columns, layout_of
from pipeline.datasets._own_descriptions import descriptions, with_since
from pipeline.datasets._own_ids import is_missing, require_id
from pipeline.datasets._own_settings import Items
from pipeline.datasets._own_vectors import parse_vectors
from pipeline.datasets._tables import item_table
from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    from pipeline.datasets._own_events import EventReader

_ALWAYS = -(2**63)  # The time of a row that stands before all events.
_TOTAL = r"(?i)^\s*((grand|sub)[ -]?)?(totals?|sum):?\s*$"
_FIRST_REAL_TIME = 10**17  # In 1973.


def read_items(reader: EventReader, items: Items, events: pl.LazyFrame) -> pl.DataFrame:
    used = events.select("item").unique(maintain_order=True).collect()["item"]
    described = item_table([])
    if reader.has_own_items:
        tables = _tables(reader, "items", used)
        described = _once_each((one, _described(reader, items, one, events)) for one in tables)
        _report_missing(used, described["item"], items.path, "description")
    elif items.path:
        described = _from_events(reader, items, events)
    if not items.vectors:
        return described
    parsed: list[tuple[FileTable, pl.DataFrame]] = []
    for table in _tables(reader, "vectors", pl.concat([used, described["item"]])):
        size = len(parsed[0][1]["vector"][0]) if parsed else None
        if len(rows := parse_vectors(table, size)):
            parsed.append((table, rows))
    vectors = _once_each(parsed)
    _report_missing(used, vectors["item"], items.vectors.path, "vector")
    # A ready-made vector has no time, so it holds before the item's first row too.
    bare = vectors.select("item", attributes=pl.lit([], pl.List(pl.String)))
    if "time" in described.columns:
        bare = bare.with_columns(time=pl.lit(_ALWAYS, pl.Int64))
    else:
        bare = bare.join(described, on="item", how="anti", maintain_order="left")
    described = pl.concat([described, bare], how="diagonal")
    return described.join(vectors, on="item", how="left", maintain_order="left")


def _tables(reader: EventReader, role: str, used: pl.Series) -> Iterator[FileTable]:
    """With sound ids and whole rows. For a date, without the items that come later."""
    source, layout = reader.source, layout_of(reader.source, role)
    for one in deliveries(role, reader.files):
        table = read_table(reader.db, reader.files[one.stored], one.name, *layout, reader.scratch)
        if not table:
            continue
        table = table.with_text("item")
        if source.id_spaces == "strip":
            table = table.having(table.rows.with_columns(text_of("item")))
        if reader.before is not None:
            matters, rows = pl.col("item").is_in(used.implode()), table.rows
            if source.items and "since" in table.titles:
                rows = with_since(table, source, source.items, check=False).rows
                matters |= (pl.col("since ns") < reader.before).fill_null(
                    ~is_missing("since", source)
                )
            table = table.having(rows.filter(matters).drop("since ns", strict=False))
        table.refuse_ragged()
        total = pl.col("item").str.contains(_TOTAL) & ~pl.col("item").is_in(used.implode())
        table.refuse(total, "item", "looks like a row of totals, and no event has that item")
        if not source.without_id:
            require_id(table, "item", source)
        elif count := table.rows.select(is_missing("item", source).sum()).collect().item():
            progress.say(f"  {count:,} rows of {one.name} have no id, and are left out", "yellow")
            table = table.having(table.rows.remove(is_missing("item", source)))
        yield table


def _described(
    reader: EventReader, items: Items, table: FileTable, events: pl.LazyFrame, *keys: str
) -> pl.DataFrame:
    if items.since:
        table = with_since(table, reader.source, items, check=True)
        # Read as Unix time, the year 2031 would let in tomorrow's products.
        small = pl.col("since ns").is_between(1, _FIRST_REAL_TIME)
        small &= text_of("since").str.contains(r"^[\d.]+$")
        is_real = events.select(pl.col("time").max().cast(pl.Int64) > _FIRST_REAL_TIME)
        if not items.time_format and table.first(small) and is_real.collect().item():
            table.refuse(small, "since", "is no whole date; set `time_format` in `items`")
    columns = descriptions(table, reader.source, items)
    return table.rows.select(ROW, "item", *keys, **columns).collect()


def _once_each(tables: Iterable[tuple[FileTable, pl.DataFrame]]) -> pl.DataFrame:
    whole = None
    for table, rows in tables:
        whole = rows if whole is None else pl.concat([whole, rows])
        whole = whole.unique(pl.exclude(ROW), keep="first", maintain_order=True)
        if len(again := whole.filter(~pl.col("item").is_first_distinct())):
            problem = f"{shown(again['item'][0])} was already described, and differently"
            raise table.error(again[ROW][0], "item", problem)
    return item_table([]) if whole is None else whole.drop(ROW)


def _from_events(reader: EventReader, items: Items, events: pl.LazyFrame) -> pl.DataFrame:
    """The rows at which an item changes. Each distinct row of cells is described only once."""
    cells, described, seen = pl.struct("item", *item_columns(items)).hash(), [], []
    for table in reader.kept:
        if items.item not in (None, reader.source.columns.item, table.titles["item"]):
            raise SeqbenchError("`items` names the files of events, so leave out its `item`")
        for role in table.titles:
            if table.type_of(role).is_nested():
                problem = "belongs to a row of several items; give the items a table of their own"
                table.refuse(pl.col(ROW).is_duplicated(), role, problem)
        rows = table.rows.with_columns(cells=cells)
        distinct = table.having(
            rows.unique("cells", keep="first", maintain_order=True).collect().lazy()
        )
        described.append((table, _described(reader, items, distinct, events, "cells")))
        seen.append(rows)
    if "time" not in reader.kept[0].titles:
        whole = _once_each((table, rows.drop("cells")) for table, rows in described)
        # To describe an item by its test event alone would give away that it is tested.
        known = events.remove(pl.col("part") == "test") if reader.source.parts else events
        return whole.join(known.select("item").collect(), "item", "semi", maintain_order="left")
    versions = pl.concat(rows.drop(ROW) for _, rows in described)
    # Of an item's rows at one time, the last in this order counts, whatever the order of the file.
    # So that neither decides between features, the title and the stock come last.
    order = ["item", "attributes", "text", "since", "title", "available"]
    versions = versions.unique("cells").sort(name for name in order if name in versions.columns)
    versions = versions.with_columns(version=pl.struct(pl.exclude("cells")).rle_id())
    numbers = versions.lazy().select("cells", "version", code=pl.col("item").rle_id())
    timeline = pl.concat(rows.select("cells", time="time ns") for rows in seen).join(
        numbers, on="cells"
    )
    latest = timeline.group_by("code", "time").agg(pl.col("version").max()).sort("code", "time")
    changes = latest.filter(pl.col("version").ne_missing(pl.col("version").shift())).collect()
    dated = versions.unique("version").join(changes, on="version").sort("item", "time")
    return dated.drop("cells", "version", "code")


def _report_missing(used: pl.Series, described: pl.Series, path: str | None, what: str) -> None:
    missing = used.filter(~used.is_in(described.implode()))
    if len(missing) and len(missing) == len(used):
        has = f"; it has {', '.join(map(shown, described.head(3)))}" if len(described) else ""
        raise SeqbenchError(
            f"{path} describes none of the events' items, such as {shown(used[0])}{has}"
        )
    if len(missing):
        progress.say(
            f"  {len(missing):,} of {len(used):,} items, such as {shown(missing[0])}, are not in "
            f"{path}, so they have no {what}",
            "yellow",
        )
