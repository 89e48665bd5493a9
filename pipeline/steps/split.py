"""Takes the snapshot for a date, filters cold users and items, and cuts what is left."""

from pipeline.definition.entries import DatasetEntry, ProtocolEntry
from pipeline.steps.job import Job
from pipeline.store.outputs import Draft, Output


def split(job: Job, dataset: DatasetEntry, protocol: ProtocolEntry, prepared: Output) -> Output:
    source, rules = dataset.load(), protocol.load()
    left_out = prepared.info["left_out"]

    def build(draft: Draft) -> None:
        from pipeline.data.database import database
        from pipeline.data.splitting import Splitter

        files = {name: prepared.path(name) for name in prepared.files}
        with job.store.scratch() as scratch, database(scratch) as db:
            splitter = Splitter(db, source, rules, job.as_of)
            draft.digest, draft.info = splitter.write(files, draft.folder, left_out)

    recipe = {
        "prepared": prepared.digest,
        "left_out": left_out,
        "as_of": job.date,
        "filter": rules.filter_for(source),
        "usual_ties": source.usual_ties,
        "protocol": {"name": protocol.name} | rules.model_dump(mode="json"),
    }
    return job.cached("split", recipe, build, [type(source), type(rules)], ["duckdb", "polars"])
