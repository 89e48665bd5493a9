"""Reads raw files into one table of events, in the source's order, and one of items."""

from pipeline.data.dataset import FILTER_KEYS
from pipeline.definition.entries import DatasetEntry
from pipeline.steps.job import Job
from pipeline.store.outputs import Draft, Output


def prepare(job: Job, dataset: DatasetEntry, raw: Output) -> Output:
    source = dataset.load()

    def build(draft: Draft) -> None:
        import polars as pl

        files = {name: raw.path(name) for name in raw.files}
        with job.store.scratch() as scratch:
            tables = source.read(files, scratch)
            # Without a zone, as DuckDB keeps nanoseconds only in a plain timestamp.
            time = pl.col("time").cast(pl.Int64).cast(pl.Datetime("ns"))
            events = tables.events.select("user", "item", time)
            events.sink_parquet(draft.folder / "events.parquet", compression_level=1)
        if tables.items is not None:
            tables.items.write_parquet(draft.folder / "items.parquet")

    recipe = {
        "raw": raw.digest,
        "dataset": dataset.plugin,
        "settings": source.model_dump(mode="json", exclude=FILTER_KEYS),
    }
    return job.cached("prepare", recipe, build, [type(source)], ["duckdb", "polars"])
