"""Reads raw files into one table of events, in the source's order, and one of items."""

from pipeline import progress
from pipeline.config import nanoseconds
from pipeline.data.dataset import FILTER_KEYS
from pipeline.definition.entries import DatasetEntry
from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.steps.embedding import TextModel, TextModelError
from pipeline.steps.job import Job
from pipeline.store.outputs import Draft, Output


def prepare(job: Job, dataset: DatasetEntry, raw: Output) -> Output:
    """All dates share one output, unless the files have a fault that a date can do without.

    That date then has an output of its own, whose info has `before`: the date in nanoseconds.
    """
    try:
        return _prepared(job, dataset, raw, None)
    except SeqbenchError as fault:
        if job.as_of is None or isinstance(fault, NotEnoughDataError | TextModelError):
            raise
        output = _prepared(job, dataset, raw, nanoseconds(job.as_of))
        progress.say(f"  a later date will fail: {fault}", "yellow")
        return output


def _prepared(job: Job, dataset: DatasetEntry, raw: Output, before: int | None) -> Output:
    source = dataset.load()
    limit = {} if before is None else {"before": before}
    named = source.text_model(job.benchmark.folder)
    model = TextModel(named, job.store, job.settings) if named else None

    def build(draft: Draft) -> None:
        import polars as pl

        from pipeline.steps.item_vectors import with_vectors

        files = {name: raw.path(name) for name in raw.files}
        with job.store.scratch() as scratch:
            if before is None:
                tables = source.read(files, scratch)
            else:
                tables = source.read_before(files, scratch, before)
            # Without a zone, as DuckDB keeps nanoseconds only in a plain timestamp.
            time = pl.col("time").cast(pl.Int64).cast(pl.Datetime("ns"))
            events = tables.events.with_columns(time)
            events.sink_parquet(draft.folder / "events.parquet", compression_level=1)
        if tables.items is not None:
            with_vectors(tables.items, model).write_parquet(draft.folder / "items.parquet")
        draft.info = limit | {"left_out": tables.left_out}

    recipe = {
        "raw": raw.digest,
        "dataset": dataset.plugin,
        "settings": source.model_dump(mode="json", exclude=FILTER_KEYS),
    } | ({"text_model": model.identity} if model else {})
    return job.cached("prepare", recipe | limit, build, [type(source)], ["duckdb", "polars"])
