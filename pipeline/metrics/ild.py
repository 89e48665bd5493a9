"""Intra-list distance: the mean Euclidean distance between listed items' attributes."""

import numpy as np

from pipeline.data.split import Array
from pipeline.metrics import Metric, Outcome


class Ild(Metric):
    needs_attributes = True

    def __call__(self, outcome: Outcome) -> Array:
        attributes, lists = outcome.attributes, outcome.ranking.lists[:, : self.cutoff]
        assert attributes is not None
        length = lists.shape[1]
        rows_at_once = max(1, 2**20 // (length * max(length, attributes.shape[1])))
        batches = np.split(lists, range(rows_at_once, len(lists), rows_at_once))
        return np.concatenate([_mean_distance(batch, attributes) for batch in batches])


def _mean_distance(lists: Array, attributes: Array) -> Array:
    vectors = attributes[lists].astype(np.float32)
    shared = vectors @ vectors.transpose(0, 2, 1)
    sizes = shared.diagonal(axis1=1, axis2=2)
    left, right = np.triu_indices(lists.shape[1], 1)
    squares = sizes[:, left] + sizes[:, right] - 2 * shared[:, left, right]
    real = (lists[:, left] >= 0) & (lists[:, right] >= 0)
    total = (np.sqrt(squares, dtype=np.float64) * real).sum(1)
    return np.asarray(total / np.maximum(real.sum(1), 1))
