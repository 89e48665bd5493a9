"""Mirrors one result to MLflow. Publishing it again changes nothing."""

from pipeline.job import Job
from pipeline.storage.result import Result
from pipeline.storage.store import Output
from pipeline.tracking.links import run_link
from pipeline.tracking.receipts import already_published


def publish(job: Job, result: Output) -> Output:
    mirrored = Result(job.store, result)
    receipt = already_published(job.settings, mirrored.identity)
    if not receipt:
        from pipeline.tracking.connection import mirror
        from pipeline.tracking.experiment import Experiment
        from pipeline.tracking.runs import publish_result

        receipt = mirror(job.settings, lambda to: publish_result(Experiment(to, job), mirrored))
    url = run_link(job.settings, receipt.experiment_id, receipt.run_id)
    info = {"run_id": receipt.run_id, "url": url}
    return job.store.make("publish", info, lambda draft: draft.info.update(info))
