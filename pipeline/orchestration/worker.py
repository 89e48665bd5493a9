"""A Celery worker: for the light steps, or for training and ranking with a task to each GPU."""

import os
import platform
import sys
from importlib.util import find_spec

from pipeline import progress
from pipeline.errors import SeqbenchError
from pipeline.orchestration.preloaded import FOR_TASKS, airflow_with
from pipeline.publishing.alerts.receivers import check_receivers
from pipeline.settings import read_settings
from pipeline.steps import hardware
from pipeline.steps.processes import processes, require_free

_MOST_LIGHT_TASKS = 4


def work(gpu: bool = False, tasks: int | None = None, log_host: str = "127.0.0.1") -> None:
    """Serves until interrupted. Airflow's own settings come from its usual variables and file."""
    settings = read_settings()
    if not find_spec("celery"):
        raise SeqbenchError(
            "a worker needs the `workers` extra; in a clone, run "
            "pip install --constraint constraints.txt '.[workers]'"
        )
    check_receivers(settings)
    gpus = _require_gpus(settings.device) if gpu else []
    if gpus and tasks and tasks > len(gpus):
        raise SeqbenchError(f"--tasks is {tasks}, but each needs one of the {len(gpus)} GPUs")
    tasks = tasks or (max(1, len(gpus)) if gpu else min(hardware.cores(), _MOST_LIGHT_TASKS))
    queue = settings.gpu_queue if gpu else "default"
    environment = os.environ | hardware.task_share(settings, tasks, gpus)

    log_port = os.environ.get("AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT", "8793")
    require_free(log_host, int(log_port), "set AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT")
    # Airflow's own log server cannot be told which interface to listen on.
    log_server = [sys.executable, "-m", "uvicorn", "--host", log_host, "--port", log_port]
    log_server += ["--factory", "airflow.utils.serve_logs.log_server:get_app"]
    celery = [*airflow_with(FOR_TASKS), "celery", "worker", "--skip-serve-logs", "--queues", queue]
    celery += ["--concurrency", str(tasks), "--celery-hostname", f"{queue}@{platform.node()}"]
    progress.say(f"Queue {queue}: {tasks} at a time, on {f'GPUs {gpus}' if gpus else 'the CPU'}")
    with processes() as group:
        group.start("the log server", log_server, environment)
        group.start("the Celery worker", celery, environment)
        group.watch()


def _require_gpus(device: str) -> list[str]:
    gpus = hardware.find_gpus(device)
    if not gpus and device != "cpu":
        raise SeqbenchError(
            "this is a GPU worker, but torch sees no GPU: check the driver and that torch is a "
            "CUDA build. To train on the CPU on purpose, set SEQBENCH_DEVICE=cpu"
        )
    return gpus
