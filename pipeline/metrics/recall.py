"""The share of the targets that are in the top N."""

from pipeline.data.split import Array
from pipeline.metrics import Metric, Outcome


class Recall(Metric):
    def __call__(self, outcome: Outcome) -> Array:
        hits = outcome.sum_by_query(outcome.ranks <= self.cutoff)
        return hits / outcome.queries.target_counts
