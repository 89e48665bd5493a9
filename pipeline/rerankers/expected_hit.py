"""Our own: greedily maximises the expected number of hits plus weighted ILD.

Scores become hit probabilities by a logistic regression fitted on the validation part. Since a
probability means the same in every query, diversity is bought where it costs least: a confident
list is left alone and a doubtful one is spread out.
"""

from collections.abc import Generator

import numpy as np

from pipeline.data.ranking import NO_ITEM, Ranking
from pipeline.data.split import Array, Queries
from pipeline.rerankers import Pool, Relevance, Reranker, filled

_CALIBRATION_QUERIES = 10_000
_NEWTON_STEPS = 12


class ExpectedHit(Reranker):
    def calibrate(self, validation: Ranking, queries: Queries) -> list[float]:
        assert validation.scores is not None
        hits = np.zeros(validation.lists.shape, bool)
        listed = validation.ranks <= validation.lists.shape[1]
        hits[queries.query_of_target[listed], validation.ranks[listed].astype(int) - 1] = True
        sample = slice(None, None, -(-len(hits) // _CALIBRATION_QUERIES))
        real = validation.lists[sample] != NO_ITEM
        features = _features(filled(validation.scores[sample]))[real].astype(np.float64)
        slopes, intercept = _logistic_regression(features, hits[sample][real])
        return [*slopes.tolist(), intercept]

    def relevance(self, calibration: list[float]) -> Relevance:
        weights = np.array(calibration, np.float32)

        def probabilities(scores: Array) -> Array:
            chances = _sigmoid(_features(scores) @ weights[:-1] + weights[-1])
            # A poor fit must not turn the model's own order round.
            return np.minimum.accumulate(chances, axis=1)

        return probabilities

    def gains(self, pool: Pool, weight: float, length: int) -> Generator[Array, Array]:
        expected_hits = weight * pool.relevance
        # What one item's mean distance to the others adds to the ILD of a list of `cutoff`.
        share_of_ild = (1 - weight) * 2 / self.cutoff
        total = pool.distances_to((yield expected_hits))
        for chosen_so_far in range(1, length):
            total += pool.distances_to(
                (yield expected_hits + total * (share_of_ild / chosen_so_far))
            )


def _features(scores: Array) -> Array:
    """Log share of the pool's softmax, how far the pool falls off, and log rank."""
    shifted = scores - scores[:, :1]
    shares = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    ranks = np.log(np.arange(1, scores.shape[1] + 1, dtype=np.float32))
    return np.stack(np.broadcast_arrays(shares, shares[:, -1:], ranks), -1)


def _sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30)))


def _logistic_regression(features: Array, labels: Array) -> tuple[Array, float]:
    centre, scale = features.mean(0), features.std(0) + 1e-6
    design = np.column_stack([(features - centre) / scale, np.ones(len(features))])
    rate = (labels.sum() + 1) / (len(labels) + 2)
    weights = np.array([*np.zeros(len(centre)), np.log(rate / (1 - rate))])
    ridge = np.diag([*np.ones(len(centre)), 1e-3])
    for _ in range(_NEWTON_STEPS):
        chances = _sigmoid(design @ weights)
        curvature = (design.T * (chances * (1 - chances))) @ design + ridge
        step = np.linalg.solve(curvature, design.T @ (labels - chances) - ridge @ weights)
        weights += step / max(1.0, np.abs(step).max())  # A full step can overshoot on rare hits.
    slopes = weights[:-1] / scale
    return slopes, float(weights[-1] - slopes @ centre)
