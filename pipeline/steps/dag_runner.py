"""Runs a benchmark's real DAG with no server, in a process of its own whose log goes to a file."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from pipeline import progress
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.entries import ModelEntry
from pipeline.errors import UnavailableError
from pipeline.settings import bundled
from pipeline.steps.endings import Walk
from pipeline.steps.job import Job
from pipeline.store.names import slug

# Names the folder through which the DAG gets the request and gives back what happened.
FOLDER_VARIABLE = "SEQBENCH_ONE_OFF"
AIRFLOW = (sys.executable, "-m", "airflow")


class Request(BaseModel):
    # Kept apart, as parsing a benchmark would sweep a list-valued setting a second time.
    without_models: Benchmark
    models: tuple[ModelEntry, ...]
    as_of: str | None
    force: bool
    whole: bool

    @property
    def benchmark(self) -> Benchmark:
        return self.without_models.model_copy(update={"models": self.models})


def private_airflow(home: Path) -> dict[str, str]:
    """Our own Airflow's environment: the user's AIRFLOW* variables may name their database."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("AIRFLOW")}
    return inherited | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(bundled("dags")),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }


def read_request() -> Request | None:
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder:
        return None
    return Request.model_validate_json(Path(folder, "request.json").read_bytes())


def write_walk(walk: Walk) -> None:
    path = Path(os.environ[FOLDER_VARIABLE], "walk.json")
    path.write_text(walk.model_dump_json(), encoding="utf-8")


def walk_dag(job: Job) -> Walk:
    started = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{os.getpid()}"
    log = job.settings.home / "logs" / f"{slug(job.benchmark.name)}-{started}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    progress.say(f"Starting Airflow; its log is {log}", "dim")
    request = Request(
        without_models=job.benchmark.model_copy(update={"models": ()}),
        models=job.benchmark.models,
        as_of=job.date,
        force=job.force,
        whole=job.whole,
    )
    # A database of its own, so that it cannot disturb a scheduler or another run.
    with (
        job.store.scratch() as folder,
        log.open("wb") as file,
        os.fdopen(os.dup(2), "w") as terminal,
    ):
        (folder / "request.json").write_text(request.model_dump_json(), encoding="utf-8")
        environment = private_airflow(folder) | {
            FOLDER_VARIABLE: str(folder),
            progress.DESCRIPTOR_VARIABLE: str(terminal.fileno()),
        }
        command = [sys.executable, "-m", "pipeline.orchestration.benchmark_dags"]
        subprocess.run(
            command, env=environment, stdout=file, stderr=file, pass_fds=[terminal.fileno()]
        )
        if not (folder / "walk.json").exists():
            raise UnavailableError(f"Airflow stopped before the run's end; see {log}")
        return Walk.model_validate_json((folder / "walk.json").read_bytes())
