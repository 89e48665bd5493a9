"""The `where` of a user's dataset: which rows count as events."""

import math
from collections.abc import Mapping
from typing import Any

import polars as pl

from pipeline import progress
from pipeline.data.reading.table import FileTable, Wanted, shown
from pipeline.errors import NotEnoughDataError

Rules = Mapping[str, Any]  # By column: a value, several, or a range.
_SHOWN_VALUES = 8


def wanted_by(rules: Rules, headed: bool) -> dict[str, Wanted]:
    return {
        _role(title): Wanted((title if headed or not title.isdecimal() else int(title),))
        for title in rules
    }


def filtered(table: FileTable, rules: Rules) -> FileTable:
    """A row whose cell in a range is no number stays, for `require_numbers` to refuse."""
    for title, rule in rules.items():
        table = table.having(table.rows.filter(_keeps(title, rule).fill_null(True)))
    return table


def require_numbers(table: FileTable, rules: Rules) -> None:
    for title in (title for title, rule in rules.items() if _is_range(rule)):
        table.require_filled(_role(title))
        table.refuse(_number(title).is_null(), _role(title), "is not a number like 4.5")


def report_filter(tables: list[FileTable], rules: Rules) -> None:
    """Shows the commonest values that are left out, where a misspelt one would stand out."""
    if not rules:
        return
    cells = pl.col(*map(_role, rules)).cast(pl.String)
    rows = pl.concat(table.rows.select(cells) for table in tables)
    keeps = {title: _keeps(title, rule) for title, rule in rules.items()}
    kept, total = rows.select(pl.all_horizontal(*keeps.values()).sum(), pl.len()).collect().row(0)
    parts = [f"`where` keeps {kept:,} of {total:,} rows"]
    for title, keep in keeps.items():
        counts = rows.filter(~keep).group_by(_role(title), maintain_order=True).len().collect()
        values = counts.sort("len", descending=True, maintain_order=True)[_role(title)]
        if len(values):
            some = ", ".join(map(shown, values.fill_null("").head(_SHOWN_VALUES)))
            more = ", ..." if len(values) > _SHOWN_VALUES else ""
            parts.append(f"it leaves out those whose '{title}' is {some}{more}")
    if not kept:
        raise NotEnoughDataError("; ".join(parts))
    progress.say("  " + "; ".join(parts))


def _role(title: str) -> str:
    return f"where {title}"


def _is_range(rule: Any) -> bool:
    return not isinstance(rule, str | int | tuple)


def _text(cell: pl.Expr) -> pl.Expr:
    return cell.cast(pl.String).str.normalize("NFKC").str.strip_chars().str.to_lowercase()


def _number(title: str) -> pl.Expr:
    return _text(pl.col(_role(title))).cast(pl.Float64, strict=False).fill_nan(None)


def _keeps(title: str, rule: Any) -> pl.Expr:
    if _is_range(rule):
        low = -math.inf if rule.min is None else rule.min
        high = math.inf if rule.max is None else rule.max
        return _number(title).is_between(low, high)
    cell = _text(pl.col(_role(title))).fill_null("")
    return pl.any_horizontal(
        # A whole number also matches 4.0.
        (cell.str.replace(r"\.0+$", "") if type(value) is int else cell)
        == _text(pl.lit(str(value)))
        for value in (rule if isinstance(rule, tuple) else [rule])
    )
