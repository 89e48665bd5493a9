"""The Python call behind `seqbench rerun`: an artefact's figures, made again and compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import polars as pl

from pipeline import progress
from pipeline.api import out_folder
from pipeline.api.stored_results import JobWithoutTraining, fetch_of, only, stored_findings
from pipeline.api.tables import criteria_of, paper_tables
from pipeline.config import parse_moment
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.components import check
from pipeline.definition.entries import DatasetEntry
from pipeline.definition.plan import Plan, plan
from pipeline.errors import SeqbenchError
from pipeline.publishing.paper.artefact.manifest import Claims, DataFacts, Manifest
from pipeline.publishing.paper.artefact.staging import stage
from pipeline.publishing.paper.artefact.versions import hardware_of, versions_of
from pipeline.publishing.paper.contests import DECIMALS
from pipeline.publishing.paper.findings import Findings, Mean
from pipeline.settings import read_settings
from pipeline.steps.job import Job
from pipeline.steps.walking import walk
from pipeline.store import keys
from pipeline.store.outputs import Store
from pipeline.store.result import Result

Agreement = Literal["matches", "within spread", "differs", "missing"]
_COLUMNS = pl.Schema(
    dict.fromkeys(["dataset", "protocol", "model", "metric"], pl.String())
    | dict.fromkeys(["artefact", "spread", "rerun"], pl.Float64())
    | {"verdict": pl.String()}
)


class DataDiffersError(SeqbenchError):
    """The reader's data is not the author's. Nothing was trained."""


@dataclass(frozen=True)
class Rerun:
    table: pl.DataFrame  # A row for each figure: the artefact's, the rerun's, and the verdict.
    differences: list[str]  # Of this machine from the author's.
    failures: dict[str, str]
    cached: int  # How many of the results rest on a training that the store already had.

    @property
    def matches(self) -> bool:
        return bool((self.table["verdict"] == "matches").all())


def rerun(
    artefact: str | Path = ".",
    *,
    data: str | Path | Sequence[str | Path] = (),
    force: bool = False,
    out: str | Path | None = None,
) -> Rerun:
    """Reruns an unpacked artefact. It enters nothing in the ledger, and moves no champion.

    Each of `data` is a folder to look for the data in, or `PATH=YOURS`.
    """
    folder, began = Path(artefact).expanduser().absolute(), datetime.now(UTC)
    manifest = Manifest.read(folder)
    if out:
        out_folder.require_writable(out)
    with Store(read_settings()).scratch() as scratch:
        places = [data] if isinstance(data, str | Path) else data
        file = stage(folder, manifest, [*map(str, places)], scratch)
        chosen = load_benchmark(file).narrowed(
            [claims.dataset for claims in manifest.splits],
            [claims.protocol for claims in manifest.splits],
            [label for claims in manifest.splits for label in claims.figures],
            manifest.seeds,
        )
        _require_same_files(manifest, scratch)
        check(chosen)
        job = Job(chosen, parse_moment(manifest.as_of), force)
        claimed = {(claims.dataset, claims.protocol): claims for claims in manifest.splits}
        steps = _claimed_steps(plan(chosen), claimed)
        _require_same_data(Job(chosen, job.as_of), steps, claimed)
        failures = walk(job, steps).failures_by_title(steps)
        finder = JobWithoutTraining(chosen, job.as_of)
        splits = [one for one in stored_findings(finder, with_lists=False) if one.place in claimed]
        if out:
            from pipeline.publishing.paper.files import PLOTS, write_paper

            tables = paper_tables(job, splits, criteria_of(chosen, manifest.metrics), manifest.ours)
            with out_folder.replacing(Path(out), stale=[PLOTS]) as draft:
                write_paper(tables, draft)
    found = {findings.place: findings for findings in splits}
    rows = [row for place, claims in claimed.items() for row in _rows(claims, found.get(place))]
    table = pl.DataFrame(rows, _COLUMNS, orient="row")
    results = [result for one in splits for seeds in one.results.values() for result in seeds]
    cached = sum(result.sources["trained"].created < began for result in results)
    return Rerun(table, list(_differences(manifest, results)), failures, cached)


def _claimed_steps(steps: Plan, claimed: dict[tuple[str, str], Claims]) -> Plan:
    def is_claimed(step_id: str) -> bool:
        dataset, protocol, label, _ = steps[step_id].place
        return (dataset, protocol) in claimed and label in claimed[dataset, protocol].figures

    return only(steps, filter(is_claimed, steps.ids("score")))


def _require_same_files(manifest: Manifest, folder: Path) -> None:
    for name, digest in manifest.data_files.items():
        if keys.file_digest(folder / name) != digest:
            raise DataDiffersError(
                f"the data differs from the author's: {name} has another SHA-256 than {digest}. "
                "Nothing was trained"
            )


def _require_same_data(job: Job, steps: Plan, claimed: dict[tuple[str, str], Claims]) -> None:
    done, faults = walk(job, only(steps, steps.ids("split"))), []
    if failures := done.failures_by_title(steps):
        raise SeqbenchError("\n".join(f"{title}: {why}" for title, why in failures.items()))
    for split in (steps[step_id] for step_id in steps.ids("split")):
        dataset: DatasetEntry = split.arguments["dataset"]
        raw, output = (job.store.get(done.refs[one]) for one in (fetch_of(steps, split), split.id))
        theirs = claimed[dataset.label, split.arguments["protocol"].label].data
        ours, name = DataFacts.of(dataset, raw, output), " / ".join(split.place)
        if ours.fingerprint != theirs.fingerprint:
            faults.append(f"{name} has {ours}, and theirs had {theirs}")
        elif ours.files != theirs.files:
            progress.say(
                f"The data differs from the author's, but in nothing that {name} keeps.", "yellow"
            )
    if faults:
        raise DataDiffersError(
            f"the data differs from the author's: {'; '.join(faults)}. Nothing was trained"
        )


def _rows(claims: Claims, findings: Findings | None) -> Iterator[tuple[object, ...]]:
    for model, metrics in claims.figures.items():
        for metric, seeds in metrics.items():
            theirs, ours = Mean.of(seeds), findings.mean(model, metric) if findings else None
            figures = theirs.value, theirs.spread, ours.value if ours else None
            yield claims.dataset, claims.protocol, model, metric, *figures, agreement(theirs, ours)


def agreement(theirs: Mean, ours: Mean | None) -> Agreement:
    if ours is None:
        return "missing"
    distance = abs(ours.value - theirs.value)
    if distance < 10**-DECIMALS / 2:
        return "matches"
    return "within spread" if distance <= (theirs.spread or 0) else "differs"


def _differences(manifest: Manifest, results: Sequence[Result]) -> Iterator[str]:
    here = versions_of(manifest.versions)
    for name, theirs in manifest.versions.items():
        if here.get(name) != theirs:
            yield f"{name} is {here.get(name, 'absent')} here, and was {theirs}"
    hardware = hardware_of(results)
    if hardware and hardware != manifest.hardware:
        ours, theirs = (" and ".join(kinds) for kinds in (hardware, manifest.hardware))
        yield f"the hardware is {ours} here, and was {theirs}"
