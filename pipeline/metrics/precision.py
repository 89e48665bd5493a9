"""The share of the top N that are targets."""

from pipeline.metrics import Metric, Outcome
from pipeline.split import Array


class Precision(Metric):
    def __call__(self, outcome: Outcome) -> Array:
        return outcome.sum_by_query(outcome.ranks <= self.cutoff) / self.cutoff
