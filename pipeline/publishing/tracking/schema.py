"""The schema that the installed MLflow wants, learnt from a database that it creates."""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import sqlalchemy
from mlflow.exceptions import MlflowException

from pipeline.errors import SeqbenchError
from pipeline.publishing.tracking.links import without_secrets

_DRAFT = "seqbench-draft.db"
_REVISION = "SELECT version_num FROM alembic_version"


@cache
def blank_database() -> sqlite3.Connection:
    """In memory. Do not change it."""
    blank = sqlite3.connect(":memory:", check_same_thread=False)
    with TemporaryDirectory() as scratch:
        draft = Path(scratch, _DRAFT)
        try:
            mlflow.MlflowClient(f"sqlite:///{draft}", f"sqlite:///{draft}")
        except MlflowException as error:  # Such as a SQLite that is too old for it.
            raise SeqbenchError(f"MLflow cannot create a database: {error.message}") from None
        with closing(sqlite3.connect(draft)) as database:
            database.backup(blank)
    return blank


@sqlalchemy.event.listens_for(sqlalchemy.Engine, "engine_connect")
def _skip_flushes(connection: sqlalchemy.Connection) -> None:
    """Each of the migrations' many commits would wait for the disk."""
    if (connection.engine.url.database or "").endswith(_DRAFT):
        cursor = connection.connection.cursor()
        cursor.execute("PRAGMA synchronous = OFF")
        cursor.execute("PRAGMA journal_mode = MEMORY")
        cursor.close()


@cache
def require_current(uri: str) -> None:
    """For a user's own database, which MLflow's client might migrate with no backup."""
    with sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect() as database:
        if not sqlalchemy.inspect(database).has_table("alembic_version"):
            return
        found = database.exec_driver_sql(_REVISION).scalar()
    if found and found != blank_database().execute(_REVISION).fetchone()[0]:
        raise SeqbenchError(
            f"the database {without_secrets(uri)} has the schema of another MLflow than this one "
            f"({mlflow.__version__}). If an older one made it, back it up and run "
            '`mlflow db upgrade "$MLFLOW_TRACKING_URI"`; if a newer one did, run '
            "`pip install --upgrade mlflow`"
        )
