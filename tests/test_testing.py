"""Each rule of the contract catches a model that breaks it, and only that rule does."""

import numpy as np
import pytest
import torch
from torch import nn

from pipeline.errors import SeqbenchError
from pipeline.models import ListModel, Model, SequenceModel, Table
from pipeline.testing import RULES, ContractError, check_model
from pipeline.training.fit import Fit
from tests.documents import write_files_of

pytestmark = pytest.mark.usefixtures("quick_collections")


class Sound(SequenceModel):
    max_length = 9

    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.items = Table(task.items, 4, 0.5)

    def states(self, batch):
        return self.items(batch.items).cumsum(1)

    def output(self):
        return self.items.weight, None


class Counts(Model):
    def fit(self, events):
        self.counts = nn.Buffer(events.item_counts.float())

    def score(self, history):
        return self.counts.expand(len(history), -1)


class SeesAhead(Sound):
    def states(self, batch):
        return super().states(batch) + batch.columns["values"].roll(-1, 1)[..., :1]


class NormsOverSteps(Sound):
    def states(self, batch):
        states = super().states(batch)
        return states - states.mean(1, keepdim=True) if self.training else states


class CountsItsSteps(Sound):
    def states(self, batch):
        return super().states(batch) / batch.lengths[:, None, None]


class ReadsItsTarget(Counts):
    def score(self, history):
        return super().score(history) + history._events.gaps[history._ends, None]


class ReadsTooFarBack(Counts):
    def score(self, history):
        events = history._events
        return super().score(history) * events.items[events.offsets[history.users], None]


class KeepsAPlainTensor(Sound):
    shift = 0

    def loss(self, events, batch):
        self.shift = events.item_counts
        return super().loss(events, batch)

    def score(self, history):
        return super().score(history) + self.shift


class MixesRows(Counts):
    def score(self, history):
        return super().score(history) * history.lengths.float().softmax(0)[:, None]


class ListsByRow(ListModel):
    def recommend(self, history, allowed, length):
        return allowed.float().roll(len(history), 1).cumsum(1).mul(allowed).topk(length).indices


class DropsOutAlways(Counts):
    def score(self, history):
        return nn.functional.dropout(super().score(history))


class HasNoSeed(Counts):
    def fit(self, events):
        self.counts = nn.Buffer(torch.tensor(np.random.default_rng().random(self.task.items)))


class Anneals(Sound):
    steps = 0

    def loss(self, events, batch):
        self.steps += 1
        return super().loss(events, batch) / self.steps


class KnowsOnlyItsUsers(Counts):
    def score(self, history):
        return super().score(history) * torch.ones(self.task.users)[history.users, None]


class SearchesAmiss(Sound):
    search_space = {"learning_rate": (0.1, 0.0)}


BREAKERS = [
    (SeesAhead, "causality", "the column 'values' of later steps changes the states up to step 1,"),
    (NormsOverSteps, "causality", "'items' of later steps .* in training mode"),
    (CountsItsSteps, "causality", "the number of later steps"),
    (ReadsItsTarget, "no leak", "with a query's target"),
    (ReadsTooFarBack, "no leak", "before the protocol's max_history"),
    (KeepsAPlainTensor, "save and load", "scores differently once saved"),
    (MixesRows, "batch size", "in batches of 1 differ"),
    (ListsByRow, "batch size", "in batches of 1 differ"),
    (DropsOutAlways, "batch size", "differently each time"),
    (HasNoSeed, "seed", "one seed differ in 'counts'"),
    (Anneals, "seed", "resumed after its first epoch differs in 'items.weight'"),
    (KnowsOnlyItsUsers, "new user", "IndexError"),
    (SearchesAmiss, "search space", "learning_rate = 0.0.*greater than 0"),
]


@pytest.mark.parametrize(("kind", "rule", "message"), BREAKERS)
def test_a_broken_rule_is_named_with_its_cause(kind, rule, message):
    with pytest.raises(ContractError, match=f"{kind.__name__} .*\n- {rule}: .*{message}") as caught:
        check_model(kind)
    assert list(caught.value.broken) == [rule]


def test_every_rule_has_a_model_that_breaks_it():
    assert {rule for _, rule, _ in BREAKERS} == set(RULES)


def test_a_fit_on_the_test_events_is_caught(monkeypatch):
    monkeypatch.setattr(Fit, "events", lambda fit: fit.log)
    with pytest.raises(ContractError, match="no leak: the test events change 'counts'"):
        check_model(Counts)


def test_a_rule_can_be_skipped_by_its_name():
    check_model(MixesRows, skip="batch size")
    with pytest.raises(SeqbenchError, match="batch size"):
        check_model(MixesRows, skip="batch_size")


def test_the_test_of_the_docs_passes(tmp_path, monkeypatch):
    files = write_files_of("reference/extending.md", tmp_path)
    np.savez(tmp_path / "vectors.npz", ids=["a", "b"], vectors=np.eye(2))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(files["contrast.py"], names)
    exec(files["test_contrast.py"].replace("from contrast import Contrast", ""), names)
    names["test_it_keeps_the_contract"]()
