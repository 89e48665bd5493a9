"""Airflow and MLflow on this machine, listening on loopback only."""

import json
import secrets
import urllib.request
from pathlib import Path

from pipeline import progress
from pipeline.errors import SeqbenchError
from pipeline.orchestration.preloaded import FOR_PARSING, FOR_TASKS, airflow_with
from pipeline.publishing.alerts.receivers import check_receivers
from pipeline.publishing.tracking.links import (
    EXPERIMENTS_ROUTE,
    HOST,
    is_server,
    tracking_uri,
)
from pipeline.settings import Settings, read_settings
from pipeline.steps import hardware
from pipeline.steps.dag_runner import AIRFLOW, private_airflow
from pipeline.steps.mlflow_server import start_mlflow
from pipeline.steps.processes import Processes, fetched, processes, require_free
from pipeline.store.outputs import Store

_GPU_POOL = "gpu"
_LIGHT_TASKS = 3


def up(airflow_port: int = 8080, mlflow_port: int = 5000, jobs: int | None = None) -> None:
    """Serves until interrupted. With an MLflow server in MLFLOW_TRACKING_URI, starts none."""
    settings = read_settings(jobs)
    home = settings.home / "airflow"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / "logs").mkdir(exist_ok=True)
    with (home / "up.lock").open("w") as lock, processes(home / "logs") as group:
        if not hardware.try_lock(lock):
            raise SeqbenchError(f"`seqbench up` is already running for {settings.home}")
        own_mlflow = not is_server(tracking_uri(settings))
        require_free(HOST, airflow_port, "choose another with --airflow-port")
        if own_mlflow:
            require_free(HOST, mlflow_port, "choose another with --mlflow-port")
        if airflow_port == mlflow_port:
            raise SeqbenchError("--airflow-port and --mlflow-port must differ")
        Store(settings)  # Refuses a bad SEQBENCH_STORE now, not in every task.
        check_receivers(settings)

        progress.say(f"Starting; the logs are in {home / 'logs'}", "dim")
        mlflow = start_mlflow(group, settings, mlflow_port) if own_mlflow else None
        password = _password(home / "passwords.json")
        airflow = _start_airflow(group, settings, home, airflow_port, mlflow)
        print(f"Airflow  {airflow}  (user admin, password {password})")
        if mlflow:
            group.watch(until=lambda: fetched(f"{mlflow}/health") is not None)
            print(f"MLflow   {mlflow}/{EXPERIMENTS_ROUTE}")
        folder = settings.benchmarks or "the folder that you name in SEQBENCH_BENCHMARKS"
        print(f"Each TOML file in {folder} is a DAG. Ctrl-C stops everything.", flush=True)
        try:
            group.watch()
        finally:
            progress.say("Stopping", "dim")


def _start_airflow(
    group: Processes, settings: Settings, home: Path, port: int, mlflow: str | None
) -> str:
    url, crew = f"http://{HOST}:{port}", hardware.crew(settings)
    environment = private_airflow(home) | crew.environment(home / "slots")
    environment |= {
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__API__HOST": HOST,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__PARALLELISM": str(crew.jobs + _LIGHT_TASKS),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": _dag_bundles(settings),
        "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
        "AIRFLOW__SCHEDULER__MP_START_METHOD": "forkserver",
        "AIRFLOW__SCHEDULER__MP_FORKSERVER_PRELOAD": FOR_TASKS,
        "SEQBENCH_GPU_POOL": _GPU_POOL,
        "SEQBENCH_MLFLOW_URL": settings.mlflow_url or mlflow or "",
        # Tasks call the API server, and a proxy cannot reach our loopback.
        "no_proxy": ",".join(filter(None, [urllib.request.getproxies().get("no"), HOST])),
    }
    group.run("setup", [*AIRFLOW, "db", "migrate"], environment)
    pool = [_GPU_POOL, str(crew.jobs), "Trainings at a time, as `seqbench up --jobs` has set"]
    group.run("setup", [*AIRFLOW, "pools", "set", *pool], environment)
    group.start("api-server", [*AIRFLOW, "api-server"], environment)
    group.start("dag-processor", [*airflow_with(FOR_PARSING), "dag-processor"], environment)
    health = f"{url}/api/v2/monitor/health"
    group.watch(until=lambda: fetched(health) is not None)
    # The log server would listen on every interface, and the logs are on this disk anyway.
    group.start("scheduler", [*AIRFLOW, "scheduler", "--skip-serve-logs"], environment)
    # Our DAGs defer nothing, but users' own may, and Airflow shows a missing one in red.
    group.start("triggerer", [*AIRFLOW, "triggerer", "--skip-serve-logs"], environment)
    group.watch(until=lambda: _scheduler_is_healthy(health))
    return url


def _dag_bundles(settings: Settings) -> str:
    """Our DAGs, under Airflow's default name, and the user's own in `dags` among the benchmarks."""
    bundles: dict[str, dict[str, object]] = {"dags-folder": {}}
    if settings.benchmarks:
        bundles["own"] = {"path": str(settings.benchmarks / "dags"), "refresh_interval": 30}
    local = "airflow.dag_processing.bundles.local.LocalDagBundle"
    return json.dumps(
        [{"name": name, "classpath": local, "kwargs": one} for name, one in bundles.items()]
    )


def _password(path: Path) -> str:
    """Made here, because Airflow would write one of its own making to its log."""
    if not path.exists():
        path.touch(mode=0o600)
        path.write_text(json.dumps({"admin": secrets.token_hex(12)}), encoding="utf-8")
    return json.loads(path.read_bytes())["admin"]


def _scheduler_is_healthy(url: str) -> bool:
    health = fetched(url)
    return health is not None and json.loads(health)["scheduler"]["status"] == "healthy"
