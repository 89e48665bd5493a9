"""Test results by the length of the history and by the popularity of the target."""

from collections.abc import Sequence

import numpy as np

from pipeline.data.split import Array, Split
from pipeline.evaluation.measures import per_query
from pipeline.evaluation.ranking_files import read_ranking
from pipeline.publishing.report.drawing import Records
from pipeline.store.result import Result

HIT_CUTOFF = 10
_BUCKETS = 5


def by_history_length(split: Split, results: Sequence[Result], metric: str) -> Records:
    """The metric's mean over the queries of each fifth."""
    results = [result for result in results if metric in result.metrics["test"]]
    tables = [per_query(result) for result in results]
    if not all(metric in table for table in tables):
        return []
    values = [table[metric].to_numpy() for table in tables]
    return _means(split.queries["test"].lengths, results, values)


def by_popularity(split: Split, results: Sequence[Result]) -> Records:
    """The share of each fifth's targets that were listed. A target never fitted on has 0 events."""
    counts = np.append(split.item_counts("test"), 0)
    hits = []
    for result in results:
        ranking = read_ranking(result.answers, "test")
        assert ranking
        hits.append(ranking.ranks <= HIT_CUTOFF)
    return _means(counts[split.queries["test"].targets.clip(max=split.task.items)], results, hits)


def _means(sizes: Array, results: Sequence[Result], values: Sequence[Array]) -> Records:
    """A record for each result and bucket. Equal sizes share a bucket, so there may be fewer."""
    shares = np.arange(1, _BUCKETS + 1) / _BUCKETS
    buckets = np.searchsorted(np.quantile(sizes, shares, method="inverted_cdf"), sizes)
    records = []
    for bucket in np.unique(buckets):
        inside = buckets == bucket
        least, most = sizes[inside].min(), sizes[inside].max()
        name = f"{least:,}" if least == most else f"{least:,}-{most:,}"
        records += [
            {"model": result.cell.model, "bucket": name, "value": float(value[inside].mean())}
            for result, value in zip(results, values, strict=True)
        ]
    return records
