"""The wanted columns of one file, and errors that point at a cell of it."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from pipeline.errors import SeqbenchError

ROW = "row"
_EXACT_FLOATS = 2**53
_NO_HEADER = "If it has no header, give the columns by place, or set `format`"
_USUAL_NAMES = {
    "user": ("user", "user_id"),
    "item": ("item", "item_id"),
    "time": ("time", "timestamp", "datetime"),
}


@dataclass(frozen=True)
class Wanted:
    """A column to read: the first of `names` that the file has, or the one at a place from 1."""

    names: tuple[str | int, ...]
    required: bool = True
    many: bool = False  # Whether a cell may hold a list.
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


def usual(role: str, given: str | int | None, *others: str, advice: str = "") -> Wanted:
    """The column that the user named, or else the one with a usual name for the role."""
    names = (given,) if given else (*others[:1], *_USUAL_NAMES[role], *others[1:])
    return Wanted(names, advice=advice)


def _plain(title: str) -> str:
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", title)).casefold() or title


def places_in(header: Sequence[str], wanted: Mapping[str, Wanted], file: str) -> dict[str, int]:
    places = {role: column.place_in(header, file) for role, column in wanted.items()}
    for role, column in wanted.items():
        if column.required and places[role] is None:
            titles = ", ".join(shown(title) for title in header[:30])
            headless = not any(letter.isalpha() for title in header for letter in title)
            advice = _NO_HEADER if headless else column.advice
            problem = f"{file} has no column {shown(column.names[0])}; its columns are {titles}"
            raise SeqbenchError(f"{problem}. {advice}" if advice else problem)
    return {role: place for role, place in places.items() if place is not None}


def shown(value: object) -> str:
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


@dataclass(frozen=True)
class FileTable:
    name: str
    rows: pl.LazyFrame  # ROW from 0, then a column for each role: text, unless the file has types.
    titles: dict[str, str]  # Each role's column, as the file names it.
    place_of: Callable[[int], str]  # "line 3", for a ROW.

    def having(self, rows: pl.LazyFrame) -> Self:
        return replace(self, rows=rows)

    def type_of(self, role: str) -> pl.DataType:
        return self.rows.collect_schema()[role]

    def first(self, condition: pl.Expr) -> dict[str, Any] | None:
        found = self.rows.filter(condition).head(1)
        # Mostly there is none, which takes only the condition's columns to see.
        if found.select(ROW).collect().is_empty():
            return None
        return found.collect().row(0, named=True)

    def error(self, row: int, role: str, problem: str) -> SeqbenchError:
        column = shown(self.titles[role])
        return SeqbenchError(f"{self.name}, {self.place_of(row)}, column {column}: {problem}")

    def refuse(self, faulty: pl.Expr, role: str, problem: str) -> None:
        """Raises for the first faulty row. `problem` follows the cell's value."""
        if row := self.first(faulty):
            raise self.error(row[ROW], role, f"{shown(row[role])} {problem}")

    def require_filled(self, role: str) -> None:
        kind, empty = self.type_of(role), pl.col(role).is_null()
        if kind in (pl.String, pl.Categorical, pl.Enum):
            empty |= pl.col(role).cast(pl.String).str.strip_chars() == ""
        elif kind == pl.Binary:
            empty |= pl.col(role) == b""
        if row := self.first(empty):
            raise self.error(row[ROW], role, "the cell is empty")

    def with_ids(self, *roles: str) -> Self:
        """These columns as text. Parquet's 7 and 7.0 are both "7"."""
        rows = self.rows
        for role in roles:
            self.require_filled(role)
            kind, column = self.type_of(role), pl.col(role)
            if kind.is_float():
                exact = _EXACT_FLOATS if kind == pl.Float64 else 2**24
                inexact = (column != column.round()) | ~(column.abs() < exact)
                self.refuse(inexact, role, "is a float that holds no exact id; export ids as text")
                column = column.cast(pl.Int64)
            elif kind == pl.Binary:
                column = column.bin.encode("hex")
            rows = rows.with_columns(column.cast(pl.String))
        return self.having(rows)
