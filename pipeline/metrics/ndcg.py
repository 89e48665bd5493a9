"""Discounted gain in the top N, as a share of the best possible."""

import numpy as np

from pipeline.data.split import Array
from pipeline.metrics import Metric, Outcome


class Ndcg(Metric):
    def __call__(self, outcome: Outcome) -> Array:
        gained, ideal = (
            outcome.sum_by_query((ranks <= self.cutoff) / np.log2(ranks + 1))
            for ranks in (outcome.ranks, outcome.ordinals)
        )
        return gained / ideal
