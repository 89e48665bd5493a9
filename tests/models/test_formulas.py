"""Models against their formulas, written out plainly."""

import numpy as np
import pytest
import torch

from pipeline.data.split import Task
from pipeline.definition import plugins
from pipeline.errors import SeqbenchError
from pipeline.models.cosrec import ConvolutionStage
from pipeline.training.events import Events
from pipeline.training.ranker import rank
from pipeline.training.room import create_within_memory
from tests.splits import CPU, events_of, leave_one_out, noise

SEQUENCES = [[0, 1, 2], [0, 1, 3], [1, 2], [0, 2, 4, 3]]


def made(name, events, **settings):
    torch.manual_seed(0)
    kind = plugins.load("model", name)
    model = kind(kind.Settings(**settings), events.task).eval()
    model.fit(events)
    return model


def scores_after(model, events, user, count):
    users = torch.tensor([user])
    return model.score(events.history(users, events.offsets[users] + count))[0].detach().numpy()


def ownership():
    return np.array([[item in one for item in range(5)] for one in SEQUENCES], float)


def test_markov_counts_followers():
    events = events_of(SEQUENCES, 5)
    scores = scores_after(made("markov", events, window=1, reach=1), events, 0, 2)
    np.testing.assert_allclose(scores, [0, 0, 2 / 3, 1 / 3, 0], atol=1e-6)


def test_item_knn_adds_up_fading_cosines():
    events, shared = events_of(SEQUENCES, 5), ownership().T @ ownership()
    cosines = shared / np.sqrt(np.outer(shared.diagonal(), shared.diagonal())) - np.eye(5)
    scores = scores_after(made("item-knn", events, shrinkage=0, fade=0.5), events, 0, 2)
    np.testing.assert_allclose(scores, 0.5 * cosines[0] + cosines[1], atol=1e-6)


@pytest.mark.parametrize("all_targets", [True, False])
def test_ease_equals_a_ridge_regression_for_each_item(all_targets):
    events = events_of(SEQUENCES, 5, is_target=None if all_targets else IS_TARGET)
    owned, weights = ownership(), np.zeros((5, 5))
    wanted = owned if all_targets else targeted()
    for item in range(5):
        others = np.delete(owned, item, 1)
        solved = np.linalg.solve(others.T @ others + 2 * np.eye(4), others.T @ wanted[:, item])
        weights[:, item] = np.insert(solved, item, 0)
    scores = scores_after(made("ease", events, l2=2, fade=1), events, 3, 2)
    np.testing.assert_allclose(scores, weights[0] + weights[2], atol=1e-6)


IS_TARGET = [[0, 1, 1], [1, 0, 1], [0, 1], [1, 1, 0, 1]]


def targeted():
    kept = [np.compress(*pair) for pair in zip(IS_TARGET, SEQUENCES, strict=True)]
    return np.array([[item in one for item in range(5)] for one in kept], float)


def test_markov_counts_only_targets_as_followers():
    events = events_of(SEQUENCES, 5, is_target=IS_TARGET)
    scores = scores_after(made("markov", events, window=1, reach=1), events, 0, 1)
    np.testing.assert_allclose(scores, [0, 1 / 2, 1 / 2, 0, 0], atol=1e-6)


def test_item_knn_compares_all_events_with_targets():
    events = events_of(SEQUENCES, 5, is_target=IS_TARGET)
    norms = np.sqrt(np.outer(ownership().sum(0), targeted().sum(0).clip(1)))
    scores = scores_after(made("item-knn", events, shrinkage=0), events, 0, 1)
    np.testing.assert_allclose(scores, (ownership().T @ targeted() / norms)[0], atol=1e-6)


def test_fossil_follows_its_formula():
    events = events_of(SEQUENCES, 5)
    model = made("fossil", events, window=2, alpha=0.3).requires_grad_(False)
    model.user_lags.weight.normal_()
    p, lags = model.inputs.weight, model.shared_lags + model.user_lags.weight[3]
    vector = (p[0] + p[2] + p[4]) * 3**-0.3 + lags[0] * p[4] + lags[1] * p[2]
    expected = model.outputs.weight[:5] @ vector
    np.testing.assert_allclose(scores_after(model, events, 3, 3), expected, atol=1e-6)


@pytest.mark.parametrize(("name", "items"), [("ease", 2_000_000), ("sasrec", 10**10)])
def test_a_model_that_would_not_fit_refuses_before_it_starts(name, items):
    kind = plugins.load("model", name)
    with pytest.raises(SeqbenchError, match=f"would need .* GB for 10 users and {items:,} items"):
        create_within_memory(kind, kind.Settings(), Task(10, items), CPU)


def test_horizon_ranks_with_its_latest_weights():
    split = leave_one_out(noise(users=5), 60)
    events = Events(split.log, split.task, CPU)
    model = made("horizon", events, dim=8)
    before = rank(model, events, split.queries["test"], 10).lists
    model.described.data.normal_()
    assert (rank(model, events, split.queries["test"], 10).lists != before).any()
    assert torch.equal(model.output()[0], model.train().output()[0])


@pytest.mark.parametrize("layers", [1, 3])
def test_horizons_short_cut_to_the_last_state_equals_the_whole_way(layers):
    events = events_of(SEQUENCES, 5)
    model, users = made("horizon", events, dim=8, layers=layers), torch.arange(4)
    history = events.history(users, events.offsets[users + 1])
    whole = model.encode_batch(history.latest(6))
    torch.testing.assert_close(model.last_state(history, 6), whole)


@pytest.mark.parametrize("side", [3, 5])
def test_cosrecs_patches_equal_a_convolution(side):
    torch.manual_seed(0)
    stage, grid = ConvolutionStage(4), torch.randn(2, side, side, 4)
    plain = stage.filter(grid.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    torch.testing.assert_close(stage.convolve(grid), plain)
