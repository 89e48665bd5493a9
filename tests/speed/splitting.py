"""From raw file to split, in a process that needs no torch."""

import time

import duckdb  # noqa: F401  Loaded before the clock starts, as a peer's libraries are.
import polars as pl
import pyarrow.parquet  # noqa: F401  Likewise.

from pipeline.data.split_files import SplitFiles
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan_splits
from pipeline.errors import SeqbenchError
from pipeline.steps.job import Job
from pipeline.steps.walking import walk


def split_files(benchmark):
    """Makes the benchmark's one split, unless it is cached."""
    job = Job(load_benchmark(benchmark))
    steps = plan_splits(job.benchmark)
    done = walk(job, steps)
    if done.failures:
        raise SeqbenchError("\n".join(done.failures.values()))
    (step,) = steps.ids("split")
    return SplitFiles(job.store.get(done.refs[step]))


def time_split(benchmark, load=False):
    """With `load`, up to the arrays and queries that a model trains on."""
    started = time.perf_counter()
    files = split_files(benchmark)
    if load:
        files.require_queries()
    return {"seconds": time.perf_counter() - started} | files.output.info["after"]


def write_events(benchmark, out):
    """The split for a peer. A position stands for the time, so that it breaks ties as we do."""
    events = split_files(benchmark).scan().collect()
    position = pl.int_range(pl.len()).over("user")
    events.select("user", "item", "part", position=position).write_csv(out)
