import math
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.data.split import NO_GAP, Task
from pipeline.models import _pair_counts, _second_look
from pipeline.models._item_signals import ItemSignals
from pipeline.models._mixer import Lessons, Mixer
from pipeline.models._own_signals import own_count, own_signals
from pipeline.models.horizon import Horizon
from pipeline.testing.specimen import history_of
from pipeline.training.calibration import cross_fitted
from pipeline.training.events import Events
from pipeline.training.loop import build
from pipeline.training.ranker import rank
from pipeline.training.sequences import Sequences
from tests.splits import CPU, events_of, fit, leave_one_out, noise, planted

UNTRAINED = {"dim": 8, "layers": 1, "epochs": 1, "learning_rate": 1e-9}


def trained(split, part="validation", **settings):
    weights = fit(Horizon, split, **settings).weights[part]
    return build(Horizon, Horizon.Settings(**settings), split.task, weights, CPU)


def hit_rate(model, split, cutoff):
    ranking = rank(model, Events(split.log, split.task, CPU), split.queries["test"], 10)
    return (ranking.ranks <= cutoff).mean()


def test_the_pair_counts_equal_plain_loops():
    sequences = np.random.default_rng(0).integers(12, size=(5, 25)).tolist()
    sums, met = defaultdict(lambda: np.zeros(4)), Counter(np.ravel(sequences))
    for items in sequences:
        for here, one in enumerate(items):
            for there, other in enumerate(items):
                if one != other and abs(ahead := there - here) <= 10:
                    say = abs(ahead) ** -0.7
                    sums[one, other] += [ahead == 1, say * (ahead > 0), say * (ahead < 0), 1]
    expected, strengths = np.zeros((13, 13, 5)), np.zeros((13, 13))
    for (one, other), counts in sums.items():
        expected[one, other, :3] = np.log1p(counts[:3])
        expected[one, other, 3] = 10 * counts[3] / math.sqrt((met[one] + 2) * (met[other] + 2))
        strengths[one, other] = counts[1] + counts[2] / 2
    expected[..., 4] = 30 * strengths / (strengths.sum(1, keepdims=True) + 2)

    pairs, items = _pair_counts.PairCounts(), torch.arange(13)
    pairs.fit(events_of(sequences, 13))
    np.testing.assert_allclose(pairs.between(items[:, None], items), expected, rtol=2e-3)


def test_an_item_keeps_only_its_strongest_pairs(monkeypatch):
    monkeypatch.setattr(_pair_counts, "_KEPT_PER_ITEM", 1)
    pairs = _pair_counts.PairCounts()
    pairs.fit(events_of([[0, 1], [0, 2], [0, 2], [3, 0]], 4))
    assert pairs.between(torch.tensor(0), torch.arange(4)).any(1).tolist() == [0, 0, 1, 0]


def test_an_items_facts_give_worked_answers():
    events = events_of([[0, 0, 1, 0], [1, 0]], 3, has_times=False)
    signals = ItemSignals(events.task)
    signals.fit(events, torch.eye(4))
    # Four events by two users, of whom one came back, once at once; it ends both histories.
    rates = [math.log(rate) for rate in (4.3 / 7, 1.3 / 5, 1.3 / 7)]
    lateness = (0.125 + 0.375 + 0.875 + 0.75 + 1) / 6
    assert signals.facts[0, :6].tolist() == pytest.approx(
        [math.log(5), *rates, math.log(3), lateness]
    )
    assert signals.is_fitted.tolist() == [True, True, False]


def test_a_historys_own_signals_give_worked_answers():
    """Item 7 a day ago and now, and item 3 with the first. Item 5 is in question, but not had."""
    task, gaps = Task(1, 9), torch.tensor([[86_400, 0, NO_GAP, NO_GAP]])
    latest = Sequences(torch.zeros(1), {"items": torch.tensor([[7, 3, 7, 9]]), "gaps": gaps}, 9)
    seven, five = own_signals(latest, torch.tensor([[0, 2, 0, 2]]), 2, task)[0]
    by_events = [2, 1, 0, 1 + 0.36, 1 + 1 / 3]
    by_days, by_visits = [1 + 1 / (1 + 1 / days) for days in (0.02, 1, 10, 60)], [1, 1.7, 1.93]
    habits = [1 / 3, math.log(2)]
    expected = [*np.log1p(by_events + by_days + by_visits), 1, 8, 8, math.log(2), *habits]
    assert seven.tolist() == pytest.approx(expected)
    assert five.tolist() == pytest.approx([0] * (own_count(task) - 2) + habits)


def lessons_of(targets):
    signals = torch.randn(len(targets), 6, 3, generator=torch.Generator().manual_seed(0))
    gains = torch.nn.functional.one_hot(targets, 6)
    return Lessons(signals, torch.zeros(len(gains), 6), gains.float(), torch.arange(len(gains)))


@torch.no_grad()
def test_cross_fitted_answers_owe_nothing_to_the_users_own_target():
    targets = torch.arange(400) % 5
    changed, answers = targets.where(torch.arange(400) % 4 != 0, 5), defaultdict(list)
    for lessons in (lessons_of(targets), lessons_of(changed)):
        mixer = Mixer(3)
        mixer.learn(lessons)
        for crosses in (True, False):
            answers[crosses].append(cross_fitted(mixer, crosses)(lessons.signals, lessons.users))
    assert torch.equal(*(one[::4] for one in answers[True]))
    assert not torch.allclose(*(one[1::4] for one in answers[True]))
    assert not torch.allclose(*(one[::4] for one in answers[False]))


@torch.no_grad()
def test_a_small_new_window_does_not_undo_what_many_queries_taught():
    many, few = (lessons_of(torch.zeros(count, dtype=torch.int64)) for count in (2000, 100))
    many, few = (
        one._replace(gains=torch.eye(6)[(sign * one.signals[..., 0]).argmax(1)])
        for one, sign in ((many, 1), (few, -1))
    )
    mixer = Mixer(3)
    mixer.learn(many)
    before = mixer.inner.clone()
    mixer.learn(few)
    assert not torch.equal(before, mixer.inner)
    assert (mixer(many.signals, many.users).argmax(1) == many.gains.argmax(1)).float().mean() > 0.9


def test_counts_alone_find_what_follows():
    split = leave_one_out(planted(), 60)
    assert hit_rate(trained(split, **UNTRAINED), split, 1) > 0.9
    assert hit_rate(trained(split, **UNTRAINED, mixer=False), split, 1) < 0.2


def test_the_mixer_learns_which_repeat_comes_next():
    """The one before the last, where the untaught mixture would say the last."""
    sequences = [[*own, own[-2], own[-1]] for own in noise()]
    split = leave_one_out(sequences, 60, hide_seen=False)
    assert hit_rate(trained(split, **UNTRAINED), split, 1) > 0.9
    assert hit_rate(trained(split, **UNTRAINED, mixer=False), split, 1) < 0.5


def test_a_repeat_is_found_also_of_an_item_with_no_fitted_event():
    sequences = [[*own[:-2], *[60 + user % 9] * 3] for user, own in enumerate(noise())]
    split = leave_one_out(sequences, 69, hide_seen=False)
    split = replace(split, train_lengths=split.train_lengths - 1)
    assert hit_rate(trained(split, **UNTRAINED), split, 1) > 0.9


def test_a_refit_counts_the_validation_events_and_keeps_the_mixer():
    weights = fit(Horizon, leave_one_out(planted(users=40), 60, refit=True), **UNTRAINED).weights
    chosen, refitted = weights["validation"], weights["test"]
    assert chosen["second_look.mixer.taught_by"] == 40
    assert all(torch.equal(chosen[name], refitted[name]) for name in chosen if "mixer" in name)
    totals = [one["second_look.items.facts"][:, 0].expm1().sum() for one in (chosen, refitted)]
    assert float(totals[1] - totals[0]) == pytest.approx(40, abs=0.01)


def test_items_off_the_shortlist_keep_the_networks_chances(monkeypatch):
    monkeypatch.setattr(_second_look, "_SHORTLIST", 6)
    split = leave_one_out(planted(users=40), 61, hide_seen=False)  # Item 60 has no event.
    model, history = trained(split, **UNTRAINED), history_of(split, split.queries["test"])
    mixed = model.score(history)
    model.second_look = None
    moved = ~torch.isclose(mixed, model.score(history).log_softmax(1))
    assert set(moved.sum(1).tolist()) <= {9, 10} and not moved[:, 60].any()
    torch.testing.assert_close(mixed.exp().sum(1), torch.ones(40))


@pytest.mark.parametrize(
    ("users", "items", "events", "layers", "epochs"),
    [(20_000, 12_000, 150_000, 1, 16), (6_000, 3_400, 10**6, 3, 20), (10**6, 10**6, 10**7, 1, 3)],
)
def test_its_size_and_its_epochs_follow_the_data(users, items, events, layers, epochs):
    task = Task(users, items, events_per_item=events / items)
    found = Horizon.Settings().for_task(task)
    assert (found.layers, found.epochs) == (layers, epochs)
    assert Horizon.Settings(layers=5, epochs=1).for_task(task).layers == 5
    assert found.time_bias and not found.for_task(replace(task, has_times=False)).time_bias


def test_only_the_last_epochs_read_long_pieces():
    events = events_of([np.arange(300) % 50], 50)
    model, widths = Horizon(Horizon.Settings(dim=8, epochs=10), events.task), []
    for model.epoch_number in (7, 8):
        widths.append(max(batch.shape[1] for batch in model.epoch(events, 1000).batches))
    assert widths[0] == 64 < widths[1]
