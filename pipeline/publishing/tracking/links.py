"""Where MLflow is, for programs and for people. Imports no MLflow."""

import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from pipeline.settings import Settings
from pipeline.store.outputs import Store

# With its defaults, the server idles in 16 processes and takes half a minute to start.
SERVER_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
SAVED_VIEW = "seqbench"
_HOST, _PORT = "127.0.0.1", 5000
# Without it, MLflow opens on its pages for language models.
_MODE = "workflowType=machine_learning"


@dataclass(frozen=True)
class Origin:
    """Who writes to MLflow."""

    settings: Settings
    store: Store
    benchmark: str
    task_url: str | None  # The Airflow task, if a server has one.


def tracking_uri(settings: Settings) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{settings.home / 'mlflow.db'}"


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://", "databricks"))


def sqlite_file(uri: str) -> Path | None:
    found = re.match(r"sqlite:///([^?]*)", uri)
    return Path(found[1]).absolute() if found else None


def without_secrets(uri: str) -> str:
    return uri if sqlite_file(uri) else re.sub(r"(?<=://).*@", "", uri).partition("?")[0]


def server_command(settings: Settings) -> str | None:
    """A shell command that serves the tracking store, unless a server does already."""
    uri = tracking_uri(settings)
    if is_server(uri) or settings.mlflow_url:
        return None
    environment = " ".join(f"{name}={value}" for name, value in SERVER_ENVIRONMENT.items())
    store = shlex.quote(uri) if sqlite_file(uri) else '"$MLFLOW_TRACKING_URI"'
    return (
        f"{environment} \\\n    {shlex.quote(sys.executable)} -m mlflow server "
        f"--host {_HOST} --port {_PORT} --workers 1 \\\n    --backend-store-uri {store}"
    )


def _experiment_page(settings: Settings, experiment_id: str) -> str:
    uri = tracking_uri(settings)
    address = settings.mlflow_url or (uri if is_server(uri) else f"http://{_HOST}:{_PORT}")
    return f"{without_secrets(address).rstrip('/')}/#/experiments/{experiment_id}"


def experiments_link(address: str) -> str:
    return f"{address}/#/experiments?{_MODE}"


def runs_link(settings: Settings, experiment_id: str, view: bool = False) -> str:
    """With `view`, the table shows the metrics; that needs a run to have finished."""
    link = f"{_experiment_page(settings, experiment_id)}/runs?{_MODE}"
    return f"{link}&viewStateShareKey={SAVED_VIEW}" if view else link


def run_link(settings: Settings, experiment_id: str, run_id: str, artifact: str = "") -> str:
    page = f"/artifacts/{artifact}" if artifact else ""
    return f"{_experiment_page(settings, experiment_id)}/runs/{run_id}{page}?{_MODE}"
