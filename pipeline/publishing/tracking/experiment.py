"""A benchmark's MLflow experiment, in which a key has one run however many processes ask."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from pipeline.publishing.descriptions import linked, rewritten
from pipeline.publishing.tracking.connection import Tracker
from pipeline.publishing.tracking.database import is_embedded
from pipeline.publishing.tracking.links import Origin
from pipeline.publishing.tracking.tags import CONTENT, DESCRIPTION, KEY
from pipeline.store import keys

LONGEST_DESCRIPTION = 5000  # That every database behind MLflow takes.
_TASK = "airflow."


@dataclass(frozen=True)
class Experiment:
    tracker: Tracker
    origin: Origin

    @property
    def client(self) -> MlflowClient:
        return self.tracker.client

    @property
    def is_private(self) -> bool:
        """Or another store may write to it too."""
        return is_embedded(self.origin.settings)

    @cached_property
    def id(self) -> str:
        return self.tracker.experiment_id(self.origin.benchmark)

    @cached_property
    def _claims(self) -> str:
        # One store can outlive a tracking database, or serve several.
        created = self.client.get_experiment(self.id).creation_time
        return f"mlflow/{keys.digest([self.origin.benchmark, self.id, created])}"

    def claim(self, name: str, value: str) -> str:
        """The value of whichever process claimed the name first."""
        return self.origin.store.claim(f"{self._claims}/{name}", value.encode()).decode()

    def runs(self, where: str, view: int = ViewType.ALL) -> list[Run]:
        found = page = self.client.search_runs([self.id], where, view)
        while page.token:
            page = self.client.search_runs([self.id], where, view, page_token=page.token)
            found += page
        return list(found)

    def open(self, key: str, name: str, tags: Mapping[str, Any]) -> Run:
        """The key's run. MLflow cannot create a run only if absent, so the store picks a winner."""
        with_key = f"tags.`{KEY}` = '{key}'"
        found = self.runs(with_key)
        if not found:
            tags = {"benchmark": self.origin.benchmark, **tags}
            texts = {tag: str(value) for tag, value in tags.items() if value is not None}
            found = [self.client.create_run(self.id, tags=texts | {KEY: key}, run_name=name)]
        # A new store has no claims, and must not prefer a run that lost an earlier race.
        found.sort(key=lambda run: run.info.lifecycle_stage != "active")
        runs = {run.info.run_id: run for run in found}
        winner = self.claim(f"{key}/run", next(iter(runs)))
        while winner not in runs:
            runs |= {run.info.run_id: run for run in self.runs(with_key)}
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

    def task_tags(self, action: str) -> dict[str, str]:
        return {_TASK + action: self.origin.task_url} if self.origin.task_url else {}

    def describe(self, run: Run, *blocks: str) -> None:
        """In Markdown, with links to the Airflow tasks that the run's tags name."""
        tags = run.data.tags
        tasks = [
            linked(tag.removeprefix(_TASK), tags[tag])
            for tag in sorted(tags)
            if tag.startswith(_TASK)
        ]
        # Not last, where a long description is cut.
        ours = [*blocks[:1], f"Airflow tasks: {', '.join(tasks)}" if tasks else "", *blocks[1:]]
        if text := rewritten(tags.get(DESCRIPTION), ours, LONGEST_DESCRIPTION):
            self.tag(run, **{DESCRIPTION: text})

    def tag(self, run: Run, **tags: str) -> None:
        """Writes those that differ."""
        if changed := {name: one for name, one in tags.items() if run.data.tags.get(name) != one}:
            self.log(run, tags=changed)
            run.data.tags.update(changed)

    def finish(self, run: Run, content: str, status: str = "FINISHED") -> None:
        """Marks the run as whole."""
        self.client.set_terminated(run.info.run_id, status, end_time=run.info.end_time)
        self.tag(run, **{CONTENT: content})
