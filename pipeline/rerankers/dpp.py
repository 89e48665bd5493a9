"""A determinantal point process: relevance against the volume that the list spans.

Greedy inference by incremental Cholesky factors, after Chen, Zhang and Zhou, NeurIPS 2018. The
kernel is exp(-distance^2 / 2), which has full rank however few attributes there are. Relevance
is as in `mmr`.
"""

from collections.abc import Generator

import numpy as np

from pipeline.data.split import Array
from pipeline.rerankers import Pool, Reranker

# Added to the kernel's diagonal: items with equal attributes are then costly, not forbidden.
JITTER = 0.05


class Dpp(Reranker):
    def gains(self, pool: Pool, weight: float, length: int) -> Generator[Array, Array]:
        relevance = weight * pool.relevance
        queries, candidates = relevance.shape
        rows = np.arange(queries)
        factors = np.empty((queries, length, candidates), np.float32)
        residuals = np.full((queries, candidates), 1 + JITTER, np.float32)
        for place in range(length):
            chosen = yield relevance + (1 - weight) * np.log(residuals)
            similarity = np.exp(-0.5 * pool.distances_to(chosen) ** 2)
            explained = (factors[rows, None, :place, chosen] @ factors[:, :place])[:, 0]
            factors[:, place] = (similarity - explained) / np.sqrt(residuals[rows, chosen, None])
            residuals = np.maximum(residuals - factors[:, place] ** 2, JITTER)
