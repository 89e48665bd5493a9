"""The hit rate: 1 if any target is in the top N, else 0."""

from pipeline.data.split import Array
from pipeline.metrics import Metric, Outcome


class Hr(Metric):
    def __call__(self, outcome: Outcome) -> Array:
        return outcome.sum_by_query(outcome.ranks <= self.cutoff).clip(max=1)
