"""Average precision as the Caser paper prints it: over the top N, divided by N."""

from pipeline.metrics import Metric, Outcome
from pipeline.split import Array


class ListMap(Metric):
    def __call__(self, outcome: Outcome) -> Array:
        precisions = outcome.ordinals / outcome.ranks * (outcome.ranks <= self.cutoff)
        return outcome.sum_by_query(precisions) / self.cutoff
