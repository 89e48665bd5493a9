"""Runs one step of a plan."""

import importlib
import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from pipeline import progress
from pipeline.config import show_date
from pipeline.definition.plan import Plan, Step
from pipeline.errors import NotEnoughDataError, SeqbenchError, describe, reason
from pipeline.steps.endings import Ending, Walk
from pipeline.steps.job import HeavyWorkError, Job
from pipeline.steps.shortcuts import by_shortcut
from pipeline.store.outputs import Output

# It looks at how all other steps ended, so it is given the plan and the walk for its inputs.
RECORD = "record"
_NEVER_CACHED = (RECORD, "judge", "announce", "gate")
_MANY_EVENTS, _MANY_IDS = 10_000_000, 1_000_000


def execute(job: Job, steps: Plan, step_id: str, done: Walk) -> Output:
    """Runs the step on the outputs in `done`, and adds its ending there, also if it fails."""
    step, began, started = steps[step_id], datetime.now(UTC), time.perf_counter()
    title = step.title + (f" ({show_date(job.as_of)})" if job.as_of and job.is_among_dates else "")
    sources = [done.endings[source] for source in step.needs]
    fingerprints = {source.fingerprint for source in sources} - {None}
    ending = done.endings[step_id] = Ending(
        read_at=min((source.read_at for source in sources), default=began),
        fingerprint=next(iter(fingerprints), None),
    )
    try:
        if len(fingerprints) > 1:
            raise SeqbenchError(
                "its inputs were made from different data; clear the run's `split` task with all "
                "that is downstream of it"
            )
        with progress.step(title):
            output = _call(job, steps, step, done)
    except HeavyWorkError:
        raise
    except Exception as error:
        ending.reason, ending.starved = reason(error), isinstance(error, NotEnoughDataError)
        if is_skip(job, error):
            progress.say(f"skipped  {title}: {error}", "yellow")
        else:
            progress.say(f"failed   {title}: {describe(error)}", "red")
        raise
    ending.ref = output.ref
    if step.action == "split":
        ending.fingerprint = output.digest
    # These ran, though they had the same to say before.
    if output.created < began and not (job.task_url and step.action in _NEVER_CACHED):
        progress.say(f"cached   {title}", "dim")
    else:
        progress.say(f"{time.perf_counter() - started:6.1f} s {title}")
    return output


def _call(job: Job, steps: Plan, step: Step, done: Walk) -> Output:
    def act(*arguments: Any, **options: Any) -> Output:
        module = importlib.import_module(f"pipeline.steps.{step.action}")
        return getattr(module, step.action)(job, *arguments, **options)

    if step.action == RECORD:
        return act(steps, done)

    def output(source: str) -> Output:
        return job.store.get(str(done.endings[source].ref))

    inputs: dict[str, Any] = {
        name: output(source)
        if isinstance(source, str)
        else [output(one) for one in source if one in done]
        for name, source in step.inputs.items()
    }
    return by_shortcut(job, step, inputs, lambda: act(**step.arguments, **inputs))


def is_skip(job: Job, error: BaseException) -> bool:
    """Too little data is normal for an early date, and a fault when all the data is used."""
    return isinstance(error, NotEnoughDataError) and job.as_of is not None


def sizes_of(job: Job, step: Step, done: Walk) -> Counter[str]:
    """The events, users and items of the step's split."""
    source = step.inputs.get("split")
    split = job.store.find(str(done.endings[str(source)].ref)) if source in done else None
    return Counter(split.info["after"] if split else {})


def needs_whole_device(job: Job, step: Step, done: Walk) -> bool:
    """Such a step fills the memory, and has batches that keep all cores busy."""
    sizes = sizes_of(job, step, done)
    return sizes["events"] > _MANY_EVENTS or sizes["users"] + sizes["items"] > _MANY_IDS
