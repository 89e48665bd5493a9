"""The absolute addresses of artifacts in the embedded database, which go stale when a home moves.

MLflow has no call or command that changes a run's or a model version's address, so this module
alone writes to its tables.
"""

import shutil
import sqlite3
from os.path import isdir
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pipeline.errors import SeqbenchError

_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
# The default experiment is created in <root>/0, and ours in the root itself. An experiment that
# a user made with a place of their own is neither.
_ROOTS = """
    SELECT substr(artifact_location, 1, length(artifact_location) - 2) FROM experiments
    WHERE experiment_id = 0 AND artifact_location GLOB 'file:*/artifacts/0'
    UNION
    SELECT artifact_location FROM experiments
    WHERE artifact_location GLOB 'file:*/artifacts' AND EXISTS (
        SELECT 1 FROM runs JOIN tags USING (run_uuid)
        WHERE runs.experiment_id = experiments.experiment_id AND tags.key GLOB 'seqbench.*'
    )
"""


def place_default_experiment(database: sqlite3.Connection, artifacts: Path) -> None:
    """For a new database: MLflow's client puts it under the current folder."""
    database.execute("UPDATE experiments SET artifact_location = ?", [f"{artifacts.as_uri()}/0"])


def earlier_roots(database: sqlite3.Connection, artifacts: Path) -> list[str]:
    """The artifact folders of other homes that the database names. A link to this one is none."""
    _require_columns(database)
    home = artifacts.parent.resolve()
    return [root for (root,) in database.execute(_ROOTS) if _path(root).parent.resolve() != home]


def move(database: sqlite3.Connection, root: str, artifacts: Path) -> int:
    """Points all that lies under `root` to `artifacts`. Returns how many runs that concerns."""
    values = {"old": root, "new": artifacts.as_uri()}
    runs = database.execute(f"SELECT artifact_uri FROM runs WHERE {_under('artifact_uri')}", values)
    folders = [_path(address).relative_to(_path(root)) for (address,) in runs]
    for folder in folders:
        _bring(_path(root) / folder, artifacts / folder)
    for table, column in _COLUMNS:
        database.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE {_under(column)}",
            values,
        )
    return len(folders)


def _bring(old: Path, new: Path) -> None:
    """An earlier seqbench went on writing to the old place, so some runs have files only there."""
    if isdir(old) and not new.exists():  # noqa: PTH112 (Path.is_dir raises where we may not look.)
        new.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=new.parent) as scratch:
            shutil.copytree(old, Path(scratch, "copy")).rename(new)


def _under(column: str) -> str:
    # Not LIKE, which ignores case and reads an address's % and _ as wildcards.
    return f"substr({column} || '/', 1, length(:old) + 1) = :old || '/'"


def _path(address: str) -> Path:
    return Path(url2pathname(urlsplit(address).path))


def _require_columns(database: sqlite3.Connection) -> None:
    for table, column in _COLUMNS:
        if column not in [row[1] for row in database.execute(f"PRAGMA table_info({table})")]:
            raise SeqbenchError(
                f"MLflow's database has no column {table}.{column}, which seqbench needs; "
                "install the MLflow that constraints.txt names"
            )
