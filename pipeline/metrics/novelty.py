"""The mean surprise of the listed items, in bits: -log2 of their share of events."""

import numpy as np

from pipeline.data.split import Array
from pipeline.metrics import Metric, Outcome


class Novelty(Metric):
    def __call__(self, outcome: Outcome) -> Array:
        # One is added so that an item without events has a finite surprise.
        counts = outcome.item_counts + 1
        surprise = -np.log2(counts / counts.sum())
        lists = outcome.ranking.lists[:, : self.cutoff]
        listed = lists >= 0
        return np.asarray((surprise[lists] * listed).sum(1) / np.maximum(listed.sum(1), 1))
