"""The metric that decides between results, and its value for each test query."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.definition.benchmark import Benchmark
from pipeline.definition.components import load_metrics
from pipeline.evaluation.statistics import Sample
from pipeline.store.result import Result

# Every protocol reports it, and a list is enough to compute it.
_FOR_LISTS = "ndcg_at_10"


@dataclass(frozen=True)
class Yardstick:
    metric: str
    sign: int  # 1 if higher is better, else -1.
    wanted: str  # Differs from `metric` if some results lack it.


def yardstick(
    benchmark: Benchmark,
    protocol: str,
    reported: Iterable[Collection[str]],
    wanted: str | None = None,
) -> Yardstick:
    """`wanted`, by default the protocol's `select_by`, if all of the results report it."""
    entry = next(one for one in benchmark.protocols if one.label == protocol)
    metrics = load_metrics(benchmark, entry)
    wanted = wanted or next(iter(metrics))
    shared = set(metrics).intersection(*reported)
    name = next(name for name in (wanted, _FOR_LISTS, *metrics) if name in shared)
    return Yardstick(name, 1 if metrics[name].higher_is_better else -1, wanted)


def per_query(result: Result) -> pl.DataFrame:
    """A row for each test query, in the split's order: user, query and the metrics."""
    queries = pl.read_parquet(result.path("scored", "queries.parquet"), glob=False)
    return queries.filter(part="test").drop("part")


def samples(seeds: Sequence[Result]) -> dict[str, Sample]:
    """One model's test figures, for each metric that has a value for each query."""
    tables = [per_query(result) for result in seeds]
    users = tables[0]["user"].hash().to_numpy()  # Numbers sort much faster than text.
    return {
        metric: Sample.of(users, np.stack([table[metric].to_numpy() for table in tables]))
        for metric in tables[0].drop("user", "query").columns
        if all(metric in table for table in tables)
    }
