"""Says why past dates are rerun: which files have changed, and which events before each date."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pipeline.config import moment_of, nanoseconds
from pipeline.publishing.bulletin import in_short
from pipeline.steps.job import Job
from pipeline.store.outputs import Output
from pipeline.store.result import grouped


def why_rerun(
    job: Job, dataset: str, today: Output, files: Output | None, dates: Sequence[datetime]
) -> dict[datetime, str]:
    """`today` holds the dataset's events, and `files` their source."""
    rounds = (r for one in job.ledger.state().standings.values() for r in one.rounds)
    read = {
        one.as_of: tuple(one.data)
        for one in sorted(rounds, key=lambda one: (one.whole, one.id))
        if one.dataset == dataset and one.data
    }
    reasons = {}
    changed = [date for date in dates if date in read and read[date][-1] != today.ref]
    for alike in grouped(changed, read.get):
        then_files, then = (job.store.find(read[alike[0]][end]) for end in (0, -1))
        changes = _changed_events(job, then, today, alike) if then else {}
        names = _changed_files(then_files, files) if then_files and files else ""
        for date in alike:
            events = changes.get(nanoseconds(date))
            counted = _in_words(events) if events else "the data before this date has changed"
            reasons[date] = f"In {dataset}, {counted}. {names}".strip()
    return reasons


def _changed_events(
    job: Job, earlier: Output, today: Output, dates: Sequence[datetime]
) -> dict[int, dict[str, Any]]:
    from pipeline.data.database import database

    with job.store.scratch() as scratch, database(scratch) as db:
        db.view_parquet("earlier", earlier.path("events.parquet"))
        db.view_parquet("today", today.path("events.parquet"))
        rows = db.query("changed_events.sql", dates=list(map(nanoseconds, dates)))
    return {row["cut"]: row for row in rows.iter_rows(named=True)}


def _in_words(events: dict[str, Any]) -> str:
    counts = [
        f"{count:,} event{'s' * (count > 1)} {what}"
        for count, what in ((events["added"], "came late"), (events["removed"], "went"))
        if count
    ]
    days = dict.fromkeys(f"{moment_of(events[end]):%Y-%m-%d}" for end in ("first", "last"))
    return f"{' and '.join(counts)}, from {' to '.join(days)}"


def _changed_files(earlier: Output, today: Output) -> str:
    then, now = map(_contents, (earlier, today))
    names = {
        "New": [name for name in now if name not in then],
        "Changed": [name for name in now if then.get(name, now[name]) != now[name]],
        "Gone": [name for name in then if name not in now],
    }
    return " ".join(f"{what}: {in_short(sorted(some), 3)}." for what, some in names.items() if some)


def _contents(fetched: Output) -> dict[str, str]:
    """Digests, by the files' own names."""
    from pipeline.datasets._deliveries import deliveries

    digests: dict[str, str] = fetched.recipe["files"]
    indexes = {name: fetched.path(name) for name in digests if name.endswith(".json")}
    found = (one for index in indexes for one in deliveries(index.removesuffix(".json"), indexes))
    return {one.name: digests[one.stored] for one in found}
