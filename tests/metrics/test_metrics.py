import numpy as np
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.data.ranking import Ranking
from pipeline.definition.metric_loading import load_metric
from pipeline.errors import SeqbenchError
from pipeline.metrics import Outcome
from tests.splits import queries_of


def measure(name, lists, targets=None, counts=(1,) * 30, attributes=None):
    queries = queries_of([1] * len(lists), targets or [[0]] * len(lists))
    ranking = Ranking.of_lists(np.array(lists), queries)
    return load_metric(name)(Outcome(ranking, queries, np.array(counts), np.array(attributes)))


def test_ndcg_never_exceeds_one():
    values = measure("ndcg_at_2", [[0, 1], [9, 0]], [[0, 1, 2], [0, 1]])
    assert values == pytest.approx([1, 0.38685], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("recall_at_1", 0.25),
        ("recall_at_5", 0.5),
        ("recall_at_10", 0.75),
        ("hr_at_5", 1),
        ("precision_at_5", 2 / 5),
        ("mrr_at_5", 1),
        ("map", (1 + 2 / 3 + 3 / 8 + 4 / 20) / 4),
        ("list_map_at_5", (1 + 2 / 3) / 5),
        ("list_map_at_10", (1 + 2 / 3 + 3 / 8) / 10),
    ],
)
def test_each_cut_off_is_its_own(name, expected):
    assert measure(name, [list(range(1, 21))], [[20, 3, 1, 8]]) == pytest.approx([expected])


def test_ild_counts_each_pair_once_by_item_and_skips_padding():
    attributes = [(0, 0), (1, 1), (0, 1), (1, 0)]
    values = measure("ild_at_3", [[3, 2, 1], [3, 2, -1], [1, -1, -1]], attributes=attributes)
    assert values == pytest.approx([1.13807, 2**0.5, 0], abs=1e-5)


def test_coverage_gini_and_novelty_give_worked_answers():
    lists, counts = [[0, 1, 3], [0, 2, 3], [0, -1, -1]], [7, 3, 1, 1]
    assert measure("coverage_at_2", lists, counts=counts) == 0.75
    # Exposures 3, 1, 1, 0: the mean absolute difference, 18/16, over twice the mean.
    assert measure("gini_at_2", lists, counts=counts) == pytest.approx(18 / 16 / 2.5)
    assert measure("novelty_at_2", lists, counts=counts) == pytest.approx([1.5, 2, 1])


TREC = {"map": "map", "mrr_at_30": "recip_rank", "ndcg_at_10": "ndcg_cut_10"}
TREC |= {f"precision_at_{k}": f"P_{k}" for k in (1, 5, 10)}
TREC |= {f"recall_at_{k}": f"recall_{k}" for k in (1, 5, 10)}
TREC |= {f"hr_at_{k}": f"success_{k}" for k in (1, 5, 10)}
QUERY = st.tuples(st.permutations(range(30)), st.lists(st.integers(0, 32), min_size=1, unique=True))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(QUERY, min_size=1, max_size=5))
def test_accuracy_metrics_agree_with_trec_eval(queries):
    lists, targets = zip(*queries, strict=True)
    truth = {str(q): {str(item): 1 for item in items} for q, items in enumerate(targets)}
    run = {
        str(q): {str(item): -float(place) for place, item in enumerate(items)}
        for q, items in enumerate(lists)
    }
    wanted = {"map", "recip_rank", "ndcg_cut.10", "P.1,5,10", "recall.1,5,10", "success.1,5,10"}
    judged = pytrec_eval.RelevanceEvaluator(truth, wanted).evaluate(run)
    for ours, theirs in TREC.items():
        assert measure(ours, lists, targets) == pytest.approx([judged[q][theirs] for q in truth])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("recal_at_5", "Did you mean 'recall'"),
        ("recall", "needs a cut-off"),
        ("map_at_5", "no cut-off"),
        ("ndcg_at_5000", "from 1 to 1000"),
    ],
)
def test_a_bad_name_is_refused(name, message):
    with pytest.raises(SeqbenchError, match=message):
        load_metric(name)
