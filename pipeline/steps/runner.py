"""Runs one step of a plan, or all of them in this process."""

import importlib
import time
import traceback
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from pipeline import progress
from pipeline.definition.plan import Plan, Step
from pipeline.errors import NotEnoughDataError, SeqbenchError, UnavailableError
from pipeline.steps import garbage, retention, snapshots
from pipeline.steps.job import Job
from pipeline.steps.withdrawal import withdraw
from pipeline.store.outputs import Output


class Walk(BaseModel):
    """How a plan's steps ended. One that is in none of these lacked an input."""

    refs: dict[str, str] = {}  # Step id to its output in the store.
    failures: dict[str, str] = {}  # Step id to the reason.
    starved: set[str] = set()  # Those of the failures that had too little data.

    def failures_by_title(self, steps: Plan) -> dict[str, str]:
        return {steps[step_id].title: why for step_id, why in self.failures.items()}


def execute(job: Job, step: Step, refs: Mapping[str, str]) -> str:
    """Runs the step on the outputs in `refs`, and returns its own output's ref."""
    began, started = datetime.now(UTC), time.perf_counter()
    try:
        output = _call(job, step, refs)
    except Exception as error:
        _note_failure(job, step, refs, error)
        raise
    retention.note_latest(job, step, output)
    if output.created < began:
        progress.say(f"cached   {step.title}", "dim")
    else:
        progress.say(f"{time.perf_counter() - started:6.1f} s {step.title}")
    return output.ref


def _call(job: Job, step: Step, refs: Mapping[str, str]) -> Output:
    inputs: dict[str, Any] = {
        name: job.store.get(refs[source])
        if isinstance(source, str)
        else [job.store.get(refs[one]) for one in source if one in refs]
        for name, source in step.inputs.items()
    }
    action = getattr(importlib.import_module(f"pipeline.steps.{step.action}"), step.action)
    with progress.step(step.title):
        if step.action == "split":
            # First, because late events can also rescue a date that the split finds too thin.
            snapshots.note_seen(job, step.arguments["dataset"], inputs["prepared"])
        return action(job, **step.arguments, **inputs)


def _note_failure(job: Job, step: Step, refs: Mapping[str, str], error: Exception) -> None:
    if is_skip(job, error):
        progress.say(f"skipped  {step.title}: {error}", "yellow")
    else:
        progress.say(f"failed   {step.title}: {describe(error)}", "red")
    if step.action in ("fetch", "prepare"):
        # Nothing is withdrawn: files that are all missing may only be out of reach.
        if isinstance(error, SeqbenchError):
            snapshots.note_seen(job, step.arguments["dataset"], None)
    elif job.whole and is_skip(job, error):
        dataset, protocol, *_ = step.place
        split = step.inputs.get("split")
        withdraw(job, dataset, protocol, job.store.get(refs[str(split)]).digest if split else None)


def is_skip(job: Job, error: BaseException) -> bool:
    """Too little data is normal for an early date, and a fault when all the data is used."""
    return isinstance(error, NotEnoughDataError) and job.as_of is not None


def reason(error: BaseException) -> str:
    """The description without a traceback."""
    if isinstance(error, SeqbenchError | UnavailableError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def describe(error: Exception) -> str:
    """Our own errors speak for themselves; any other needs its traceback."""
    if isinstance(error, SeqbenchError | UnavailableError):
        return str(error)
    return "".join(traceback.format_exception(error)).rstrip()


@garbage.rare_full_collections()
def walk(job: Job, steps: Plan) -> Walk:
    """A failure stops only the steps that need the failed one."""
    done = Walk()
    for step in steps.values():
        if step.can_run(done.refs):
            try:
                done.refs[step.id] = execute(job, step, done.refs)
            except Exception as error:
                done.failures[step.id] = reason(error)
                if isinstance(error, NotEnoughDataError):
                    done.starved.add(step.id)
    return done
