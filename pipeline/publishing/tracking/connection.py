"""Opens the tracking store: MLFLOW_TRACKING_URI, or else SQLite in SEQBENCH_HOME."""

import random
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException, RestException
from requests import HTTPError, RequestException
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.publishing.tracking import schema
from pipeline.publishing.tracking.database import create_database, is_embedded, prepare_embedded
from pipeline.publishing.tracking.links import is_server, sqlite_file, tracking_uri, without_secrets
from pipeline.settings import Settings

_ATTEMPTS = 4
_MOST_SECONDS_BETWEEN_ATTEMPTS = 0.5
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_LOGIN = "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"
_REFUSALS = {
    HTTPStatus.UNAUTHORIZED: f"check {_LOGIN}",
    HTTPStatus.FORBIDDEN: f"check the server's --allowed-hosts, and the rights of {_LOGIN}",
}
# In the words of Postgres, MySQL and SQL Server.
_BAD_DATABASE_LOGIN = re.compile("authentication failed|no password|Access denied|Login failed")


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
    if is_embedded(settings):
        prepare_embedded(settings)
    elif uri.startswith(_DATABASES):
        if file := sqlite_file(uri):
            create_database(file, artifacts)
        schema.require_current(uri)
    return Tracker(MlflowClient(uri, uri), None if is_server(uri) else artifacts)


def mirror[Answer](settings: Settings, write: Callable[[Tracker], Answer]) -> Answer:
    """Runs `write`, which must be safe to repeat. A failure becomes an error that is safe to log.

    MLflow checks for a row and then inserts it, so of two processes that log the same one fails.
    """
    callers = sys.exception()  # One that the caller is handling is no cause of ours.
    address = without_secrets(tracking_uri(settings))
    for _ in range(_ATTEMPTS):
        try:
            return write(connect(settings))
        except (MlflowException, SQLAlchemyError, RequestException) as error:
            chain: list[BaseException] = [error]
            while (earlier := chain[-1].__context__) and earlier is not callers:
                chain.append(earlier)
        if refusal := next(filter(None, map(_refusal, chain)), None):
            raise SeqbenchError(f"MLflow at {address} refuses access {refusal}")
        cause = chain[-1]
        if isinstance(cause, OSError):  # Out of reach, and the client has retried already.
            break
        time.sleep(random.uniform(0, _MOST_SECONDS_BETWEEN_ATTEMPTS))
    # The libraries' own messages quote addresses, with their passwords and signatures.
    reason = cause.error_code if isinstance(cause, MlflowException) else type(cause).__name__
    raise UnavailableError(
        f"MLflow at {address} failed ({reason}). "
        "The results are in the store; run again to publish them."
    )


def _refusal(error: BaseException) -> str | None:
    """Why and what to do, if the error is one of access, which no retry mends."""
    if isinstance(error, OperationalError) and _BAD_DATABASE_LOGIN.search(str(error.orig)):
        return "(wrong login): check the user and password in MLFLOW_TRACKING_URI"
    for status, advice in _REFUSALS.items():
        if _has_status(error, status):
            return f"({status.value} {status.phrase}): {advice}"
    return None


def _has_status(error: BaseException, status: HTTPStatus) -> bool:
    if isinstance(error, RestException) and "error_code" not in error.json:
        # A gateway's answer in JSON of its own, whose status MLflow drops.
        return status.phrase.lower() in str(error.json).lower()
    if isinstance(error, MlflowException):
        return error.get_http_status_code() == status
    if isinstance(error, HTTPError) and error.response is not None:
        return error.response.status_code == status
    return False
