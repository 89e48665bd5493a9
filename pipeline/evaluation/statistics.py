"""Tests among several models, corrected for their number."""

import itertools
from collections.abc import Sequence

import numpy as np

from pipeline.data.sample import LEVEL, Sample

__all__ = ["LEVEL", "Sample", "against_first", "holm"]


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding is at most the level they are held to."""
    order = np.argsort(p_values)
    scaled = np.take(p_values, order) * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)].tolist()


def against_first(samples: Sequence[Sample]) -> list[float]:
    """The adjusted p-value of each later sample's difference from the first, which is the best.

    The correction covers every pair: any model could have come out on top by luck, so correcting
    only for the pairs with the winner would find too many differences.
    """
    p_values = [a.minus(b).p_value for a, b in itertools.combinations(samples, 2)]
    return holm(p_values)[: len(samples) - 1]
