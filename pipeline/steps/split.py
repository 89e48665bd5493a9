"""Takes the snapshot for a date, filters cold users and items, and cuts what is left."""

from pipeline.datasets import FILTER_KEYS
from pipeline.definition.entries import DatasetEntry, ProtocolEntry
from pipeline.job import Job
from pipeline.storage.store import Draft, Output


def split(job: Job, dataset: DatasetEntry, protocol: ProtocolEntry, prepared: Output) -> Output:
    source, rules = dataset.load(), protocol.load()

    def build(draft: Draft) -> None:
        from pipeline.evaluation.splitting import Splitter
        from pipeline.storage.database import database

        files = {name: job.store.path(prepared, name) for name in prepared.files}
        with job.store.scratch() as scratch, database(scratch) as db:
            Splitter(db, source, rules, job.as_of).write(files, draft)

    recipe = {
        "prepared": prepared.digest,
        "as_of": job.date,
        "filter": source.model_dump(mode="json", include=FILTER_KEYS),
        "protocol": {"name": protocol.name} | rules.model_dump(mode="json"),
    }
    return job.cached("split", recipe, build, [type(rules)], ["duckdb", "polars"])
