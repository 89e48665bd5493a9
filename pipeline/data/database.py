"""Runs the files in sql/ on a private DuckDB database that spills to disk."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from pipeline.settings import bundled, read_settings

MEMORY_LIMIT = "4GB"
_ARRAY_SLOTS = 2**23


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self.scratch = scratch
        self._connection = connection

    def query(self, file: str, **parameters: Any) -> pl.DataFrame:
        return self._connection.sql(_statement(file), params=parameters or None).pl()

    def row(self, file: str, **parameters: Any) -> dict[str, Any]:
        return self.query(file, **parameters).row(0, named=True)

    def delete(self, file: str, **parameters: Any) -> int:
        """Runs a DELETE and returns how many rows went."""
        return int(self._connection.execute(_statement(file), parameters).fetchall()[0][0])

    def create(self, table: str, file: str, **parameters: Any) -> int:
        """Makes or replaces the table, and returns how many rows it has."""
        statement = f"CREATE OR REPLACE TABLE {table} AS {_statement(file)}"
        return int(self._connection.execute(statement, parameters).fetchall()[0][0])

    def export(self, path: Path, file: str, /, **parameters: Any) -> None:
        # Trying a dictionary for each column takes longer than writing it.
        options = "FORMAT parquet, DICTIONARY_SIZE_LIMIT 0"
        statement = f"COPY ({_statement(file)}\n) TO $destination ({options})"
        self._connection.execute(statement, parameters | {"destination": str(path)}).fetchall()

    def view_parquet(self, view: str, path: Path, **defaults: str) -> None:
        """`defaults` holds an SQL expression for each column that the file may lack."""
        relation = self._connection.read_parquet(
            literal(path), file_row_number=True, hive_partitioning=False
        )
        added = (f"{sql} AS {name}" for name, sql in defaults.items() if name not in relation)
        relation.project(", ".join(["*", *added])).create_view(view)

    def view_frame(self, view: str, frame: pl.DataFrame) -> None:
        self._connection.register(view, frame)


def literal(path: Path) -> str:
    """For DuckDB's readers, which take every path as a pattern."""
    return glob.escape(str(path))


def _statement(file: str) -> str:
    return (bundled("sql") / file).read_text(encoding="utf-8").rstrip().removesuffix(";")


def _array_bits(threads: int) -> int:
    """Codes of this many bits are grouped in arrays, which beat hash tables but never spill.

    Each thread has its own.
    """
    return (_ARRAY_SLOTS // threads).bit_length() - 1


@contextmanager
def database(scratch: Path) -> Iterator[Database]:
    threads = read_settings().threads
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "memory_limit": MEMORY_LIMIT,
        "perfect_ht_threshold": _array_bits(threads or os.cpu_count() or 1),
        "temp_directory": str(scratch / "spill"),  # DuckDB makes it if need be, and removes it.
    }
    with duckdb.connect(config=config | ({"threads": threads} if threads else {})) as connection:
        connection.execute("SET enable_progress_bar = false").fetchall()
        yield Database(connection, scratch)
