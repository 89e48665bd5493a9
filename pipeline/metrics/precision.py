"""The share of the top N that are targets."""

from pipeline.data.split import Array
from pipeline.metrics import Metric, Outcome


class Precision(Metric):
    def __call__(self, outcome: Outcome) -> Array:
        return outcome.sum_by_query(outcome.ranks <= self.cutoff) / self.cutoff
