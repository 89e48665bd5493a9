"""Writes a table in batches, as Parquet or CSV, and puts it in place only when it is whole."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from pyarrow.parquet import ParquetWriter

from pipeline.errors import SeqbenchError

# A spreadsheet would run such a cell, unless it is a plain number.
_FORMULA, _NUMBER = r"^\s*[=+\-@]", r"^[+\-]\d+$"


@dataclass
class DraftFile:
    path: Path
    _draft: Path
    rows: int = 0
    guarded: int = 0  # Cells of a CSV file that got an apostrophe.

    def write(self, batches: Iterable[pl.DataFrame], schema: pl.Schema) -> None:
        with _worded_faults(self.path), self._draft.open("wb") as file:
            if self.path.suffix.lower() == ".csv":
                self._flat(schema.to_frame()).write_csv(file)
                for batch in self._counted(batches):
                    self._flat(batch).write_csv(file, include_header=False)
            else:
                columns = schema.to_arrow(compat_level=pl.CompatLevel.oldest())
                with ParquetWriter(file, columns) as parquet:
                    for batch in self._counted(batches):
                        parquet.write_table(batch.to_arrow().cast(columns))
            file.flush()
            os.fsync(file.fileno())

    def put_in_place(self, read_at: int, lock: Path) -> bool:
        """Unless the file there is of a later reading, which its time tells, in nanoseconds."""
        with _worded_faults(self.path), lock.open("a") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            if self.path.exists():
                earlier = self.path.stat()
                if read_at < earlier.st_mtime_ns <= time.time_ns():
                    return False
                self._draft.chmod(earlier.st_mode)  # Lists are personal, and may have been hidden.
            os.utime(self._draft, ns=(read_at, read_at))
            self._draft.replace(self.path)
        return True

    def _counted(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            self.rows += len(batch)
            yield batch

    def _flat(self, batch: pl.DataFrame) -> pl.DataFrame:
        """With a column for each of a vector's numbers, and with text that stays text."""
        for name, kind in batch.schema.items():
            cell = pl.col(name)
            if isinstance(kind, pl.Array):
                parts = [f"{name}_{place}" for place in range(kind.size)]
                batch = batch.with_columns(cell.arr.to_struct(parts)).unnest(name)
            elif kind == pl.String:
                runs = cell.str.contains(_FORMULA) & ~cell.str.contains(_NUMBER)
                self.guarded += batch.select(runs.sum()).item()
                batch = batch.with_columns(
                    pl.when(runs).then("'" + cell).otherwise(cell).alias(name)
                )
        return batch


@contextmanager
def drafting(path: Path) -> Iterator[DraftFile]:
    """Fails at once if the file could not be written. Nothing of an unfinished draft is left."""
    with _worded_faults(path):
        if path.is_dir():
            raise SeqbenchError(f"cannot write {path}: it is a folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        staging = TemporaryDirectory(dir=path.parent, prefix=".seqbench-")
    with staging:
        yield DraftFile(path, Path(staging.name, "draft"))


@contextmanager
def _worded_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError, NotADirectoryError:
        raise SeqbenchError(f"cannot write {path}: one of its folders is a file") from None
    except OSError as error:
        raise SeqbenchError(f"cannot write {path}: {error.strerror or error}") from None
