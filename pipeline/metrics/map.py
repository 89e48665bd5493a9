"""Average precision over the full ranking, divided by the number of targets."""

from pipeline.data.split import Array
from pipeline.metrics import Metric, Outcome


class Map(Metric):
    has_cutoff = False

    def __call__(self, outcome: Outcome) -> Array:
        precisions = outcome.sum_by_query(outcome.ordinals / outcome.ranks)
        return precisions / outcome.queries.target_counts
