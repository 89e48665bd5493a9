"""A user's files of events, checked and joined into one table."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from pipeline import progress
from pipeline.data.database import Database
from pipeline.data.dataset import TIEBREAK, LeftOut
from pipeline.data.reading.formats import read_table
from pipeline.data.reading.lines import read_pairs, read_sequences
from pipeline.data.reading.table import ROW, FileTable, number_of, shown, text_of
from pipeline.data.reading.text import plain_copy, unpacked
from pipeline.data.reading.times import CLOCKS, TimeReader
from pipeline.datasets._deliveries import Delivery, deliveries
from pipeline.datasets._own_columns import event_columns, layout_of
from pipeline.datasets._own_filter import in_range, matches
from pipeline.datasets._own_ids import inspect_ids, is_missing, require_id
from pipeline.datasets._own_parts import require_apart
from pipeline.datasets._own_settings import Condition
from pipeline.errors import NotEnoughDataError, SeqbenchError

if TYPE_CHECKING:
    from pipeline.datasets.files import Files

_FEW_ROWS = 20_000
_LINE_READERS = {"pairs": read_pairs, "sequences": read_sequences}


@dataclass(frozen=True)
class EventReader:
    db: Database
    source: Files
    files: dict[str, Path]
    scratch: Path
    before: int | None  # Rows of this time or later are left out unchecked.
    left_out: Counter[LeftOut] = field(default_factory=Counter)
    kept: list[FileTable] = field(default_factory=list)  # Each file's rows that are events.
    _unwanted: Counter[tuple[str, str]] = field(default_factory=Counter)  # Cells, by `where`.

    @property
    def has_own_items(self) -> bool:
        return "items.json" in self.files

    def read(self) -> pl.LazyFrame:
        source, parts, rows = self.source, {}, 0
        for role, path in source.event_paths().items():
            exports, rows_before = [], rows
            for one in deliveries(role, self.files):
                if table := self._open(one, role):
                    rows += (count := _count(table.rows))
                    self.left_out["copies"] += one.copies * count
                    # Streaming takes longer to start than a small file takes to check.
                    with pl.Config(
                        engine_affinity="in-memory" if count < _FEW_ROWS else "streaming"
                    ):
                        checked = self._events(table)
                    exports.append(
                        checked.with_columns(file=len(self.kept) - 1, arrival=one.arrival)
                    )
            if not exports or (source.parts and rows == rows_before):
                raise NotEnoughDataError(f"{path} is empty")
            parts[role], timed = pl.concat(exports), "time" in self.kept[0].titles
            if not timed:
                _require_numbered([table.name for table in self.kept[-len(exports) :]])
            elif len(exports) > 1 and source.overlaps == "merge":
                parts[role] = self._merged(parts[role], role)
        if source.where:
            self._report_filter(rows)
        if timed:
            require_apart(parts, self.kept)
        events = pl.concat(
            one.with_columns(part=pl.lit(role)) if source.parts else one
            for role, one in parts.items()
        )
        for role in ("user", "item"):
            inspect_ids(events, role, self.kept, source)
        time = pl.col("nanoseconds").cast(pl.Datetime("ns", "UTC"))
        return (
            events.with_columns(time).rename({"nanoseconds": "time"}).drop(ROW, "file", "arrival")
        )

    def _open(self, delivery: Delivery, role: str) -> FileTable | None:
        source, name, path = self.source, delivery.name, self.files[delivery.stored]
        if not (read := _LINE_READERS.get(source.format or "")):
            layout = layout_of(source, role, self.has_own_items)
            return read_table(self.db, path, name, *layout, self.scratch)
        copy = self.scratch / delivery.stored
        path, _ = unpacked(path, name, copy.with_suffix(".unpacked"))
        rows = read(plain_copy(path, name, source.encoding, copy.with_suffix(".txt")), name)
        titles = {"user": "user", "item": "item"}
        return FileTable(name, rows.with_row_index(ROW), titles, lambda row: f"event {row + 1}")

    def _events(self, table: FileTable) -> pl.LazyFrame:
        """Rows are left out before they are checked, so that those may have bad cells."""
        source, timed = self.source, "time" in table.titles
        times = TimeReader(source.time_format, source.time_zone)
        for title, rule in source.where.items():
            if (keeps := matches(f"where {title}", rule)) is not None:
                table = self._where(table, title, keeps)
        if timed and self.before is not None:
            table = times.parsed(table, "time")
            table = self._without(table, pl.col("time ns") >= self.before, "later")
        table.refuse_ragged()
        for title, rule in source.where.items():
            if isinstance(rule, Condition) and rule.is_range:
                role = f"where {title}"
                own = table.titles[role] == table.titles.get("time")
                table, keeps = in_range(
                    table, role, rule, times if own else replace(times, time_format=None)
                )
                table = self._where(table, title, keeps)
        table = self._with_ids(table)
        table = times.checked(table, "time") if timed else table
        time = pl.col("time ns") if timed else pl.lit(None, pl.Int64)
        self.kept.append(table)
        return table.rows.select(
            "user", "item", time.alias("nanoseconds"), *self._details(table), ROW
        )

    def _with_ids(self, table: FileTable) -> FileTable:
        source = self.source
        for role in (role for role in ("user", "item", "session") if role in table.titles):
            table = table.with_text(role)
            if source.id_spaces == "strip":
                table = table.having(table.rows.with_columns(text_of(role)))
        if "session" in table.titles:
            session = pl.when(~is_missing("session", source)).then("session")
            table = table.having(table.rows.with_columns(session))
        if source.without_id == "session":
            # Marked, as session 7 is not user 7.
            stand_in = pl.when(is_missing("user", source)).then("session:" + pl.col("session"))
            table = table.having(table.rows.with_columns(user=stand_in.otherwise("user")))
        lacking = is_missing("user", source) | is_missing("item", source)
        if source.without_id:
            return self._without(table, lacking, "no_id")
        for role in ("user", "item") if table.first(lacking) else ():
            require_id(table, role, source)
        return table

    def _details(self, table: FileTable) -> list[pl.Expr]:
        """The columns beyond user, item and time."""
        details = []
        for role in event_columns(self.source):
            cell = text_of(role)
            if role == TIEBREAK:
                clocks = [cell.str.to_time(clock, strict=False) for clock in CLOCKS]
                ways = [pl.col(role)] if table.type_of(role).is_temporal() else [cell, *clocks]
                cell = pl.coalesce(
                    way.to_physical().cast(pl.Decimal(38, 9), strict=False) for way in ways
                )
                table.refuse(cell.is_null(), role, "is no number and no time of day")
            elif role == "kind":
                table.refuse(cell.fill_null("") == "", role, "")
            elif role.startswith("value:"):
                none = is_missing(role, self.source) | (cell.str.to_lowercase() == "nan")
                cell = pl.when(~none).then(number_of(role))
                problem = "is not a number like 4.5; if it means none, add it to `missing`"
                table.refuse(~none & ~cell.is_finite().fill_null(False), role, problem)
            elif role == "session":
                cell = pl.col(role)
            else:
                continue
            details.append(cell.alias(role))
        return details

    def _where(self, table: FileTable, title: str, keeps: pl.Expr) -> FileTable:
        if table.ragged:  # Their cells may have slipped.
            keeps |= pl.col(ROW).is_in(list(table.ragged))
        cell = text_of(f"where {title}").fill_null("").alias("cell")
        cells = table.rows.filter(~keeps).group_by(cell).len().collect()
        commonest = cells.sort("len", "cell", descending=[True, False]).head(100)
        self._unwanted.update({(title, cell): rows for cell, rows in commonest.rows()})
        self.left_out["where"] += int(cells["len"].sum())
        return table.having(table.rows.filter(keeps))

    def _without(self, table: FileTable, unwanted: pl.Expr, reason: LeftOut) -> FileTable:
        self.left_out[reason] += _count(table.rows.filter(unwanted))
        return table.having(table.rows.remove(unwanted))

    def _report_filter(self, rows: int) -> None:
        """Shows the commonest values that are left out, where a misspelt one would stand out."""
        parts = [f"`where` keeps {rows - self.left_out['where']:,} of {rows:,} rows"]
        for title in self.source.where:
            if cells := [
                shown(cell) for (of, cell), _ in self._unwanted.most_common() if of == title
            ]:
                some = ", ".join(cells[:8]) + ", ..." * (len(cells) > 8)
                parts.append(f"it leaves out those whose '{title}' is {some}")
        if rows == self.left_out["where"]:
            raise NotEnoughDataError("; ".join(parts))
        progress.say("  " + "; ".join(parts))

    def _merged(self, exports: pl.LazyFrame, role: str) -> pl.LazyFrame:
        joined = self.scratch / f"{role}.parquet"
        exports.sink_parquet(joined, compression_level=1)
        self.db.view_parquet("exports", joined)
        shared = self.db.query("find_overlaps.sql")["place"]
        if len(shared):
            self.left_out["overlaps"] += len(shared)
            progress.say(
                f"  {len(shared):,} events are also in an earlier file, and count once. "
                'If they are separate events, set overlaps = "keep".',
                "yellow",
            )
        events = pl.scan_parquet(joined, glob=False, row_index_name="place")
        return events.remove(pl.col("place").is_in(shared.implode())).drop("place")


def _count(rows: pl.LazyFrame) -> int:
    return rows.select(pl.len()).collect().item()


def _require_numbered(names: list[str]) -> None:
    """By name, test.txt would come before train.txt."""
    if len({re.sub(r"\d+", "", name) for name in names}) > 1:
        raise SeqbenchError(
            f"without times, the order of {', '.join(names[:5])} is unknown; join the files, "
            "or give them one name with numbers, such as part-1.txt and part-2.txt"
        )
