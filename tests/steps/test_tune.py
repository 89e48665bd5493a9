import pytest
import torch

from pipeline import api
from pipeline.steps import tune
from pipeline.steps.fitting.checkpoints import Checkpoints
from pipeline.steps.fitting.search import Search, Trial
from pipeline.training.settings import Between
from tests.examples import START, walks, write_benchmark
from tests.steps.fitting.steps import fitted

MODELS = ('name = "pop"', 'name = "markov"', 'name = "fmc"\ndim = 8\nepochs = 2')
SPACE = {"rate": Between(1e-3, 1, log=True), "dim": (8, 16)}


def run(folder, trials, rows=None, models=MODELS):
    top = f"tuning = {{ trials = {trials} }}"
    results = api.run(write_benchmark(folder, rows, top=top, models=models))
    assert not results.failures
    return {result.cell.model: result for result in results.results}


def trials_of(result):
    return [(one["settings"], one["value"]) for one in result.sources["tuned"].info["trials"]]


def test_every_model_gets_the_budget_and_trains_with_its_best_trial(tmp_path, mlflow_client):
    results = run(tmp_path, 3)
    assert [len(trials_of(result)) for result in results.values()] == [0, 3, 3]
    trials = trials_of(results["fmc"])
    assert [set(settings) for settings, _ in trials] == [
        set(),
        *[{"learning_rate", "weight_decay"}] * 2,
    ]
    best, value = max(trials, key=lambda trial: trial[1])
    assert {f"model.{key}": one for key, one in best.items()}.items() <= results[
        "fmc"
    ].settings.items()
    assert results["fmc"].metrics["validation"]["map"] == pytest.approx(value)
    experiment = mlflow_client.get_experiment_by_name("shop").experiment_id
    children = mlflow_client.search_runs([experiment], "tags.kind = 'trial'")
    assert len(children) == 6
    assert all("mlflow.parentRunId" in child.data.tags for child in children)


def test_the_test_part_changes_no_trial(tmp_path, mlflow_client):
    rows = walks()
    # Each user's last two events are the test; they become items that the user has not had.
    late = [
        (user, f"i{(int(item[1:]) + 9) % 30}" if time >= START + 10 * 86_400 else item, time)
        for user, item, time in rows
    ]
    # Sorted by time, so that the change does not renumber the items either.
    first, second = (
        run(tmp_path, 3, sorted(one, key=lambda row: row[2]), MODELS[2:])["fmc"]
        for one in (rows, late)
    )
    assert first.fingerprint != second.fingerprint
    assert trials_of(first) == trials_of(second)


def test_after_a_crash_only_the_unfinished_trials_run(tmp_path, mlflow_client, monkeypatch):
    started, real = [], tune.Search

    def crashing(space, earlier, seed):
        started.append(len(earlier))
        if started == [0, 1, 2]:
            raise RuntimeError("the worker died")
        return real(space, earlier, seed)

    monkeypatch.setattr(tune, "Search", crashing)
    assert api.run(
        write_benchmark(tmp_path, top="tuning = { trials = 4 }", models=MODELS[1:2])
    ).failures
    assert len(trials_of(run(tmp_path, 4, models=MODELS[1:2])["markov"])) == 4
    assert started == [0, 1, 2, 2, 3]


def test_a_trial_that_crashed_after_its_last_epoch_keeps_its_curve(
    tmp_path, mlflow_client, monkeypatch
):
    monkeypatch.setenv("SEQBENCH_CHECKPOINT_SECONDS", "0")
    save = Checkpoints.save_if_due

    def crash_at_the_end(self, progress, tensors):
        save(self, progress, tensors)
        if len(progress.curve) == 2:
            raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save_if_due", crash_at_the_end)
        path = write_benchmark(tmp_path, top="tuning = { trials = 2 }", models=MODELS[2:])
        assert api.run(path).failures
    trials = run(tmp_path, 2, models=MODELS[2:])["fmc"].sources["tuned"].info["trials"]
    assert [len(trial["curve"]) for trial in trials] == [2, 2]


def test_suggestions_repeat_for_the_same_past_and_a_poor_trial_is_pruned():
    earlier = []
    for number in range(8):
        search = Search(SPACE, earlier, seed=0)
        assert search.suggestion == Search(SPACE, earlier, seed=0).suggestion
        curve = [0.1, 0.2, 0.3, 0.4]
        earlier.append(
            Trial(
                number=number, settings=search.suggestion, state="complete", value=0.4, curve=curve
            )
        )
    assert len({str(trial.settings) for trial in earlier}) == 8
    assert not Search(SPACE, earlier, 0).should_prune([0.01])
    assert Search(SPACE, earlier, 0).should_prune([0.01, 0.02, 0.03])
    assert not Search(SPACE, earlier, 0).should_prune([0.01, 0.02, 0.35])


def test_v5_a_fault_of_the_machine_is_no_trials_result(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    path = write_benchmark(tmp_path, top="tuning = { trials = 2 }", models=MODELS[1:2])
    outputs, failures = fitted(path, device="cuda")
    assert not outputs
    assert "sees no GPU" in failures["tune shop / caser / markov / trial-0"]
    outputs, failures = fitted(path, device="cpu")
    assert not failures
    assert [one["state"] for one in outputs["tune", "markov"].info["trials"]] == ["complete"] * 2


FRAGILE = """
from pipeline.models import Config
from pipeline.models.pop import Pop


class Scale(Config):
    scale: float = 0.0


class Fragile(Pop):
    Settings = Scale
    search_space = {"scale": (0.0, 1.0)}

    def score(self, history):
        return super().score(history) * self.settings.scale / self.settings.scale
"""


def test_v5_no_finished_trial_fails_the_model_until_more_trials_find_one(tmp_path):
    def with_trials(count):
        top = f"tuning = {{ trials = {count}, seed = 1 }}"
        return fitted(write_benchmark(tmp_path, top=top, models=['name = "mine.py:Fragile"']))

    (tmp_path / "mine.py").write_text(FRAGILE)
    outputs, failures = with_trials(2)
    assert ("train", "Fragile") not in outputs
    assert "all 2 trials of 'mine.py:Fragile' diverged" in "".join(failures.values())
    outputs, failures = with_trials(6)
    assert not failures
    assert outputs["train", "Fragile"].recipe["settings"] == {"scale": 1.0}
