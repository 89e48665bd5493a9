from dataclasses import replace

import pytest
import torch

from pipeline.errors import SeqbenchError
from pipeline.models.caser import Caser
from pipeline.models.horizon import Horizon
from pipeline.models.pop import Pop
from pipeline.training.fit import Fit
from pipeline.training.loop import Observer, Progress, Selection
from pipeline.training.tensors import under
from tests.splits import fit, fitter, leave_one_out, planted

SPLIT = leave_one_out(planted(users=40), 60, refit=True)


def scripted(*figures):
    remaining = iter(figures)
    return Selection(lambda ranking, queries: next(remaining), depth=1)


class KilledError(Exception):
    pass


class Recorder(Observer):
    def __init__(self, saved=None, killed_after=None):
        self.saved, self.killed_after, self.states = saved, killed_after, []

    def epoch_done(self, progress, epochs, tensors):
        self.states.append((progress.model_copy(deep=True), tensors()))
        if len(self.states) == self.killed_after:
            raise KilledError

    def checkpoint(self):
        return self.saved


def test_the_epoch_is_picked_on_validation_and_the_refit_runs_as_long():
    recorder = Recorder()
    fitted = fit(Caser, SPLIT, observer=recorder, judge=scripted(0.1, 0.3, 0.2), epochs=3)
    assert fitted.progress.best_epoch == fitted.progress.epochs("refit") == 2
    second_epoch = under("result", recorder.states[1][1])
    torch.testing.assert_close(fitted.weights["validation"], second_epoch, rtol=0, atol=0)


def test_training_stops_after_patience_epochs_without_a_gain():
    fitted = fit(Caser, SPLIT, judge=scripted(0.1, 0.3, 0.3, 0.2, 0.9), epochs=5, patience=2)
    assert (fitted.progress.epochs("select"), fitted.progress.best_epoch) == (4, 2)


def test_only_the_refit_counts_validation_events():
    weights = fit(Pop, leave_one_out([[0, 1, 2]], 3, refit=True)).weights
    assert weights["validation"]["counts"].tolist() == [1, 0, 0]
    assert weights["test"]["counts"].tolist() == [1, 1, 0]


@pytest.mark.parametrize("kind", [Caser, Horizon])
@pytest.mark.parametrize("killed_after", [2, 4, 5])
def test_a_resumed_fit_ends_in_the_same_weights(kind, killed_after):
    figures = (0.1, 0.2, 0.4, 0.3)
    unbroken = fit(kind, SPLIT, judge=scripted(*figures), epochs=4)
    first = Recorder(killed_after=killed_after)
    with pytest.raises(KilledError):
        fit(kind, SPLIT, observer=first, judge=scripted(*figures), epochs=4)
    second = Recorder(saved=first.states[-1])
    resumed = fit(kind, SPLIT, observer=second, judge=scripted(*figures[killed_after:]), epochs=4)
    assert len(first.states) + len(second.states) == 7
    torch.testing.assert_close(resumed.weights, unbroken.weights, rtol=0, atol=0)


def test_a_fit_leaves_the_callers_random_state_alone():
    before = torch.get_rng_state()
    fit(Caser, SPLIT, epochs=1)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_diverging_model_fails_with_the_remedy():
    with pytest.raises(SeqbenchError, match=r"NaN.*learning_rate"):
        fit(Caser, SPLIT, learning_rate=1e30, epochs=3)


WHOLE = Fit.of(SPLIT, "test")


@pytest.mark.parametrize("kind", [Pop, Horizon])
def test_a_fit_learns_from_its_range_and_from_nothing_around_it(kind):
    middle = replace(WHOLE, begins=WHOLE.ends // 3, ends=WHOLE.ends - 2, epochs=1)
    alone = replace(
        middle, log=middle.events(), begins=middle.begins * 0, ends=middle.ends - middle.begins
    )
    ranged, cut_out, whole = map(fitter(kind, SPLIT).fit, (middle, alone, replace(WHOLE, epochs=1)))
    torch.testing.assert_close(ranged, cut_out, rtol=0, atol=0)
    assert not all(map(torch.equal, ranged.values(), whole.values()))


def test_the_queries_of_a_late_range_are_given_their_whole_history():
    choosing, met = Fit.of(SPLIT, "validation"), []

    class Noting(Caser):
        def score(self, history):
            met.extend(history.lengths.tolist())
            return super().score(history)

    fitter(Noting, SPLIT).fit(replace(choosing, begins=choosing.ends - 3, epochs=1))
    assert met == choosing.queries.lengths.tolist()


def test_a_fit_goes_on_from_its_starting_weights_and_leaves_them_alone():
    caser, cold, warm = fitter(Caser, SPLIT), Progress(), Progress()
    start = caser.fit(replace(WHOLE, epochs=5), cold)
    kept = caser.fit(replace(WHOLE, start=start, epochs=0))
    later = caser.fit(replace(WHOLE, start=start, epochs=1), warm)
    torch.testing.assert_close(start, kept, rtol=0, atol=0)
    assert warm.curve[0].loss < cold.curve[2].loss
    assert not torch.equal(later["items.weight"], start["items.weight"])


def test_a_warm_start_counts_its_own_events():
    class Counting(Caser):
        def __init__(self, settings, task):
            super().__init__(settings, task)
            self.counted = torch.nn.Buffer(torch.zeros(()))

        def fit(self, events):
            self.counted += events.nowhere

    counting = fitter(Counting, SPLIT, epochs=1)
    start = counting.fit(replace(WHOLE, ends=WHOLE.ends - 2))
    assert counting.fit(replace(WHOLE, start=start))["counted"] == WHOLE.ends.sum()


def test_starting_weights_of_another_shape_are_refused_by_name():
    start = fitter(Caser, SPLIT, dim=4).fit(replace(WHOLE, epochs=0))
    with pytest.raises(SeqbenchError, match=r"no 'items.weight' of shape \(61, 8\)"):
        fitter(Caser, SPLIT, dim=8).fit(replace(WHOLE, start=start))
