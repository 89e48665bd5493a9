"""CSV, TSV and RecBole's atomic files. The header settles the separator; DuckDB reads the rest."""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from pipeline.data.database import Database, literal
from pipeline.data.reading import Dialect
from pipeline.data.reading.table import ROW, FileTable, Wanted, places_in, shown
from pipeline.data.reading.text import MAX_LINE, chunks
from pipeline.errors import SeqbenchError

SEPARATORS = (",", "\t", ";", "|", "::")
MAX_TITLE_LINES = 50
MAX_COLUMNS = 10_000
_ONE_LETTER = "\x1f"  # Stands in for the separator, as Python's reader takes no longer one.


@dataclass(frozen=True)
class Layout:
    separator: str
    quote: str
    header: list[str]
    lines_above: int  # Of the first row.
    spaced: bool = False  # Written as `a, b, c`: the space belongs to the separator.

    def records(self, lines: Iterator[str], strict: bool = True) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        return csv.reader(
            (line.replace(self.separator, _ONE_LETTER) for line in lines),
            delimiter=_ONE_LETTER,
            quotechar=self.quote or None,
            skipinitialspace=True,
            strict=strict,
        )


def read_delimited(
    db: Database, path: Path, name: str, dialect: Dialect, wanted: Mapping[str, Wanted], out: Path
) -> FileTable | None:
    text = chunks(path, name, dialect.encoding)
    top = next(text, "").split("\n")
    if not any(map(str.strip, top)) and next(text, None) is None:
        return None
    layout = _find_layout(top[:MAX_TITLE_LINES], name, dialect, wanted)
    places = places_in(layout.header, wanted, name)

    body = out.with_suffix(".txt")
    nothing = "|".join(map(re.escape, {" ", "\t", layout.separator, layout.quote * 2} - {""}))
    empty_row = re.compile(f"\n(?:{nothing})++(?=\n|\\Z)")
    with body.open("w", encoding="utf-8", newline="") as file:
        for chunk in itertools.chain(["\n".join(top[layout.lines_above :])], text):
            file.write(empty_row.sub("\n", f"\n{chunk}")[1:])
    try:
        db.export(
            out,
            "read_delimited.sql",
            source=literal(body),
            separator=layout.separator,
            quote=layout.quote,
            columns={f"c{place}": "VARCHAR" for place in range(len(layout.header))},
            wanted=[f"c{place}" for place in places.values()],
            max_line_bytes=4 * MAX_LINE,
        )
    except (duckdb.InvalidInputException, duckdb.BinderException) as error:
        _raise_first_fault(body, name, layout)
        raise SeqbenchError(f"{name} cannot be read: {str(error).splitlines()[0]}") from None

    def place_of(row: int) -> str:
        return f"line {next(itertools.islice(_rows(body, name, layout), row, None))[0]}"

    columns = {
        role: pl.col(f"c{place}").str.strip_prefix(" ") if layout.spaced and place else f"c{place}"
        for role, place in places.items()
    }
    rows = pl.scan_parquet(out, glob=False).select(**columns).with_row_index(ROW)
    titles = {role: layout.header[place].strip() for role, place in places.items()}
    return FileTable(name, rows, titles, place_of)


def _find_layout(
    lines: list[str], name: str, dialect: Dialect, wanted: Mapping[str, Wanted]
) -> Layout:
    """That of the first line that has the wanted columns, or else of the one that comes nearest."""
    atomic = dialect.format_of(name) == "recbole"
    quote = "" if atomic else dialect.quote
    needed = [column for column in wanted.values() if column.required]
    headed = any(isinstance(column.names[0], str) for column in needed)
    candidates = []
    for number, line in enumerate(lines):
        for separator in [dialect.separator] if dialect.separator else SEPARATORS:
            spaced = line.count(f"{separator} ") == line.count(separator) > 0
            cells = next(Layout(separator, quote, [], 0).records(iter([line]), strict=False))
            if len(cells) > MAX_COLUMNS:
                raise SeqbenchError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns")
            if not headed:
                cells = [str(place) for place in range(1, len(cells) + 1)]
            elif atomic:
                cells = [re.sub(r":(token|float)(_seq)?$", "", cell) for cell in cells]
            layout = Layout(separator, quote, cells, number + headed, spaced)
            found = sum(column.place_in(cells, name) is not None for column in needed)
            if found == len(needed):
                return layout
            candidates.append(((found, len(cells) > 1, -number, len(cells)), layout))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _rows(body: Path, name: str, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line it starts on. Slow, so used only to word an error."""
    with body.open(encoding="utf-8") as file:
        records, line = layout.records(file), layout.lines_above + 1
        try:
            for cells in records:
                if cells:
                    yield line, cells
                line = layout.lines_above + records.line_num + 1
        except csv.Error:
            raise SeqbenchError(
                f"{name}, line {line}: a quoted cell is not closed where it ends. If quotes are "
                'plain text in this file, set quote = ""'
            ) from None


def _raise_first_fault(body: Path, name: str, layout: Layout) -> None:
    width = len(layout.header)
    for line, cells in _rows(body, name, layout):
        if len(cells) < width:
            raise SeqbenchError(
                f"{name}, line {line}, column {shown(layout.header[len(cells)])}: the row is cut "
                f"off; it has {len(cells)} of {width} cells"
            )
        if any(cells[width:]):
            raise SeqbenchError(
                f"{name}, line {line}, column {width + 1}: the row has {len(cells)} cells, not "
                f"{width}; a cell that holds {layout.separator!r} must be in quotes"
            )
