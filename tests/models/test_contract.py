"""What every model must do. A new file in pipeline/models is held to it without being listed."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import safetensors.torch
import torch

from pipeline.definition import plugins
from pipeline.training.events import Events
from pipeline.training.loop import build
from pipeline.training.ranker import rank
from tests.splits import CPU, DEVICE, fit, leave_one_out, noise, planted

pytestmark = pytest.mark.parametrize("name", plugins.files("model"))

ITEMS = 60
SMALL = {"dim": 16, "channels": 16, "layers": 1, "batch_size": 256, "learning_rate": 0.02}


def small(name, epochs):
    kind = plugins.load("model", name)
    wanted = SMALL | {"epochs": epochs, "patience": epochs}
    return kind, {key: value for key, value in wanted.items() if key in kind.Settings.model_fields}


def trained(name, split, epochs, seed=0, device=DEVICE):
    kind, settings = small(name, epochs)
    weights = fit(kind, split, seed, device, **settings).weights["validation"]
    return build(kind, kind.Settings(**settings), split.task, weights, device)


@cache
def on_the_pattern(name):
    sequences = planted()
    if name == "pop":  # The only pattern that it can see: everyone ends up with the same items.
        sequences = [np.roll([*range(50, 60)], user) for user in range(240)]
    split = leave_one_out(sequences, ITEMS)
    return trained(name, split, epochs=20), split


def answers(model, split, device=DEVICE, **options):
    return rank(model, Events(split.log, split.task, device), split.queries["test"], 10, **options)


def test_it_learns_a_planted_pattern(name):
    assert (answers(*on_the_pattern(name)).ranks <= 5).mean() > 0.7  # Chance is 0.1.


def test_it_learns_nothing_from_noise(name):
    split = leave_one_out(noise(), ITEMS)
    hits = (answers(trained(name, split, epochs=3), split).ranks <= 10).mean()
    assert hits == pytest.approx(10 / 51, abs=0.07)  # 3.5 standard errors.


def test_it_scores_the_same_after_saving_and_loading(name):
    split = leave_one_out(planted(users=40), ITEMS)
    kind, settings = small(name, 1)
    model, events = kind(kind.Settings(**settings), split.task), Events(split.log, split.task, CPU)
    with torch.no_grad():
        model.fit(events)
    weights = safetensors.torch.load(safetensors.torch.save(model.state_dict()))
    before = answers(model, split, CPU, by_score=True)
    after = answers(
        build(kind, model.settings, split.task, weights, CPU), split, CPU, by_score=True
    )
    np.testing.assert_array_equal(before.scores, after.scores)
    np.testing.assert_array_equal(before.lists, after.lists)


@pytest.mark.parametrize("batch_size", [1, 4, 64])
def test_the_batch_size_changes_no_rank(name, batch_size):
    model, split = on_the_pattern(name)
    split = replace(split, queries={"test": split.queries["test"].take(np.arange(70))})
    np.testing.assert_array_equal(
        answers(model, split, batch_size=batch_size).ranks, answers(model, split).ranks
    )


def test_the_seed_decides_the_weights(name):
    split = leave_one_out(planted(users=40), ITEMS)
    first, again, other = (trained(name, split, 2, seed, CPU) for seed in (1, 1, 2))
    torch.testing.assert_close(first.state_dict(), again.state_dict(), rtol=0, atol=0)
    if list(first.parameters()):
        assert not all(map(torch.equal, first.parameters(), other.parameters()))


def test_it_reads_neither_its_targets_nor_further_back_than_allowed(name):
    sequences = planted(users=40)
    split = leave_one_out(sequences, ITEMS, hide_seen=False, max_history=3)
    model = trained(name, split, epochs=1)
    hidden = np.concatenate(
        [[*[True] * (len(one) - 4), False, False, False, True] for one in sequences]
    )
    log = replace(
        split.log,
        items=np.where(hidden, 0, split.log.items),
        gaps=np.where(hidden | np.roll(hidden, 1), 12345, split.log.gaps),
    )
    before, after = (answers(model, one, by_score=True) for one in (split, replace(split, log=log)))
    np.testing.assert_array_equal(before.scores, after.scores)


def test_it_copes_with_a_tiny_catalogue_and_a_new_user(name):
    split = leave_one_out([[0, 1, 2, 3], [1, 2, 0, 3], [3, 1, 0], [2, 0, 1]], 4)
    lengths = {"train_lengths": split.train_lengths[:3], "refit_lengths": split.refit_lengths[:3]}
    queries = split.queries | {"validation": split.queries["validation"].take(np.arange(3))}
    split = replace(split, task=replace(split.task, users=3), queries=queries, **lengths)
    lists = answers(trained(name, split, epochs=1), split).lists
    assert [sorted(row[row >= 0]) for row in lists] == [[3], [3], [0, 2], [1, 3]]


def test_its_search_space_names_its_settings(name):
    kind = plugins.load("model", name)
    for key, space in kind.search_space.items():
        for value in space if isinstance(space, tuple) else (space.low, space.high):
            assert getattr(kind.Settings(**{key: value}), key) == value
