import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.definition.metric_loading import load_metric
from pipeline.definition.saving_check import with_saving_check
from pipeline.errors import SeqbenchError
from pipeline.metrics import Outcome
from pipeline.models import Config, ListModel, Model, Table, TrainedModel
from pipeline.training.batches import windows
from pipeline.training.events import Events
from pipeline.training.loop import build
from pipeline.training.ranker import rank
from tests.splits import DEVICE, events_of, fit, leave_one_out, planted, queries_of, with_candidates


class Given(Model):
    """Gives each user the scores that it was made with."""

    def __init__(self, task, scores, most_rows=None):
        super().__init__(Config(), task)
        self.scores, self.most_rows = (
            torch.tensor(scores, dtype=torch.float32, device=DEVICE),
            most_rows,
        )

    def score(self, history):
        if self.most_rows and len(history) > self.most_rows:
            raise torch.OutOfMemoryError
        return self.scores[history.users]


def outcome(histories, scores, targets, hide_seen=True, most_rows=None, among=None, **options):
    events = events_of(histories, len(scores[0]), DEVICE, hide_seen=hide_seen)
    queries = queries_of([len(one) for one in histories], targets)
    queries = with_candidates(queries, among) if among else queries
    ranking = rank(Given(events.task, scores, most_rows), events, queries, 10, **options)
    return Outcome(ranking, queries, np.ones(len(scores[0])))


@pytest.mark.parametrize(("hide_seen", "expected"), [(True, 1), (False, 0.5)])
def test_seen_items_are_hidden_or_ranked_by_one_rule(hide_seen, expected):
    answered = outcome([[0, 1]], [[0.9, 0.8, 0.7, 0.1]], [[2]], hide_seen)
    assert load_metric("ndcg_at_10")(answered).tolist() == [expected]


def test_equal_scores_do_not_favour_the_target():
    answered = outcome([[0]] * 100, [[1.0] * 100] * 100, [[item] for item in range(100)], False)
    assert load_metric("recall_at_10")(answered).mean() == pytest.approx(0.1)


def test_nan_scores_fail_even_on_a_hidden_item():
    with pytest.raises(SeqbenchError, match="NaN"):
        outcome([[0]], [[np.nan, 1, 2]], [[1]])


def test_padding_is_never_listed_or_hit():
    ranking = outcome([[0, 1]], [[3, 2, 1]], [[0, 3]]).ranking
    assert ranking.lists.tolist() == [[2] + [-1] * 9]
    assert ranking.ranks.tolist() == [np.inf, np.inf]


def test_running_out_of_memory_shrinks_the_batch():
    answered = outcome([[0]] * 9, [[0, 1, 2]] * 9, [[1]] * 9, most_rows=2)
    assert answered.ranking.ranks.tolist() == [2] * 9


SCORE = st.sampled_from([-np.inf, -2.5, -1e-40, -0.0, 0.0, 1e-40, 1.0, 1.0000001, np.inf])
QUERY = st.tuples(
    st.lists(st.integers(0, 11), min_size=1, max_size=8),
    st.lists(SCORE, min_size=12, max_size=12),
    st.lists(st.integers(0, 13), min_size=1, max_size=4, unique=True),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(QUERY, min_size=1, max_size=6), st.booleans(), st.sampled_from([1, 4, 64]))
def test_ranks_and_lists_equal_a_stable_sort(queries, hide_seen, batch_size):
    check_against_a_stable_sort(queries, hide_seen, batch_size)


@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize(
    ("items", "levels"), [(33, 2), (700, 3), (700, 200), (5000, 2000), (8200, 50)]
)
def test_ties_across_a_large_catalogue_equal_a_stable_sort(items, levels, targets):
    rng = np.random.default_rng(0)
    queries = [
        (
            rng.integers(items, size=30).tolist(),
            (rng.integers(levels, size=items) - 1.0).tolist(),
            rng.permutation(items + 1)[:targets].tolist(),
        )
        for _ in range(40)
    ]
    check_against_a_stable_sort(queries, hide_seen=True, batch_size=16)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(QUERY, st.lists(st.integers(0, 13), max_size=9)), min_size=1, max_size=6),
    st.booleans(),
    st.sampled_from([1, 4, 64]),
)
def test_a_query_with_candidates_is_ranked_among_them_only(asked, hide_seen, batch_size):
    queries, among = zip(*asked, strict=True)
    check_against_a_stable_sort(queries, hide_seen, batch_size, among)


def check_against_a_stable_sort(queries, hide_seen, batch_size, among=None):
    options = {"among": among, "batch_size": batch_size}
    ranking = outcome(*zip(*queries, strict=True), hide_seen, **options).ranking
    ranks = []
    for row, (history, scores, targets) in enumerate(queries):
        listed = ranking.lists[row]
        shown = [item for item in range(len(scores)) if not (hide_seen and item in history)]
        shown = [item for item in dict.fromkeys(among[row]) if item in shown] if among else shown
        order = sorted(shown, key=lambda item, scores=scores: -scores[item])
        assert listed[listed >= 0].tolist() == order[:10]
        ranks += [order.index(target) + 1 if target in order else np.inf for target in targets]
    assert ranking.ranks.tolist() == ranks


def test_some_of_the_queries_keep_their_own_candidates():
    queries = with_candidates(queries_of([1, 1, 1], [[0], [1], [2]]), [[0, 5], [], [2, 6, 7]])
    some = queries.take(np.array([2, 0])).candidates
    assert (some.offsets.tolist(), some.items.tolist()) == ([0, 3, 5], [2, 6, 7, 0, 5])


class OnlyLists(TrainedModel, ListModel):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.followers = Table(task.items, task.items, 0.01)

    def epoch(self, events, batch_size):
        return windows(events, batch_size, inputs=1, targets=1)

    def loss(self, events, batch):
        logits = self.followers(events.items[batch - 1])
        return torch.nn.functional.cross_entropy(logits, events.items[batch])

    def recommend(self, history, allowed, length):
        best = self.followers(history.last(1)[:, 0]).where(allowed, -torch.inf).topk(length)
        return best.indices.where(best.values > -torch.inf, -1)


def test_a_list_model_needs_no_scores_unless_it_is_re_ranked():
    split, kind = leave_one_out(planted(), 60), with_saving_check(OnlyLists)
    fitted = fit(kind, split, epochs=3, learning_rate=0.1)
    assert fitted.progress.curve[-1].validation > 0.9
    model = build(kind, kind.Settings(), split.task, fitted.weights["validation"], DEVICE)
    events = Events(split.log, split.task, DEVICE)
    assert (rank(model, events, split.queries["test"], 10).ranks == 1).all()
    with pytest.raises(SeqbenchError, match="OnlyLists gives only lists"):
        rank(model, events, split.queries["test"], 10, by_score=True)


@pytest.mark.parametrize("item", [0, 2, 3, -2], ids=["seen", "no candidate", "padding", "negative"])
def test_a_list_that_strays_from_what_is_allowed_is_refused(item):
    class Stray(ListModel):
        def recommend(self, history, allowed, length):
            assert allowed.tolist() == [[False, True, False]]
            return torch.tensor([[1, item]])

    events, queries = events_of([[0]], 3), with_candidates(queries_of([1], [[1]]), [[0, 1]])
    with pytest.raises(SeqbenchError, match="not allowed"):
        rank(Stray(Config(), events.task), events, queries, 2)
