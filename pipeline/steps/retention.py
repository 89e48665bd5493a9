"""Frees the store of what no kept run needs.

Each step notes its output in `latest/<benchmark>/<date>/<step>`. Those outputs are the kept runs.
"""

import re
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pipeline.config import Moment, listed, parse_moment
from pipeline.definition.plan import Step, slug
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.settings import Settings, read_settings
from pipeline.steps.job import Job
from pipeline.steps.snapshots import DATE_FORMAT, SEEN
from pipeline.store.outputs import CHECKPOINT, MANIFEST, Output, Store

_LATEST = "latest"
_UNDATED = "undated"
# These hold all the data whatever the date, so one copy serves every date.
_SHARED_BY_DATES = {"fetch", "prepare"}
# Anything else in the store's folder or bucket is not ours to delete.
_OUTPUT_FILE = re.compile(
    rf"(?P<ref>[\w-]+/[0-9a-f]{{32}})/({MANIFEST}|{CHECKPOINT}|(?P<attempt>[0-9a-f]{{12}})/.+)"
)
_NOTE = re.compile(rf"({_LATEST}|{SEEN})/[^/]+/({_UNDATED}|\d{{8}}T\d{{6}}\.\d{{6}}\+0000)/.+")


@dataclass(frozen=True)
class Freed:
    outputs: int
    size: int  # In bytes.
    kept_outputs: int


@dataclass(frozen=True)
class _Unwanted:
    """The runs that the user no longer wants kept."""

    benchmarks: Collection[str]  # As slugs.
    before: datetime | None

    def covers(self, note: str) -> bool:
        _, benchmark, stamp, *_ = note.split("/")
        date = None if stamp == _UNDATED else datetime.strptime(stamp, DATE_FORMAT)
        return benchmark in self.benchmarks or bool(date and self.before and date < self.before)


def note_latest(job: Job, step: Step, output: Output) -> None:
    dated = job.as_of and step.action not in _SHARED_BY_DATES
    date = f"{job.as_of:{DATE_FORMAT}}" if dated else _UNDATED
    job.store.write(f"{_LATEST}/{slug(job.benchmark.name)}/{date}/{step.id}", output.ref.encode())


def clean(
    *,
    days: float = 7,
    before: Moment | None = None,
    forget: Collection[str] = (),
    dry_run: bool = False,
) -> Freed:
    """Deletes replaced results, old copies of the data and what crashes left behind.

    Nothing younger than `days` goes, since a run in progress may need it. Runs for dates `before`
    that time, and those of the benchmarks in `forget`, do not count as kept. MLflow is untouched.
    """
    settings = read_settings()
    store, cutoff = Store(settings), datetime.now(UTC) - timedelta(days=days)
    objects = {entry["path"]: entry for entry in store.listing()}
    files = {name: match for name in objects if (match := _OUTPUT_FILE.fullmatch(name))}
    found = (store.find(match["ref"]) for name, match in files.items() if name.endswith(MANIFEST))
    outputs = {output.ref: output for output in found if output}

    notes = [name for name in objects if _NOTE.fullmatch(name)]
    known = {name.split("/")[1] for name in notes}
    forget = listed(forget)
    for benchmark in forget:
        if slug(benchmark) not in known:
            raise SeqbenchError(unknown_name("benchmark", benchmark, known))
    unwanted = _Unwanted({slug(benchmark) for benchmark in forget}, parse_moment(before))

    latest = {
        (store.read(name) or b"").decode()
        for name in notes
        if name.startswith(_LATEST) and not unwanted.covers(name)
    }
    young = {ref for ref, output in outputs.items() if output.created > cutoff}
    kept = _with_sources(latest | young, outputs)

    def is_spare(name: str) -> bool:
        output = outputs.get(files[name]["ref"])
        if output and (name.endswith(f"{output.key}/{MANIFEST}") or _is_file_of(output, name)):
            return output.ref not in kept
        return objects[name]["last_modified"] < cutoff

    # Manifests first: an interrupted clean must leave no output that lacks its files.
    spare = sorted(filter(is_spare, files), key=lambda name: bool(files[name]["attempt"]))
    if not dry_run:
        for name in [*filter(unwanted.covers, notes), *spare]:
            store.delete(name)
        _clean_this_machine(settings, cutoff)
    return Freed(len(outputs) - len(kept), sum(objects[name]["size"] for name in spare), len(kept))


def _is_file_of(output: Output, name: str) -> bool:
    return name.startswith(f"{output.ref}/{output.attempt}/")


def _with_sources(refs: set[str], outputs: dict[str, Output]) -> set[str]:
    kept: set[str] = set()
    while pending := (refs & outputs.keys()) - kept:
        kept |= pending
        refs = {text for ref in pending for text in _texts(outputs[ref].model_dump())}
    return kept


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _texts(part)


def _clean_this_machine(settings: Settings, cutoff: datetime) -> None:
    """Copies of files on S3, and the scratch folders of processes that were killed."""
    for folder in [*settings.home.glob("cache/*/*/*"), *settings.home.glob("scratch/*")]:
        if folder.stat().st_mtime < cutoff.timestamp():
            shutil.rmtree(folder, ignore_errors=True)
