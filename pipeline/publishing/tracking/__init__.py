"""MLflow as a view of the ledger: `sync` writes it, and nothing is decided from it."""

import os

# Read when MLflow is imported or called, which happens only below this package.
for _name, _value in {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # Or every model would carry the project files of the folder that seqbench was started in.
    "MLFLOW_UV_AUTO_DETECT": "false",
    # MLflow's own seven retries would wait four minutes on each step while a server is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}.items():
    os.environ.setdefault(_name, _value)
