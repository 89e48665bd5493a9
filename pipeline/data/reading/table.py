"""The wanted columns of one file, and errors that point at a cell of it."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from pipeline.errors import SeqbenchError

ROW = "row"
_MOST = 2**32 - 1
_NO_HEADER = "If it has no header, give places: columns = { user = 1, item = 2, time = 3 }"


@dataclass(frozen=True)
class Wanted:
    """A column to read: the first of `names` that the file has, or the one at a place from 1."""

    names: tuple[str | int, ...]
    required: bool = True
    many: bool = False  # Whether a cell's list stays whole.
    advice: str = ""  # What to do if the file lacks it.

    def place_in(self, header: Sequence[str], file: str) -> int | None:
        for name in self.names:
            if isinstance(name, int):
                return name - 1 if name <= len(header) else None
            places = [place for place, title in enumerate(header) if title == name] or [
                place for place, title in enumerate(header) if _plain(title) == _plain(name)
            ]
            if len(places) > 1:
                raise SeqbenchError(f"{file} has {len(places)} columns named '{name}'")
            if places:
                return places[0]
        return None


Roles = Mapping[str, Wanted]


def _plain(title: str) -> str:
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", title)).casefold() or title


def places_in(header: Sequence[str], wanted: Roles, file: str) -> dict[str, int]:
    places = {role: column.place_in(header, file) for role, column in wanted.items()}
    for role, column in wanted.items():
        if column.required and places[role] is None:
            name, titles = column.names[0], ", ".join(map(shown, header[:30]))
            numbers = isinstance(name, str) and re.search(r"'-?\d[\d.: -]*'", titles)
            advice = _NO_HEADER if numbers else column.advice
            problem = f"{file} has no column {shown(name)}; its columns are {titles}"
            raise SeqbenchError(f"{problem}. {advice}" if advice else problem)
    return {role: place for role, place in places.items() if place is not None}


def shown(value: object) -> str:
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def text_of(role: str) -> pl.Expr:
    return pl.col(role).cast(pl.String).str.strip_chars()


def number_of(role: str) -> pl.Expr:
    """Null if the cell is none. 2,5 and 1.250,5 can be read one way only; 2,500 is no number."""
    text = text_of(role)
    grouped = text.str.contains(r"^-?\d{1,3}(([,\s]\d{3})+\.|([.\s]\d{3})+,)\d\d?$")
    text = pl.when(grouped).then(text.str.replace_all(r"[,.\s](\d{3})\b", "$1")).otherwise(text)
    text = text.str.replace(r"^(-?\d+),(\d\d?|\d{4,})$", "$1.$2")
    return text.cast(pl.Float64, strict=False).fill_nan(None)


@dataclass(frozen=True)
class FileTable:
    name: str
    rows: pl.LazyFrame  # ROW from 0, then a column for each role: text, unless the file has types.
    titles: dict[str, str]  # Each role's column, as the file names it.
    place_of: Callable[[int], str]  # "line 3", for a ROW.
    ragged: dict[int, SeqbenchError] = field(default_factory=dict)  # Too many cells, or too few.

    def having(self, rows: pl.LazyFrame) -> Self:
        return replace(self, rows=rows)

    def type_of(self, role: str) -> pl.DataType:
        return self.rows.collect_schema()[role]

    def first(self, condition: pl.Expr) -> dict[str, Any] | None:
        found = self.rows.filter(condition).head(1)
        # Mostly there is none, which takes only the condition's columns to see.
        return found.collect().row(0, named=True) if len(found.select(ROW).collect()) else None

    def error(self, row: int, role: str, problem: str) -> SeqbenchError:
        column = shown(self.titles[role])
        return SeqbenchError(f"{self.name}, {self.place_of(row)}, column {column}: {problem}")

    def refuse(self, faulty: pl.Expr, role: str, problem: str, if_empty: str = "") -> None:
        """Raises for the first faulty row. `problem` follows the cell's value."""
        if row := self.first(faulty):
            empty = row[role] is None or not str(row[role]).strip()
            problem = f"the cell is empty{if_empty}" if empty else f"{shown(row[role])} {problem}"
            raise self.error(row[ROW], role, problem)

    def refuse_ragged(self) -> None:
        if self.ragged and (row := self.first(pl.col(ROW).is_in(list(self.ragged)))):
            raise self.ragged[row[ROW]]

    def with_whole_numbers(self, role: str) -> Self:
        number = number_of(role)
        whole = (number == number.round()) & number.is_between(0, _MOST)
        self.refuse(~whole.fill_null(False), role, "is not a whole number from 0 up")
        return self.having(self.rows.with_columns(number.cast(pl.Int64).alias(role)))

    def with_text(self, role: str) -> Self:
        """This column as the text of ids. Parquet's 7 and 7.0 are both "7", and its NaN is none."""
        kind, column = self.type_of(role), pl.col(role)
        if kind.is_float():
            column, exact = column.fill_nan(None), 2**53 if kind == pl.Float64 else 2**24
            inexact = (column != column.round()) | (column.abs() >= exact)
            self.refuse(inexact, role, "is a float that holds no exact id; export ids as text")
            column = column.cast(pl.Int64)
        elif kind == pl.Binary:
            column = column.bin.encode("hex")
        return self.having(self.rows.with_columns(column.cast(pl.String)))
