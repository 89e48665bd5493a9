"""Withdraws a date's results when its data has changed and is now too little to replace them."""

from pipeline.ledger.history import History
from pipeline.steps.job import Job


def withdraw(job: Job, dataset: str, protocol: str, fingerprint: str | None) -> None:
    """Results on the split with this fingerprint stay. None means that there is no split."""
    history = History(job.store, job.benchmark.name)
    stale = {
        entry.identity
        for entry in history.entries
        if (entry.cell.dataset, entry.cell.protocol) == (dataset, protocol)
        and entry.cell.as_of == job.date
        and entry.fingerprint != fingerprint
    }
    if not stale:
        return
    from pipeline.publishing.tracking.connection import mirror
    from pipeline.publishing.tracking.experiment import Experiment

    # MLflow first: if it is down, the next try still finds them in the history.
    mirror(job.settings, lambda to: Experiment(to, job).supersede(stale))
    history.forget(stale)
