"""What is kept of a model's answers: top lists and the targets' ranks, never users x items."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.split import Array, Queries

NO_ITEM = -1


@dataclass(frozen=True)
class Ranking:
    lists: Array  # Queries x depth, best first; NO_ITEM where a list ran out.
    ranks: Array  # One for each target, from 1; infinite for a miss.
    scores: Array | None = None  # Of the listed items. None if only lists were given.

    @property
    def complete(self) -> bool:
        """Whether the ranks are over all that a query may list, not only within the lists."""
        return self.scores is not None

    @classmethod
    def of_lists(cls, lists: Array, queries: Queries) -> "Ranking":
        ranks = np.full(len(queries.targets), np.inf)
        owners = queries.query_of_target
        for place in range(lists.shape[1]):
            ranks[lists[owners, place] == queries.targets] = place + 1
        return cls(lists, ranks)
