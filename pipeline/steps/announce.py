"""Mirrors the whole run to MLflow: a parent run with the report, and the champions."""

from pipeline.ledger.contest import Contender
from pipeline.publishing.tracking.links import run_link, runs_link
from pipeline.publishing.tracking.receipts import already_published
from pipeline.steps.job import Job
from pipeline.store import keys
from pipeline.store.outputs import Output


def announce(job: Job, summary: Output, published: list[Output]) -> Output:
    children = sorted(output.info["run_id"] for output in published)
    content = keys.digest([summary.key, summary.attempt, children])
    receipt = already_published(job.settings, content)
    if not receipt:
        from pipeline.publishing.tracking.connection import mirror
        from pipeline.publishing.tracking.experiment import Experiment
        from pipeline.publishing.tracking.parent import publish_summary

        receipt = mirror(
            job.settings,
            lambda to: publish_summary(Experiment(to, job), summary, children, content),
        )
    info = {
        "run_id": receipt.run_id,
        "url": run_link(job.settings, receipt.experiment_id, receipt.run_id, "report.html"),
        "runs_url": runs_link(job.settings, receipt.experiment_id, view=True),
        "champions": [Contender(**one).uri for one in summary.recipe["contenders"]],
    }
    return job.store.make("announce", info, lambda draft: draft.info.update(info))
