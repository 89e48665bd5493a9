"""A benchmark's MLflow experiment, in which a key has one run however many processes ask."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from pipeline.publishing.tracking.connection import Tracker
from pipeline.publishing.tracking.receipts import CONTENT, KEY, SLOT, SUPERSEDED, Receipt
from pipeline.steps.job import Job
from pipeline.store import keys

PARENT = "mlflow.parentRunId"
_TASK = "airflow."


@dataclass(frozen=True)
class Experiment:
    tracker: Tracker
    job: Job

    @property
    def client(self) -> MlflowClient:
        return self.tracker.client

    @cached_property
    def id(self) -> str:
        return self.tracker.experiment_id(self.job.benchmark.name)

    @cached_property
    def _claims(self) -> str:
        # One store can outlive a tracking database, or serve several.
        created = self.client.get_experiment(self.id).creation_time
        return f"mlflow/{keys.digest([self.job.benchmark.name, self.id, created])}"

    def claim(self, name: str, value: str) -> str:
        """The value of whichever process claimed the name first."""
        return self.job.store.claim(f"{self._claims}/{name}", value.encode()).decode()

    def find(self, tag: str, digest: str, view: int = ViewType.ACTIVE_ONLY) -> list[Run]:
        return self.client.search_runs([self.id], f"tags.`{tag}` = '{digest}'", view)

    def open(self, key: str, name: str, tags: Mapping[str, Any]) -> Run:
        """The key's run. MLflow cannot create a run only if absent, so the store picks a winner."""
        found = self.find(KEY, key, ViewType.ALL)
        if not found:
            tags = {"benchmark": self.job.benchmark.name, "as_of": self.job.date, **tags}
            texts = {tag: str(value) for tag, value in tags.items() if value is not None}
            texts |= {KEY: key, SUPERSEDED: "false"}
            found = [self.client.create_run(self.id, tags=texts, run_name=name)]
        # A new store has no claims, and must not prefer a run that lost an earlier race.
        found.sort(key=lambda run: run.info.lifecycle_stage != "active")
        runs = {run.info.run_id: run for run in found}
        winner = self.claim(f"{key}/run", next(iter(runs)))
        while winner not in runs:
            runs |= {run.info.run_id: run for run in self.find(KEY, key, ViewType.ALL)}
            if winner not in runs:  # It was removed for good, by `mlflow gc`.
                winner = self.claim(f"{key}/after-{winner}", next(iter(runs)))
        for run_id, run in runs.items():
            if run_id != winner and run.info.lifecycle_stage == "active":
                self.client.delete_run(run_id)
        if runs[winner].info.lifecycle_stage == "deleted":
            self.client.restore_run(winner)
        return runs[winner]

    def log(
        self,
        run: Run,
        metrics: Iterable[tuple[str, float, int]] = (),
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        """Metrics are (name, value, step). With a fixed time, MLflow drops those it already has."""
        self.client.log_batch(
            run.info.run_id,
            [Metric(name, value, run.info.start_time, step) for name, value, step in metrics],
            [Param(name, str(value)) for name, value in (params or {}).items()],
            [RunTag(name, str(value)) for name, value in (tags or {}).items()],
            synchronous=True,
        )

    def task_tags(self, run: Run, action: str) -> dict[str, str]:
        """Tags that link to the Airflow task, also from the run's description."""
        if not self.job.task_url:
            return {}
        links = {tag: url for tag, url in run.data.tags.items() if tag.startswith(_TASK)}
        links[_TASK + action] = self.job.task_url
        tasks = ", ".join(f"[{tag.removeprefix(_TASK)}](<{url}>)" for tag, url in links.items())
        return links | {"mlflow.note.content": f"Airflow tasks: {tasks}"}

    def supersede(self, contents: Iterable[str]) -> None:
        """For results that nothing replaces: marks their runs, and the parents that report them."""
        runs = [run for content in contents for run in self.find(CONTENT, content)]
        parents = {run.data.tags[PARENT] for run in runs if PARENT in run.data.tags}
        for parent in parents:  # Searched for, as a deleted run takes no tag.
            runs += self.client.search_runs([self.id], f"run_id = '{parent}'")
        for run in runs:
            self.client.set_tag(run.info.run_id, SUPERSEDED, "true")

    def finish(self, run: Run, content: str) -> Receipt:
        """Marks the run as whole and current, and the others of its slot as superseded."""
        run_id = run.info.run_id
        for other in self.find(SLOT, run.data.tags[SLOT]):
            if other.info.run_id != run_id and other.data.tags[SUPERSEDED] != "true":
                self.client.set_tag(other.info.run_id, SUPERSEDED, "true")
        self.client.set_terminated(run_id, end_time=run.info.end_time)
        self.log(run, tags={SUPERSEDED: "false", CONTENT: content})
        return Receipt(self.id, run_id)
