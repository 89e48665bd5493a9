"""Mirrors one result to MLflow. Publishing it again changes nothing."""

from pipeline.publishing.tracking.links import run_link
from pipeline.publishing.tracking.receipts import already_published
from pipeline.steps.job import Job
from pipeline.store.outputs import Output
from pipeline.store.result import Result


def publish(job: Job, result: Output) -> Output:
    mirrored = Result(result)
    receipt = already_published(job.settings, mirrored.identity)
    if not receipt:
        from pipeline.publishing.tracking.connection import mirror
        from pipeline.publishing.tracking.experiment import Experiment
        from pipeline.publishing.tracking.runs import publish_result

        receipt = mirror(job.settings, lambda to: publish_result(Experiment(to, job), mirrored))
    url = run_link(job.settings, receipt.experiment_id, receipt.run_id)
    info = {"run_id": receipt.run_id, "url": url}
    return job.store.make("publish", info, lambda draft: draft.info.update(info))
