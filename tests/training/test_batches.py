import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.training.batches import pieces, windows
from tests.splits import events_of

LOGS = st.lists(st.lists(st.integers(0, 7), min_size=1, max_size=30), min_size=1, max_size=6)


def test_windows_slide_by_one_and_a_short_user_gives_one():
    events = events_of([[1] * 7, [2] * 3, [3]], 4)
    assert sorted(torch.cat(list(windows(events, 2, inputs=3, targets=2).batches)).tolist()) == [
        3,
        4,
        5,
        8,
    ]
    short = torch.tensor([1]), torch.tensor([8])
    assert events.history(*short).last(3).tolist() == [[4, 4, 2]]
    assert events.upcoming(short[0], short[1][:, None], 3).tolist() == [[[2, 2, 4]]]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(LOGS, st.integers(1, 9), st.integers(1, 40))
def test_pieces_hold_every_event_but_the_last_once_and_never_mix_users(log, length, batch_size):
    events, met = events_of(log, 8), []
    for batch in pieces(events, batch_size, length).batches:
        assert batch.shape[1] <= length
        for row in batch:
            real = row[row < events.nowhere]
            assert real.tolist() == list(range(row[0], row[0] + len(real)))
            assert len(events.users[real].unique()) == 1
            met += real.tolist()
    assert sorted(met) == sorted(set(range(events.nowhere)) - set((events.offsets - 1).tolist()))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(LOGS)
def test_negatives_are_exactly_the_items_that_a_user_lacks(log):
    torch.manual_seed(0)
    drawn = events_of(log, 8).negatives(torch.arange(len(log)), 300)
    for items, negatives in zip(log, drawn.tolist(), strict=True):
        assert set(negatives) == (set(range(8)) - set(items) or {8})


@pytest.mark.parametrize("events_a_user", [8, 31, 32, 100])
def test_negatives_are_exact_in_a_log_of_many_blocks(events_a_user):
    torch.manual_seed(0)
    log = [torch.randperm(110)[:events_a_user].tolist() for _ in range(12)]
    drawn = events_of(log, 110).negatives(torch.arange(len(log)), 3000)
    assert [set(row) for row in drawn.tolist()] == [set(range(110)) - set(one) for one in log]


def test_negatives_are_uniform():
    torch.manual_seed(0)
    drawn = events_of([[0, 2, 3]], 7).negatives(torch.tensor([0]), 40_000)
    shares = (drawn[0].bincount() / 40_000).tolist()
    assert shares == pytest.approx([0, 0.25, 0, 0, 0.25, 0.25, 0.25], abs=0.01)


def test_the_sampler_ends_at_once_for_a_user_who_has_every_item():
    assert events_of([[0, 1, 2]], 3).negatives(torch.tensor([0]), 2).tolist() == [[3, 3]]


def test_a_repeat_can_be_left_out_of_the_targets():
    events = events_of([[0, 1, 0, 2], [0, 1]], 3)
    first = torch.tensor([0]), torch.tensor([[1]])
    assert events.upcoming(*first, 3).tolist() == [[[1, 0, 2]]]
    assert events.upcoming(*first, 3, new=True).tolist() == [[[1, 3, 2]]]
