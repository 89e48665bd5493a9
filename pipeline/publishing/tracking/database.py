"""Creates, migrates and moves MLflow's SQLite database. Imports MLflow only if there is work.

Each change is made on a copy, and written back in one transaction while the file is locked. So a
kill changes nothing, and of two processes the second finds the work done.
"""

import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

from pipeline import progress
from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.publishing.tracking import addresses
from pipeline.publishing.tracking.links import sqlite_file, tracking_uri
from pipeline.settings import Settings

_PATIENCE_SECONDS = 600  # For another process's migration.


def is_embedded(settings: Settings) -> bool:
    file = sqlite_file(tracking_uri(settings))
    return file is not None and file.resolve() == (settings.home / "mlflow.db").resolve()


def prepare_embedded(settings: Settings) -> None:
    """Leaves the home's database fit for the installed MLflow, with its artifacts in this home."""
    if not is_embedded(settings):
        return
    path, artifacts = settings.home / "mlflow.db", settings.home / "artifacts"
    create_database(path, artifacts)
    with _opened(path) as database:
        if _is_ready(database, artifacts):
            return
        _lock(database)
        if not _is_ready(database, artifacts):
            _renew(database, path, artifacts)


def create_database(path: Path, artifacts: Path) -> None:
    """Unless it exists. Processes that let MLflow create one file at once ruin it."""
    with _opened(path) as database:
        if _has_tables(database):
            return
        _lock(database)
        if _has_tables(database):
            return
        from pipeline.publishing.tracking.schema import blank_database

        with closing(sqlite3.connect(":memory:", isolation_level=None)) as draft:
            blank_database().backup(draft)
            addresses.place_default_experiment(draft, artifacts)
            _mark_as_fit(draft)
            draft.backup(database)


def _is_ready(database: sqlite3.Connection, artifacts: Path) -> bool:
    return _is_fit(database) and not addresses.earlier_roots(database, artifacts)


def _renew(database: sqlite3.Connection, path: Path, artifacts: Path) -> None:
    with TemporaryDirectory() as scratch:
        copy = Path(scratch, path.name)
        with closing(sqlite3.connect(copy)) as draft:
            database.backup(draft)
            if not _is_fit(draft):
                _upgrade(copy, path)
            if _revision(draft) != _revision(database):
                backup = _back_up(database, path, f"before-mlflow-{version('mlflow')}")
                progress.say(f"Migrating {path} for this MLflow. Its backup is {backup.name}.")
            for root in addresses.earlier_roots(draft, artifacts):
                _back_up(database, path, "before-move")
                if runs := addresses.move(draft, root, artifacts):
                    progress.say(f"The home has moved: {runs} MLflow runs now use {artifacts}.")
            _mark_as_fit(draft)
            draft.commit()
            draft.backup(database)


def _upgrade(copy: Path, original: Path) -> None:
    command = [sys.executable, "-m", "mlflow", "db", "upgrade", f"sqlite:///{copy}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=copy.parent)
    if "Can't locate revision" in done.stderr:
        raise SeqbenchError(
            f"{original} was written by a newer MLflow than this one ({version('mlflow')}); "
            "run `pip install --upgrade mlflow`"
        )
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n\n")[2].splitlines()[-3:]
        raise SeqbenchError(
            f"`mlflow db upgrade` failed on a copy of {original}, which is unchanged:\n"
            + "\n".join(reason)
        )


def _back_up(database: sqlite3.Connection, path: Path, ending: str) -> Path:
    backup = path.with_name(f"{path.name}.{ending}")
    with closing(sqlite3.connect(backup)) as target:
        database.backup(target)
    return backup


def _is_fit(database: sqlite3.Connection) -> bool:
    return database.execute("PRAGMA user_version").fetchone()[0] == _mark(database)


def _mark_as_fit(database: sqlite3.Connection) -> None:
    database.execute(f"PRAGMA user_version = {_mark(database)}")


def _mark(database: sqlite3.Connection) -> int:
    """Says that this MLflow accepts this schema. To ask MLflow itself would migrate in place."""
    return crc32(f"{version('mlflow')} {_revision(database)}".encode()) >> 1


def _revision(database: sqlite3.Connection) -> list[tuple[str]]:
    return database.execute("SELECT version_num FROM alembic_version").fetchall()


def _has_tables(database: sqlite3.Connection) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall())


def _lock(database: sqlite3.Connection) -> None:
    """Until it is closed. A backup cannot be written inside a transaction, so none stays open."""
    database.execute("BEGIN EXCLUSIVE")
    # Only now: two that kept their read locks while they wait would block each other.
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    database.execute("COMMIT")


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(
            sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)
        ) as database:
            yield database
    except OSError as error:
        raise SeqbenchError(f"cannot prepare MLflow's database {path}: {error}") from None
    except sqlite3.Error as error:
        kind = UnavailableError if error.sqlite_errorname == "SQLITE_BUSY" else SeqbenchError
        raise kind(f"cannot use MLflow's database {path}: {error}") from None
