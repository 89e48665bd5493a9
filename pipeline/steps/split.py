"""Takes the snapshot for a date, filters cold users and items, and cuts what is left."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pipeline.definition.entries import DatasetEntry, ProtocolEntry
from pipeline.steps.job import Job
from pipeline.store.outputs import Draft, Output

if TYPE_CHECKING:
    from pipeline.data.database import Database
    from pipeline.data.dataset import Dataset
    from pipeline.data.splitting import Splitter


def split(job: Job, dataset: DatasetEntry, protocol: ProtocolEntry, prepared: Output) -> Output:
    def splitter(db: "Database", source: "Dataset", rules: Any) -> "Splitter":
        from pipeline.data.splitting import Splitter
        from pipeline.data.window_splitting import WindowSplitter

        return (WindowSplitter if rules.rolls else Splitter)(db, source, rules, job.as_of)

    return cut(job, "split", {"as_of": job.date}, splitter, dataset, protocol, prepared)


def cut(
    job: Job,
    kind: str,
    when: dict[str, Any],
    splitter: Callable[["Database", "Dataset", Any], "Splitter"],
    dataset: DatasetEntry,
    protocol: ProtocolEntry,
    prepared: Output,
) -> Output:
    source, rules = dataset.load(), protocol.load()
    left_out = prepared.info["left_out"]

    def build(draft: Draft) -> None:
        from pipeline.data.database import database

        files = {name: prepared.path(name) for name in prepared.files}
        with job.store.scratch() as scratch, database(scratch) as db:
            written = splitter(db, source, rules).write(files, draft.folder, left_out)
            draft.digest, draft.info = written

    recipe = when | {
        "prepared": prepared.digest,
        "left_out": left_out,
        "filter": rules.filter_for(source),
        "usual_ties": source.usual_ties,
        "protocol": {"name": protocol.name} | rules.model_dump(mode="json"),
    }
    code: list[Any] = [splitter, type(source), type(rules)]
    return job.cached(kind, recipe, build, code, ["duckdb", "polars"])
