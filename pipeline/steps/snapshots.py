"""What the ledger needs to know of a dataset's events, as they stood before a date."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from pipeline.config import nanoseconds
from pipeline.definition.entries import DatasetEntry
from pipeline.ledger import vitals
from pipeline.ledger.facts import Symptom, Window
from pipeline.steps.job import Job
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output

if TYPE_CHECKING:
    from pipeline.data.database import Database

# The aspects of the data that a split can depend on. Order counts only if ties keep it.
_DIGESTS = {"content": "digest_event_set_before.sql", "order": "digest_events_before.sql"}
_SAMPLE = 1000
_MOST_DRAWN = 5_000_000  # Events.


def can_change(dataset: DatasetEntry) -> bool:
    return dataset.plugin == "files"


def digest(job: Job, prepared: Output, date: datetime, aspect: str) -> str:
    def build(draft: Draft) -> None:
        as_of = nanoseconds(date)
        with _viewing(job, prepared) as db:
            digests = [db.row(_DIGESTS[aspect], as_of=as_of)]
            if "items.parquet" in prepared.files:
                db.view_parquet("described", prepared.path("items.parquet"))
                digests.append(db.row("digest_items_before.sql", as_of=as_of))
        draft.digest = keys.digest(digests)

    return job.store.make("snapshot", _recipe(prepared, date) | {"aspect": aspect}, build).digest


def newest(job: Job, prepared: Output, date: datetime) -> int | None:
    """The time of the last event before the date, in nanoseconds."""

    def build(draft: Draft) -> None:
        with _viewing(job, prepared) as db:
            draft.info = db.row("newest_event.sql", as_of=nanoseconds(date))

    return job.store.make("newest", _recipe(prepared, date), build).info["nanoseconds"]


def symptoms(job: Job, prepared: Output, window: Window) -> list[Symptom]:
    span = {
        "end": window.end,
        "length": window.end - window.begin,
        "stride": vitals.stride(window),
        "oldest": vitals.oldest_age(window),
        "most_drawn": _MOST_DRAWN,
    }

    def build(draft: Draft) -> None:
        with _viewing(job, prepared) as db:
            draft.info["rows"] = db.query("count_vitals.sql", **span).rows()

    counts: dict[int, dict[str, int]] = {}
    output = job.cached("vitals", span | {"prepared": prepared.digest}, build, [], ["duckdb"])
    for age, name, number in output.info["rows"]:
        counts.setdefault(age, {})[name] = number
    return vitals.symptoms(window, counts)


def share_lacking(job: Job, prepared: Output, split: Output) -> float:
    """Of the latest events of a split, which may be of other data."""

    def build(draft: Draft) -> None:
        with _viewing(job, prepared) as db:
            for table in ("events", "users", "items"):
                db.view_parquet(table, split.path(f"{table}.parquet"))
            before = prepared.info.get("before")
            draft.info = db.row("find_latest_events.sql", sample=_SAMPLE, read_before=before)

    recipe = {"prepared": prepared.digest, "split": split.digest}
    counts = job.store.make("overlap", recipe, build).info
    return 1 - counts["found"] / counts["drawn"] if counts["drawn"] else 0.0


def _recipe(prepared: Output, date: datetime) -> dict[str, Any]:
    return {"prepared": prepared.digest, "as_of": date.isoformat()}


@contextmanager
def _viewing(job: Job, prepared: Output) -> Iterator[Database]:
    from pipeline.data.database import database

    with job.store.scratch() as scratch, database(scratch) as db:
        db.view_parquet("source", prepared.path("events.parquet"), kind="NULL::VARCHAR")
        yield db
