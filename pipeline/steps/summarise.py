"""Gathers results and the ledger's verdicts into results.csv, leaderboards and the report."""

from collections.abc import Sequence
from datetime import datetime

from pipeline.definition.benchmark import BUILT_IN
from pipeline.ledger.current import Edition
from pipeline.ledger.facts import Place, Record
from pipeline.ledger.state import Standing, State
from pipeline.publishing.bulletin import DateFigures, bulletin, date_figures
from pipeline.publishing.report import TEMPLATE
from pipeline.publishing.report.material import Material
from pipeline.steps.job import Job
from pipeline.steps.stored import results_of
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output
from pipeline.store.result import grouped

# The trend's length, which keeps the cost of a date's report from growing.
_MOST_DATES = 104


def summarise(job: Job, recorded: Output, after: list[Output]) -> Output:
    """Of the run's own results. `after` only makes it wait for the gate's comparisons."""
    state, records = job.ledger.state(), {}
    for split in recorded.info["splits"]:
        place, own = (split["dataset"], split["protocol"]), [Record(**r) for r in split["records"]]
        # Another tool's lists are ranked beside all that the benchmark has for the same split.
        is_lists = own and not own[0].is_trained
        records[place] = state.standings[place].editions[job.as_of].records if is_lists else own
    return summary(job, state, job.as_of, records)


def summary(
    job: Job, state: State, as_of: datetime | None, records: dict[Place, list[Record]]
) -> Output:
    """Its info holds `boards` and `bulletins`. It has files only if there is a result."""
    benchmark = job.benchmark
    # A paper's figures are for its whole dataset, not for a snapshot.
    papers = [] if as_of else benchmark.published
    file = benchmark.name + ".toml" * (benchmark.folder != BUILT_IN)
    bulletins, sections = [], []
    for place, own in records.items():
        standing, by_model = state.standings[place], grouped(own, lambda record: record.model)
        edition = standing.editions[as_of]
        bulletins.append(bulletin(benchmark.name, standing, as_of))
        if results := [result for seeds in by_model for result in results_of(job, seeds)]:
            sections.append(
                Material(
                    results=results,
                    bulletin=bulletins[-1],
                    audit=_audit(job, edition),
                    trend=_trend(standing, as_of),
                    select_by=edition.last.metric,
                    sign=edition.last.sign,
                    failed=list(edition.failures),
                    papers={
                        p.source: p.figures for p in papers if (p.dataset, p.protocol) == place
                    },
                    file=file,
                )
            )

    def build(draft: Draft) -> None:
        draft.info = {"boards": [], "bulletins": [one.model_dump(mode="json") for one in bulletins]}
        if sections:
            from pipeline.publishing.exports import write_tables
            from pipeline.publishing.report.page import Section, write_report

            pages = [Section(one) for one in sections]
            boards, results = (
                [page.board for page in pages],
                [r for s in sections for r in s.results],
            )
            draft.info["boards"] = [board.model_dump() for board in boards]
            write_tables(results, boards, bulletins, draft.folder)
            write_report(benchmark.name, benchmark.description, pages, bulletins, draft.folder)

    recipe = {
        "sections": [one.digest for one in sections],
        "bulletins": [one.model_dump(mode="json") for one in bulletins],
        "benchmark": [benchmark.name, benchmark.description],
        "template": keys.file_digest(TEMPLATE),
    }
    return job.cached("summarise", recipe, build, libraries=["altair", "vl-convert-python"])


def _trend(standing: Standing, as_of: datetime | None) -> Sequence[DateFigures]:
    """Not later dates: a report that is made again after they have run stays the same."""
    own = standing.editions[as_of]
    dated = [
        edition
        for edition in standing.editions.values()
        if edition.as_of and edition.records and edition.moment <= own.moment
        if standing.is_own_data(edition) == standing.is_own_data(own)
    ]
    return [date_figures(edition, own) for edition in dated[-_MOST_DATES:]]


def _audit(job: Job, edition: Edition) -> Output | None:
    return job.store.find(edition.basis.audit) if edition.basis and edition.basis.audit else None
