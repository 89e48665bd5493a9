"""An event's columns, and what follows from whether it is a target."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.data.split import NO_GAP, Task
from pipeline.errors import NotEnoughDataError
from pipeline.models import SequenceModel, Table
from pipeline.models.horizon import Horizon
from pipeline.models.pop import Pop
from pipeline.training import embedding
from pipeline.training.batches import pieces, windows
from pipeline.training.events import Events
from pipeline.training.ranker import rank
from tests.splits import (
    CPU,
    events_of,
    fit,
    leave_one_out,
    log_of,
    planted,
    queries_of,
    with_columns,
)

LOG = with_columns(log_of([[0, 1, 2, 3, 4], [5, 6, 7]]))
EVENT = st.tuples(st.integers(0, 7), st.booleans())
LOGS = st.lists(st.lists(EVENT, min_size=1, max_size=12), min_size=1, max_size=4)


def events_from(log):
    items, is_target = ([[event[part] for event in one] for one in log] for part in (0, 1))
    return events_of(items, 8, is_target=is_target)


def test_a_slice_of_a_log_keeps_every_column():
    part, kept = LOG.between(np.array([2, 0]), np.array([4, 2])), [2, 3, 5, 6]
    assert part.offsets.tolist() == [0, 2, 4]
    assert part.gaps.tolist() == [NO_GAP, 300, 500, 600]
    assert len(part.columns) == 7
    for name in part.columns.keys() - {"gaps"}:
        np.testing.assert_array_equal(part.columns[name], LOG.columns[name][kept])


@pytest.mark.parametrize(("pad_left", "real"), [(False, slice(0, 2)), (True, slice(2, 4))])
def test_a_history_has_every_column_of_its_own_events_and_no_others(pad_left, real):
    events = Events(LOG, Task(2, 8, max_history=2), CPU)
    latest = events.history(torch.tensor([0]), torch.tensor([3])).latest(4, pad_left)
    assert latest.columns.keys() == LOG.columns.keys()
    for name, column in LOG.columns.items():
        expected = np.full((4, *column.shape[1:]), {"items": 8, "gaps": NO_GAP}.get(name, 0))
        expected = expected.astype(column.dtype)
        expected[real] = [NO_GAP, 200] if name == "gaps" else column[1:3]
        np.testing.assert_array_equal(latest.columns[name][0], expected)


class ByArguments(SequenceModel):
    max_length = 4

    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.items, self.users = Table(task.items, 4, 0.1), Table(task.users, 4, 0.1)

    def states(self, users, items, gaps):
        return self.items(items) + self.users(users)[:, None] + gaps[..., None] / 1000

    def output(self):
        return self.items.weight, None


class ByBatch(ByArguments):
    def states(self, batch):
        assert batch.columns["values"].shape == (*batch.items.shape, 2)
        return super().states(batch.users, batch.items, batch.gaps)


def test_states_may_take_the_batch_or_users_items_and_gaps():
    split = leave_one_out(planted(users=20), 60)
    split = replace(split, log=with_columns(split.log))
    torch.testing.assert_close(
        *(fit(kind, split, epochs=2).weights for kind in (ByArguments, ByBatch)), rtol=0, atol=0
    )


@settings(derandomize=True, deadline=None, max_examples=60)
@given(LOGS, st.booleans())
def test_upcoming_and_seen_items_are_targets_only(log, new):
    events = events_from(log)
    for user, own in enumerate(log):
        had = [[item for item, target in own[:place] if target] for place in range(len(own))]
        labels = [8 if new and item in had[place] else item for place, (item, _) in enumerate(own)]
        for place, (_, is_target) in enumerate(own):
            users, at = torch.tensor([user]), events.offsets[[user]] + place
            later = [labels[other] for other in range(place, len(own)) if own[other][1]]
            expected = [*later * is_target, 8, 8][:2]
            assert events.upcoming(users, at[:, None], 2, new).flatten().tolist() == expected
            assert events.seen(users, at)[1].tolist() == had[place]
            assert [item for item in events.earlier(users, at)[0] if item < 8] == had[place]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(LOGS, st.integers(1, 5))
def test_an_epoch_asks_once_for_each_target_that_has_a_history(log, length):
    events = events_from(log)
    flags = [place > 0 and target for own in log for place, (_, target) in enumerate(own)]
    expected = np.flatnonzero(flags).tolist()
    by_windows = [at for batch in windows(events, 3, 1, 1).batches for at in batch.tolist()]
    by_pieces = []
    for batch in pieces(events, 8, length).batches:
        asked = events.upcoming(events.users[batch[:, 0]], batch + 1, 1)[..., 0] < 8
        assert asked.any(1).all()
        by_pieces += (batch + 1)[asked].tolist()
    assert sorted(by_windows) == sorted(by_pieces) == expected


def test_an_item_that_was_no_target_is_not_counted_or_hidden_and_may_be_a_negative():
    events = events_of([[0, 1, 1]], 3, is_target=[[1, 0, 0]])
    assert events.item_counts.tolist() == [1, 0, 0]
    assert set(events.negatives(torch.tensor([0]), 100)[0].tolist()) == {1, 2}
    ranking = rank(Pop(Pop.Settings(), events.task), events, queries_of([3], [[1]]), 3)
    assert ranking.lists.tolist() == [[1, 2, -1]]


@pytest.mark.parametrize("hide_seen", [True, False])
def test_horizons_loss_counts_only_targets_as_seen(hide_seen, monkeypatch):
    events = events_of([[0, 1, 1]], 3, is_target=[[1, 0, 1]], hide_seen=hide_seen)
    monkeypatch.setitem(embedding.LOSSES, "partial-softmax", lambda guess, *_: guess)
    guess = Horizon(Horizon.Settings(dim=8), events.task).loss(events, torch.tensor([[0, 1]]))
    assert guess.seen.inputs.tolist() == [[0, 3]]
    assert guess.targets[..., 0].tolist() == [[3, 1]]


def test_a_log_without_targets_is_refused():
    split = leave_one_out(planted(users=4), 60)
    log = replace(split.log, is_target=np.zeros(len(split.log.items), bool))
    with pytest.raises(NotEnoughDataError):
        fit(ByArguments, replace(split, log=log))
