"""Opens a table in any of the formats."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from urllib.parse import unquote

import duckdb
import polars as pl

from pipeline.data.database import Database, literal
from pipeline.data.reading import Dialect, suffix_of
from pipeline.data.reading.delimited import line_of, read_delimited
from pipeline.data.reading.table import ROW, FileTable, Roles, places_in
from pipeline.data.reading.text import CutOffError, plain_copy, unpacked
from pipeline.errors import SeqbenchError

_UNREAD = {".xlsx", ".xls", ".ods", ".tar", ".tgz", ".7z", ".snappy", ".lz4", ".avro", ".orc"}
# Python writes NaN into JSON, and Polars takes it only in quotes.
_TEXT_OR_NAN = r'"((?:[^"\\]|\\.)*)"|(NaN|-?Infinity)'


def read_table(
    db: Database, path: Path, name: str, dialect: Dialect, wanted: Roles, scratch: Path
) -> FileTable | None:
    """None for a file that holds nothing, not even a header. `name` is the user's name for it.

    The caller ends with `refuse_ragged`, once it has dropped the rows that do not matter.
    """
    if suffix_of(name) in _UNREAD:
        advice = "unpack it or save it as CSV, Parquet or JSON Lines"
        raise SeqbenchError(f"{name}: {suffix_of(name)} files are not read; {advice}")
    out = Path(mkdtemp(dir=scratch), "rows.parquet")
    path, content = unpacked(path, name, out.with_name("unpacked"))
    given = folder_columns(name, wanted)
    wanted = {**wanted, **{role: replace(wanted[role], required=False) for role in given}}
    with path.open("rb") as file:
        form = "parquet" if file.read(5) == b"PAR1\x15" else dialect.format_of(content)
    if form == "parquet":
        table: FileTable | None = _read_parquet(path, name, wanted)
    else:
        read = _read_json_lines if form == "jsonl" else read_delimited
        table = read(db, path, name, dialect.model_copy(update={"format": form}), wanted, out)
        out.with_name("unpacked").unlink(missing_ok=True)
    for role, (title, value) in given.items():
        if table and role not in table.titles:
            rows = table.rows.with_columns(pl.lit(value).alias(role))
            table = replace(table, rows=rows, titles=table.titles | {role: title})
    return table


def folder_columns(name: str, wanted: Roles) -> dict[str, tuple[str, str]]:
    """The title and value for each role that a folder such as dt=2024-03-01 gives."""
    pairs = re.findall(r"([^/=]+)=([^/]*)/", name.replace("__HIVE_DEFAULT_PARTITION__", ""))
    titles, values = [title for title, _ in pairs], [unquote(value) for _, value in pairs]
    named = {role: one for role, one in wanted.items() if isinstance(one.names[0], str)}
    places = {role: one.place_in(titles, name) for role, one in named.items()}
    return {role: (titles[at], values[at]) for role, at in places.items() if at is not None}


def _read_parquet(path: Path, name: str, wanted: Roles) -> FileTable:
    try:
        rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        table = _flat(rows, name, wanted, lambda row: f"row {row + 1}")
        table.rows.select(pl.all().hash().max()).collect()  # Damaged pages show only when decoded.
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).splitlines()[0]
        raise CutOffError(f"{name} is cut off or cannot be read as Parquet: {cause}") from None
    return table


def _read_json_lines(
    db: Database, path: Path, name: str, dialect: Dialect, wanted: Roles, out: Path
) -> FileTable | None:
    body = plain_copy(path, name, dialect.encoding, out.with_suffix(".txt"))
    if not any(_lines(body)):
        return None
    try:
        shapes = json.loads(db.row("describe_json_lines.sql", source=literal(body))["shapes"])
    except duckdb.InvalidInputException:
        shapes = None
    if not isinstance(shapes, dict):
        raise _first_fault(body, name)
    types = {key: _type_of(shape) for key, shape in shapes.items()}
    leaves = _leaves(types)
    keys = list({[*leaves.values()][at][0] for at in places_in([*leaves], wanted, name).values()})
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    db.export(out, "read_json_lines.sql", source=literal(body), pointers=pointers)
    cells = {key: pl.col("cells").list.get(place) for place, key in enumerate(keys)}
    for key in (key for key in keys if types[key].is_nested()):
        cells[key] = cells[key].str.replace_all(_TEXT_OR_NAN, '"$1$2"').str.json_decode(types[key])
    rows = pl.scan_parquet(out, glob=False).select(cell.alias(key) for key, cell in cells.items())
    table = _flat(rows, name, wanted, lambda row: line_of(_lines(body), row))
    for role, key in table.titles.items():
        if not wanted[role].many and not _is_plain(shapes.get(key, "")):
            table.refuse(pl.col(role).str.contains(r"^[\[{]"), role, "is not one value")
    return table


def _lines(body: Path) -> Iterator[tuple[int, str]]:
    with body.open(encoding="utf-8") as file:
        yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())


def _is_plain(shape: Any) -> bool:
    """Of DuckDB's shapes, "JSON" stands for values of several types."""
    return isinstance(shape, str) and shape != "JSON"


def _type_of(shape: Any) -> pl.DataType:
    """Lists of values and of records are decoded. Anything else stays text."""
    inner = shape[0] if isinstance(shape, list) else None
    if isinstance(inner, dict) and (fields := [key for key in inner if _is_plain(inner[key])]):
        return pl.List(pl.Struct(dict.fromkeys(fields, pl.String)))
    return pl.List(pl.String) if _is_plain(inner) else pl.String()


def _first_fault(body: Path, name: str) -> SeqbenchError:
    """DuckDB's own message counts no empty lines."""
    rule = "JSON Lines has one whole object on each line"
    for number, line in _lines(body):
        try:
            if not isinstance(json.loads(line.rstrip()), dict):
                return SeqbenchError(f"{name}, line {number}, column 1: not an object; {rule}")
        except json.JSONDecodeError as error:
            if re.match(r"\s*\{\s*u?'", line):
                rule = "this is Python's syntax. Convert it by json.dumps(ast.literal_eval(line))"
            return SeqbenchError(
                f"{name}, line {number}, column {error.colno}: {error.msg}; {rule}"
            )
    return SeqbenchError(f"{name} cannot be read; {rule}")


def _leaves(types: Mapping[str, pl.DataType]) -> dict[str, tuple[str, str | None]]:
    """Each column by its name, and then each field of the columns that are lists of records."""
    leaves: dict[str, tuple[str, str | None]] = {key: (key, None) for key in types}
    for key, kind in types.items():
        for field in getattr(getattr(kind, "inner", None), "fields", ()):
            leaves.setdefault(field.name, (key, field.name))
    return leaves


def _flat(rows: pl.LazyFrame, name: str, wanted: Roles, place: Callable[[int], str]) -> FileTable:
    """A row whose item is a list becomes a row for each, and its other lists run alongside."""
    leaves, cells = _leaves(rows.collect_schema()), {}
    titles = {role: [*leaves][at] for role, at in places_in([*leaves], wanted, name).items()}
    for role, title in titles.items():
        cell, inner = pl.nth([*leaves].index(leaves[title][0])), leaves[title][1]
        cells[role] = cell.list.eval(pl.element().struct.field(inner)) if inner else cell
    table = FileTable(name, rows.select(**cells).with_row_index(ROW), titles, place)
    single = [role for role in titles if not wanted[role].many]
    if "item" in (lists := [role for role in single if table.type_of(role) == pl.List]):
        for role in lists:
            uneven = pl.col(role).list.len().ne_missing(pl.col("item").list.len())
            table.refuse(uneven, role, "is not as long as the list of items")
        table = table.having(table.rows.explode(lists, empty_as_null=False, keep_nulls=True))
    for role in single:
        if table.type_of(role).is_nested():
            table.refuse(pl.lit(True), role, "is not one value")
    return table
