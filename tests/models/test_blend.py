"""How a blend adds its members' scores up, and how its weights are chosen."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.definition.metric_loading import load_metric
from pipeline.evaluation.blending import Asked, chosen_weights
from pipeline.models import Model
from pipeline.models.blend import Blend
from pipeline.training.loop import build
from pipeline.training.ranker import rank
from tests.splits import CPU, events_of, queries_of, with_candidates

USERS, ITEMS = 40, 200
TARGETS = 100 + np.arange(USERS)
QUERIES = queries_of([1] * USERS, TARGETS[:, None])


def member(table, vectors=False):
    """Gives user u, whose last item is u, the table's row u."""

    class Member(Model):
        asked = 0

        @classmethod
        def reads_vectors(cls, settings):
            return vectors

        def score(self, history):
            Member.asked += len(history)
            return torch.tensor(table, dtype=torch.float32)[history.last(1)[:, 0]]

    return Member


def log(sequences=None, **task):
    """Its users are all new to the model, as under `user-holdout`."""
    events = events_of(sequences or [[user] for user in range(USERS)], ITEMS, **task)
    events.task = replace(events.task, users=0)
    return events


def blend_of(kinds, weights, events):
    settings = Blend.Settings(members=[{}] * len(kinds))
    return build(Blend.of(kinds), settings, events.task, Blend.state_of([], weights), CPU)


def ranked(kinds, weights, queries=QUERIES, events=None):
    events = events or log()
    return rank(blend_of(kinds, weights, events), events, queries, ITEMS)


def chosen(kinds, metric="ndcg_at_10", queries=QUERIES):
    events = log()
    asked = Asked(blend_of(kinds, [[1] * len(kinds)], events), events, queries, np.ones(ITEMS))
    return chosen_weights(asked, load_metric(metric), cross_fit=True)


def noise(seed):
    return np.random.default_rng(seed).normal(size=(USERS, ITEMS))


def with_decoy(decoy):
    """Second for each target."""
    table = np.zeros((USERS, ITEMS))
    table[np.arange(USERS), TARGETS], table[:, decoy] = 0.9, 1
    return table


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-24, 0), (1e24, 1e26), (4, -100)])
def test_it_adds_up_standard_scores_whatever_their_scale(scale, shift):
    one, other = noise(0).round(2), np.exp(noise(1))
    plain = 0.3 * one / one.std(1, keepdims=True) + 0.7 * other / other.std(1, keepdims=True)
    plain[np.arange(USERS), np.arange(USERS)] = -np.inf
    ranking = ranked([member(one * scale + shift), member(other)], [[0.3, 0.7]])
    assert ranking.lists[:, :10].tolist() == np.argsort(-plain)[:, :10].tolist()


@pytest.mark.parametrize("mask", [-np.inf, -1e9, np.finfo(np.float32).min])
def test_what_a_member_rules_out_counts_as_its_worst(mask):
    masked, floored = noise(0), noise(0)
    masked[:, 150:], floored[:, 150:] = mask, floored[:, :150].min(1, keepdims=True)
    masked[0], floored[0] = mask, 0
    lists = [
        ranked([member(one), member(noise(1))], [[0.5, 0.5]]).lists for one in (masked, floored)
    ]
    assert np.array_equal(*lists)


def test_all_the_weight_gives_a_members_own_order_and_a_mix_keeps_tie_breaks():
    close = 7 + np.random.default_rng(0).integers(9, size=(USERS, ITEMS)) * 2.0**-21
    close[:, :5], close[:, 5] = -np.inf, -300
    kinds, events = [member(noise(1)), member(close)], log()
    alone = rank(kinds[1](None, events.task), events, QUERIES, ITEMS)
    assert np.array_equal(ranked(kinds, [[0, 1]]).lists, alone.lists)
    assert kinds[0].asked == 0

    counts = [member(with_decoy(decoy) + 1e-9 * np.arange(ITEMS)) for decoy in (50, 60)]
    assert ranked(counts, [[0.5, 0.5]]).lists[:, 3:6].tolist() == [[199, 198, 197]] * USERS


def test_a_member_never_meets_the_items_that_only_another_knows():
    events = log([[user, 190] for user in range(USERS)], new_items=20, vectors=np.ones((ITEMS, 2)))
    wide = np.zeros((ITEMS, ITEMS))
    wide[190, 195] = 1
    kinds = [member(with_decoy(50)[:, :180]), member(wide, vectors=True)]
    ranking = ranked(kinds, [[0.5, 0.5]], queries_of([2] * USERS, TARGETS[:, None]), events)
    assert ranking.lists[:, :3].tolist() == [[195, 50, target] for target in TARGETS]


@pytest.mark.parametrize("metric", ["ndcg_at_10", "map"])
def test_weights_are_found_with_one_pass_of_each_member(metric):
    kinds = [member(noise(0)), member(with_decoy(50) * 1e6), member(with_decoy(60) * 1e-6)]
    weights, *_ = chosen(kinds, metric)
    assert [kind.asked for kind in kinds] == [USERS] * 3
    assert ranked(kinds, [weights]).ranks.tolist() == [1] * USERS


def test_weights_are_chosen_among_a_querys_own_candidates():
    behind_many = with_decoy(50)
    behind_many[:, 140:] = 2
    kinds = [member(with_decoy(60)), member(behind_many)]
    among = with_candidates(QUERIES, [[60, 61, target] for target in TARGETS])
    assert chosen(kinds, queries=among)[0] == [0, 1] != chosen(kinds)[0]


def test_queries_that_no_member_can_answer_still_count_for_a_metric_of_the_lists():
    kinds = [member(np.tile(noise(0)[0], (USERS, 1))), member(noise(1))]
    hopeless = queries_of([1] * USERS, [[ITEMS]] * USERS)
    assert chosen(kinds, queries=hopeless)[0] == [1, 0]
    assert chosen(kinds, "coverage_at_10", hopeless)[0][1] > 0.5
    assert chosen(kinds, "gini_at_10", hopeless)[0][1] > 0.5


def test_no_users_own_target_chooses_the_weights_that_answer_them():
    def right_for(fold):
        table = np.zeros((USERS, ITEMS))
        table[np.arange(USERS), TARGETS] = np.where(np.arange(USERS) % 5 == fold, 1, -9)
        return member(table)

    kinds = [right_for(0), right_for(1)]
    of_all, *by_fold = chosen(kinds)
    assert (ranked(kinds, [of_all]).ranks == 1).sum() >= USERS / 5
    assert ranked(kinds, by_fold).ranks.min() > 10
