"""Opens a table in any of the formats."""

import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import mkdtemp

import duckdb
import polars as pl

from pipeline.data.database import Database, literal
from pipeline.data.reading import Dialect, suffix_of
from pipeline.data.reading.delimited import read_delimited
from pipeline.data.reading.table import ROW, FileTable, Wanted, places_in
from pipeline.data.reading.text import plain_copy
from pipeline.errors import SeqbenchError

_UNREAD = {".xlsx", ".xls", ".ods", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"}


def read_table(
    db: Database,
    path: Path,
    name: str,
    dialect: Dialect,
    wanted: Mapping[str, Wanted],
    scratch: Path,
) -> FileTable | None:
    """None for a file that holds nothing, not even a header. `name` is the user's name for it."""
    if suffix_of(name) in _UNREAD:
        raise SeqbenchError(
            f"{name}: {suffix_of(name)} files are not read; unpack it or save it as CSV, "
            "Parquet or JSON Lines"
        )
    if dialect.format_of(name) == "parquet":
        return _read_parquet(path, name, wanted)
    read = _read_json_lines if dialect.format_of(name) == "jsonl" else read_delimited
    return read(db, path, name, dialect, wanted, Path(mkdtemp(dir=scratch), "rows.parquet"))


def _read_parquet(path: Path, name: str, wanted: Mapping[str, Wanted]) -> FileTable:
    try:
        rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        header = rows.collect_schema().names()
        places = places_in(header, wanted, name)
        rows = rows.select(**{role: pl.nth(place) for role, place in places.items()})
        rows.select(pl.all().hash().max()).collect()  # Damaged pages show only when decoded.
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise SeqbenchError(
            f"{name} cannot be read as Parquet: {str(error).splitlines()[0]}"
        ) from None
    titles = {role: header[place] for role, place in places.items()}
    table = FileTable(name, rows.with_row_index(ROW), titles, lambda row: f"row {row + 1}")
    for role in titles:
        if table.type_of(role).is_nested() and not wanted[role].many:
            table.refuse(pl.lit(True), role, "is not one value")
    return table


def _read_json_lines(
    db: Database, path: Path, name: str, dialect: Dialect, wanted: Mapping[str, Wanted], out: Path
) -> FileTable | None:
    body = plain_copy(path, name, dialect.encoding, out.parent)

    def lines() -> Iterator[tuple[int, str]]:
        with body.open(encoding="utf-8") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())

    if not any(lines()):
        return None
    try:
        header = db.query("list_json_keys.sql", source=literal(body))["key"].to_list()
        if not header:
            _raise_first_fault(lines(), name)
        titles = {role: header[place] for role, place in places_in(header, wanted, name).items()}
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in titles.values()]
        db.export(out, "read_json_lines.sql", source=literal(body), pointers=pointers)
    except duckdb.InvalidInputException as error:
        _raise_first_fault(lines(), name)
        raise SeqbenchError(f"{name} cannot be read: {str(error).splitlines()[0]}") from None

    def place_of(row: int) -> str:
        return f"line {next(itertools.islice(lines(), row, None))[0]}"

    table = FileTable(name, pl.scan_parquet(out, glob=False).with_row_index(ROW), titles, place_of)
    for place, role in enumerate(titles):
        cell, kind = (pl.col(column).list.get(place) for column in ("cells", "kinds"))
        table = table.having(table.rows.with_columns(cell.alias(role)))
        refused = ["OBJECT"] if wanted[role].many else ["OBJECT", "ARRAY"]
        table.refuse(kind.is_in(refused), role, "is not one value")
        if wanted[role].many and table.first(kind == "ARRAY"):
            arrays = pl.when(kind == "ARRAY").then(cell).str.json_decode(pl.List(pl.String))
            values = arrays.fill_null(pl.concat_list(cell)).alias(role)
            table = table.having(table.rows.with_columns(values))
    return table.having(table.rows.drop("cells", "kinds"))


def _raise_first_fault(lines: Iterator[tuple[int, str]], name: str) -> None:
    rule = "JSON Lines has one whole object on each line"
    for number, line in lines:
        try:
            if not isinstance(json.loads(line.rstrip()), dict):
                raise SeqbenchError(f"{name}, line {number}: not an object; {rule}")
        except json.JSONDecodeError as error:
            raise SeqbenchError(
                f"{name}, line {number}, column {error.colno}: {error.msg}; {rule}"
            ) from None
