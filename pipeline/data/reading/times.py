"""Turns a column of times into nanoseconds since 1970, UTC, without guessing."""

import itertools
import re
from dataclasses import dataclass

import polars as pl

from pipeline.data.reading import UNITS
from pipeline.data.reading.table import ROW, FileTable, text_of
from pipeline.errors import SeqbenchError

_MOST = 9 * 10**18
_HOW = '`time_format`, such as "%d/%m/%y %H:%M" or "milliseconds"'
_ORDERS = '"day-first" or "month-first"'
_DATES = {
    None: ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"],
    "day-first": ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"],
    "month-first": ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"],
}
CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p")
_AFTER_DATE = ["", *map("".join, itertools.product((" ", "T", "t", ", "), CLOCKS, ("", " %#z")))]
# Spellings that no pattern takes.
_RESPELT = {r"(?i)(UTC|GMT)$": "Z", r"UTC|GMT": "", r"(:\d\d),": "$1."}
_RESPELT |= {r"(?i)sept\b": "Sep", r"^([a-zA-Z]+)\.": "$1"}


@dataclass(frozen=True)
class TimeReader:
    """A time that has no offset is in `zone`."""

    time_format: str | None
    zone: str

    def parsed(self, table: FileTable, role: str) -> FileTable:
        """Adds the column `<role> ns`, unless it is there. It is null where a cell is no time."""
        if f"{role} ns" in table.rows.collect_schema():
            return table
        # Collected, so that text is parsed once however often the table is read.
        return _beside(table, self._nanoseconds(table, role).alias(f"{role} ns"))

    def checked(self, table: FileTable, role: str) -> FileTable:
        table, counts = self.parsed(table, role), pl.col(f"{role} ns")
        if not table.rows.select((counts.abs() > _MOST).fill_null(True).any()).collect().item():
            return table
        unread = f"is not a time like 1700000000 or 2024-03-01 12:00:00; if it is one, set {_HOW}"
        if self.time_format:
            unread = f"does not fit time_format = {self.time_format!r}"
        if self.zone != "UTC":
            unread += f". Or it is one that the clocks of {self.zone} skip"
        table.refuse(counts.is_null(), role, unread)
        outside = f"lies outside the years 1685 to 2255; if it does not, set {_HOW}"
        if isinstance(kind := table.type_of(role), pl.Datetime):  # It cannot be shown as a time.
            outside = f"{kind.time_unit} from 1970 is out of range, or in the wrong unit"
        raw = table.rows.with_columns(pl.col(role).to_physical())
        (table.having(raw) if kind == pl.Datetime else table).refuse(
            counts.abs() > _MOST, role, outside
        )
        return table

    def _nanoseconds(self, table: FileTable, role: str) -> pl.Series:
        kind, form, text = table.type_of(role), self.time_format, text_of(role)
        if kind in (pl.Date, pl.Datetime):
            time = pl.col(role).cast(pl.Datetime("ms")) if kind == pl.Date else pl.col(role)
            zoned, unit = getattr(kind, "time_zone", None), getattr(kind, "time_unit", "ms")
            return _collected(table, self._since_1970(time, unit, local=not zoned))
        if form == "spreadsheet":
            # A spreadsheet keeps milliseconds; what is finer is the float's rounding.
            days = text.cast(pl.Float64, strict=False) - 25_569
            time = (days * 86_400_000).round().cast(pl.Int64, strict=False).cast(pl.Datetime("ms"))
            return _collected(table, self._since_1970(time, "ms", local=True))
        if form and "%" in form:
            try:
                return _collected(table, self._by_pattern(text, form))
            except pl.exceptions.PolarsError as error:
                cause = str(error).splitlines()[0]
                raise SeqbenchError(f"time_format = {form!r} cannot be used: {cause}") from None
        first = table.rows.head(100).select(text).collect().to_series()
        if not form and (first.cast(pl.Float64, strict=False).count() * 2 >= len(first)):
            form = _unix_unit(table, role)
        if form in UNITS:
            # Decimals, as a float would lose the nanoseconds. In text, 1.71E+09 has lost them.
            exact = text if kind.is_float() else pl.when(~text.str.contains("[eE]")).then(text)
            number = (pl.col(role) if kind.is_integer() else exact).cast(
                pl.Decimal(38, 9), strict=False
            )
            return _collected(table, number.to_physical() // (10**9 // UNITS[form]))
        if form or not first.str.contains(r"^\d\d?[-/.]\d\d?[-/.]\d{4}").any():
            return self._written(table, role, _DATES[form])
        one, other = (self._written(table, role, _DATES[way]) for way in _DATES if way)
        if one.null_count() == other.null_count():
            problem = f"may have the day or the month first; set time_format = {_ORDERS}"
            _beside(table, one.ne_missing(other).alias("differ")).refuse(
                pl.col("differ"), role, problem
            )
        return min(one, other, key=pl.Series.null_count)

    def _written(self, table: FileTable, role: str, dates: list[str]) -> pl.Series:
        """Finds the first cell's pattern, and then those of one unread cell of each shape."""
        # A last minute or second of one digit was cut off.
        text = respelt = text_of(role).str.replace(r":\d$", ":")
        for written, plain in _RESPELT.items():
            respelt = respelt.str.replace(written, plain)
        unread, found = table.rows.head(1), [pl.lit(None, pl.Int128)]
        for cell in (text, respelt):
            shapes = unread.select(cell).filter(
                pl.nth(0).str.replace_all(r"\d", "0").is_first_distinct()
            )
            samples = shapes.drop_nulls().head(100).collect().to_series()
            for pattern in map("".join, itertools.product(dates, _AFTER_DATE)):
                if samples.is_empty():
                    break
                if not (unfit := samples.str.to_datetime(pattern, strict=False).is_null()).all():
                    found.append(self._by_pattern(cell, pattern))
                    samples = samples.filter(unfit)
            if not (counts := _collected(table, pl.coalesce(found))).has_nulls():
                break
            unread = _beside(table, counts).rows.filter(pl.col(counts.name).is_null())
        return counts

    def _by_pattern(self, text: pl.Expr, pattern: str) -> pl.Expr:
        # In microseconds, as Polars wraps around silently beyond the range of nanoseconds.
        time = text.str.to_datetime(pattern, time_unit="us", strict=False)
        finest = text.str.extract(r"[.,]\d{6}(\d{1,3})").str.pad_end(3, "0").cast(pl.Int64)
        local = not re.search(r"%([:#]*z|\+|s)", pattern)
        return self._since_1970(time, "us", local) + finest.fill_null(0)

    def _since_1970(self, time: pl.Expr, unit: str, local: bool) -> pl.Expr:
        size = {"ms": 10**6, "us": 10**3, "ns": 1}[unit]
        if local and self.zone != "UTC":
            most = min(
                _MOST // size + 10**18 // size, _MOST + 10**17
            )  # Zones need a calendar year.
            time = time.to_physical().clip(-most, most).cast(pl.Datetime(unit))  # type: ignore[arg-type]
            time = time.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
        return time.to_physical().cast(pl.Int128) * size


def _beside(table: FileTable, column: pl.Series) -> FileTable:
    return table.having(pl.concat([table.rows, column.to_frame().lazy()], how="horizontal"))


def _collected(table: FileTable, nanoseconds: pl.Expr) -> pl.Series:
    """From 128 bits to 64. A time that is out of range stays so."""
    narrowed = nanoseconds.clip(-_MOST - 1, _MOST + 1).cast(pl.Int64)
    return table.rows.with_columns(ns=narrowed).select("ns").collect().to_series()


def _unix_unit(table: FileTable, role: str) -> str:
    cell = pl.col(role) if table.type_of(role).is_numeric() else text_of(role)
    size = cell.cast(pl.Float64, strict=False).abs()
    usual, last = table.rows.select(size.median().fill_null(0), pl.col(ROW).max()).collect().row(0)
    # Ten digits that start with 19 are Unix seconds from 2030 on.
    compact = text_of(role).str.contains(r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d){0,3}(\.0)?$")
    for doubt, other, setting in (
        (
            compact & ~size.is_between(19e8, 2e9),
            "a date without dashes",
            '"%Y%m%d" (add %H%M%S as needed)',
        ),
        (size.is_between(30_000, 60_000), "a spreadsheet's day number", '"spreadsheet"'),
    ):
        if not table.first(~doubt):
            problem = f'may be Unix time or {other}; set time_format = "seconds" or {setting}'
            table.refuse(doubt, role, problem)
    # A count below 10**11 is taken as seconds, and each finer unit starts 1,000 times higher.
    step = sum(usual >= 10**11 * 1000**power for power in range(3))
    unit, seconds = list(UNITS)[step], size / 1000**step
    # Small counts are mere order. Among real times, one before 1973 is a stray, and a last one
    # that lacks a digit was cut off.
    early = (seconds < 10**8) | ((pl.col(ROW) == pl.lit(last)) & (size * 9 < usual))
    stray = (seconds >= 10**11) | (early & (usual >= 5 * 10**8 * 1000**step))
    problem = f"is far from the other times, which are Unix {unit}; if it is right, set "
    table.refuse(stray, role, f'{problem}time_format = "{unit}"')
    return unit
