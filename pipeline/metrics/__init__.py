"""Metrics, one a file. `recall_at_10` is the plug-in `recall` with a cut-off of 10."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from pipeline.data.ranking import Ranking
from pipeline.data.split import Array, Queries

MAX_CUTOFF = 1000


@dataclass(frozen=True)
class Outcome:
    """A model's answers beside the right ones."""

    ranking: Ranking
    queries: Queries
    item_counts: Array  # Events for each catalogue item in the data the model was fitted on.
    attributes: Array | None = None

    @cached_property
    def _owners(self) -> Array:
        return self.queries.query_of_target

    @cached_property
    def ranks(self) -> Array:
        """Each target's rank, rising within each query. A miss is infinite."""
        return self.ranking.ranks[np.lexsort((self.ranking.ranks, self._owners))]

    @cached_property
    def ordinals(self) -> Array:
        """Beside `ranks`: 1 for a query's best-ranked target, 2 for the next, and so on."""
        return np.asarray(
            np.arange(len(self._owners)) - self.queries.target_offsets[self._owners] + 1
        )

    def sum_by_query(self, values: Array) -> Array:
        """Adds up values that are given beside `ranks`."""
        return np.bincount(self._owners, values, len(self.queries))

    def exposure(self, cutoff: int) -> Array:
        """How many lists show each catalogue item."""
        listed = self.ranking.lists[:, :cutoff]
        return np.bincount(listed[listed >= 0], minlength=len(self.item_counts))


@dataclass(frozen=True)
class Metric(ABC):
    cutoff: int

    has_cutoff: ClassVar[bool] = True  # Without one, a metric needs the full ranking.
    needs_attributes: ClassVar[bool] = False
    higher_is_better: ClassVar[bool] = True
    data_files: ClassVar[tuple[str, ...]] = ()  # That it reads, relative to its class's file.

    @abstractmethod
    def __call__(self, outcome: Outcome) -> Array | float:
        """One value for each query, or one number if it exists only for all lists together."""


def metric_name(reference: str) -> str:
    """The name in results: `mine.py:HitRate_at_5` gives `hit_rate_at_5`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", reference.rpartition(":")[2]).lower()


def cutoff_of(reference: str) -> int:
    match = re.search(r"_at_(\d+)$", reference)
    return int(match[1]) if match else 0
