"""The `where` of a user's dataset: which rows count as events."""

from datetime import date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from pipeline.config import nanoseconds
from pipeline.data.matching import folded, is_any_of
from pipeline.data.reading.table import FileTable, number_of, text_of
from pipeline.data.reading.times import TimeReader
from pipeline.datasets._own_settings import Condition


def matches(role: str, rule: Any) -> pl.Expr | None:
    """All of a rule but its range, if that leaves anything. This can be said of any cell."""
    if not isinstance(rule, Condition):
        return is_any_of(text_of(role), _several(rule))
    cell = folded(text_of(role)).fill_null("")
    parts = []
    if rule.other_than is not None and (others := matches(role, rule.other_than)) is not None:
        parts.append(~others)
    if rule.prefix is not None:
        starts = (cell.str.starts_with(folded(pl.lit(one))) for one in _several(rule.prefix))
        parts.append(pl.any_horizontal(starts))
    return pl.all_horizontal(parts) if parts else None


def in_range(
    table: FileTable, role: str, rule: Condition, times: TimeReader
) -> tuple[FileTable, pl.Expr]:
    """Refuses a cell that cannot be compared, so that no row is dropped for that."""
    low: Any = rule.min
    high: Any = rule.max
    if isinstance(low or high, date):
        table, cell = times.checked(table, role), pl.col(f"{role} ns")
        low = low and _instant(low, time.min, times.zone)
        high = high and _instant(high, time.max, times.zone) + 999 * (type(high) is date)
    else:
        table.refuse((cell := number_of(role)).is_null(), role, "is not a number like 4.5")
    return table, (low is None or cell >= low) & (high is None or cell <= high)  # type: ignore[return-value]


def _instant(moment: date, clock: time, zone: str) -> int:
    moment = moment if isinstance(moment, datetime) else datetime.combine(moment, clock)
    return nanoseconds(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)))


def _several(values: Any) -> tuple[Any, ...]:
    return values if isinstance(values, tuple) else (values,)
