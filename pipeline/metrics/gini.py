"""How unevenly the top-N lists spread over the catalogue: 0 is even, 1 is one item."""

import numpy as np

from pipeline.metrics import Metric, Outcome


class Gini(Metric):
    higher_is_better = False

    def __call__(self, outcome: Outcome) -> float:
        exposure = np.sort(outcome.exposure(self.cutoff))
        items = len(exposure)
        signed_places = 2 * np.arange(1, items + 1) - items - 1
        return float(signed_places @ exposure / max(items * exposure.sum(), 1))
