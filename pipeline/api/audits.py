"""The Python call behind `seqbench audit`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.config import Moment, parse_moment
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan_splits
from pipeline.steps.job import Job
from pipeline.steps.walking import walk


@dataclass(frozen=True)
class Audit:
    fingerprint: str
    figures: dict[str, dict[str, int | float | str]]  # By section, then by label.
    histograms: dict[str, list[tuple[str, int]]]


@dataclass(frozen=True)
class Audits:
    splits: dict[tuple[str, ...], Audit]  # By the labels of dataset and protocol.
    failures: dict[str, str]  # A step's title to the reason.


def audit(
    benchmark: str | Path,
    *,
    datasets: Sequence[str] | None = None,
    protocols: Sequence[str] | None = None,
    as_of: Moment | None = None,
) -> Audits:
    """Audits each split. Bad settings raise; steps that fail are listed in the result."""
    chosen = load_benchmark(benchmark).narrowed(datasets, protocols)
    job, steps = Job(chosen, parse_moment(as_of)), plan_splits(chosen)
    audits = [steps.add_audit(split) for split in steps.ids("split")]
    done, splits = walk(job, steps), {}
    for step_id in filter(done.refs.__contains__, audits):
        output = job.store.get(done.refs[step_id])
        splits[steps[step_id].place] = Audit(output.recipe["split"], **output.info)
    return Audits(splits, done.failures_by_title(steps))
