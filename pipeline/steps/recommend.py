"""Writes the champion's lists, as the file's [recommend] asks."""

from datetime import UTC, datetime

from pipeline import progress
from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.steps.job import Job
from pipeline.store.outputs import Output


def recommend(job: Job, after: list[Output]) -> Output:
    """`after` only makes it wait, so it also runs after a failed gate."""
    wanted = job.benchmark.recommend
    assert wanted
    splits = [split for split in job.benchmark.splits if wanted.is_for(*split)]
    if not (splits and job.moves_alias):  # The run is narrowed, or a later date is to come.
        return job.note("recommend")
    dataset, protocol = wanted.split_among(splits)
    standing = job.ledger.state().standings.get((dataset.label, protocol.label))
    if standing and not standing.champion and standing.rounds[-1].starved:
        raise NotEnoughDataError("there is no champion yet")
    if standing and (why := standing.rounds[-1].other_data):
        # No one is looking, and lists from a broken export would replace sound ones.
        raise SeqbenchError(f"{wanted.out} stays as it is, as this run was on other data: {why}")

    from pipeline.steps.recommending.lists import write_lists

    outcome = write_lists(job, wanted)
    for line in (outcome.summary, *outcome.notes):
        progress.say(f"  {line}")
    at = datetime.now(UTC).isoformat()
    return job.note("recommend", at=at, summary=outcome.summary, notes=outcome.notes)
