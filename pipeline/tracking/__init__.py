"""MLflow as a mirror of the store."""

import os

# Read when MLflow is imported, which happens only below this package.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
