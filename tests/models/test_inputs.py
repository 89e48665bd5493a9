"""What the sequence models learn from an event's other columns, and from the items' vectors."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.data.split import NO_GAP, Log, Task
from pipeline.definition import plugins
from pipeline.models import EventInputs, ItemVectors, Sequences
from pipeline.training.events import Events
from pipeline.training.loop import build
from pipeline.training.ranker import rank
from pipeline.training.unknown_items import only_events
from tests.splits import CPU, fit, leave_one_out, log_of

SMALL = {"dim": 16, "batch_size": 256, "learning_rate": 0.02, "epochs": 12, "max_length": 8}


def ranks(name, split, **settings):
    kind = plugins.load("model", name)
    settings = SMALL | ({} if name == "gru4rec" else {"layers": 1, "heads": 1}) | settings
    weights = fit(kind, split, **settings).weights["validation"]
    model = build(kind, kind.Settings(**settings), split.task, weights, CPU)
    return rank(model, Events(split.log, split.task, CPU), split.queries["test"], 10).ranks


def told_by(column):
    """The next item is 0 or 1, as a coin says that only this column of the event before shows."""
    coins = np.random.default_rng(0).integers(2, size=(300, 8))
    split = leave_one_out(list(np.roll(coins, 1, axis=1)), 2, hide_seen=False)
    coins = coins.flatten()
    prices = np.where(coins, 1e9, -3).astype(np.float32)
    task, log = {
        "kinds": ({"kinds": ("a", "b")}, {"kinds": coins}),
        "sessions": ({"has_sessions": True}, {"session_starts": coins > 0}),
        "values": ({"values": ("x", "y")}, {"values": np.stack([prices, prices * np.nan], 1)}),
    }[column]
    return replace(split, task=replace(split.task, **task), log=replace(split.log, **log))


@pytest.mark.parametrize("column", ["kinds", "sessions", "values"])
@pytest.mark.parametrize("name", ["sasrec", "horizon", "hstu", "gru4rec", "bert4rec"])
def test_a_sequence_model_reads_a_column_unless_told_not_to(name, column):
    split = told_by(column)
    assert (ranks(name, split) == 1).mean() > 0.9
    assert (ranks(name, split, epochs=3, **{column: False}) == 1).mean() < 0.6


def test_bert4rec_learns_nothing_from_the_columns_of_a_masked_event():
    split = told_by("kinds")
    split = replace(split, log=replace(split.log, kinds=split.log.items))
    curve = fit(plugins.load("model", "bert4rec"), split, **SMALL).progress.curve
    assert curve[-1].loss > 0.65  # A guess costs ln 2.


def test_values_count_by_their_rank_among_the_fitted_ones():
    def inputs(fitted, asked):
        task = Task(1, 1, values=("price",))
        log = replace(log_of([[0] * len(fitted)]), values=np.float32(fitted)[:, None])
        layer = EventInputs(task, 4)
        layer.values.fit(Events(log, task, CPU))
        layer.values.weight.data = torch.eye(4)
        batch = Sequences(torch.zeros(1), {"values": torch.tensor(asked)[None, :, None]})
        return layer(torch.zeros(1, len(asked), 4), batch)[0].tolist()

    fitted = [1, 2, 3, 1e30, np.nan]
    assert inputs(fitted, [2.5, 3, np.inf, -7, np.nan]) == [
        [0, 0, 0, 0],
        [0.25, 0.25, 0, 0],
        [1, 1, 0, 0],
        [-1, 1, 1, 0],
        [0, 0, 0, 1],
    ]
    assert inputs(np.divide(fitted, 1024), [3 / 1024]) == inputs(fitted, [3.0])


def topics():
    """Users keep to one of 8 topics, of which the vectors tell. Items from 80 on are new."""
    rng = np.random.default_rng(0)
    sequences = [rng.permutation(10)[:7] * 8 + user % 8 for user in range(320)]
    for user, own in enumerate(sequences):
        own[-1] = 80 + user % 8
    vectors = np.float32(np.eye(8)[np.arange(88) % 8] + rng.normal(size=(88, 8)) * 0.05)
    return leave_one_out(sequences, 88, vectors=vectors, new_items=8)


@pytest.mark.parametrize("name", ["sasrec", "horizon"])
def test_an_item_with_no_training_event_is_ranked_and_read_by_its_vector(name):
    split = topics()
    assert (ranks(name, split) <= 5).mean() > 0.9  # The topic has five unseen items.
    assert (ranks(name, split, vectors=False, epochs=1) > 70).all()

    log, queries = split.log, split.queries["test"]
    alone = replace(
        log, items=np.where(np.arange(len(log.items)) % 7 == 5, log.items % 8 + 80, log.items)
    )
    asked = replace(queries, targets=queries.targets % 8)
    task = replace(split.task, hide_seen=False, max_history=1)
    split = replace(split, task=task, log=alone, queries=split.queries | {"test": asked})
    assert (ranks(name, split) <= 11).mean() > 0.9


@pytest.mark.parametrize("loss", ["softmax", "sampled-softmax", "bce", "bpr"])
def test_new_items_vectors_change_no_weight(loss):
    split, kind = topics(), plugins.load("model", "sasrec")
    vectors = split.task.vectors.copy()
    vectors[80:] *= -1
    other = replace(split, task=replace(split.task, vectors=vectors))
    settings = SMALL | {"epochs": 1, "loss": loss}
    torch.testing.assert_close(*(fit(kind, one, **settings).weights for one in (split, other)))


def test_many_new_items_together_weigh_no_more_than_a_few_and_one_without_a_vector_is_last():
    def biases(new):
        vectors = np.random.default_rng(0).random((101 + new, 4), np.float32)
        vectors[-1] = 0
        task = Task(1, 101 + new, vectors=vectors)
        layer = ItemVectors(task, 4).eval()
        layer.fit(Events(log_of([range(100)]), task, CPU))
        return layer.output(torch.zeros(task.items + 1, 4))[1][100:-1]

    assert biases(1000).exp().sum() == pytest.approx(biases(10).exp().sum().item(), rel=1e-4)
    assert biases(10)[-1] == -torch.inf


def test_an_event_that_is_left_out_hands_on_its_gap_and_its_session_start():
    gaps, starts = np.float32([NO_GAP, 1, 2, 4, NO_GAP, 8]), np.array([1, 1, 0, 0, 1, 0], bool)
    log = Log(np.arange(6), gaps, np.array([0, 4, 6]), session_starts=starts)
    kept = only_events(log, np.array([0, 2, 3, 5]))
    assert kept.gaps.tolist() == [NO_GAP, 3, 4, NO_GAP]
    assert kept.session_starts.tolist() == [True, True, False, True]
    assert kept.offsets.tolist() == [0, 3, 4]
