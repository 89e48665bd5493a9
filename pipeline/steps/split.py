"""Takes the snapshot for a date, filters cold users and items, and cuts what is left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.data.protocol import OwnProtocol, Protocol
from pipeline.data.reading.finding import find
from pipeline.definition.entries import DatasetEntry, ProtocolEntry
from pipeline.errors import SeqbenchError
from pipeline.steps.job import Job
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output

if TYPE_CHECKING:
    from pipeline.data.database import Database
    from pipeline.data.dataset import Dataset
    from pipeline.data.splitting import Splitter


def split(job: Job, dataset: DatasetEntry, protocol: ProtocolEntry, prepared: Output) -> Output:
    def splitter(db: Database, source: Dataset, rules: Any) -> Splitter:
        from pipeline.data.own_splitting import OwnSplitter
        from pipeline.data.splitting import Splitter
        from pipeline.data.window_splitting import WindowSplitter

        if isinstance(rules, OwnProtocol):
            return OwnSplitter(db, source, rules, job.as_of)
        return (WindowSplitter if rules.rolls else Splitter)(db, source, rules, job.as_of)

    return cut(job, "split", {"as_of": job.date}, splitter, dataset, protocol, prepared)


def cut(
    job: Job,
    kind: str,
    when: dict[str, Any],
    splitter: Callable[[Database, Dataset, Any], Splitter],
    dataset: DatasetEntry,
    protocol: ProtocolEntry,
    prepared: Output,
) -> Output:
    source, rules = dataset.load(), protocol.load()
    left_out = prepared.info["left_out"]

    def build(draft: Draft) -> None:
        from pipeline.data.candidates.choosing import add_candidates
        from pipeline.data.database import database

        files = {name: prepared.path(name) for name in prepared.files}
        with job.store.scratch() as scratch, database(scratch) as db:
            written = splitter(db, source, rules).write(files, draft.folder, left_out)
            draft.digest, draft.info = written
            if rules.candidates:
                chosen, info = add_candidates(db, rules, negatives, draft.folder, draft.info)
                plain = keys.digest([info["without_attributes"], chosen])
                draft.info = info | {"without_attributes": plain}
                draft.digest = keys.digest([draft.digest, chosen])

    recipe = when | {
        "prepared": prepared.digest,
        "left_out": left_out,
        "filter": rules.filter_for(source),
        "usual_ties": source.usual_ties,
        "protocol": {"name": protocol.name} | rules.model_dump(mode="json"),
    }
    code: list[Any] = [splitter, type(source), type(rules)]
    with _negatives_file(job, rules) as negatives:
        recipe |= {"negatives": keys.file_digest(negatives)} if negatives else {}
        return job.cached(kind, recipe, build, code, ["duckdb", "polars"])


@contextmanager
def _negatives_file(job: Job, rules: Protocol) -> Iterator[Path | None]:
    if not (rules.candidates and (path := rules.candidates.path)):
        yield None
        return
    found = find(path, job.benchmark.folder)
    if len(found) != 1:
        raise SeqbenchError(f"the candidates' path must name one file, and {path} has {len(found)}")
    with job.store.scratch() as scratch:
        yield found[0].local(scratch / "negatives")
