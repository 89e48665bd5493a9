"""CSV, TSV and RecBole's atomic files. The header settles the separator; DuckDB reads the rest."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from pipeline.data.database import Database, literal
from pipeline.data.reading import Dialect
from pipeline.data.reading.table import ROW, FileTable, Roles, places_in, shown
from pipeline.data.reading.text import MAX_LINE, CutOffError, chunks
from pipeline.errors import SeqbenchError

SEPARATORS = (",", "\t", ";", "|", "::")
MAX_TITLE_LINES = 50
MAX_COLUMNS = 10_000
_PLAIN_QUOTES = 'If quotes are plain text in this file, set quote = ""'
_Records = Iterator[tuple[int, list[str]]]  # The line that each row starts on, and its cells.


def read_delimited(
    db: Database, path: Path, name: str, dialect: Dialect, wanted: Roles, out: Path
) -> FileTable | None:
    top = next(text := chunks(path, name, dialect.encoding), "").split("\n")
    if not any(line.strip(' \t,;"') for line in top) and next(text, None) is None:
        return None
    quote = "" if dialect.format == "recbole" else '"' if dialect.quote is None else dialect.quote
    headed = all(isinstance(column.names[0], str) for column in wanted.values())
    at, separator, header = _find_header(top, name, dialect, quote, wanted, headed)
    places = places_in(header, wanted, name if headed else f"{name}, line {at + 1}")

    # Titles, the header and empty rows become empty lines, so that each row stays on its line.
    body, first = out.with_suffix(".txt"), "\n" * (at + headed) + "\n".join(top[at + headed :])
    nothing = "|".join(map(re.escape, {" ", "\t", separator, quote * 2} - {""}))
    with body.open("w", encoding="utf-8", newline="") as file:
        for chunk in chain([first], text):
            file.write(re.sub(f"\n(?:{nothing})++(?=\n|\\Z)", "\n", f"\n{chunk}")[1:])

    records, ragged = partial(_records, body, name, separator, quote), {}
    export = partial(db.export, out, "read_delimited.sql", source=literal(body), quote=quote)
    export = partial(export, separator=separator, wanted=[f"c{at}" for at in places.values()])
    columns = {f"c{place}": "VARCHAR" for place in range(len(header))}
    try:
        export(columns=columns, max_line_bytes=4 * MAX_LINE, strict=True)
    except (duckdb.InvalidInputException, duckdb.BinderException) as error:
        if not (ragged := dict(_ragged(records(), name, header))):
            raise SeqbenchError(f"{name} cannot be read: {str(error).splitlines()[0]}") from None
        export(columns=columns, max_line_bytes=4 * MAX_LINE, strict=False)

    rows = pl.scan_parquet(out, glob=False)
    rows = rows.drop_nulls() if len(header) == 1 else rows  # There, an empty line is a row.
    if top[at].count(f"{separator} ") == top[at].count(separator):  # Written as `a, b, c`.
        rows = rows.with_columns(pl.exclude("c0").str.strip_prefix(" "))
    lines = pl.scan_lines(body, name="text", glob=False).select((pl.col("text") != "").sum())
    if dialect.quote is None and lines.collect().item() > rows.select(pl.len()).collect().item():
        _refuse_stray_quotes(records(), name, len(header))
    rows = rows.select(**{role: f"c{place}" for role, place in places.items()}).with_row_index(ROW)
    titles = {role: header[place].strip() for role, place in places.items()}
    return FileTable(name, rows, titles, lambda row: line_of(records(), row), ragged)


def line_of(rows: Iterator[tuple[int, Any]], row: int) -> str:
    return f"line {next(islice(rows, row, None))[0]}"


def _find_header(
    top: list[str], name: str, dialect: Dialect, quote: str, wanted: Roles, headed: bool
) -> tuple[int, str, list[str]]:
    """The line from 0, separator and titles that have the wanted columns, or come nearest."""
    needed, misses = [column for column in wanted.values() if column.required], []
    lines = [at for at, line in enumerate(top[:MAX_TITLE_LINES]) if line.strip(' \t,;"')] or [0]
    # Without a header, nothing tells a title from a short row.
    lines = lines if headed else lines[:1]
    # Titles have spaces too, so a space is tried last.
    tries = [*product(lines, SEPARATORS), *product(lines, " ")]
    for at, mark in product(lines, [dialect.separator]) if dialect.separator else tries:
        cells = next(_reader([top[at]], mark, quote, strict=False))
        if len(cells) > MAX_COLUMNS:
            raise SeqbenchError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns")
        if not headed:
            cells = [str(place) for place in range(1, len(cells) + 1)]
        elif dialect.format == "recbole":
            cells = [re.sub(r":(token|float)(_seq)?$", "", cell) for cell in cells]
        found = sum(column.place_in(cells, name) is not None for column in needed)
        if found == len(needed):
            return at, mark, cells
        misses.append(((len(cells) > 1 and mark != " ", found, -at, len(cells)), (at, mark, cells)))
    return max(misses)[1]


def _reader(lines: Iterable[str], separator: str, quote: str, strict: bool = True) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    # Python's reader takes only one letter as the separator.
    lines, mark = (line.replace(separator, "\x1f") for line in lines), quote or None
    return csv.reader(lines, delimiter="\x1f", quotechar=mark, skipinitialspace=True, strict=strict)


def _records(body: Path, name: str, separator: str, quote: str) -> _Records:
    """Slow, so used only to look into a doubt: DuckDB counts rows, not lines."""
    with body.open(encoding="utf-8") as file:
        reader, line = _reader(file, separator, quote), 1
        try:
            for cells in reader:
                yield from [(line, cells)] if cells else []
                line = reader.line_num + 1
        except csv.Error:
            problem = f"a quoted cell is not closed where it ends. {_PLAIN_QUOTES}"
            raise CutOffError(f"{name}, line {line}: {problem}") from None


def _ragged(records: _Records, name: str, header: list[str]) -> Iterator[tuple[int, SeqbenchError]]:
    for row, (line, cells) in enumerate(records):
        place, count = f"{name}, line {line}, column", f"{len(cells)} cells, not {len(header)}"
        if len(cells) < len(header):
            column = shown(header[len(cells)])
            yield row, CutOffError(f"{place} {column}: the row is cut off; it has {count}")
        elif any(cells[len(header) :]):
            advice = "a cell that holds the separator must be in quotes"
            yield row, SeqbenchError(f"{place} {len(header) + 1}: the row has {count}; {advice}")


def _refuse_stray_quotes(records: _Records, name: str, width: int) -> None:
    """Two stray quotes make one cell of the rows between them, whose lines still look whole."""
    spans = {line: text.split("\n") for line, row in records if "\n" in (text := "\x1f".join(row))}
    for line, lines in spans.items():
        whole = all(one.count("\x1f") == width - 1 for one in lines)
        # Among many cells of several lines, two lines may look so by chance.
        if whole and (len(lines) > 2 or len(spans) < 10):
            problem = f"a quote makes one row of {len(lines)} lines that look like rows"
            advice = f"""{_PLAIN_QUOTES}; if not, set quote = '"'"""
            raise SeqbenchError(f"{name}, line {line}: {problem}. {advice}")
