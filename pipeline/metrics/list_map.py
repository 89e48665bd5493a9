"""Average precision as the Caser paper prints it: over the top N, divided by N."""

from pipeline.data.split import Array
from pipeline.metrics import Metric, Outcome


class ListMap(Metric):
    def __call__(self, outcome: Outcome) -> Array:
        precisions = outcome.ordinals / outcome.ranks * (outcome.ranks <= self.cutoff)
        return outcome.sum_by_query(precisions) / self.cutoff
