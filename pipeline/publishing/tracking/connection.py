"""Opens the tracking store: MLFLOW_TRACKING_URI, or else SQLite in SEQBENCH_HOME."""

import random
import sqlite3
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from requests import RequestException
from sqlalchemy.exc import SQLAlchemyError

from pipeline.errors import UnavailableError
from pipeline.publishing.tracking.links import is_server, sqlite_file, tracking_uri, without_secrets
from pipeline.settings import Settings

_ATTEMPTS = 4
_MOST_SECONDS_BETWEEN_ATTEMPTS = 0.5

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Tracker:
    client: MlflowClient
    artifacts: Path | None  # None where a server decides.

    def experiment_id(self, name: str) -> str:
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            location = self.artifacts.as_uri() if self.artifacts else None
            try:
                return self.client.create_experiment(name, location)
            except MlflowException:
                # Another process may have been quicker.
                if (experiment := self.client.get_experiment_by_name(name)) is None:
                    raise
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id


def connect(settings: Settings) -> Tracker:
    uri, artifacts = tracking_uri(settings), settings.home / "artifacts"
    if file := sqlite_file(uri):
        create_database(file, artifacts)
    return Tracker(MlflowClient(uri, uri), None if is_server(uri) else artifacts)


def mirror(settings: Settings, write: Callable[[Tracker], _Answer]) -> _Answer:
    """Runs `write`, which must be safe to repeat. A failure becomes an error that is safe to log.

    MLflow checks for a row and then inserts it, so of two processes that log the same one fails.
    """
    callers = sys.exception()  # One that the caller is handling is no cause of ours.
    for _ in range(_ATTEMPTS):
        try:
            return write(connect(settings))
        except (MlflowException, SQLAlchemyError, RequestException) as error:
            cause: BaseException = error
            while cause.__context__ and cause.__context__ is not callers:
                cause = cause.__context__
        if isinstance(cause, OSError):  # Out of reach, and the client has retried already.
            break
        time.sleep(random.uniform(0, _MOST_SECONDS_BETWEEN_ATTEMPTS))
    # The libraries' own messages quote addresses, with their passwords and signatures.
    reason = cause.error_code if isinstance(cause, MlflowException) else type(cause).__name__
    raise UnavailableError(
        f"MLflow at {without_secrets(tracking_uri(settings))} failed ({reason}). "
        "The results are in the store; run again to publish them."
    )


def create_database(path: Path, artifacts: Path) -> None:
    """Built aside and linked into place: processes that migrate one file at once ruin it."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    # In memory, as on a disk each of the migrations' many commits would wait for a flush.
    # Not mode=memory, from which SQLAlchemy picks a pool in a way that it has deprecated.
    name = f"file:{uuid.uuid4().hex}?vfs=memdb&cache=shared"
    with closing(sqlite3.connect(name, uri=True)) as memory:
        SqlAlchemyStore(f"sqlite:///{name}&uri=true", artifacts.as_uri()).engine.dispose()
        with TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            with closing(sqlite3.connect(draft)) as file:
                memory.backup(file)
            with suppress(FileExistsError):
                path.hardlink_to(draft)
