"""Mirrors one result to MLflow. Publishing it again changes nothing."""

from pipeline.job import Job
from pipeline.result import Result
from pipeline.store import Output
from pipeline.tracking.connection import connect
from pipeline.tracking.runs import publish_result


def publish(job: Job, result: Output) -> Output:
    run_id = publish_result(connect(job.settings), Result(job.store, result))
    return job.store.make("publish", {"result": result.ref, "run_id": run_id}, lambda _: None)
