"""Opens the tracking store: MLFLOW_TRACKING_URI, or else SQLite in SEQBENCH_HOME."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from pipeline.settings import Settings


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


def tracking_uri(settings: Settings) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{settings.home / 'mlflow.db'}"


def connect(settings: Settings) -> Tracker:
    uri = tracking_uri(settings)
    artifacts = None if uri.startswith(("http", "databricks")) else settings.home / "artifacts"
    if uri.startswith("sqlite:///"):
        create_database(
            Path(uri.removeprefix("sqlite:///")).absolute(), settings.home / "artifacts"
        )
    return Tracker(MlflowClient(uri, uri), artifacts)


def create_database(path: Path, artifacts: Path) -> None:
    """Built aside and linked into place: processes that migrate one file at once ruin it."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        SqlAlchemyStore(f"sqlite:///{draft}", artifacts.as_uri()).engine.dispose()
        with suppress(FileExistsError):
            path.hardlink_to(draft)
