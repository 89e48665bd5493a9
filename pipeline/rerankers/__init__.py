"""Re-rankers, one a file. Each builds lists greedily from a model's top candidates."""

from abc import abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from pipeline.config import Config, Rate, Weight
from pipeline.data.ranking import NO_ITEM, Ranking
from pipeline.data.split import Array, Queries

_CANDIDATES_AT_ONCE = 2**15

# Turns a batch of candidates' scores into relevances.
Relevance = Callable[[Array], Array]


@dataclass(frozen=True)
class Pool:
    """A batch of queries' candidates, best first."""

    relevance: Array  # queries x candidates
    vectors: Array  # queries x candidates x attributes
    sizes: Array  # queries x candidates: how many attributes each has

    def distances_to(self, chosen: Array) -> Array:
        """From every candidate to each query's `chosen` one."""
        rows = np.arange(len(chosen))
        shared = (self.vectors @ self.vectors[rows, chosen, :, None])[..., 0]
        return np.sqrt(self.sizes + self.sizes[rows, chosen, None] - 2 * shared)


def scaled_scores(scores: Array) -> Array:
    """1 for a query's best candidate and 0 for its worst."""
    worst = scores.min(1, keepdims=True)
    return (scores - worst) / np.maximum(scores[:, :1] - worst, 1e-30)


def filled(scores: Array) -> Array:
    """Gives missing candidates the worst real score, so that arithmetic on them stays finite."""
    finite = np.isfinite(scores)
    if finite.all():
        return scores
    worst = np.min(scores, 1, keepdims=True, where=finite, initial=1e30)
    best = np.max(scores, 1, keepdims=True, where=finite, initial=-1e30)
    return np.clip(scores, worst, best)


class Reranker(Config):
    relevance_weight: Weight = 0.5
    max_recall_loss: Rate | None = None
    cutoff: PositiveInt = 10
    candidates: Annotated[int, Field(ge=2, le=1000)] = 100

    @model_validator(mode="after")
    def _one_way_to_the_weight(self) -> Self:
        if self.max_recall_loss is not None and "relevance_weight" in self.model_fields_set:
            raise ValueError("give relevance_weight or max_recall_loss, not both")
        return self

    def calibrate(self, validation: Ranking, queries: Queries) -> list[float]:
        """Whatever `relevance` has to learn from the validation part."""
        return []

    def relevance(self, calibration: list[float]) -> Relevance:
        return scaled_scores

    @abstractmethod
    def gains(self, pool: Pool, weight: float, length: int) -> Generator[Array, Array]:
        """Is sent each choice, starting with the top candidate, and yields the next step's gains.

        The first yield, before any choice, is ignored.
        """

    def rerank(
        self, ranking: Ranking, relevance: Relevance, attributes: Array, weight: float, length: int
    ) -> Array:
        assert ranking.scores is not None
        lists = np.full((len(ranking.lists), length), NO_ITEM, np.int32)
        sizes = attributes.sum(1, dtype=np.float32)
        size = max(1, _CANDIDATES_AT_ONCE // ranking.lists.shape[1])
        for first in range(0, len(lists), size):
            batch = slice(first, first + size)
            items, scores = ranking.lists[batch], filled(ranking.scores[batch])
            pool = Pool(relevance(scores), attributes[items].astype(np.float32), sizes[items])
            gains = self.gains(pool, weight, length)
            next(gains)
            closed = np.where(items == NO_ITEM, -np.inf, 0).astype(np.float32)
            rows, chosen = np.arange(len(items)), np.zeros(len(items), np.intp)
            for place in range(length):
                if place:
                    chosen = (gains.send(chosen) + closed).argmax(1)
                lists[batch, place] = np.where(
                    closed[rows, chosen] == 0, items[rows, chosen], NO_ITEM
                )
                closed[rows, chosen] = -np.inf
        return lists
