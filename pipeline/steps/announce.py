"""Brings MLflow up to date with the ledger."""

from datetime import datetime
from functools import partial

from pydantic import BaseModel

from pipeline.errors import SeqbenchError
from pipeline.ledger.facts import Record
from pipeline.ledger.state import State
from pipeline.publishing.announced import keep_announced
from pipeline.publishing.report import FILE
from pipeline.publishing.tracking.links import SEEDS_VIEW, page_link, run_route, view_route
from pipeline.publishing.tracking.receipts import Receipt, find_receipt, keep_receipt
from pipeline.publishing.tracking.view import View
from pipeline.steps.job import Job
from pipeline.steps.restock import restocked
from pipeline.steps.stored import package_of, results_of
from pipeline.steps.summarise import summary
from pipeline.store import keys
from pipeline.store.names import slug
from pipeline.store.outputs import Output
from pipeline.store.result import Result


def announce(job: Job, recorded: Output, after: list[Output]) -> Output:
    """Its info holds the links, if there is anything to see. The inputs only make it wait."""
    shown = sync(job)
    return job.note("announce", **(shown.model_dump(exclude_none=True) if shown else {}))


class Links(BaseModel):
    runs_url: str  # The first leaderboard.
    pages: dict[str, str]  # The saved views of all splits, by name.
    run_url: str | None = None  # The date's parent run,
    url: str | None = None  # and its report.


def _links(job: Job, view: View, receipt: Receipt) -> Links:
    link, experiment = partial(page_link, job.settings), receipt.experiment_id
    pages = {name: link(view_route(experiment, key)) for name, key in view.pages.items()}
    links = Links(
        runs_url=next(iter(pages.values()), link(view_route(experiment, SEEDS_VIEW))), pages=pages
    )
    if parent := receipt.parent_id:
        links.run_url = link(run_route(experiment, parent))
        links.url = link(run_route(experiment, parent, FILE))
    return links


def sync(job: Job) -> Links | None:
    """Whoever writes last looks at the ledger again, so runs side by side leave MLflow right."""
    state, links = None, None
    while state is not (state := job.ledger.state()) and state.known:
        view = _view(job, state)
        if not (receipt := find_receipt(job.origin, view.digest)):
            try:
                receipt = _write(job, view)
            except SeqbenchError:
                if state is job.ledger.state():  # Or it was about a run that has just ended.
                    raise
        links = _links(job, view, receipt) if receipt else None
        if links and job.moves_alias:
            keep_announced(job.store, view, links.url or links.runs_url)
    if state and links and job.moves_alias:
        job.store.write(_mark(job), _champions(state))
    return links


def is_announced(job: Job) -> bool:
    """False if a run was killed, or MLflow was down, before the alias could follow the ledger."""
    state, mark = job.ledger.state(), job.store.read(_mark(job))
    has_run = any(one.guard for standing in state.standings.values() for one in standing.rounds)
    return mark == _champions(state) if mark else not (has_run and state.known)


def _mark(job: Job) -> str:
    return f"announced/{slug(job.benchmark.name)}"


def _champions(state: State) -> bytes:
    settled = (standing for standing in state.standings.values() if not standing.questions)
    return keys.digest(
        sorted(one.champion.record.identity for one in settled if one.champion)
    ).encode()


def _write(job: Job, view: View) -> Receipt:
    from pipeline.publishing.tracking.connection import mirror
    from pipeline.publishing.tracking.experiment import Experiment
    from pipeline.publishing.tracking.sync import Sync

    receipt = mirror(job.settings, lambda to: Sync(Experiment(to, job.origin), view).run())
    if view.state is job.ledger.state():
        keep_receipt(job.origin, view.digest, receipt)
    return receipt


def _view(job: Job, state: State) -> View:
    def result_of(record: Record) -> Result | None:
        return next(iter(results_of(job, [record])), None)

    def summary_of(date: datetime | None) -> Output:
        here = state.dates[date]
        return summary(job, state, date, {place: one.records for place, one in here.items()})

    return View(
        job.benchmark.name,
        job.benchmark.description,
        state,
        job.as_of,
        job.moves_alias,
        result_of,
        partial(_package, job),
        summary_of,
        partial(restocked, job),
    )


def _package(job: Job, result: Result) -> Output | None:
    return package_of(job, result) if "trained" in result.sources else None
