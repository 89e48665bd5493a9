"""A user's files of events, checked and joined into one table."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from pipeline import progress
from pipeline.data.database import Database
from pipeline.data.reading.endings import require_whole
from pipeline.data.reading.formats import read_table
from pipeline.data.reading.table import ROW, FileTable, shown, usual
from pipeline.data.reading.text import plain_copy
from pipeline.data.reading.times import with_nanoseconds
from pipeline.datasets._deliveries import Delivery, deliveries
from pipeline.datasets._lines import read_pairs, read_sequences
from pipeline.datasets._own_filter import filtered, report_filter, require_numbers, wanted_by
from pipeline.errors import NotEnoughDataError, SeqbenchError

if TYPE_CHECKING:
    from pipeline.datasets.files import Files

# What a missing id, or a long one, often turns into on its way through a spreadsheet or pandas.
_MANGLED = r"^((?i:null|none|nan|n/a)|\\N|#[A-Z/0]+[!?]?|\d\.\d+E\+\d+)$"
_LINE_READERS = {"pairs": read_pairs, "sequences": read_sequences}


@dataclass(frozen=True)
class EventReader:
    db: Database
    source: "Files"
    scratch: Path
    before: int | None  # Rows of this time or later are left out unchecked.

    def read(self, files: dict[str, Path]) -> pl.LazyFrame:
        opened = [(one, self._open(one, files[one.stored])) for one in deliveries("events", files)]
        tables = [(one, table) for one, table in opened if table]
        if not tables:
            raise NotEnoughDataError(f"{self.source.path} is empty")
        parts = [
            self._events(table).with_columns(file=place, arrival=one.arrival)
            for place, (one, table) in enumerate(tables)
        ]
        events = pl.concat(parts)
        report_filter([table for _, table in tables], self.source.where)
        timed = "time" in tables[0][1].titles
        if not timed:
            _require_numbered([table.name for _, table in tables])
        elif len(tables) > 1 and self.source.overlaps == "merge":
            events = self._merged(events)
        for role in ("user", "item"):
            self._inspect_ids(events, role, [table for _, table in tables])
        return events.select(
            "user", "item", time=pl.col("nanoseconds").cast(pl.Datetime("ns", "UTC"))
        )

    def _open(self, delivery: Delivery, path: Path) -> FileTable | None:
        source = self.source
        require_whole(path, delivery.name, source, delivery.delivered)
        if read := _LINE_READERS.get(source.format_of(delivery.name)):
            rows = read(
                plain_copy(path, delivery.name, source.encoding, self.scratch), delivery.name
            )
            titles = {"user": "user", "item": "item"}
            return FileTable(
                delivery.name, rows.with_row_index(ROW), titles, lambda n: f"event {n + 1}"
            )
        wanted = {
            role: usual(role, column, advice=_advice(role))
            for role, column in source.columns
            if column is not False
        }
        wanted |= wanted_by(source.where, headed=not isinstance(source.columns.user, int))
        return read_table(self.db, path, delivery.name, source, wanted, self.scratch)

    def _events(self, table: FileTable) -> pl.LazyFrame:
        source = self.source
        table = filtered(table, source.where)
        if "time" in table.titles:
            table = with_nanoseconds(table, source.time_format, source.time_zone)
            if self.before is not None:
                table = table.having(table.rows.filter(pl.col("nanoseconds") < self.before))
        else:
            table = table.having(table.rows.with_columns(nanoseconds=pl.lit(None, pl.Int64)))
        require_numbers(table, source.where)
        rows = table.with_ids("user", "item").rows
        ids = pl.col("user", "item")
        return rows.select(
            ids.str.strip_chars() if source.id_spaces == "strip" else ids, "nanoseconds", ROW
        )

    def _merged(self, exports: pl.LazyFrame) -> pl.LazyFrame:
        joined = self.scratch / "joined.parquet"
        exports.sink_parquet(joined, compression_level=1)
        self.db.view_parquet("exports", joined)
        shared = self.db.query("find_overlaps.sql")["place"]
        if len(shared):
            progress.say(
                f"  {len(shared):,} events are also in an earlier file (same user, item and time), "
                'and count once. If they are separate events, set overlaps = "keep".',
                "yellow",
            )
        events = pl.scan_parquet(joined, glob=False, row_index_name="place")
        return events.filter(~pl.col("place").is_in(shared.implode()))

    def _inspect_ids(self, events: pl.LazyFrame, role: str, tables: list[FileTable]) -> None:
        ids = _doubtful_ids(events, role)
        bare = ids.str.strip_chars()
        twins = ids.filter(bare.is_duplicated() & (bare != ids))
        if len(twins) and self.source.id_spaces is None:
            first = events.filter(pl.col(role).is_in(twins.implode())).head(1).collect()
            raise tables[first["file"].item()].error(
                first[ROW].item(),
                role,
                f"{shown(first[role].item())} differs from another id only by the spaces around "
                'it; set id_spaces = "strip" if they are the same, or "keep"',
            )
        floats = ids.str.ends_with(".0") & ids.str.strip_suffix(".0").is_in(ids.implode())
        if len(odd := ids.filter(floats | ids.str.contains(_MANGLED)).sort()):
            progress.say(
                f"  {role} ids such as {', '.join(map(shown, odd.head(3)))} look damaged by an "
                "export. They count as ids of their own, exactly as written.",
                "yellow",
            )


def _advice(role: str) -> str:
    untimed = ", or time = false there if the rows are in order of time" if role == "time" else ""
    return f'Name the right one with columns = {{ {role} = "..." }}{untimed}'


def _doubtful_ids(events: pl.LazyFrame, role: str) -> pl.Series:
    """Those that may be damaged, and those that they would be twins of. All would take long."""

    def distinct(condition: pl.Expr) -> pl.Series:
        return events.select(role).filter(condition).unique().collect().to_series()

    ids = distinct(pl.col(role).str.contains(rf"^\s|\s$|\.0$|{_MANGLED}"))
    if ids.is_empty():
        return ids
    mended = pl.concat([ids, ids.str.strip_chars(), ids.str.strip_suffix(".0")])
    return distinct(pl.col(role).is_in(mended.implode()))


def _require_numbered(names: list[str]) -> None:
    """By name, test.txt would come before train.txt."""
    if len({re.sub(r"\d+", "", name) for name in names}) > 1:
        raise SeqbenchError(
            f"without times, the order of {', '.join(names[:5])} is unknown; join the files, "
            "or give them one name with numbers, such as part-1.txt and part-2.txt"
        )
