"""Works out which past dates of a benchmark to rerun after its files changed."""

import time

from pipeline import progress
from pipeline.datasets.files import Files
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.entries import DatasetEntry
from pipeline.definition.plan import Plan, slug
from pipeline.errors import UnavailableError
from pipeline.steps import snapshots
from pipeline.steps.job import Job
from pipeline.steps.runner import execute
from pipeline.store import keys
from pipeline.store.outputs import Output

_SECONDS_TO_SETTLE = 30


def is_watched(benchmark: Benchmark) -> bool:
    return benchmark.rerun_dates > 0 and any(map(snapshots.can_change, benchmark.datasets))


def dates_to_rerun(job: Job) -> list[snapshots.PastDate]:
    """The affected ones among the benchmark's latest `rerun_dates` dates, oldest first."""
    if not snapshots.has_dates(job):
        return []
    datasets = filter(snapshots.can_change, job.benchmark.datasets)
    dates = snapshots.past_dates(job, {one.label: _prepared(job, one) for one in datasets})
    first = max(0, len(dates) - job.benchmark.rerun_dates)
    if left := [past.date.isoformat() for past in dates[:first] if past.change]:
        progress.say(
            f"{len(left)} affected dates are beyond rerun_dates = {job.benchmark.rerun_dates}: "
            f"seqbench backfill {job.benchmark.name} --from {left[0]} --to {left[-1]}",
            "yellow",
        )
    return [past for past in dates[first:] if past.change]


def _prepared(job: Job, dataset: DatasetEntry) -> Output:
    """Today's events. The files are read only if their names, sizes or times have changed."""
    source = dataset.load()
    assert isinstance(source, Files)

    def listing() -> set[str]:
        found = source.listing(job.benchmark.folder)
        return {f"{file.name} ({file.size} bytes, {file.modified})" for file in found}

    files = listing()
    state = keys.digest([source.model_dump(mode="json"), sorted(files)])
    note = f"watched/{slug(job.benchmark.name)}/{slug(dataset.label)}"
    noted, _, ref = (job.store.read(note) or b"").decode().partition(" ")
    if noted == state and (prepared := job.store.find(ref)):
        return prepared
    # A file cut between two rows looks whole; only its growth gives it away.
    time.sleep(min(_SECONDS_TO_SETTLE, job.settings.watch_seconds))
    if changing := files - listing():
        raise UnavailableError(f"{min(changing)} is still being written")
    steps, refs = Plan(), dict[str, str]()
    steps.add_dataset(dataset)
    for step in steps.values():
        ref = refs[step.id] = execute(job, step, refs)
    job.store.write(note, f"{state} {ref}".encode())
    return job.store.get(ref)
