"""Runs one step of a plan, or all of them in this process."""

import importlib
import time
from datetime import UTC, datetime
from typing import Any

from pipeline import progress
from pipeline.definition.plan import Plan, Step
from pipeline.errors import DamagedError, NotEnoughDataError, SeqbenchError, describe, reason
from pipeline.steps import garbage
from pipeline.steps.endings import Ending, Walk
from pipeline.steps.job import Job
from pipeline.store.outputs import Output

# It looks at how all other steps ended, so it is given the plan and the walk for its inputs.
RECORD = "record"


def execute(job: Job, steps: Plan, step_id: str, done: Walk) -> Output:
    """Runs the step on the outputs in `done`, and adds its ending there, also if it fails."""
    step, began, started = steps[step_id], datetime.now(UTC), time.perf_counter()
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
        with progress.step(step.title):
            output = _call(job, steps, step, done)
    except Exception as error:
        ending.reason, ending.starved = reason(error), isinstance(error, NotEnoughDataError)
        if is_skip(job, error):
            progress.say(f"skipped  {step.title}: {error}", "yellow")
        else:
            progress.say(f"failed   {step.title}: {describe(error)}", "red")
        raise
    ending.ref = output.ref
    if step.action == "split":
        ending.fingerprint = output.digest
    if output.created < began:
        progress.say(f"cached   {step.title}", "dim")
    else:
        progress.say(f"{time.perf_counter() - started:6.1f} s {step.title}")
    return output


def _call(job: Job, steps: Plan, step: Step, done: Walk) -> Output:
    action = getattr(importlib.import_module(f"pipeline.steps.{step.action}"), step.action)
    if step.action == RECORD:
        return action(job, steps, done)

    def output(source: str) -> Output:
        return job.store.get(str(done.endings[source].ref))

    inputs: dict[str, Any] = {
        name: output(source)
        if isinstance(source, str)
        else [output(one) for one in source if one in done]
        for name, source in step.inputs.items()
    }
    return action(job, **step.arguments, **inputs)


def is_skip(job: Job, error: BaseException) -> bool:
    """Too little data is normal for an early date, and a fault when all the data is used."""
    return isinstance(error, NotEnoughDataError) and job.as_of is not None


@garbage.rare_full_collections()
def walk(job: Job, steps: Plan) -> Walk:
    """A failure stops only the steps that need the failed one."""
    discarded: set[str] = set()
    while True:
        done = Walk()
        for step in steps.values():
            if not step.can_run(done):
                continue
            try:
                execute(job, steps, step.id, done)
            except DamagedError as error:
                if error.ref not in discarded:  # From the start, which makes that output again.
                    discarded.add(error.ref)
                    break
            except Exception:
                continue
        else:
            return done
