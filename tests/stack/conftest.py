import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.stack.compose import Compose

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    """Nothing is started yet. The overrides only shorten waits and spare memory."""
    overrides = {
        "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600",
        "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "40",
        "SEQBENCH_CHECKPOINT_SECONDS": "0",
        "SEQBENCH_RETRY_SECONDS": "3",
        "SEQBENCH_THREADS": "1",
    }
    # Not under pytest's folder, which Postgres's user cannot enter.
    folder = Path(tempfile.mkdtemp(prefix="seqbench-stack-"))
    folder.chmod(0o755)
    stack = Compose(folder, overrides)
    try:
        yield stack
    finally:
        stack.down()
        shutil.rmtree(folder / "postgres", ignore_errors=True)
        shutil.move(folder, tmp_path_factory.mktemp("compose"))
