"""A model may be built in any way, and may size its buffers in `fit`."""

import random
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from pipeline.definition.saving_check import with_saving_check
from pipeline.errors import SeqbenchError
from pipeline.models import Model, Table
from pipeline.models.caser import Caser
from pipeline.recommender.stock import grown
from pipeline.training.events import Events
from pipeline.training.loop import build
from tests.splits import CPU, fit, leave_one_out, planted
from tests.training.test_loop import KilledError, Recorder

SPLIT = leave_one_out(planted(users=20), 60, refit=True)


class Pairs(Model):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.pairs = nn.Buffer(torch.zeros(0))
        self.register_buffer("unset", None)
        self.rows = nn.Buffer(torch.zeros(task.items + 1, 0))

    def fit(self, events):
        self.pairs, self.unset = torch.stack(events.user_items), events.item_counts
        self.undeclared = nn.Buffer(events.items[:3])
        self.rows = torch.arange(self.task.items + 1)[:, None].repeat(1, 2)

    def score(self, history):
        scores = torch.zeros(self.task.users + 1, self.task.items)
        scores[self.pairs[0], self.pairs[1]] = 1
        return scores[history.users] * self.unset + self.undeclared.sum()


class Drawing(Caser):
    """Draws from NumPy and `random` throughout, and replaces a buffer in each epoch."""

    def __init__(self, settings, task):
        super().__init__(settings, task)
        drawn = torch.from_numpy(np.random.rand(task.items)).float() * torch.ones(task.items)
        width = int((drawn > 0.5).sum()) + len(drawn.numpy())
        self.shift = nn.Buffer(drawn * random.random() / width)
        self.met = nn.Buffer(torch.zeros(0))

    def fit(self, events):
        self.met = events.items.unique()

    def epoch(self, events, batch_size):
        self.met = torch.cat([self.met, torch.tensor([np.random.randint(60)])])
        return super().epoch(events, batch_size)

    def score(self, history):
        return super().score(history) + self.shift * self.met.sum()


def test_buffers_that_fit_has_sized_are_saved_and_loaded():
    weights = fit(with_saving_check(Pairs), SPLIT).weights["test"]
    stored = safetensors.torch.load(safetensors.torch.save(weights))
    model = build(Pairs, Pairs.Settings(), SPLIT.task, stored, CPU)
    events = Events(SPLIT.fitted("test"), SPLIT.task, CPU)
    assert torch.equal(model.pairs, torch.stack(events.user_items))
    torch.testing.assert_close(dict(model.state_dict()), weights, rtol=0, atol=0)


def test_such_buffers_get_rows_for_later_items_and_are_otherwise_kept():
    weights = fit(Pairs, SPLIT).weights["test"]
    wider = grown(weights, Pairs, Pairs.Settings(), replace(SPLIT.task, items=62), 60)
    assert wider.pop("rows")[:, 1].tolist() == [*range(60), 0, 0, 60]
    del weights["rows"]
    torch.testing.assert_close(wider, weights, rtol=0, atol=0)


@pytest.mark.parametrize("average_epochs", [0, 1])
def test_the_seed_decides_numpys_draws_also_in_a_resumed_fit(average_epochs):
    kind, settings = with_saving_check(Drawing), {"epochs": 2, "average_epochs": average_epochs}
    before = np.random.get_state()[1].tolist(), random.getstate()
    unbroken, first = fit(kind, SPLIT, **settings).weights, Recorder(killed_after=1)
    assert (np.random.get_state()[1].tolist(), random.getstate()) == before
    with pytest.raises(KilledError):
        fit(kind, SPLIT, observer=first, **settings)
    resumed = fit(kind, SPLIT, observer=Recorder(first.states[-1]), **settings).weights
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    assert len(unbroken["test"]["met"]) > len(set(SPLIT.fitted("test").items)) + 1
    other = fit(kind, SPLIT, 1, **settings).weights
    assert not torch.equal(other["test"]["shift"], unbroken["test"]["shift"])


def test_a_draw_that_is_not_saved_is_refused():
    class Forgetful(Pairs):
        def __init__(self, settings, task):
            super().__init__(settings, task)
            self.noise = np.random.rand(task.items)

        def score(self, history):
            return super().score(history) + torch.tensor(self.noise)

    with pytest.raises(SeqbenchError, match=r"scores differently.*draws at random"):
        fit(with_saving_check(Forgetful), SPLIT)


def test_a_sparse_buffer_is_refused_by_name():
    class Sparse(Pairs):
        def fit(self, events):
            self.pairs = torch.eye(3).to_sparse()

    with pytest.raises(SeqbenchError, match="'pairs' is sparse"):
        fit(Sparse, SPLIT)


def test_a_table_too_large_to_make_is_refused_before_it_is_made():
    class Huge(Pairs):
        def __init__(self, settings, task):
            super().__init__(settings, task)
            self.table = Table(10**10, 1000, 0.1)

    with pytest.raises(SeqbenchError, match=r"Huge would need over 80,000.0 GB"):
        fit(Huge, SPLIT)
