"""MLflow's server over this machine's tracking store, listening on loopback only."""

import os
import sys

from pipeline.publishing.tracking.connection import connect
from pipeline.publishing.tracking.links import HOST, tracking_uri
from pipeline.settings import Settings
from pipeline.steps.processes import Processes

# With its defaults, the server idles in 16 processes and takes half a minute to start.
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def start_mlflow(group: Processes, settings: Settings, port: int) -> str:
    """Returns its address at once. Runs go on writing to the database itself."""
    connect(settings)
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--no-serve-artifacts"]
    command += ["--default-artifact-root", (settings.home / "artifacts").as_uri()]
    # Not among the arguments, where all could read its password.
    store = {"MLFLOW_BACKEND_STORE_URI": tracking_uri(settings)}
    group.start("mlflow", command, os.environ | _ENVIRONMENT | store)
    return f"http://{HOST}:{port}"
