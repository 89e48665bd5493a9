"""The validation figure that picks an epoch or a trial."""

import numpy as np

from pipeline.data.ranking import Ranking
from pipeline.data.split import Queries, Split
from pipeline.metrics import Metric, Outcome
from pipeline.training.loop import Selection

_DEPTH_WITHOUT_CUTOFF = 10  # It matters only to a model that gives nothing but lists.


def selection(metric: Metric, split: Split) -> Selection:
    """Higher is better: a metric that should be low is negated."""
    counts, sign = split.item_counts("validation"), 1 if metric.higher_is_better else -1

    def measure(ranking: Ranking, queries: Queries) -> float:
        return sign * float(
            np.mean(metric(Outcome(ranking, queries, counts, split.task.attributes)))
        )

    return Selection(measure, metric.cutoff or _DEPTH_WITHOUT_CUTOFF)
