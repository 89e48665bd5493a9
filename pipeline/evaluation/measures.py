"""A result's metrics for each test query."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.evaluation.statistics import Sample
from pipeline.store.result import Result


def per_query(result: Result) -> pl.DataFrame:
    """A row for each test query, in the split's order: user, query and the metrics."""
    queries = pl.read_parquet(result.path("scored", "queries.parquet"), glob=False)
    return queries.filter(part="test").drop("part")


def samples(seeds: Sequence[Result], only: Sequence[str] = ()) -> dict[str, Sample]:
    """One model's test figures, for each metric that has a value for each query."""
    tables = [per_query(result) for result in seeds]
    users = tables[0]["user"].hash().to_numpy()  # Numbers sort much faster than text.
    return {
        metric: Sample.of(users, np.stack([table[metric].to_numpy() for table in tables]))
        for metric in only or tables[0].drop("user", "query").columns
        if all(metric in table for table in tables)
    }
