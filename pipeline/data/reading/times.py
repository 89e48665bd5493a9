"""Turns a column of times into nanoseconds since 1970, UTC, without guessing."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import product

import polars as pl

from pipeline.data.reading import UNITS
from pipeline.data.reading.table import FileTable, text_of
from pipeline.errors import SeqbenchError

_MOST = 9 * 10**18
_BEYOND = _MOST + 10**17  # Times out of range are clipped to this, which 64 bits hold in any zone.
_HOW = '`time_format`, such as "%d/%m/%y %H:%M" or "milliseconds"'
_DATES = {
    None: ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"],
    "day-first": ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"],
    "month-first": ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"],
}
CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p")
_AFTER_DATE = ["", *map("".join, product((" ", "T", "t", ", "), CLOCKS, ("", " %#z")))]
# Spellings that no pattern takes.
_RESPELT = {r"(?i)(UTC|GMT)$": "Z", r"UTC|GMT": "", r"(:\d\d),": "$1."}
_RESPELT |= {r"(?i)sept\b": "Sep", r"^([a-zA-Z]+)\.": "$1"}


@dataclass(frozen=True)
class TimeReader:
    time_format: str | None
    zone: str  # Of times that have no offset.

    def parsed(self, table: FileTable, role: str) -> FileTable:
        """Adds the column `<role> ns`, unless it is there. It is null where a cell is no time."""
        if f"{role} ns" in table.rows.collect_schema():
            return table
        return _beside(table, self._nanoseconds(table, role).alias(f"{role} ns"))

    def checked(self, table: FileTable, role: str) -> FileTable:
        table, counts = self.parsed(table, role), pl.col(f"{role} ns")
        if not table.rows.select((counts.abs() > _MOST).fill_null(True).any()).collect().item():
            return table
        unread = f"is not a time like 1700000000 or 2024-03-01 12:00:00; if it is one, set {_HOW}"
        unread = f"does not fit time_format = {self.time_format!r}" if self.time_format else unread
        skipped = f". Or it is one that the clocks of {self.zone} skip" * (self.zone != "UTC")
        table.refuse(counts.is_null(), role, unread + skipped)
        outside = f"lies outside the years 1685 to 2255; if it does not, set {_HOW}"
        if (kind := table.type_of(role)).is_temporal():  # It cannot be shown as a time.
            table = table.having(table.rows.cast({role: pl.Int64}))
            outside = f"{getattr(kind, 'time_unit', 'days')} from 1970 is too far; a wrong unit?"
        table.refuse(counts.abs() > _MOST, role, outside)
        return table

    def _nanoseconds(self, table: FileTable, role: str) -> pl.Series:
        kind, cell, text = table.type_of(role), pl.col(role), text_of(role)
        if kind in (pl.Date, pl.Datetime):
            time = cell.cast(pl.Datetime("ms")) if kind == pl.Date else cell
            unit, zoned = getattr(kind, "time_unit", "ms"), getattr(kind, "time_zone", None)
            return _collected(table, self._since_1970(time, unit, bool(zoned)))
        form = self.time_format or _implied_format(table, role)
        if form is None or form in _DATES:
            return self._written(table, text, form)
        if form in UNITS:
            # Decimals, as a float would lose the nanoseconds. In text, 1.71E+09 has lost them.
            exact = text if kind.is_float() else pl.when(~text.str.contains("[eE]")).then(text)
            number = (cell if kind.is_integer() else exact).cast(pl.Decimal(38, 9), strict=False)
            counts = number.to_physical() // (10**9 // UNITS[form])
            return _collected(table, counts.clip(-_BEYOND, _BEYOND).cast(pl.Int64))
        if form == "spreadsheet":
            # Days from 1900. A spreadsheet keeps milliseconds; what is finer is a float's rounding.
            time = ((text.cast(pl.Float64, strict=False) - 25_569) * 86_400_000).round()
            return _collected(table, self._since_1970(time.cast(pl.Int64, strict=False), "ms"))
        try:
            return _collected(table, self._by_pattern(text, form))
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise SeqbenchError(f"time_format = {form!r} cannot be used: {cause}") from None

    def _written(self, table: FileTable, text: pl.Expr, order: str | None) -> pl.Series:
        """By the first cell's pattern, and then by those of the cells that it leaves unread."""
        # A last minute or second of one digit was cut off.
        text = respelt = text.str.replace(r":\d$", ":")
        for written, plain in _RESPELT.items():
            respelt = respelt.str.replace(written, plain)
        unread, ways = table.rows.head(1), [pl.lit(None, pl.Int64)]
        for cell in (text, respelt):
            shapes = unread.select(cell.str.replace_all(r"\d", "1").unique(maintain_order=True))
            found = {_pattern_of(shape, order) for (shape,) in shapes.head(100).collect().rows()}
            ways += [self._by_pattern(cell, pattern) for pattern in sorted(found) if pattern]
            if not (counts := _collected(table, pl.coalesce(ways))).has_nulls():
                break
            unread = _beside(table, counts).rows.filter(pl.col(counts.name).is_null())
        return counts

    def _by_pattern(self, text: pl.Expr, pattern: str) -> pl.Expr:
        # In microseconds, as Polars wraps around silently beyond the range of nanoseconds.
        time = text.str.to_datetime(pattern, time_unit="us", strict=False)
        finest = text.str.extract(r"[.,]\d{6}(\d{1,3})").str.pad_end(3, "0").cast(pl.Int64)
        zoned = bool(re.search(r"%([:#]*z|\+|s)", pattern))
        return self._since_1970(time, "us", zoned) + finest.fill_null(0)

    def _since_1970(self, time: pl.Expr, unit: str, zoned: bool = False) -> pl.Expr:
        size = {"ms": 10**6, "us": 10**3, "ns": 1}[unit]
        time = time.to_physical().clip(-_BEYOND // size, _BEYOND // size) * size
        time, zone = time.cast(pl.Datetime("ns")), "UTC" if zoned else self.zone
        time = time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return time.to_physical()


def _collected(table: FileTable, counts: pl.Expr) -> pl.Series:
    """Collected, so that text is parsed once however often the table is read."""
    return table.rows.with_columns(ns=counts).select("ns").collect().to_series()


def _beside(table: FileTable, column: pl.Series) -> FileTable:
    return table.having(pl.concat([table.rows, column.to_frame().lazy()], how="horizontal"))


@cache
def _pattern_of(shape: str | None, order: str | None) -> str:
    """The pattern for cells that look like `1111-11-11`, or "" if there is none."""
    cell = pl.Series([shape], dtype=pl.String).str
    patterns = map("".join, product(_DATES[order], _AFTER_DATE))
    return next((one for one in patterns if cell.to_datetime(one, strict=False).count()), "")


def _implied_format(table: FileTable, role: str) -> str | None:
    first = table.rows.head(100).select(text := text_of(role)).collect().to_series()
    if first.cast(pl.Float64, strict=False).count() * 2 >= len(first):
        return _unix_unit(table, role)
    if not first.str.contains(year_last := r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]\d{4}").any():
        return None
    one, other = (text.str.extract(year_last, place).cast(pl.Int8) for place in (1, 2))
    if not (
        lead := table.rows.select(((one > 12).cast(int) - (other > 12)).sum()).collect().item()
    ):
        advice = 'set time_format = "day-first" or "month-first"'
        table.refuse(one != other, role, f"may have the day or the month first; {advice}")
    return "day-first" if lead > 0 else "month-first"


def _unix_unit(table: FileTable, role: str) -> str:
    cell = pl.col(role) if table.type_of(role).is_numeric() else text_of(role)
    size = cell.cast(pl.Float64, strict=False).abs()
    compact = text_of(role).str.contains(r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d){0,3}(\.0)?$")
    compact &= ~size.is_between(19e8, 2e9)  # These are Unix seconds from 2030 on.
    for doubt, other, setting in (
        (compact, "a date without dashes", '"%Y%m%d" (add %H%M%S as needed)'),
        (size.is_between(30_000, 60_000), "a spreadsheet's day number", '"spreadsheet"'),
    ):
        if not table.first(~doubt):
            problem = f'may be Unix time or {other}; set time_format = "seconds" or {setting}'
            table.refuse(doubt, role, problem)
    usual = table.rows.select(size.median().fill_null(0)).collect().item()
    # A count below 10**11 is taken as seconds, and each finer unit starts 1,000 times higher.
    step = sum(usual >= 10**11 * 1000**power for power in range(3))
    # Small counts are mere order. Among real times, one that lacks a digit is a stray.
    least, unit = usual / 9 if usual >= 5 * 10**8 * 1000**step else 0, list(UNITS)[step]
    problem = f'is far from the other times; if all are Unix {unit}, set time_format = "{unit}"'
    table.refuse((size < least) | (size >= 10**11 * 1000**step), role, problem)
    return unit
