"""One over the rank of the first target in the top N, or 0."""

from pipeline.data.split import Array
from pipeline.metrics import Metric, Outcome


class Mrr(Metric):
    def __call__(self, outcome: Outcome) -> Array:
        first_hits = (outcome.ordinals == 1) & (outcome.ranks <= self.cutoff)
        return outcome.sum_by_query(first_hits / outcome.ranks)
