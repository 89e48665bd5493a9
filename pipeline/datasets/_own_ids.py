"""Ids that are missing, or that an export has damaged."""

from typing import TYPE_CHECKING

import polars as pl

from pipeline import progress
from pipeline.data.reading.table import ROW, FileTable, shown, text_of

if TYPE_CHECKING:
    from pipeline.datasets.files import Files

# What exports write for no value, and what a spreadsheet makes of a long id.
_MARKER = (
    r"^((?i:null|<?none>?|nil|nan|<?n/?a>?|undefined|unknown|anonymous|guest|\(not set\)|\(null\))"
    r"|\\N|#[A-Z/0]+[!?]?|-1|-+|\?)$"
)
_ROUNDED = r"^\d(\.\d+)?[eE]\+\d+$"
_DROP = 'without_id = "drop"'


def is_missing(role: str, source: Files) -> pl.Expr:
    return text_of(role).fill_null("").is_in(["", *(source.missing or ())])


def require_id(table: FileTable, role: str, source: Files) -> None:
    advice = f"; to leave out such rows, set {_DROP}"
    table.refuse(is_missing(role, source), role, f"means no id{advice}", advice)


def _respelt(ids: pl.Series) -> pl.Series:
    """Without a float's .0, and with each accent as part of its letter."""
    return ids.str.strip_suffix(".0").str.normalize("NFC")


def inspect_ids(events: pl.LazyFrame, role: str, tables: list[FileTable], source: Files) -> None:
    def having(condition: pl.Expr) -> pl.Series:
        return events.select(role).filter(condition).unique().collect().to_series()

    def refuse(ids: pl.Series, problem: str) -> None:
        for first in events.filter(pl.col(role).is_in(ids.implode())).head(1).collect().to_dicts():
            raise tables[first["file"]].error(first[ROW], role, f"{shown(first[role])} {problem}")

    # Only the doubtful ids, and those that they would be twins of, as all would take long.
    ids = having(pl.col(role).str.contains(rf"^\s|\s$|\.0$|\p{{M}}|{_MARKER}|{_ROUNDED}"))
    if ids.is_empty():
        return
    mended = pl.concat([ids, ids.str.strip_chars(), _respelt(ids)])
    ids = having(pl.col(role).is_in(mended.implode()))
    bare = ids.str.strip_chars()
    if source.id_spaces is None and len(twins := ids.filter(bare.is_duplicated() & (bare != ids))):
        advice = 'set id_spaces = "strip" if they are the same, or "keep"'
        refuse(twins, f"differs from another id only by the spaces around it; {advice}")
    if source.missing is None and bare.str.contains(_MARKER).any():
        top = (
            events.group_by(role).len().filter(pl.col("len") == pl.col("len").max()).collect()[role]
        )
        if len(top) == 1 and top.str.strip_chars().str.contains(_MARKER).item():
            advice = (
                f"set missing = ['{top[0].strip()}'] and {_DROP}. If it is an id, set missing = []"
            )
            refuse(top, f"has more rows than any other {role}. If it means none, {advice}")
    respelt = (_respelt(ids) != ids) & _respelt(ids).is_in(ids.implode())
    if len(odd := ids.filter(respelt | ids.str.contains(f"{_MARKER}|{_ROUNDED}")).sort()):
        progress.say(
            f"  {role} ids such as {', '.join(map(shown, odd.head(3)))} look damaged by an "
            "export. They count as ids of their own, exactly as written.",
            "yellow",
        )
