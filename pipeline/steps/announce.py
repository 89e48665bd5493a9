"""Brings MLflow up to date with the ledger."""

from datetime import datetime
from functools import partial

from pipeline.errors import SeqbenchError
from pipeline.ledger.facts import Record
from pipeline.ledger.state import State
from pipeline.publishing.announced import keep_announced
from pipeline.publishing.tracking.links import run_link, runs_link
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
    receipt = sync(job)
    return job.note("announce", **(_links(job, receipt) if receipt else {}))


def _links(job: Job, receipt: Receipt) -> dict[str, str]:
    links = {"runs_url": runs_link(job.settings, receipt.experiment_id, view=True)}
    if receipt.parent_id:
        links["url"] = run_link(
            job.settings, receipt.experiment_id, receipt.parent_id, "report.html"
        )
    return links


def sync(job: Job) -> Receipt | None:
    """Whoever writes last looks at the ledger again, so runs side by side leave MLflow right."""
    state, receipt = None, None
    while state is not (state := job.ledger.state()) and state.known:
        view = _view(job, state)
        if not (receipt := find_receipt(job.origin, view.digest)):
            try:
                receipt = _write(job, view)
            except SeqbenchError:
                if state is job.ledger.state():  # Or it was about a run that has just ended.
                    raise
        if receipt and job.moves_alias:
            links = _links(job, receipt)
            keep_announced(job.store, view, links.get("url", links["runs_url"]))
    if state and receipt and job.moves_alias:
        job.store.write(_mark(job), _champions(state))
    return receipt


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

    name, packer, restocker = job.benchmark.name, partial(_package, job), partial(restocked, job)
    return View(name, state, job.as_of, job.moves_alias, result_of, packer, summary_of, restocker)


def _package(job: Job, result: Result) -> Output | None:
    return package_of(job, result) if "trained" in result.sources else None
