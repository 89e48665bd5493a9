"""Fails a run whose data or models the ledger's verdict goes against."""

from pipeline import progress
from pipeline.errors import SeqbenchError
from pipeline.ledger.state import Verdict
from pipeline.steps.job import Job
from pipeline.store.outputs import Output


def gate(job: Job, judged: Output, after: list[Output]) -> Output:
    """`after` only makes it wait until everything is published."""
    standings, alarms, notes, lines = job.ledger.state().standings, [], [], []
    for split in judged.info["splits"]:
        standing = standings[split["dataset"], split["protocol"]]
        title = " / ".join(standing.place)
        # Without a [gate], the step is here for the splits that roll.
        if job.benchmark.gate or standing.editions[job.as_of].last.window:
            alarms += [f"{title}: {one}" for one in standing.alarms(job.as_of, split["models"])]
        verdict = standing.verdict(job.as_of)
        notes += [f"{title}: {one}" for one in verdict.notes]
        lines += [f"{title}: {one}" for one in _findings(verdict)]
    if job.task_url:  # The terminal shows these at the end.
        for line in lines:
            progress.say(line)
    if alarms:
        raise SeqbenchError("\n".join(alarms))
    return job.note("gate", passed=notes)


def _findings(verdict: Verdict) -> list[str]:
    passes = [f"passed: {note}" for note in verdict.notes]
    nothing = "Nothing to compare: each model is new, or answers as its accepted version did."
    return [f"Verdict: {verdict.state}.", *(verdict.causes + passes or [nothing])]
