"""Works out which past dates of a benchmark to rerun after its files changed."""

import time
from datetime import datetime

from pipeline import progress
from pipeline.datasets.files import Files
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.entries import DatasetEntry
from pipeline.definition.plan import Plan
from pipeline.errors import UnavailableError
from pipeline.ledger.late_data import PastDate, past_dates
from pipeline.orchestration.late_events import why_rerun
from pipeline.steps import snapshots
from pipeline.steps.endings import Walk
from pipeline.steps.job import Job
from pipeline.steps.runner import execute
from pipeline.store import keys
from pipeline.store.names import slug
from pipeline.store.outputs import Output

_SECONDS_TO_SETTLE = 30


def is_watched(benchmark: Benchmark) -> bool:
    return benchmark.rerun_dates > 0 and any(map(snapshots.can_change, benchmark.datasets))


def dates_to_rerun(job: Job) -> list[PastDate]:
    """The affected ones among the benchmark's latest `rerun_dates` dates, oldest first."""
    if not (sightings := job.ledger.state().sightings):
        return []
    datasets = filter(snapshots.can_change, job.benchmark.datasets)
    today = {slug(one.label): _prepared(job, one) for one in datasets}
    dates = past_dates(
        sightings,
        {name: prepared.digest for name, prepared in today.items()},
        lambda seen, aspect: snapshots.digest(job, today[seen.dataset], seen.as_of, aspect),
    )
    first = max(0, len(dates) - job.benchmark.rerun_dates)
    if left := [past.date.isoformat() for past in dates[:first] if past.change]:
        progress.say(
            f"{len(left)} affected dates are beyond rerun_dates = {job.benchmark.rerun_dates}: "
            f"seqbench backfill {job.benchmark.name} --from {left[0]} --to {left[-1]}",
            "yellow",
        )
    return [past for past in dates[first:] if past.change]


def reasons(job: Job, dates: list[datetime]) -> dict[datetime, str]:
    """For `dates_to_rerun`'s dates, in plain text."""
    found = []
    for dataset in filter(snapshots.can_change, job.benchmark.datasets) if dates else []:
        today = _prepared(job, dataset)
        fetched = job.store.read(f"{_note(job, dataset)}.files")
        files = job.store.find(fetched.decode()) if fetched else None
        found.append(why_rerun(job, dataset.label, today, files, dates))
    return {date: " ".join(one[date] for one in found if date in one) for date in dates}


def _note(job: Job, dataset: DatasetEntry) -> str:
    return f"watched/{slug(job.benchmark.name)}/{slug(dataset.label)}"


def _prepared(job: Job, dataset: DatasetEntry) -> Output:
    """Today's events. The files are read only if their names, sizes or times have changed."""
    source = dataset.load()
    assert isinstance(source, Files)

    def listing() -> set[str]:
        found = source.listing(job.benchmark.folder)
        return {f"{file.name} ({file.size} bytes, {file.modified})" for file in found}

    files = listing()
    state = keys.digest([source.model_dump(mode="json"), sorted(files)])
    note = _note(job, dataset)
    noted, _, ref = (job.store.read(note) or b"").decode().partition(" ")
    if noted == state and (prepared := job.store.find(ref)):
        return prepared
    # A file cut between two rows looks whole; only its growth gives it away.
    time.sleep(min(_SECONDS_TO_SETTLE, job.settings.watch_seconds))
    if changing := files - listing():
        raise UnavailableError(f"{min(changing)} is still being written")
    steps, done = Plan(), Walk()
    steps.add_dataset(dataset)
    fetched, prepared = (execute(job, steps, step_id, done) for step_id in steps)
    job.store.write(f"{note}.files", fetched.ref.encode())
    job.store.write(note, f"{state} {prepared.ref}".encode())
    return prepared
