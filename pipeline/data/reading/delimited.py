"""CSV, TSV and RecBole's atomic files. The header settles the separator; DuckDB reads the rest."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from pipeline.data.database import Database, literal
from pipeline.data.reading import Dialect
from pipeline.data.reading.table import ROW, FileTable, Wanted, places_in, shown
from pipeline.data.reading.text import MAX_LINE, CutOffError, chunks
from pipeline.errors import SeqbenchError

SEPARATORS = (",", "\t", ";", "|", "::")
MAX_TITLE_LINES = 50
MAX_COLUMNS = 10_000
_PLAIN_QUOTES = 'If quotes are plain text in this file, set quote = ""'


@dataclass(frozen=True)
class Layout:
    name: str
    separator: str
    quote: str
    header: list[str]
    first_line: int  # Of the rows, from 1.

    def records(self, lines: Iterable[str], strict: bool = True) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        # Python's reader takes only one letter as the separator.
        lines, quote = (line.replace(self.separator, "\x1f") for line in lines), self.quote or None
        return csv.reader(
            lines, delimiter="\x1f", quotechar=quote, skipinitialspace=True, strict=strict
        )

    def rows(self, body: Path) -> Iterator[tuple[int, list[str]]]:
        """Each row with the line it starts on. Slow, so used only to look into a doubt."""
        with body.open(encoding="utf-8") as file:
            records, line = self.records(file), self.first_line
            try:
                for cells in records:
                    yield from [(line, cells)] if cells else []
                    line = self.first_line + records.line_num
            except csv.Error:
                problem = f"a quoted cell is not closed where it ends. {_PLAIN_QUOTES}"
                raise CutOffError(f"{self.name}, line {line}: {problem}") from None

    def ragged(self, body: Path) -> Iterator[tuple[int, SeqbenchError]]:
        width = len(self.header)
        for row, (line, cells) in enumerate(self.rows(body)):
            place, count = f"{self.name}, line {line}, column", f"{len(cells)} cells, not {width}"
            if len(cells) < width:
                column = shown(self.header[len(cells)])
                yield row, CutOffError(f"{place} {column}: the row is cut off; it has {count}")
            elif any(cells[width:]):
                advice = f"a cell that holds {self.separator!r} must be in quotes"
                yield row, SeqbenchError(f"{place} {width + 1}: the row has {count}; {advice}")

    def refuse_stray_quotes(self, body: Path) -> None:
        """Two stray quotes make one cell of the rows between them, whose lines still look whole."""
        joined = ((line, "\x1f".join(cells)) for line, cells in self.rows(body))
        spans = {line: text.split("\n") for line, text in joined if "\n" in text}
        for line, lines in spans.items():
            whole = all(one.count("\x1f") == len(self.header) - 1 for one in lines)
            # Among many cells of several lines, two lines may look so by chance.
            if whole and (len(lines) > 2 or len(spans) < 10):
                raise SeqbenchError(
                    f"{self.name}, line {line}: a quote makes one row of {len(lines)} lines that "
                    f"""look like rows. {_PLAIN_QUOTES}; if not, set quote = '"'"""
                )


def read_delimited(
    db: Database, path: Path, name: str, dialect: Dialect, wanted: Mapping[str, Wanted], out: Path
) -> FileTable | None:
    text = chunks(path, name, dialect.encoding)
    top = next(text, "").split("\n")
    if not any(line.strip(' \t,;"') for line in top) and next(text, None) is None:
        return None
    layout = _find_layout(top[:MAX_TITLE_LINES], name, dialect, wanted)
    header, separator = layout.header, layout.separator
    by_place = any(isinstance(column.names[0], int) for column in wanted.values())
    places = places_in(header, wanted, f"{name}, line {layout.first_line}" if by_place else name)

    body = out.with_suffix(".txt")
    nothing = "|".join(map(re.escape, {" ", "\t", separator, layout.quote * 2} - {""}))
    empty_row = re.compile(f"\n(?:{nothing})++(?=\n|\\Z)")
    with body.open("w", encoding="utf-8", newline="") as file:
        for chunk in itertools.chain(["\n".join(top[layout.first_line - 1 :])], text):
            file.write(empty_row.sub("\n", f"\n{chunk}")[1:])
    columns = {f"c{place}": "VARCHAR" for place in range(len(header))}
    export = partial(db.export, out, "read_delimited.sql", source=literal(body), columns=columns)
    export = partial(export, separator=separator, quote=layout.quote, max_line_bytes=4 * MAX_LINE)
    ragged, chosen = {}, [f"c{place}" for place in places.values()]
    try:
        export(wanted=chosen, strict=True)
    except (duckdb.InvalidInputException, duckdb.BinderException) as error:
        if not (ragged := dict(layout.ragged(body))):
            raise SeqbenchError(f"{name} cannot be read: {str(error).splitlines()[0]}") from None
        export(wanted=chosen, strict=False)

    # In a file written as `a, b, c`, the space belongs to the separator.
    line = top[layout.first_line - 1 - (not by_place)]
    space = " " * (line.count(f"{separator} ") == line.count(separator))
    cells = {
        role: pl.col(f"c{place}").str.strip_prefix(space) if space and place else f"c{place}"
        for role, place in places.items()
    }
    rows = pl.scan_parquet(out, glob=False).select(**cells).with_row_index(ROW)
    lines = pl.scan_lines(body, name="text", glob=False).select((pl.col("text") != "").sum())
    if dialect.quote is None and lines.collect().item() > rows.select(pl.len()).collect().item():
        layout.refuse_stray_quotes(body)

    def place_of(row: int) -> str:
        return f"line {next(itertools.islice(layout.rows(body), row, None))[0]}"

    titles = {role: header[place].strip() for role, place in places.items()}
    return FileTable(name, rows, titles, place_of, ragged)


def _find_layout(
    lines: list[str], name: str, dialect: Dialect, wanted: Mapping[str, Wanted]
) -> Layout:
    """That of the first line that has the wanted columns, or else of the one that comes nearest."""
    atomic = dialect.format == "recbole"
    quote = "" if atomic else '"' if dialect.quote is None else dialect.quote
    needed = [column for column in wanted.values() if column.required]
    headed = not any(isinstance(column.names[0], int) for column in wanted.values())
    filled = [pair for pair in enumerate(lines, 1) if pair[1].strip(' \t,;"')] or [(1, "")]
    candidates = []
    # Titles have spaces too, so a space is tried last.
    for separators in [[dialect.separator]] if dialect.separator else [SEPARATORS, [" "]]:
        # Without a header, nothing tells a title from a short row.
        for (number, line), mark in itertools.product(filled if headed else filled[:1], separators):
            cells = next(Layout(name, mark, quote, [], 0).records([line], strict=False))
            if len(cells) > MAX_COLUMNS:
                raise SeqbenchError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns")
            if not headed:
                cells = [str(place) for place in range(1, len(cells) + 1)]
            elif atomic:
                cells = [re.sub(r":(token|float)(_seq)?$", "", cell) for cell in cells]
            layout = Layout(name, mark, quote, cells, number + headed)
            found = sum(column.place_in(cells, name) is not None for column in needed)
            if found == len(needed):
                return layout
            usual = len(cells) > 1 and mark != " "
            candidates.append(((usual, found, -number, len(cells)), layout))
    return max(candidates, key=lambda candidate: candidate[0])[1]
