import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity

from pipeline.data.split import NO_GAP
from pipeline.errors import SeqbenchError
from pipeline.models import (
    Events,
    Task,
    augmented,
    contrastive_loss,
    cropped,
    masked,
    reordered,
    vectors_by_item,
)
from pipeline.models.sasrec import Sasrec
from pipeline.training import contrast
from tests.splits import CPU, events_of, log_of, with_columns

LENGTHS, PADDING = [10, 5, 1] * 40, 99
EVENTS = Events(with_columns(log_of([range(n) for n in LENGTHS])), Task(120, PADDING), CPU)
USERS = torch.arange(120)
HISTORY = EVENTS.history(USERS, EVENTS.offsets[1:])
BATCH = HISTORY.latest(12)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def assert_events_are_whole(view):
    """An item is its place in its history, so each step's other columns can be looked up."""
    positions = (EVENTS.offsets[:-1, None] + view.items).where(view.real, EVENTS.nowhere)
    for name in ("kinds", "values", "is_target"):
        assert torch.equal(view.columns[name], EVENTS.columns[name][positions])


@pytest.mark.parametrize("pad_left", [False, True])
def test_a_crop_is_a_run_from_anywhere_in_the_row(pad_left):
    view = cropped(HISTORY.latest(12, pad_left), 0.7)
    assert view.lengths.tolist() == [7, 3, 1] * 40
    assert {tuple(row) for row in view.items[::3].tolist()} == {
        (*range(first, first + 7), *[PADDING] * 5) for first in range(4)
    }
    assert (view.gaps[:, 0] == NO_GAP).all()
    assert_events_are_whole(view)


@pytest.mark.parametrize("token", [None, 100])
def test_a_mask_hides_items_and_keeps_the_rows_length(token):
    view = masked(BATCH, 0.5, token)
    hidden = view.items != BATCH.items
    assert hidden.sum(1).tolist() == [5, 2, 0] * 40
    assert torch.equal(hidden.any(0), BATCH.real.any(0))
    assert view.items[hidden].unique().tolist() == [token or PADDING]
    assert view.lengths.tolist() == reordered(view).lengths.tolist() == LENGTHS
    assert view.at_end(BATCH.items).tolist() == [9, 4, 0] * 40


def test_reordering_shuffles_one_run_and_leaves_the_times():
    view = reordered(BATCH, 0.4)
    assert torch.equal(view.items.sort().values, BATCH.items)
    moved = [np.flatnonzero(row) for row in (view.items != BATCH.items)[::3] if row.any()]
    assert max(map(np.ptp, moved)) == 3
    assert set(np.concatenate(moved)) == set(range(10))
    assert all(torch.equal(view.columns[one], BATCH.columns[one]) for one in ("gaps", "times"))
    assert_events_are_whole(view)


def test_each_row_gets_one_augmentation():
    view = augmented(BATCH, 0.5, 0.5, 1.0)
    shorter, hides = view.lengths[::3] < 10, view.columns["masked"][::3].any(1)
    mixed = ((view.items.diff() < 0) & view.real[:, 1:])[::3].any(1) & ~hides
    assert (shorter.int() + hides + mixed == 1).all()
    assert min(shorter.sum(), hides.sum(), mixed.sum()) > 5


def test_views_read_no_value():
    """The meta device has shapes alone, so whatever would wait for a GPU fails on it."""
    events = Events(with_columns(log_of([range(9)] * 2)), Task(2, 9), torch.device("meta"))
    batch = events.sequences(*(torch.zeros(n, dtype=int, device="meta") for n in (2, (2, 4))))
    view = augmented(batch)
    assert view.at_end(view.columns["values"]).shape == (2, 2)


def test_a_second_pass_draws_other_dropout():
    model = Sasrec(Sasrec.Settings(dim=8, dropout=0.5), EVENTS.task)
    assert not torch.equal(model.encode_batch(BATCH), model.encode_batch(BATCH))
    torch.testing.assert_close(model.eval().encode_batch(BATCH), model.last_state(HISTORY, 12))


def test_same_target_draws_every_other_event_of_the_item():
    events = events_of([[0, 1, 0], [2, 0, 1, 0]], 3, is_target=[[1, 1, 1], [1, 1, 1, 0]])
    drawn = events.same_target(torch.arange(8).repeat(50, 1))
    expected = [{2, 4}, {5}, {0, 4}, {3}, {0, 2}, {1}, {6}, {7}]
    assert list(map(set, drawn.T.tolist())) == expected


def plain_contrast(one, other, groups):
    both, count, total = [*one, *other], len(one), 0
    for row, anchor in enumerate(both):
        likeness = [(cosine_similarity(anchor, any_row, 0) / 0.5).exp() for any_row in both]
        own = likeness[(row + count) % (2 * count)]
        rivals = [x for n, x in enumerate(likeness) if groups[n % count] != groups[row % count]]
        total -= (own / (own + sum(rivals))).log()
    return total / len(both)


def test_the_contrastive_loss_follows_its_formula(monkeypatch):
    one, other, groups = torch.randn(6, 4), torch.randn(6, 4), torch.tensor([0, 0, 1, 2, 3, 1])
    assert contrastive_loss(one, other, 0.5) == pytest.approx(plain_contrast(one, other, range(6)))
    expected = plain_contrast(one, other, groups)
    assert contrastive_loss(one, other, 0.5, groups) == pytest.approx(expected)
    assert contrastive_loss(one[:1], other[:1]) == 0
    monkeypatch.setattr(contrast, "_ROWS_AT_ONCE", 4)
    halves = sum(map(plain_contrast, one.chunk(2), other.chunk(2), groups.chunk(2))) / 2
    assert contrastive_loss(one, other, 0.5, groups) == pytest.approx(halves)


TASK = Task(1, 3, item_ids=["7", "x", "5"])


def test_vectors_are_joined_by_id():
    joined = vectors_by_item(TASK, np.array([5, 6, 7]), [[1, 2], [np.nan, 4], [5, 6]])
    assert joined.tolist() == [[5, 6], [0, 0], [1, 2], [0, 0]]


@pytest.mark.parametrize(
    ("ids", "vectors", "message"),
    [
        ([7.0], [[1]], r"no item has a vector.*'7\.0'.*'7'"),
        ([7, "7"], [[1], [2]], "'7' has several"),
        ([7, 5], [[1]], "2 ids need a vector each"),
        ([7, 5], [[1], [np.inf]], "'5' holds NaN or infinity"),
    ],
)
def test_vectors_that_cannot_be_joined_are_refused(ids, vectors, message):
    with pytest.raises(SeqbenchError, match=message):
        vectors_by_item(TASK, ids, vectors)
