"""Where MLflow is, for programs and for people. Imports no MLflow.

A route is the part of a link from the `#` on. MLflow's own pages use it alone, as it holds on any
host and port.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pipeline.settings import Settings
from pipeline.store import keys
from pipeline.store.names import slug
from pipeline.store.outputs import Store

HOST, PORT = "127.0.0.1", 5000
VIEW_TAG = "mlflow.sharedViewState."
SEEDS_VIEW = "seqbench"
# Without it, MLflow opens on its pages for language models.
_MODE = "workflowType=machine_learning"
EXPERIMENTS_ROUTE = f"#/experiments?{_MODE}"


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


def is_served(settings: Settings) -> bool:
    """Whether links work without `seqbench ui`."""
    return bool(settings.mlflow_url) or is_server(tracking_uri(settings))


def sqlite_file(uri: str) -> Path | None:
    found = re.match(r"sqlite:///([^?]*)", uri)
    return Path(found[1]).absolute() if found else None


def without_secrets(uri: str) -> str:
    return uri if sqlite_file(uri) else re.sub(r"(?<=://).*@", "", uri).partition("?")[0]


def split_name(place: tuple[str, str]) -> str:
    """Safe in a filter and in a metric's name."""
    return ".".join(map(slug, place))


def view_id(kind: Literal["leaderboard", "dates"], place: tuple[str, str]) -> str:
    return f"{kind}-{keys.digest(place)[:8]}"


def view_route(experiment_id: str, view: str) -> str:
    charts = "&compareRunsMode=CHART" * view.startswith("dates")
    return f"#/experiments/{experiment_id}/runs?{_MODE}&viewStateShareKey={view}{charts}"


def run_route(experiment_id: str, run_id: str, artifact: str = "") -> str:
    page = f"/artifacts/{artifact}" if artifact else ""
    return f"#/experiments/{experiment_id}/runs/{run_id}{page}?{_MODE}"


def page_link(settings: Settings, route: str) -> str:
    uri = tracking_uri(settings)
    address = settings.mlflow_url or (uri if is_server(uri) else f"http://{HOST}:{PORT}")
    return f"{without_secrets(address).rstrip('/')}/{route}"
