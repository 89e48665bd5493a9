import random

import optuna
import polars as pl
import pytest
import torch

from pipeline import api
from pipeline.definition.search_space import Range, Space
from pipeline.errors import SeqbenchError
from pipeline.steps.fitting.checkpoints import Checkpoints
from pipeline.steps.fitting.search import Search, Trial
from tests.examples import START, walks, write_benchmark
from tests.steps.fitting.steps import fitted

pytestmark = pytest.mark.slow

MODELS = ('name = "pop"', 'name = "markov"', 'name = "fmc"\ndim = 8\nepochs = 2')
# The defaults lie outside it.
SPACE = Space({"rate": Range(low=1e-3, high=1.0, log=True), "dim": (8, 16)}, {"rate": 0, "dim": 64})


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
    assert trials[0][0] == {"learning_rate": 1e-2, "weight_decay": 0.3}
    assert [set(settings) for settings, _ in trials] == [{"learning_rate", "weight_decay"}] * 3
    best, value = max(trials, key=lambda trial: trial[1])
    assert {f"model.{key}": one for key, one in best.items()}.items() <= results[
        "fmc"
    ].settings.items()
    assert results["fmc"].metrics["validation"]["map"] == pytest.approx(value)
    experiment = mlflow_client.get_experiment_by_name("shop").experiment_id
    children = mlflow_client.search_runs([experiment], "tags.kind = 'trial'")
    assert len(children) == 6
    assert all("mlflow.parentRunId" in child.data.tags for child in children)
    winners = [child for child in children if child.data.tags["best"] == "true"]
    assert {run.data.tags["model"]: run.data.metrics["trial/validation"] for run in winners} == {
        name: max(value for _, value in trials_of(results[name])) for name in ("markov", "fmc")
    }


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
    started, real = [], Search.in_batch

    def crashing(space, earlier, seed, number):
        started.append(number)
        if started == [0, 1, 2]:
            raise RuntimeError("the worker died")
        return real(space, earlier, seed, number)

    monkeypatch.setattr(Search, "in_batch", crashing)
    assert api.run(
        write_benchmark(tmp_path, top="tuning = { trials = 4 }", models=MODELS[1:2])
    ).failures
    assert len(trials_of(run(tmp_path, 4, models=MODELS[1:2])["markov"])) == 4
    assert started == [0, 1, 2, 3, 2]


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
        search = Search(SPACE, earlier, 0, number)
        assert search.suggestion == Search(SPACE, earlier, 0, number).suggestion
        curve = [0.1, 0.2, 0.3, 0.4]
        earlier.append(
            Trial(
                number=number, settings=search.suggestion, state="complete", value=0.4, curve=curve
            )
        )
    assert len({str(trial.settings) for trial in earlier}) == 8
    assert not Search(SPACE, earlier, 0, 8).should_prune([0.01])
    assert Search(SPACE, earlier, 0, 8).should_prune([0.01, 0.02, 0.03])
    assert not Search(SPACE, earlier, 0, 8).should_prune([0.01, 0.02, 0.35])
    modelled_jointly = optuna.search_space.intersection_search_space(search.study.trials)
    assert set(modelled_jointly) == {"rate", "dim"}


def test_a_batch_repeats_no_point_and_needs_no_result_of_its_own():
    space = Space({"dim": (8, 16, 32)}, {"dim": 16})
    drawn = [Search.in_batch(space, [], 0, number).suggestion for number in range(4)]
    assert (drawn[0], drawn[3]) == ({"dim": 16}, None)
    assert sorted(one["dim"] for one in drawn[:3]) == [8, 16, 32]


def test_a_small_space_is_tried_once_through_and_no_further():
    space = Space(
        {"depth": Range(low=1, high=3), "widths": ([8], [8, 4])}, {"depth": 2, "widths": [8]}
    )
    earlier = []
    while settings := Search(space, earlier, 0, len(earlier)).suggestion:
        earlier.append(Trial(number=len(earlier), settings=settings, state="complete", value=0.1))
    assert sorted((one.settings["depth"], one.settings["widths"]) for one in earlier) == [
        (depth, widths) for depth in (1, 2, 3) for widths in ([8], [8, 4])
    ]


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
import torch
from pipeline.models import Config
from pipeline.models.pop import Pop


class Scale(Config):
    scale: float = 0.0


class Fragile(Pop):
    Settings = Scale
    search_space = {"scale": (0.0, -1.0, -2.0, -3.0, 1.0)}

    def score(self, history):
        return super().score(history) * torch.tensor(self.settings.scale - 0.5).sqrt()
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


FAMILY = """
from pipeline.models.markov import Markov
from pipeline.models.pop import Pop


class More(Markov):
    class Settings(Markov.Settings):
        extra: float = 0.0

    def score(self, history):
        return super().score(history) * self.settings.extra


class Spaceless(Pop):
    class Settings(Pop.Settings):
        note: str = "plain"
        low: int = 1
        high: int = 9

        def model_post_init(self, context):
            assert self.low < self.high
"""
BASE = """
name = "family.py:More"
label = "base"
reach = 3
fade = 0.75
search_space = { window = { low = 30, high = 40 }, extra = [2.5, -1.5] }
"""
HEIRS = (
    'name = "markov"\nlabel = "fewer"\ntuned_from = "base"\nfade = [0.25, 0.5]',
    'name = "family.py:More"\nlabel = "last"\ntuned_from = "fewer:fade=0.25"\nwindow = 2',
)


def test_heirs_train_with_the_winner_of_one_search_in_the_files_space(tmp_path, mlflow_client):
    (tmp_path / "family.py").write_text(FAMILY)
    top = "tuning = { trials = 3 }"
    path, out = write_benchmark(tmp_path, top=top, models=[*HEIRS, BASE]), tmp_path / "out"
    alone = api.run(path, models=["last"])
    whole = api.run(path, out=out)
    assert not alone.failures and not whole.failures
    assert alone.outputs("tune") == whole.outputs("tune")

    trials = whole.trials
    assert trials.select("model", "trial").rows() == [("base", 0), ("base", 1), ("base", 2)]
    assert trials["model.window"].dtype == pl.Int64
    assert trials["model.window"].is_between(30, 40).all()
    assert trials.select("model.window", "model.extra").row(0) == (30, -1.5)
    assert trials.equals(alone.trials) and trials.equals(pl.read_csv(out / "trials.csv"))

    best = trials.row(by_predicate=pl.col("best"), named=True)
    assert best["value"] == trials["value"].max()
    window, names = best["model.window"], ("window", "reach", "fade", "extra")
    assert {
        one.cell.model: [one.settings.get(f"model.{name}") for name in names]
        for one in whole.results
    } == {
        "base": [window, 3, 0.75, 2.5],
        "fewer:fade=0.25": [window, 3, 0.25, None],
        "fewer:fade=0.5": [window, 3, 0.5, None],
        "last": [2, 3, 0.25, 2.5],
    }

    experiment = mlflow_client.get_experiment_by_name("shop").experiment_id
    runs = mlflow_client.search_runs([experiment])
    assert sum(run.data.tags["kind"] == "trial" for run in runs) == 3
    for run in runs:
        files = {one.path for one in mlflow_client.list_artifacts(run.info.run_id)}
        assert ("trials.csv" in files) == (run.data.tags["kind"] in ("model", "benchmark"))


def test_without_tuning_an_heir_takes_the_settings_that_the_file_gives(tmp_path):
    models = ['name = "markov"\nreach = 3', 'name = "markov"\nlabel = "b"\ntuned_from = "markov"']
    outputs, _ = fitted(write_benchmark(tmp_path, models=models))
    assert outputs["train", "b"].recipe["settings"]["reach"] == 3


def test_the_table_shows_failed_trials_a_low_metric_and_text_as_they_are(tmp_path, mlflow_client):
    (tmp_path / "family.py").write_text(FAMILY)
    space = 'search_space = { note = ["=1+1"], low = [1, 5], high = [3, 9] }'
    path = write_benchmark(
        tmp_path,
        top="tuning = { trials = 5 }",
        protocol='name = "caser"\nselect_by = "gini_at_10"',
        models=[f'name = "family.py:Spaceless"\n{space}'],
    )
    results = api.run(path, out=tmp_path / "out")
    trials = results.trials
    assert len(trials) == 4
    assert trials.filter(state="failed").select("model.low", "model.high").rows() == [(5, 3)]
    gini = results.results[0].metrics["validation"]["gini_at_10"]
    assert trials.filter("best").select("metric", "value").rows() == [("gini_at_10", gini)]
    assert set(pl.read_csv(tmp_path / "out" / "trials.csv")["model.note"]) == {"'=1+1"}

    api.run(write_benchmark(tmp_path), out=tmp_path / "out")
    assert not (tmp_path / "out" / "trials.csv").exists()


READER = """
from pipeline.models import DataFile
from pipeline.models.pop import Pop


class Reader(Pop):
    class Settings(Pop.Settings):
        signs: DataFile = "a.txt"

    def score(self, history):
        return super().score(history) * float(open(self.settings.signs).read())
"""


def test_a_search_over_data_files_follows_each_of_them(tmp_path):
    def values(**files):
        for name, text in files.items():
            (tmp_path / f"{name}.txt").write_text(text)
        return [one["value"] for one in fitted(path)[0]["tune", "Reader"].info["trials"]]

    (tmp_path / "mine.py").write_text(READER)
    model = 'name = "mine.py:Reader"\nsearch_space = { signs = ["a.txt", "b.txt"] }'
    path = write_benchmark(tmp_path, top="tuning = { trials = 2 }", models=[model])
    (tmp_path / "a.txt").write_text("1")
    with pytest.raises(SeqbenchError, match=r"no file .*b\.txt"):
        api.run(path)
    first, same = values(b="1")
    assert first == same != values(b="-1")[1]


def test_horizons_trials_and_its_validation_figure_are_cross_fitted_alike(tmp_path, mlflow_client):
    rng = random.Random(0)
    rows = [(f"u{n // 10}", f"i{rng.randrange(60)}", START + n) for n in range(2000)]
    result = run(tmp_path, 2, rows, ['name = "horizon"\ndim = 8\nepochs = 1'])["horizon"]
    value = max(value for _, value in trials_of(result))
    assert result.metrics["validation"]["map"] == pytest.approx(value)
    assert value != pytest.approx(result.sources["trained"].info["curve"][0]["validation"])
    assert result.settings["model.validation_queries"] == 5000  # From the data.
