"""What the cells of a user's table say of an item."""

from contextlib import suppress
from typing import TYPE_CHECKING

import polars as pl

from pipeline.data.reading.table import FileTable, text_of
from pipeline.data.reading.times import TimeReader
from pipeline.datasets._own_ids import is_missing
from pipeline.datasets._own_settings import Items
from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    from pipeline.datasets.files import Files

# A list as JSON, Python, NumPy, Spark or Postgres writes it, and a value in one at any depth.
_LIST = r"""(?s)^\[(\s*(null|None|["'\[]).*|[^\]]*)\]$|^\{[^:]*\}$"""
_VALUE = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,\[\]{}][^,\[\]{}]*"""
_YES, _NO = ("true", "t", "yes", "y", "instock"), ("false", "f", "no", "n", "outofstock")


def descriptions(table: FileTable, source: Files, items: Items) -> dict[str, pl.Expr]:
    """The columns of the items' table, but for the id. `since` must have been read."""
    lists, value = [pl.lit([], pl.List(pl.String))], pl.element().str.strip_chars()
    for column in items.attributes:
        # The colour "orange" is not the flavour "orange".
        prefix = f"{column}=" if len(items.attributes) > 1 else ""
        values = _values(table, f"attribute {column}", items)
        lists.append(values.list.eval(prefix + value.filter(value != "")).fill_null([]))
    columns = {
        "title": text_of("title") if items.title else pl.lit(None, pl.String),
        "attributes": pl.concat_list(lists).list.eval(pl.element().unique().sort()),
    }
    if items.text:
        cells = (_text(table, f"text {column}", source) for column in items.text)
        text = pl.concat_str(cells, separator=" ", ignore_nulls=True).str.normalize("NFC")
        columns["text"] = text.str.replace_all(r"\s+", " ").str.strip_chars().replace("", None)
    if items.available:
        cell = text_of("available").str.normalize("NFKC")
        word = cell.str.to_lowercase().str.replace_all(r"[\s_-]", "")
        # Only the sign counts, so 1,200 is not ambiguous.
        count = cell.str.replace_all(r"[\s,.']", "").cast(pl.Float64, strict=False).fill_nan(None)
        said = pl.when(word.is_in(_YES + _NO)).then(word.is_in(_YES))
        columns["available"] = said.otherwise(count > 0)
        problem = "is not true, false, yes, no or a number in stock"
        table.refuse(columns["available"].is_null(), "available", problem)
    return columns | ({"since": pl.col("since ns")} if items.since else {})


def with_since(table: FileTable, source: Files, items: Items, check: bool) -> FileTable:
    """Adds `since ns`, null for a missing cell, and for a bad one unless it is to `check`."""
    dated = table.having(table.rows.remove(is_missing("since", source)))

    def read(time_format: str | None) -> FileTable:
        times = TimeReader(time_format, source.time_zone)
        return times.checked(dated, "since") if check else times.parsed(dated, "since")

    parsed = None
    if source.time_format and not items.time_format:
        # The events' format need not be the items', so it only settles what is in doubt.
        with suppress(SeqbenchError):
            parsed = read(None)
    parsed = parsed or read(items.time_format or source.time_format)
    cells = parsed.rows.select("since", "since ns").unique("since")
    return table.having(table.rows.join(cells, on="since", how="left", maintain_order="left"))


def _text(table: FileTable, role: str, source: Files) -> pl.Expr:
    if table.type_of(role).is_nested():
        return _flattened(table, role).list.join(" ")
    return pl.when(~is_missing(role, source)).then(text_of(role))


def _flattened(table: FileTable, role: str) -> pl.Expr:
    kind, cell = table.type_of(role), pl.col(role)
    while isinstance(kind := getattr(kind, "inner", kind), pl.List):
        cell = cell.list.eval(pl.element().explode())
    table.refuse(pl.lit(kind.is_nested()), role, "must be text or a list of text")
    return cell.cast(pl.List(pl.String))


def _values(table: FileTable, role: str, items: Items) -> pl.Expr:
    if table.type_of(role).is_nested():
        return _flattened(table, role)
    text = text_of(role)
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
