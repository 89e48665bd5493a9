"""Fails a run whose data or models the ledger's verdict goes against."""

from pipeline import progress
from pipeline.errors import SeqbenchError
from pipeline.steps.job import Job
from pipeline.store.outputs import Output


def gate(job: Job, judged: Output, after: list[Output]) -> Output:
    """`after` only makes it wait until everything is published."""
    standings, alarms, notes = job.ledger.state().standings, [], []
    for split in judged.info["splits"]:
        standing = standings[split["dataset"], split["protocol"]]
        title = " / ".join(standing.place)
        # Without a [gate], the step is here for the splits that roll.
        if job.benchmark.gate or standing.editions[job.as_of].last.window:
            alarms += [f"{title}: {one}" for one in standing.alarms(job.as_of, split["models"])]
        notes += [f"{title}: {one}" for one in standing.verdict(job.as_of).notes]
    if job.task_url:  # The terminal shows these at the end.
        for note in notes:
            progress.say(f"  {note}")
    if alarms:
        raise SeqbenchError("\n".join(alarms))
    return job.note("gate", passed=notes)
