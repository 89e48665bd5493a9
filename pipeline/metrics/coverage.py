"""The share of the catalogue that appears in some top N."""

from pipeline.metrics import Metric, Outcome


class Coverage(Metric):
    def __call__(self, outcome: Outcome) -> float:
        return float((outcome.exposure(self.cutoff) > 0).mean())
