"""What every model must do. A new file in pipeline/models is held to it without being listed."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from pipeline.data.split import Log
from pipeline.definition import plugins
from pipeline.testing import check_model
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
    suited,
    with_candidates,
)

pytestmark = [
    pytest.mark.parametrize("name", plugins.files("model")),
    pytest.mark.usefixtures("quick_collections"),
]

ITEMS = 60
SMALL = {
    "codes": 8,
    "beams": 10,
    "dim": 16,
    "channels": 16,
    "layers": 1,
    "batch_size": 256,
    "learning_rate": 0.02,
}


def small(name, epochs):
    kind = plugins.load("model", name)
    wanted = SMALL | {"epochs": epochs, "patience": epochs}
    return kind, {key: value for key, value in wanted.items() if key in kind.Settings.model_fields}


def trained(name, split, epochs, seed=0, device=DEVICE):
    kind, settings = small(name, epochs)
    weights = fit(kind, split, seed, device, **settings).weights["validation"]
    return build(kind, kind.Settings(**settings), suited(kind, split).task, weights, device)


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


def test_it_keeps_the_contract(name):
    check_model(*small(name, 2))


def test_another_seed_gives_other_parameters(name):
    split = leave_one_out(planted(users=8), ITEMS)
    first, other = (trained(name, split, 1, seed, CPU) for seed in (1, 2))
    if list(first.parameters()):
        assert not all(map(torch.equal, first.parameters(), other.parameters()))


def test_it_learns_a_planted_pattern(name):
    assert (answers(*on_the_pattern(name)).ranks <= 5).mean() > 0.7  # Chance is 0.1.


def test_it_learns_nothing_from_noise(name):
    split = leave_one_out(noise(), ITEMS)
    hits = (answers(trained(name, split, epochs=3), split).ranks <= 10).mean()
    assert hits == pytest.approx(10 / 51, abs=0.07)  # 3.5 standard errors.


@pytest.mark.parametrize("batch_size", [1, 4, 64])
def test_the_batch_size_changes_no_rank(name, batch_size):
    """Not even by the rounding that the contract allows."""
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
        own[[*rng.permutation(14)[:3], 14]] = rng.permutation(10)[:4] + 50  # And in validation.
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
