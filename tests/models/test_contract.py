"""What every model must do. A new file in pipeline/models is held to it without being listed."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import safetensors.torch
import torch

from pipeline.data.split import Log
from pipeline.definition import plugins
from pipeline.training.events import Events
from pipeline.training.loop import build
from pipeline.training.ranker import rank
from tests.splits import (
    CPU,
    DEVICE,
    fit,
    leave_one_out,
    noise,
    planted,
    with_candidates,
    with_columns,
    with_every_column,
)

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
    # The only pattern that these can see: everyone ends up with the same items.
    if name in ("pop", "recent-pop", "repeat"):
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


def test_it_lists_only_a_querys_own_candidates(name):
    model, split = on_the_pattern(name)
    queries = split.queries["test"]
    # Some of the next ring's items, which no user of this ring has seen.
    among = [
        {target, *((user + 1) % 4 * 15 + np.arange(4))}
        for user, target in enumerate(queries.targets)
    ]
    asked = with_candidates(queries, [list(some) for some in among])
    ranking = answers(model, replace(split, queries={"test": asked}))
    assert [set(row) - {-1} for row in ranking.lists] == among
    assert (ranking.ranks <= 5).all()


def test_the_seed_decides_the_weights(name):
    split = leave_one_out(planted(users=40), ITEMS)
    first, again, other = (trained(name, split, 2, seed, CPU) for seed in (1, 1, 2))
    torch.testing.assert_close(first.state_dict(), again.state_dict(), rtol=0, atol=0)
    if list(first.parameters()):
        assert not all(map(torch.equal, first.parameters(), other.parameters()))


def scrambled(log, hidden):
    """The log with every column of the hidden events changed."""
    other = replace(with_columns(log, seed=1), items=(log.items + 7) % ITEMS, gaps=log.gaps + 12345)
    columns = {name: column.copy() for name, column in log.columns.items()}
    for name, column in columns.items():
        column[hidden] = other.columns[name][hidden]
    return replace(log, **columns)


def places_from_the_end(log):
    return np.concatenate([np.arange(count)[::-1] for count in np.diff(log.offsets)])


@pytest.mark.parametrize("max_history", [None, 3])
def test_it_reads_no_column_from_its_targets_on_nor_further_back_than_allowed(name, max_history):
    task = {"hide_seen": not max_history, "max_history": max_history}
    split = leave_one_out(planted(users=40), ITEMS, **task)
    # Asked one event earlier, so that there is an event after the target too.
    queries = split.queries | {"test": split.queries["validation"]}
    split = with_every_column(replace(split, queries=queries))
    model, back = trained(name, split, epochs=1), places_from_the_end(split.log)
    log = scrambled(split.log, (back < 2) | (back >= 2 + (max_history or 99)))
    log.gaps[back == 1 + (max_history or 99)] = 12345  # It tells of the event before.
    before, after = (answers(model, one, by_score=True) for one in (split, replace(split, log=log)))
    np.testing.assert_array_equal(before.scores, after.scores)
    np.testing.assert_array_equal(before.lists, after.lists)


def test_the_test_events_change_no_weight(name):
    split = leave_one_out(planted(users=40), ITEMS, refit=True)
    split = with_every_column(split)
    test = replace(split.queries["test"], targets=np.zeros(40, np.int32))
    log = scrambled(split.log, places_from_the_end(split.log) == 0)
    other = replace(split, log=log, queries=split.queries | {"test": test})
    kind, settings = small(name, 2)
    torch.testing.assert_close(
        *(fit(kind, one, **settings).weights for one in (split, other)), rtol=0, atol=0
    )


def test_items_that_only_vectors_add_change_nothing_unless_it_reads_those(name):
    split, kind = leave_one_out(planted(users=40), ITEMS), plugins.load("model", name)
    vectors = np.random.default_rng(0).random((ITEMS + 5, 6), np.float32)
    attributes = np.pad(split.task.attributes, ((0, 5), (0, 0)))
    task = replace(split.task, items=ITEMS + 5, new_items=5, vectors=vectors, attributes=attributes)
    wider, queries = replace(split, task=task), split.queries["test"]
    model = trained(name, wider, epochs=1, device=CPU)
    assert (model.task.vectors is not None) == kind.reads_vectors(model.settings)
    if kind.reads_vectors(model.settings):
        return
    expected = rank(
        trained(name, split, 1, 0, CPU), Events(split.log, split.task, CPU), queries, 40
    )
    # Each history ends with a new item, and the first has no other.
    log = split.log
    ends = log.offsets[1:] - 1
    items, gaps = np.insert(log.items, ends, ITEMS + 1), np.insert(log.gaps, ends, 7)
    items[: ends[0]] = ITEMS + 2
    events = Events(Log(items, gaps, log.offsets + np.arange(41)), task, CPU)
    asked = replace(queries, lengths=queries.lengths + 1)
    found = rank(model, events, asked, ITEMS + 5, counts=np.arange(ITEMS + 5))
    np.testing.assert_array_equal(found.lists[1:, :40], expected.lists[1:])
    if found.complete:
        assert found.lists[0, :3].tolist() == [59, 58, 57]
        assert {tuple(row[row >= 0][-4:]) for row in found.lists[1:]} == {(60, 62, 63, 64)}


def test_it_learns_to_predict_targets_and_not_the_other_events(name):
    """Everyone views items below 10 over and over, and buys a few of those from 50 on."""
    rng = np.random.default_rng(0)
    sequences = rng.integers(10, size=(240, 16))
    for own in sequences:
        own[rng.permutation(16)[:4]] = rng.permutation(10)[:4] + 50
    split = leave_one_out(list(sequences), ITEMS, hide_seen=False)
    split = replace(split, log=replace(split.log, is_target=split.log.items >= 50))
    assert (answers(trained(name, split, epochs=10), split).lists[:, :3] >= 50).mean() > 0.9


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
