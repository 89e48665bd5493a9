"""Gathers results and the ledger's verdicts into results.csv, leaderboards and the report."""

from datetime import datetime

from pipeline.definition.benchmark import BUILT_IN
from pipeline.ledger.current import Edition
from pipeline.ledger.facts import Place, Record
from pipeline.ledger.state import Standing, State
from pipeline.publishing.bulletin import bulletin
from pipeline.publishing.report import TEMPLATE
from pipeline.publishing.report.material import Material, ShownDate
from pipeline.publishing.trend import date_figures, dates_up_to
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
                    trend=_trend(standing, edition),
                    select_by=edition.last.metric,
                    sign=edition.last.sign,
                    failed=list(edition.failures),
                    papers={
                        p.source: p.figures for p in papers if (p.dataset, p.protocol) == place
                    },
                    file=file,
                    shows_user_ids=benchmark.report_user_ids,
                )
            )

    def build(draft: Draft) -> None:
        boards, told = [], bulletins
        if sections:
            from pipeline.publishing.exports import write_tables
            from pipeline.publishing.report.page import Section, write_report

            pages = [Section(one) for one in sections]
            fuller = {page.bulletin.title: page.bulletin for page in pages}
            boards, told = [p.board for p in pages], [fuller.get(b.title, b) for b in bulletins]
            write_tables([r for one in sections for r in one.results], boards, told, draft.folder)
            write_report(benchmark.name, benchmark.description, pages, told, draft.folder)
        draft.info = {
            "boards": [board.model_dump() for board in boards],
            "bulletins": [one.model_dump(mode="json") for one in told],
        }

    recipe = {
        "sections": [one.digest for one in sections],
        "bulletins": [one.model_dump(mode="json") for one in bulletins],
        "benchmark": [benchmark.name, benchmark.description],
        "template": keys.file_digest(TEMPLATE),
    }
    return job.cached("summarise", recipe, build, libraries=["altair", "vl-convert-python"])


def _trend(standing: Standing, own: Edition) -> list[ShownDate]:
    return [
        ShownDate(
            **dict(date_figures(edition, own)),
            state=standing.verdict(edition.as_of).state,
            champion=(held := standing.holders.get(edition.as_of)) and held.version.model,
        )
        for edition in dates_up_to(standing, own)[-_MOST_DATES:]
    ]


def _audit(job: Job, edition: Edition) -> Output | None:
    return job.store.find(edition.basis.audit) if edition.basis and edition.basis.audit else None
