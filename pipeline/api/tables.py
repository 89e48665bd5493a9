"""The Python call behind `seqbench table`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from pipeline.api import out_folder
from pipeline.api.stored_results import JobWithoutTraining, stored_findings
from pipeline.config import Moment, listed, parse_moment
from pipeline.data.candidates import marked
from pipeline.definition.benchmark import Benchmark, benchmark_files, load_benchmark
from pipeline.definition.components import check, load_metrics
from pipeline.errors import SeqbenchError, did_you_mean, unknown_name
from pipeline.metrics import metric_name
from pipeline.publishing.paper.contests import Criterion, PaperTable, paper_table
from pipeline.publishing.paper.findings import Findings
from pipeline.publishing.paper.rows import table_rows
from pipeline.steps.job import Job
from pipeline.store.result import COSTS, grouped

ARTEFACT = "artefact.zip"
_USUAL_METRIC = "recall_at_10"

Criteria = dict[str, list[Criterion]]  # By the label of the protocol.


@dataclass(frozen=True)
class Tabulation:
    tables: list[PaperTable]  # One for each protocol.
    files: list[Path]
    artefact_notes: list[str]  # What its author should know of it.
    withheld: str | None  # Why no artefact was written, though there are results.

    @property
    def table(self) -> pl.DataFrame:
        """The rows of table.csv."""
        return table_rows(self.tables)

    @property
    def gaps(self) -> dict[tuple[str, str, str], str]:
        """Why each missing result is missing, by dataset, protocol and model."""
        splits = (findings for table in self.tables for findings in table.splits)
        return {(*one.place, label): why for one in splits for label, why in one.gaps.items()}


def table(
    benchmark: str | Path,
    ours: str | None = None,
    *,
    out: str | Path,
    metrics: Sequence[str] | None = None,
    datasets: Sequence[str] | None = None,
    protocols: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    as_of: Moment | None = None,
    as_written: bool = False,
) -> Tabulation:
    """Writes a paper's table, its settings, plots and artefact. It trains nothing."""
    from pipeline.publishing.paper.artefact.packing import write_artefact
    from pipeline.publishing.paper.files import PLOTS, write_paper

    chosen = load_benchmark(benchmark).narrowed(datasets, protocols, models, seeds)
    file = isinstance(benchmark, str) and benchmark_files().get(benchmark)
    check(chosen)
    criteria = criteria_of(chosen, listed(metrics))
    _require_entry(chosen, ours)
    out_folder.require_writable(out)
    job = JobWithoutTraining(chosen, parse_moment(as_of))
    splits = stored_findings(job, with_lists=not models)
    tables, notes, withheld = paper_tables(job, splits, criteria, ours), [], None
    with out_folder.replacing(Path(out), stale=(ARTEFACT, PLOTS)) as draft:
        write_paper(tables, draft)
        try:
            source = file or Path(benchmark).expanduser()
            notes = write_artefact(draft / ARTEFACT, source, chosen, job.as_of, tables, as_written)
        except SeqbenchError as error:
            withheld = str(error)
        files = [Path(out, path.name) for path in sorted(draft.iterdir())]
    return Tabulation(tables, files, notes, withheld)


def paper_tables(
    job: Job, splits: Sequence[Findings], criteria: Criteria, ours: str | None
) -> list[PaperTable]:
    # A paper's figures are for its whole dataset, not for a snapshot.
    papers = () if job.as_of else job.benchmark.published
    return [
        paper_table(some, criteria[some[0].protocol.label], ours, papers, job.date)
        for some in grouped(splits, lambda findings: findings.protocol.label)
    ]


def criteria_of(benchmark: Benchmark, wanted: Sequence[str]) -> Criteria:
    """Each protocol shows those of `wanted` that it reports."""
    names = [marked(metric_name(name.replace("@", "_at_")), False) for name in wanted]
    criteria, valid = {}, set(COSTS)
    for protocol in {protocol.label: protocol for _, protocol in benchmark.splits}.values():
        known = {
            marked(name, False): Criterion.of_metric(name, metric.higher_is_better)
            for name, metric in load_metrics(benchmark, protocol).items()
        }
        extra = [marked(metric_name(one), False) for one in benchmark.metrics]
        usual = [*(extra or [_USUAL_METRIC]), next(iter(known))]
        known |= {name: Criterion.of_cost(name) for name in COSTS}
        criteria[protocol.label] = [known[n] for n in dict.fromkeys(names or usual) if n in known]
        valid |= known.keys()
    for name in names:
        if name not in valid:
            raise SeqbenchError(
                f"--metrics: {unknown_name('metric', name, valid)}. For another, add it to the "
                "file's `metrics`, which trains nothing again"
            )
    for label, some in criteria.items():
        if not some:
            raise SeqbenchError(
                f"the protocol '{label}' reports none of --metrics; leave it out with --protocols"
            )
    return criteria


def _require_entry(benchmark: Benchmark, ours: str | None) -> None:
    labels = list(dict.fromkeys(entry.label for entry in benchmark.models))
    if ours is None or ours in labels:
        return
    if swept := [entry.label for entry in benchmark.models if entry.group == ours]:
        raise SeqbenchError(f"--ours: '{ours}' is a sweep; name one of {', '.join(swept)}")
    raise SeqbenchError(
        f"--ours: the table has no model '{ours}'.{did_you_mean(ours, labels)} "
        f"It has: {', '.join(labels)}"
    )
