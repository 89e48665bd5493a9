"""Sessions and values, which decide no cut: they wait on disk until their users are written.

In DuckDB's table of events they would make a large log spill, and every block would read it all.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import polars as pl

from pipeline.data.database import Database
from pipeline.data.split import Array

DETAILS = "^(session|value:.*)$"
ROWS_AT_ONCE = 2**21
_LEFT_OUT = -1


@dataclass(frozen=True)
class Details:
    files: dict[int, list[Path]]  # By block of users.

    @classmethod
    def dealt(cls, db: Database, source: pl.LazyFrame, block_of_user: Array) -> "Details":
        """Reads the source once."""
        rows, files = source.select(pl.col(DETAILS)), defaultdict(list)
        if not rows.collect_schema():
            return cls({})
        block_of_row = _blocks(db, source.select(pl.len()).collect().item(), block_of_user)
        folder = Path(mkdtemp(dir=db.scratch))
        batches = rows.with_row_index("source_row").collect_batches(chunk_size=ROWS_AT_ONCE)
        for number, batch in enumerate(batches):
            placed = batch.with_columns(block=block_of_row[batch["source_row"].to_numpy()])
            kept = placed.drop("source_row").remove(block=_LEFT_OUT)
            blocks = kept.partition_by("block", as_dict=True, include_key=False)
            for (block,), own in blocks.items():
                files[block].append(folder / f"{block}-{number}.arrow")
                own.write_ipc(files[block][-1])
        return cls(dict(files))

    def added(self, events: pl.DataFrame, block: int) -> pl.DataFrame:
        """The block's events with their details."""
        if self.files:
            own = pl.concat(pl.read_ipc(path.read_bytes()) for path in self.files[block])
            # They are the same rows, in the source's order. A join is slower.
            places = np.empty(len(own), np.uint32)
            places[events["source_row"].to_numpy().argsort()] = np.arange(len(own))
            events = events.hstack(own[places])
        return events


def _blocks(db: Database, rows: int, block_of_user: Array) -> Array:
    kept, blocks = db.query("list_rows.sql"), np.full(rows, _LEFT_OUT, np.int32)
    for some in kept.iter_slices(ROWS_AT_ONCE):
        blocks[some["source_row"].to_numpy()] = block_of_user[some["user"].to_numpy()]
    return blocks
