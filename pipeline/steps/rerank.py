"""Re-orders a model's candidates for diversity, with a weight given or chosen on validation."""

import time
from collections.abc import Callable

import numpy as np

from pipeline.data.ranking import Ranking
from pipeline.data.split import PARTS, Array, Part, Queries
from pipeline.data.split_files import SplitFiles
from pipeline.definition.components import list_length
from pipeline.definition.entries import ProtocolEntry, RerankEntry
from pipeline.evaluation.ranking_files import read_ranking, write_ranking
from pipeline.metrics import Outcome
from pipeline.metrics.ild import Ild
from pipeline.metrics.recall import Recall
from pipeline.steps.job import Job
from pipeline.store.outputs import Draft, Output

_BISECTIONS = 9


def rerank(
    job: Job, protocol: ProtocolEntry, entry: RerankEntry, split: Output, ranked: Output
) -> Output:
    reranker, length = entry.load(), list_length(job.benchmark, protocol)

    def build(draft: Draft) -> None:
        data = SplitFiles(split).split
        attributes, counts = data.task.attributes, data.item_counts("validation")
        candidates = {part: found for part in PARTS if (found := read_ranking(ranked, part))}
        rows, scored = _scored(candidates["validation"], data.queries["validation"])
        calibration = reranker.calibrate(scored, data.queries["validation"].take(rows))
        relevance = reranker.relevance(calibration)

        def reranked(part: Part, weight: float, length: int) -> Ranking:
            assert attributes is not None
            rows, scored = _scored(candidates[part], data.queries[part])
            lists = candidates[part].lists[:, :length].copy()
            lists[rows] = reranker.rerank(scored, relevance, attributes, weight, length)
            return Ranking.of_lists(lists, data.queries[part])

        def recall_and_ild(weight: float) -> tuple[float, float]:
            ranking = reranked("validation", weight, reranker.cutoff)
            outcome = Outcome(ranking, data.queries["validation"], counts, attributes)
            recall, ild = (np.mean(metric(reranker.cutoff)(outcome)) for metric in (Recall, Ild))
            return float(recall), float(ild)

        weight = reranker.relevance_weight
        if reranker.max_recall_loss is not None:
            weight = most_diverse_weight(recall_and_ild, reranker.max_recall_loss)
        draft.info = {"relevance_weight": weight, "calibration": calibration, "seconds": {}}
        for part in PARTS:
            started = time.perf_counter()
            write_ranking(draft.folder, part, reranked(part, weight, length))
            draft.info["seconds"][part] = time.perf_counter() - started

    recipe = {
        "split": split.digest,
        "ranked": ranked.digest,
        "length": length,
        "reranker": {"name": entry.name} | reranker.model_dump(mode="json"),
    }
    return job.cached("rerank", recipe, build, [type(reranker)], ["numpy"])


def _scored(candidates: Ranking, queries: Queries) -> tuple[Array, Ranking]:
    """Not the rows with NaN for scores: they hold the popular items, which keep their order."""
    assert candidates.scores is not None
    is_scored = ~np.isnan(candidates.scores[:, 0])
    if is_scored.all():
        return np.arange(len(queries)), candidates
    ranks = candidates.ranks[is_scored[queries.query_of_target]]
    rows = np.flatnonzero(is_scored)
    return rows, Ranking(candidates.lists[rows], ranks, candidates.scores[rows])


def most_diverse_weight(
    recall_and_ild: Callable[[float], tuple[float, float]], max_loss: float
) -> float:
    """Bisects for the weight where recall meets its floor; a weight of 1 changes nothing."""
    recall, ild = recall_and_ild(1.0)
    floor, affordable = recall * (1 - max_loss), [(ild, 1.0)]
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        weight = (low + high) / 2
        recall, ild = recall_and_ild(weight)
        if recall >= floor:
            affordable.append((ild, weight))
            high = weight
        else:
            low = weight
    return max(affordable)[1]
