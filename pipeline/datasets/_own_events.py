"""A user's files of events, checked and joined into one table."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from pipeline import progress
from pipeline.database import Database
from pipeline.datasets._deliveries import Delivery, deliveries
from pipeline.datasets._lines import read_pairs, read_sequences
from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.reading.endings import require_whole
from pipeline.reading.formats import read_table
from pipeline.reading.table import ROW, Table, Wanted, shown, usual
from pipeline.reading.text import plain_copy
from pipeline.reading.times import with_nanoseconds

if TYPE_CHECKING:
    from pipeline.datasets.files import Files

_LINE_READERS = {"pairs": read_pairs, "sequences": read_sequences}


@dataclass
class EventReader:
    db: Database
    source: "Files"
    scratch: Path
    filtered: int = 0

    def read(self, files: dict[str, Path]) -> pl.LazyFrame:
        opened = [(one, self._open(one, files[one.stored])) for one in deliveries("events", files)]
        tables = [(one, table) for one, table in opened if table]
        if not tables:
            raise NotEnoughDataError(f"{self.source.path} is empty")
        parts = [
            self._events(table).with_columns(file=place, arrival=one.arrival)
            for place, (one, table) in enumerate(tables)
        ]
        joined = self.scratch / "joined.parquet"
        pl.concat(parts).sink_parquet(joined)
        events = pl.scan_parquet(joined, glob=False)
        if self.filtered:
            self._report_filter(_count(events), [table for _, table in tables])
        timed = "time" in tables[0][1].titles
        if not timed:
            _require_numbered([table.name for _, table in tables])
        elif len(tables) > 1 and self.source.overlaps == "merge":
            events = self._merged(joined)
        if self.source.id_spaces is None:
            _refuse_padded_twins(events, [table for _, table in tables])
        return events.select(
            "user", "item", time=pl.col("nanoseconds").cast(pl.Datetime("ns", "UTC"))
        )

    def _open(self, delivery: Delivery, path: Path) -> Table | None:
        source = self.source
        require_whole(path, delivery.name, source, delivery.delivered)
        if read := _LINE_READERS.get(source.format_of(delivery.name)):
            rows = read(
                plain_copy(path, delivery.name, source.encoding, self.scratch), delivery.name
            )
            titles = {"user": "user", "item": "item"}
            return Table(
                delivery.name, rows.with_row_index(ROW), titles, lambda n: f"event {n + 1}"
            )
        wanted = {
            role: usual(role, column) for role, column in source.columns if column is not False
        }
        headed = not isinstance(source.columns.user, int)
        for title in source.where:
            wanted[f"where {title}"] = Wanted(
                (title if headed or not title.isdecimal() else int(title),)
            )
        return read_table(self.db, path, delivery.name, source, wanted, self.scratch)

    def _events(self, table: Table) -> pl.LazyFrame:
        source = self.source
        if source.where:
            before, table = _count(table.rows), self._filter(table)
            self.filtered += before - _count(table.rows)
        table = table.with_ids("user", "item")
        if "time" in table.titles:
            rows = with_nanoseconds(table, source.time_format, source.time_zone).rows
        else:
            rows = table.rows.with_columns(nanoseconds=pl.lit(None, pl.Int64))
        ids = pl.col("user", "item")
        return rows.select(
            ids.str.strip_chars() if source.id_spaces == "strip" else ids, "nanoseconds", ROW
        )

    def _filter(self, table: Table) -> Table:
        """Rules on values come first, so that a range need not make sense for the other rows."""
        rules = {f"where {title}": rule for title, rule in self.source.where.items()}
        for role, rule in sorted(rules.items(), key=lambda pair: hasattr(pair[1], "min")):
            text = pl.col(role).cast(pl.String).str.strip_chars()
            number = text.cast(pl.Float64, strict=False)
            if isinstance(rule, str | int | tuple):
                kept = pl.any_horizontal(
                    number == value
                    if type(value) is int
                    else text.str.to_lowercase() == str(value).strip().lower()
                    for value in (rule if isinstance(rule, tuple) else [rule])
                )
            else:
                table.require_filled(role)
                table.refuse(number.is_null() | number.is_nan(), role, "is not a number like 4.5")
                kept = number.is_between(
                    float("-inf") if rule.min is None else rule.min,
                    float("inf") if rule.max is None else rule.max,
                )
            table = table.having(table.rows.filter(kept))
        return table

    def _report_filter(self, kept: int, tables: list[Table]) -> None:
        if kept:
            progress.say(f"  `where` keeps {kept:,} of {kept + self.filtered:,} rows")
            return
        found = []
        for title in self.source.where:
            cells = pl.concat(
                t.rows.select(pl.col(f"where {title}").cast(pl.String)) for t in tables
            )
            values = cells.unique(maintain_order=True).head(8).collect().to_series()
            found.append(f"'{title}' holds {', '.join(map(shown, values))}")
        raise SeqbenchError(f"`where` keeps none of the {self.filtered:,} rows: {'; '.join(found)}")

    def _merged(self, joined: Path) -> pl.LazyFrame:
        merged = self.scratch / "merged.parquet"
        self.db.view_parquet("exports", joined)
        self.db.export(merged, "merge_exports.sql")
        before, events = (pl.scan_parquet(path, glob=False) for path in (joined, merged))
        if shared := _count(before) - _count(events):
            progress.say(
                f"  {shared:,} events are also in an earlier file (same user, item and time), and "
                'count once. If they are separate events, set overlaps = "keep".',
                "yellow",
            )
        return events


def _count(rows: pl.LazyFrame) -> int:
    return int(rows.select(pl.len()).collect().item())


def _require_numbered(names: list[str]) -> None:
    """By name, test.txt would come before train.txt."""
    if len({re.sub(r"\d+", "", name) for name in names}) > 1:
        raise SeqbenchError(
            f"without times, the order of {', '.join(names[:5])} is unknown; join the files, "
            "or give them one name with numbers, such as part-1.txt and part-2.txt"
        )


def _refuse_padded_twins(events: pl.LazyFrame, tables: list[Table]) -> None:
    for role in ("user", "item"):
        bare = pl.col(role).str.strip_chars()
        ids = events.select(role).unique().collect()
        twins = ids.filter(bare.is_duplicated() & (bare != pl.col(role)))[role]
        if len(twins):
            first = events.filter(pl.col(role).is_in(twins.implode())).head(1).collect()
            raise tables[first["file"].item()].error(
                first[ROW].item(),
                role,
                f"{shown(first[role].item())} differs from another id only by the spaces around "
                'it; set id_spaces = "strip" if they are the same, or "keep"',
            )
