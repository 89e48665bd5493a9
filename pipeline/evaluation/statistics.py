"""Intervals and paired tests in which the user, not the query, is the unit."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.data.split import Array

LEVEL = 0.05


@dataclass(frozen=True)
class Sample:
    """One model's mean over queries and seeds, with what makes it uncertain."""

    mean: float
    users: Array  # Distinct and sorted.
    pulls: Array  # How far each user's queries, taken together, move the mean.
    # For each model with several seeds: what they add to the variance, and degrees of freedom.
    luck: tuple[tuple[float, int], ...]

    @classmethod
    def of(cls, users: Array, values: Array) -> Self:
        """`values` is seeds x queries, and `users` holds each query's user."""
        distinct, owners = np.unique(users, return_inverse=True)
        by_query, by_seed = values.mean(0), values.mean(1)
        mean = float(by_query.mean())
        pulls = np.bincount(owners, by_query - mean) / len(by_query)
        seeds = len(by_seed)
        luck = ((float(by_seed.var(ddof=1)) / seeds, seeds - 1),) if seeds > 1 else ()
        return cls(mean, distinct, pulls, luck)

    def minus(self, other: "Sample") -> "Sample":
        """The difference, paired by user. A user whom only one side has is not paired."""
        if np.array_equal(self.users, other.users):
            users, pulls = self.users, self.pulls - other.pulls
        else:
            users, owners = np.unique(np.append(self.users, other.users), return_inverse=True)
            pulls = np.bincount(owners, np.append(self.pulls, -other.pulls))
        return Sample(self.mean - other.mean, users, pulls, self.luck + other.luck)

    def uncertainty(self) -> tuple[float, float]:
        """The standard error and its degrees of freedom (Welch's). It needs two users or more."""
        count = len(self.users)
        by_user = float(self.pulls @ self.pulls) * count / (count - 1)
        parts = [(by_user, count - 1), *self.luck]
        total = sum(variance for variance, _ in parts)
        if not total:
            return 0.0, count - 1
        return total**0.5, 1 / sum((variance / total) ** 2 / degrees for variance, degrees in parts)

    @property
    def margin(self) -> float | None:
        """Half the width of the 95% interval."""
        from scipy.special import stdtrit

        if len(self.users) < 2:
            return None
        error, degrees = self.uncertainty()
        return float(stdtrit(degrees, 1 - LEVEL / 2)) * error

    @property
    def p_value(self) -> float:
        """Of a two-sided t-test that the mean is zero."""
        from scipy.special import stdtr

        if len(self.users) < 2 or self.mean == 0:
            return 1.0
        error, degrees = self.uncertainty()
        return float(2 * stdtr(degrees, -abs(self.mean) / error)) if error else 0.0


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
