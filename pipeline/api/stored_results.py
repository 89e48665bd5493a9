"""Finds the results that a run would give now, by walking its plan with training barred."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pipeline import progress
from pipeline.api.staleness import NotTrainedError, why_untrained
from pipeline.definition.components import list_length, load_metrics
from pipeline.definition.plan import Plan, Step, plan
from pipeline.errors import reason
from pipeline.publishing.paper.findings import Findings
from pipeline.steps.endings import Walk
from pipeline.steps.job import Job
from pipeline.steps.runner import execute
from pipeline.steps.score import score
from pipeline.steps.stored import results_of
from pipeline.store.outputs import Draft, Output, Store
from pipeline.store.result import Result, grouped

_TRAINING = {"tune", "train", "fit"}


class _StoreWithoutTraining(Store):
    def make(
        self, kind: str, recipe: dict[str, Any], build: Callable[[Draft], None], force: bool = False
    ) -> Output:
        def refuse(draft: Draft) -> None:
            raise NotTrainedError(kind, recipe)

        return super().make(kind, recipe, refuse if kind in _TRAINING else build, force)


@dataclass(frozen=True)
class JobWithoutTraining(Job):
    """It still reads and splits the data, and blends, ranks and scores with stored weights."""

    @cached_property
    def store(self) -> Store:
        return _StoreWithoutTraining(self.settings)


def only(steps: Plan, wanted: Iterable[str]) -> Plan:
    """These steps, and all that they need."""
    needed, kept = {one for step_id in wanted for one in steps.lineage(step_id)}, copy.copy(steps)
    for step_id in steps.keys() - needed:
        del kept[step_id]
    return kept


def fetch_of(steps: Plan, split: Step) -> str:
    return str(steps[str(split.inputs["prepared"])].inputs["raw"])


def stored_findings(job: JobWithoutTraining, with_lists: bool = True) -> list[Findings]:
    """For each split. `with_lists` adds the lists of other tools that `score` was given."""
    steps, done, errors = plan(job.benchmark), Walk(), dict[str, Exception]()
    of_data = only(steps, steps.ids("split"))
    for step in only(steps, steps.ids("score")).values():
        if step.can_run(done):
            try:
                with nullcontext() if step.id in of_data else _quietly():
                    execute(job, steps, step.id, done)
            except Exception as error:
                errors[step.id] = error
    splits = [_findings(job, steps, steps[one], done, errors) for one in steps.ids("split")]
    for findings in splits if with_lists else []:
        _add_lists(job, findings)
    return splits


@contextmanager
def _quietly() -> Iterator[None]:
    """A barred training is no failure, and hundreds of lines that say `cached` are no news."""
    console = progress.console()
    was_quiet, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = was_quiet


def _findings(
    job: Job, steps: Plan, split: Step, done: Walk, errors: dict[str, Exception]
) -> Findings:
    def output(step_id: str) -> Output | None:
        return job.store.get(str(done.endings[step_id].ref)) if step_id in done else None

    dataset, protocol = split.arguments["dataset"], split.arguments["protocol"]
    entries = job.benchmark.models_for(dataset, protocol)
    raw = output(fetch_of(steps, split))
    findings = Findings(dataset, protocol, entries, raw, output(split.id))
    scores = [steps[one] for one in steps.ids("score") if steps[one].inputs["split"] == split.id]
    for seeds in grouped(scores, lambda step: step.arguments["label"]):
        label = seeds[0].arguments["label"]
        if not (lacking := [step for step in seeds if step.id not in done]):
            findings.results[label] = [Result(one) for step in seeds if (one := output(step.id))]
            continue
        failed = next(one for one in steps.lineage(lacking[0].id) if one in errors)
        if member := steps.member_behind(lacking[0].id, failed):
            findings.gaps[label] = f"its member {member} has no result"
        elif isinstance(error := errors[failed], NotTrainedError):
            missing = [step.arguments["seed"] for step in lacking]
            findings.gaps[label] = why_untrained(job, findings, label, missing, error)
        else:
            findings.gaps[label] = f"{steps[failed].action} fails: {reason(error)}"
    return findings


def _add_lists(job: Job, findings: Findings) -> None:
    standing = job.ledger.state().standings.get(findings.place)
    edition = standing.editions.get(job.as_of) if standing else None
    protocol, split = findings.protocol, findings.split
    for label, records in edition.seeds.items() if edition else ():
        if label in job.benchmark.model_labels or not records or records[0].is_trained:
            continue
        earlier = results_of(job, records)
        wanted = list_length(job.benchmark, protocol), [*load_metrics(job.benchmark, protocol)]
        if not (earlier and split and earlier[0].fingerprint == split.digest):
            findings.gaps[label] = "its lists were not scored on today's split"
        elif any(
            (r.answers.recipe["length"], r.answers.recipe["metrics"]) != wanted for r in earlier
        ):
            findings.gaps[label] = "the metrics have changed since its lists were scored"
        else:
            place = findings.dataset, protocol, label
            findings.results[label] = [
                Result(score(job, *place, one.cell.seed, split=split, ranked=one.answers))
                for one in earlier
            ]
