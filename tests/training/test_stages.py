"""Named terms of a loss, own optimisers and schedules, and stages."""

from dataclasses import replace
from itertools import pairwise

import pytest
import safetensors.torch
import torch
from torch import nn

from pipeline.definition.saving_check import with_saving_check
from pipeline.errors import SeqbenchError
from pipeline.models import Stage, Table, WindowModel, shuffled
from pipeline.training.fit import Fit
from pipeline.training.loop import Progress
from pipeline.training.tensors import under
from tests.splits import fit, fitter, leave_one_out, planted
from tests.training.test_loop import Recorder, scripted

SPLIT = leave_one_out(planted(users=12), 60, refit=True)


class Plain(WindowModel):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.items, self.mix = Table(task.items, 4, 0.1), nn.Linear(4, 4)
        self.codebook = nn.Parameter(torch.randn(task.items, 4))

    def encode(self, history):
        return self.mix(self.items(history.last(1)[:, 0]))

    def output(self):
        return self.items.weight, None


class Staged(Plain):
    """Learns a code for each item first, and cannot answer without those."""

    def training_stages(self):
        return [
            Stage("codes", 2, loss=self.coding, epoch=self.item_epoch, optimizers=self.adagrad),
            Stage("left-out", 0),
            Stage("warm-up", 1, begin=self.assign, frozen=[self.mix], learning_rate=0.1),
            Stage("tune", begin=self.assign, frozen=[self.codebook]),
        ]

    def item_epoch(self, events, batch_size):
        return shuffled(torch.arange(self.task.items), 25)

    def coding(self, events, items):
        return (self.codebook[items] - torch.rand(4)).square().mean()

    def adagrad(self, weights, rate):
        return torch.optim.Adagrad([self.codebook], lr=1.0)

    def assign(self, events):
        self.codes = nn.Buffer(self.codebook.argmax(1))

    def make_optimizers(self, weights, rate):
        matrices = [weight for name, weight in weights.items() if name == "mix.weight"]
        sgd = torch.optim.SGD([self.items.weight], rate, momentum=0.9)
        return [sgd, torch.optim.Muon(matrices, rate)] if matrices else sgd

    def rate_schedule(self, done):
        return 1 - done

    def loss(self, events, batch):
        return {"next": super().loss(events, batch), "size": {"mix": self.mix.weight.norm()}}

    def score(self, history):
        return super().score(history) + self.codes


def staged(observer=None, figures=(0.1, 0.3, 0.2)):
    kind = with_saving_check(Staged)
    return fit(kind, SPLIT, observer=observer, judge=scripted(*figures), epochs=9, patience=1)


@pytest.fixture(scope="module")
def unbroken():
    recorder = Recorder()
    return staged(recorder), recorder.states


def test_only_the_last_stage_stops_early_and_the_refit_runs_them_all(unbroken):
    progress, earlier = unbroken[0].progress, [("codes", 1), ("codes", 2), ("warm-up", 1)]
    assert [(one.stage, one.epoch) for one in progress.curve] == [
        *(*earlier, (None, 1), (None, 2), (None, 3)),
        *(*earlier, (None, 1), (None, 2)),
    ]
    assert [one.validation for one in progress.curve[:6]] == [None] * 3 + [0.1, 0.3, 0.2]
    assert progress.best_epoch == progress.epochs("refit") == 2


def test_a_stage_trains_what_is_not_frozen_and_begins_from_the_one_before(unbroken):
    states = [under("model", tensors) for _, tensors in unbroken[1]]
    changed = [
        {name for name in before if not torch.equal(before[name], after[name])}
        for before, after in pairwise(states[:4])
    ]
    assert changed == [{"codebook"}, {"items.weight"}, {"items.weight", "mix.weight", "mix.bias"}]
    assert torch.equal(states[3]["codes"], states[1]["codebook"].argmax(1))


@pytest.mark.parametrize("killed_after", [1, 2, 3, 4, 6, 7, 10])
def test_it_resumes_exactly_after_any_epoch(unbroken, killed_after):
    fitted, states = unbroken
    progress, tensors = states[killed_after - 1]
    saved = safetensors.torch.load(safetensors.torch.save(tensors))
    recorder = Recorder((progress.model_copy(deep=True), saved))
    resumed = staged(recorder, (0.1, 0.3, 0.2)[max(0, killed_after - 3) :])
    assert len(recorder.states) == len(states) - killed_after
    torch.testing.assert_close(resumed.weights, fitted.weights, rtol=0, atol=0)


def test_a_warm_start_runs_only_the_last_stage(unbroken):
    start, progress = unbroken[0].weights["validation"], Progress()
    later = replace(Fit.of(SPLIT, "test"), start=start)
    weights = fitter(Staged, SPLIT, epochs=1).fit(later, progress)
    assert [one.stage for one in progress.curve] == [None]
    assert torch.equal(weights["codes"], start["codes"])


def test_the_terms_are_reported_and_trained_as_their_sum():
    class Named(Plain):
        def loss(self, events, batch):
            return {"next": Plain.loss(self, events, batch), "a": {"b": self.mix.weight.norm()}}

    class Summed(Plain):
        def loss(self, events, batch):
            return Plain.loss(self, events, batch) + self.mix.weight.norm()

    named, summed = (fit(kind, SPLIT, epochs=2) for kind in (Named, Summed))
    torch.testing.assert_close(named.weights, summed.weights, rtol=0, atol=0)
    for one, other in zip(named.progress.curve, summed.progress.curve, strict=True):
        assert (list(one.terms), other.terms) == (["next", "a.b"], {})
        assert sum(one.terms.values()) == one.loss == pytest.approx(other.loss)


def test_the_schedule_scales_each_optimisers_own_rate():
    rates = []

    class Noting(torch.optim.SGD):
        def step(self):
            rates.append(self.param_groups[0]["lr"])

    class Scheduled(Plain):
        def make_optimizers(self, weights, rate):
            return Noting([weights["mix.bias"]], 10 * rate)

        def rate_schedule(self, done):
            return done

    fitter(Scheduled, SPLIT, epochs=2, batch_size=999, learning_rate=0.4).fit(Fit.of(SPLIT, "test"))
    assert rates == [1.0, 3.0]


def test_a_weight_that_the_model_itself_thaws_is_trained():
    class Thawing(Plain):
        def fit(self, events):
            self.mix.bias.zero_().requires_grad_(False)

        def epoch(self, events, batch_size):
            self.mix.bias.requires_grad_(True)
            return super().epoch(events, batch_size)

    assert fit(Thawing, SPLIT, epochs=1).weights["test"]["mix.bias"].all()


def twice(model, *_):
    return [torch.optim.SGD(model.parameters()) for _ in range(2)]


@pytest.mark.parametrize(
    ("method", "body", "message"),
    [
        ("loss", lambda m, *_: {"a": m.mix.bias}, r"'a' of the loss must be .* shape \(4,\)"),
        ("loss", lambda m, *_: {"a": 0.0}, r"'a' of the loss must be .* 0\.0"),
        ("loss", lambda m, *_: {"a/b": m.mix.bias.sum()}, "name a term of the loss by"),
        ("loss", lambda m, *_: {"a": m.mix.bias.sum(), "b": torch.tensor(-1).log()}, r"\(b\) bec"),
        ("make_optimizers", twice, "the same weight to two"),
        ("training_stages", lambda m: [Stage("a", 3)], "must end with one that has no epochs"),
        ("training_stages", lambda m: [Stage("a"), Stage("b")], "'a' is not the last"),
        ("training_stages", lambda m: [Stage("a", 1), Stage("a")], "two stages are named 'a'"),
        ("training_stages", lambda m: [Stage("a", frozen=[m])], "no weight to train in 'a'"),
    ],
)
def test_a_mistake_is_named(method, body, message):
    with pytest.raises(SeqbenchError, match=message):
        fit(type("Mine", (Plain,), {method: body}), SPLIT, epochs=1)


def test_what_a_stage_begins_with_must_be_saved():
    class Forgetful(Staged):
        def assign(self, events):
            self.codes = self.codebook.argmax(1)

    with pytest.raises(SeqbenchError, match="cannot be rebuilt"):
        fit(with_saving_check(Forgetful), SPLIT, epochs=1)
