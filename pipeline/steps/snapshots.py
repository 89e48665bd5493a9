"""Which data each past date of a benchmark saw, and so which dates a change in the data affects.

A dated run leaves `seen/<benchmark>/<date>/<dataset>/<digest of its snapshot>` in the store. A run
of the whole benchmark removes the marks of other snapshots, as it replaces their results.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from pipeline.config import nanoseconds
from pipeline.definition.entries import DatasetEntry
from pipeline.definition.plan import slug
from pipeline.steps.job import Job
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output

SEEN = "seen"
DATE_FORMAT = "%Y%m%dT%H%M%S.%f%z"


@dataclass(frozen=True)
class PastDate:
    date: datetime
    change: str | None  # Names how today's data differs from what the date saw, if it does.


def can_change(dataset: DatasetEntry) -> bool:
    return dataset.plugin == "files"


def note_seen(job: Job, dataset: DatasetEntry, prepared: Output | None) -> None:
    """Without `prepared`, the data could not be read, so any that can be is a change."""
    if job.as_of is None or not can_change(dataset):
        return
    folder = f"{_folder(job)}/{job.as_of:{DATE_FORMAT}}/{slug(dataset.label)}"
    mark = f"{folder}/{_snapshot(job, prepared, job.as_of) if prepared else 'nothing'}"
    job.store.claim(mark, b"")
    if job.whole:
        for other in job.store.listing(folder):
            if other["path"] != mark:
                job.store.delete(other["path"])


def has_dates(job: Job) -> bool:
    return bool(job.store.listing(_folder(job)))


def past_dates(job: Job, prepared: Mapping[str, Output]) -> list[PastDate]:
    """Every date that has been run, oldest first. `prepared` is today's data by dataset label."""
    today = {slug(label): output for label, output in prepared.items()}
    changes: dict[datetime, list[str]] = {}
    for mark in job.store.listing(_folder(job)):
        stamp, dataset, seen = mark["path"].split("/")[-3:]
        date = datetime.strptime(stamp, DATE_FORMAT)
        found = changes.setdefault(date, [])
        if dataset in today and seen != _snapshot(job, today[dataset], date):
            # With the mark's time, so that a change undone and made again counts as new.
            found.append(f"{seen} {mark['last_modified']} {today[dataset].digest}")
    return [
        PastDate(date, keys.digest(sorted(found)) if found else None)
        for date, found in sorted(changes.items())
    ]


def _folder(job: Job) -> str:
    return f"{SEEN}/{slug(job.benchmark.name)}"


def _snapshot(job: Job, prepared: Output, date: datetime) -> str:
    """A digest of all that a split for this date can depend on."""

    def build(draft: Draft) -> None:
        from pipeline.data.database import database

        as_of = nanoseconds(date)
        with job.store.scratch() as scratch, database(scratch) as db:
            db.view_parquet("source", prepared.path("events.parquet"))
            digests = [db.row("digest_events_before.sql", as_of=as_of)]
            if "items.parquet" in prepared.files:
                db.view_parquet("described", prepared.path("items.parquet"))
                digests.append(db.row("digest_items_before.sql", as_of=as_of))
        draft.digest = keys.digest(digests)

    recipe = {"prepared": prepared.digest, "as_of": date.isoformat()}
    return job.store.make("snapshot", recipe, build).digest
