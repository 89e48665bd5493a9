"""Maximal marginal relevance: relevance against the distance to the nearest chosen item.

Carbonell and Goldstein, SIGIR 1998; the IDSR paper's baseline at a weight of 0.5. Relevance is
the score scaled to 0..1 over a query's candidates. Distance is ILD's.
"""

from collections.abc import Generator

import numpy as np

from pipeline.data.split import Array
from pipeline.rerankers import Pool, Reranker


class Mmr(Reranker):
    def gains(self, pool: Pool, weight: float, length: int) -> Generator[Array, Array]:
        relevance = weight * pool.relevance
        nearest = pool.distances_to((yield relevance))
        while True:
            chosen = yield relevance + (1 - weight) * nearest
            nearest = np.minimum(nearest, pool.distances_to(chosen))
