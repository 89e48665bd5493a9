"""Turns a table's `time` column into nanoseconds since 1970, UTC, without guessing."""

import re
from dataclasses import dataclass

import polars as pl

from pipeline.data.reading import DAY_AND_MONTH, SPREADSHEET, UNITS
from pipeline.data.reading.table import ROW, FileTable, shown
from pipeline.errors import SeqbenchError

_SPREADSHEET_1970 = 25_569
# A count below this is taken as seconds, and each finer unit starts 1,000 times higher.
_MOST_SECONDS = 10**11
_MOST_NANOSECONDS = 9 * 10**18
_CALENDAR_SECONDS = -62_135_596_800, 253_402_300_800  # The years 1 to 9999.

_NUMBER = r"^([+-]?)([0-9]{1,20})(?:\.([0-9]*))?$"
_CLOCK = (
    r"(?:(?:T|,? +)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?"
    r" ?(?<half>[AP]M)? ?(?<utc>Z|UTC|GMT)?(?:(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
_YEAR_FIRST = r"(?i)^(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)" + _CLOCK
_YEAR_LAST = r"(?i)^(?<first>\d\d?)[-/.](?<next>\d\d?)[-/.](?<year>\d{4})" + _CLOCK
_DAY_NAME = r"(?i)^(?<day>\d\d?)[- ](?<name>[a-z]{3,9})[- ](?<year>\d{4})" + _CLOCK
_NAME_DAY = r"(?i)^(?<name>[a-z]{3,9})\.? (?<day>\d\d?),? (?<year>\d{4})" + _CLOCK
_MONTHS = "january february march april may june july august september october november december"
_HOW = '`time_format`, such as "%d/%m/%y %H:%M" or "milliseconds"'

_TEXT = pl.col("time").cast(pl.String).str.strip_chars()
_PARSED = pl.col("nanoseconds")


def with_nanoseconds(table: FileTable, time_format: str | None, zone: str) -> FileTable:
    """Adds the column `nanoseconds`. A time that has no offset is in `zone`."""
    table.require_filled("time")
    kind = table.type_of("time")
    if (
        kind not in (pl.String, pl.Date, pl.Datetime, pl.Categorical, pl.Enum)
        and not kind.is_numeric()
    ):
        table.refuse(pl.lit(True), "time", "is not a time")
    if kind.is_float():  # Or a large one would be written with an exponent.
        digits = (
            pl.col("time").cast(pl.String).cast(pl.Decimal(38, 9), strict=False).cast(pl.String)
        )
        table = table.having(table.rows.with_columns(digits.str.strip_suffix(".000000000")))
    clock = _Clock(table, zone)
    if kind in (pl.Date, pl.Datetime):
        parsed = clock.typed()
    elif time_format:
        parsed = clock.stated(time_format)
    else:
        parsed = clock.unstated()
    unread = f"is not a time like 1700000000 or 2024-03-01 12:00:00; if it is one, set {_HOW}"
    outside = "lies outside the years 1685 to 2255"
    if time_format:
        unread = f"does not fit time_format = {time_format!r}"
    else:
        outside += f"; if it does not, set {_HOW}"
    if zone != "UTC":
        unread += f". Or it is one that the clocks of {zone} skip"
    parsed.refuse(_PARSED.is_null(), "time", unread)
    parsed.refuse(_PARSED.abs() > _MOST_NANOSECONDS, "time", outside)
    return parsed


@dataclass(frozen=True)
class _Clock:
    """Each way to read gives the table with `nanoseconds`, null where a cell fails."""

    table: FileTable
    zone: str

    def typed(self) -> FileTable:
        kind, time = self.table.type_of("time"), pl.col("time")
        if isinstance(kind, pl.Datetime):
            self._require_calendar_years(kind.time_unit)
            finest = time.dt.nanosecond() % 1000 if kind.time_unit == "ns" else 0
            time = time.dt.cast_time_unit("us")
            since = (_since_1970(time) if kind.time_zone else self._from_local(time)) + finest
        else:
            since = self._from_local(time.cast(pl.Datetime("us")))
        return self.table.having(self.table.rows.with_columns(nanoseconds=_narrowed(since)))

    def _require_calendar_years(self, unit: str) -> None:
        """A count written in the wrong unit can be neither converted nor shown as a time."""
        counts = self.table.having(self.table.rows.with_columns(pl.col("time").to_physical()))
        seconds = pl.col("time") / {"ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
        problem = f"{unit} from 1970 is no date; the file gives its times in the wrong unit"
        counts.refuse(~seconds.is_between(*_CALENDAR_SECONDS, closed="left"), "time", problem)

    def stated(self, time_format: str) -> FileTable:
        if time_format in UNITS:
            return self._with(_count(UNITS[time_format]))
        if time_format == SPREADSHEET:
            days = _TEXT.cast(pl.Float64, strict=False) - _SPREADSHEET_1970
            # A spreadsheet keeps milliseconds; what is finer is the float's rounding.
            local = (days * 86_400_000).round().cast(pl.Int64, strict=False).clip(-(10**14), 10**14)
            return self._with(self._from_local((local * 1000).cast(pl.Datetime("us"))))
        if time_format in DAY_AND_MONTH:
            return self._written(_YEAR_LAST, *DAY_AND_MONTH[time_format])
        # In microseconds, as Polars wraps around silently beyond the range of nanoseconds.
        time = _TEXT.str.to_datetime(time_format, time_unit="us", strict=False)
        fraction = _TEXT.str.to_datetime(time_format, time_unit="ns", strict=False)
        absolute = re.search(r"%([:#]*z|\+|s)", time_format)
        since = _since_1970(time) if absolute else self._from_local(time)
        try:
            return self._with(since + fraction.dt.nanosecond().fill_null(0) % 1000)
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise SeqbenchError(f"time_format = {time_format!r} cannot be used: {cause}") from None

    def unstated(self) -> FileTable:
        """The first cell says how the file writes times."""

        def starts_like(pattern: str) -> bool:
            return bool(
                self.table.rows.head(1).select(_TEXT.str.contains(pattern).any()).collect().item()
            )

        if starts_like(_NUMBER):
            return self._unix()
        if starts_like(_YEAR_LAST):
            return self._day_or_month_first()
        return self._written(next(filter(starts_like, (_DAY_NAME, _NAME_DAY)), _YEAR_FIRST))

    def _unix(self) -> FileTable:
        table, size = self.table, _TEXT.cast(pl.Float64, strict=False).abs()
        compact = _TEXT.str.contains(r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d){0,3}$")
        facts = table.rows.select(
            usual=size.median(),
            # Ten digits that start with 19 are Unix seconds from 2030 on.
            compact=(compact & ~_TEXT.str.contains(r"^19\d{8}$")).all(),
            days=size.is_between(30_000, 60_000).all(),
        )
        usual, all_compact, all_days = facts.collect().row(0)
        for doubt, other, setting in (
            (all_compact, "a date without dashes", '"%Y%m%d" (add %H%M%S as needed)'),
            (all_days, "a spreadsheet's day number", f'"{SPREADSHEET}"'),
        ):
            problem = f'may be Unix time or {other}; set time_format = "seconds" or {setting}'
            table.refuse(pl.lit(doubt), "time", problem)
        step = sum((usual or 0) >= _MOST_SECONDS * 1000**power for power in range(3))
        unit = list(UNITS)[step]
        seconds = size / 1000**step
        # Small counts are mere order; among real times, one before 1973 is a stray or a cut cell.
        stray = (seconds >= _MOST_SECONDS) | (
            (seconds < 10**8) & ((usual or 0) >= 5 * 10**8 * 1000**step)
        )
        problem = f"is far from the other times, which are Unix {unit}; if it is right, set "
        table.refuse(stray, "time", f'{problem}time_format = "{unit}"')
        return self._with(_count(UNITS[unit]))

    def _day_or_month_first(self) -> FileTable:
        day_first, month_first = (
            self._written(_YEAR_LAST, *order) for order in DAY_AND_MONTH.values()
        )
        one, other = (
            t.rows.select(_PARSED).collect().to_series() for t in (day_first, month_first)
        )
        if one.null_count() != other.null_count() or one.equals(other):
            return day_first if one.null_count() <= other.null_count() else month_first
        row = self.table.rows.slice(one.ne_missing(other).arg_max() or 0, 1).collect()
        raise self.table.error(
            row[ROW].item(),
            "time",
            f"{shown(row['time'].item())} may have the day or the month first; "
            'set time_format = "day-first" or "month-first"',
        )

    def _written(self, pattern: str, day: str = "day", month: str = "month") -> FileTable:
        def text(name: str) -> pl.Expr:
            return pl.col("parts").struct.field(name)

        def number(name: str) -> pl.Expr:
            return text(name).cast(pl.Int64, strict=False).fill_null(0)

        months = text(month)
        if "<name>" in pattern:
            names = enumerate(_MONTHS.split(), 1)
            known = {name[:size]: str(place) for place, name in names for size in (3, 4, 9)}
            months = text("name").str.to_lowercase().replace_strict(known, default=None)
        date = pl.concat_str(text("year"), months, text(day), separator="-").str.to_date(
            "%Y-%m-%d", strict=False
        )
        half = text("half").str.to_uppercase()
        hour = (
            pl.when(half.is_null())
            .then(number("hour"))
            .when(number("hour") <= 12)
            .then(number("hour") % 12 + 12 * (half == "PM"))
        )
        seconds = pl.when((hour < 24) & (number("minute") < 60) & (number("second") <= 60)).then(
            hour * 3600 + number("minute") * 60 + number("second")
        )
        local = date.cast(pl.Datetime("us")) + pl.duration(seconds=seconds, time_unit="us")
        offset = (number("hours") * 60 + number("minutes")) * 60 * 10**9
        since = (
            pl.when(text("sign") == "-")
            .then(_since_1970(local) + offset)
            .when(text("sign").is_not_null() | text("utc").is_not_null())
            .then(_since_1970(local) - offset)
            .otherwise(self._from_local(local))
        )
        return self._with(since + _billionths(text("fraction")), _TEXT.str.extract_groups(pattern))

    def _from_local(self, time: pl.Expr) -> pl.Expr:
        return _since_1970(
            time.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
        )

    def _with(self, nanoseconds: pl.Expr, parts: pl.Expr | None = None) -> FileTable:
        rows = self.table.rows.with_columns(parts=parts)
        # Collected, so that text is parsed once however often the table is read.
        parsed = rows.select(nanoseconds=_narrowed(nanoseconds)).collect().lazy()
        return self.table.having(pl.concat([self.table.rows, parsed], how="horizontal"))


def _narrowed(nanoseconds: pl.Expr) -> pl.Expr:
    """From 128 bits to 64. A time that is out of range stays so."""
    return nanoseconds.clip(-_MOST_NANOSECONDS - 1, _MOST_NANOSECONDS + 1).cast(pl.Int64)


def _since_1970(time: pl.Expr) -> pl.Expr:
    return time.dt.epoch("us").cast(pl.Int128) * 1000


def _billionths(digits: pl.Expr) -> pl.Expr:
    return digits.fill_null("").str.pad_end(9, "0").str.head(9).cast(pl.Int64, strict=False)


def _count(unit: int) -> pl.Expr:
    """From the digits, as a float would lose the nanoseconds."""
    parts = _TEXT.str.extract_groups(_NUMBER).struct
    size = parts[1].cast(pl.Int128) * unit + _billionths(parts[2]) * unit // 10**9
    return pl.when(parts[0] == "-").then(-size).otherwise(size)
