"""Each batched re-ranker against a plain greedy loop over its objective."""

import numpy as np
import pytest

from pipeline.data.ranking import Ranking
from pipeline.definition import plugins
from pipeline.rerankers import scaled_scores
from pipeline.rerankers.dpp import JITTER
from pipeline.rerankers.expected_hit import ExpectedHit
from pipeline.steps.rerank import most_diverse_weight
from tests.splits import queries_of

RNG = np.random.default_rng(0)
ATTRIBUTES = RNG.integers(2, size=(40, 6), dtype=np.uint8)
DISTANCES = np.linalg.norm(ATTRIBUTES[:, None].astype(float) - ATTRIBUTES, axis=2)
LISTS = np.array([RNG.permutation(40)[:20] for _ in range(30)])
SCORES = -np.sort(RNG.normal(size=LISTS.shape)).astype(np.float32)


def log_volume(items):
    kernel = np.exp(-0.5 * DISTANCES[np.ix_(items, items)] ** 2) + JITTER * np.eye(len(items))
    return np.linalg.slogdet(kernel)[1]


DIVERSITY = {
    "mmr": lambda chosen, item: DISTANCES[item, chosen].min(),
    "dpp": lambda chosen, item: log_volume([*chosen, item]) - log_volume(chosen),
    "expected-hit": lambda chosen, item: DISTANCES[item, chosen].mean() * 2 / 10,
}


def rerank(name, weight, lists=LISTS, scores=SCORES):
    reranker = plugins.load("reranker", name)()
    return reranker.rerank(
        Ranking(lists, np.empty(0), scores), scaled_scores, ATTRIBUTES, weight, 8
    )


@pytest.mark.parametrize("name", plugins.files("reranker"))
class TestEveryReranker:
    @pytest.mark.parametrize("weight", [0.2, 0.5, 0.9])
    def test_it_equals_a_plain_greedy_loop(self, name, weight):
        for items, scores, listed in zip(LISTS, SCORES, rerank(name, weight), strict=True):
            relevance = dict(zip(items, (scores - scores.min()) / np.ptp(scores), strict=True))
            chosen = [items[0]]
            while len(chosen) < 8:
                gains = {
                    item: weight * relevance[item] + (1 - weight) * DIVERSITY[name](chosen, item)
                    for item in items
                    if item not in chosen
                }
                chosen.append(max(gains, key=gains.get))
            assert listed.tolist() == chosen

    def test_a_weight_of_one_changes_nothing(self, name):
        np.testing.assert_array_equal(rerank(name, 1.0), LISTS[:, :8])

    @pytest.mark.filterwarnings("error")
    def test_short_lists_stay_short(self, name):
        lists = np.array([[4, 7, 9, -1], [-1] * 4])
        scores = np.where(lists >= 0, [3, 2, 1, 0], -np.inf).astype(np.float32)
        first, second = rerank(name, 0.5, lists, scores).tolist()
        assert (sorted(first[:3]), first[3:], second) == ([4, 7, 9], [-1] * 5, [-1] * 8)


def test_calibration_recovers_the_true_chances():
    rng = np.random.default_rng(1)
    logits = -np.sort(rng.normal(size=(8000, 20))).astype(np.float32)
    chances = 0.5 * np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    targets = [
        [rng.choice(21, p=[*row, 0.5])]
        for row in chances.astype(float) / chances.sum(1, keepdims=True, dtype=float) / 2
    ]
    lists, queries = np.tile(np.arange(20), (8000, 1)), queries_of([1] * 8000, targets)
    overconfident = Ranking(lists, Ranking.of_lists(lists, queries).ranks, logits * 1.5)
    reranker = ExpectedHit()
    fitted = reranker.relevance(reranker.calibrate(overconfident, queries))(overconfident.scores)
    assert np.abs(fitted - chances).mean() < 0.1 * chances.mean()


@pytest.mark.parametrize(
    ("max_loss", "expected"), [(0.25, 0.5), (0.05, 0.9), (0.0, 1.0), (0.9, 0.0)]
)
def test_the_chosen_weight_is_the_most_diverse_within_the_loss(max_loss, expected):
    weight = most_diverse_weight(lambda weight: (1 + weight, 3 - weight), max_loss)
    assert expected <= weight < expected + 0.005
