"""Intervals and paired tests in which the user, not the query, is the unit."""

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
        return cls(mean, distinct, pulls, _luck(by_seed))

    @classmethod
    def of_windows(cls, queries: Array, sums: Array) -> Self:
        """The mean of several windows' means. A user, or a group of them, is one unit in all.

        `queries` is windows x units, and `sums`, of the values, is seeds x windows x units.
        """
        totals = queries.sum(1, keepdims=True)
        shares = sums / totals
        by_unit = shares.mean(0)
        pulls = (by_unit - by_unit.sum(1, keepdims=True) * queries / totals).mean(0)
        by_seed, units = shares.sum(2).mean(1), np.flatnonzero(queries.any(0))
        return cls(float(by_seed.mean()), units, pulls[units], _luck(by_seed))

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
        return self.margin_at(LEVEL)

    def margin_at(self, level: float) -> float | None:
        from scipy.special import stdtrit

        if len(self.users) < 2:
            return None
        error, degrees = self.uncertainty()
        return float(stdtrit(degrees, 1 - level / 2)) * error

    @property
    def p_value(self) -> float:
        """Of a two-sided t-test that the mean is zero."""
        from scipy.special import stdtr

        if len(self.users) < 2 or self.mean == 0:
            return 1.0
        error, degrees = self.uncertainty()
        return float(2 * stdtr(degrees, -abs(self.mean) / error)) if error else 0.0


def _luck(by_seed: Array) -> tuple[tuple[float, int], ...]:
    seeds = len(by_seed)
    return ((float(by_seed.var(ddof=1)) / seeds, seeds - 1),) if seeds > 1 else ()
