"""The entry `blend`, from a benchmark file to a served model."""

import shutil

import mlflow.pyfunc
import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file

from pipeline import api
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan
from pipeline.errors import SeqbenchError
from pipeline.publishing.tracking.models import save_model
from pipeline.steps.period import WEIGHTS
from tests.data.reading.samples import put
from tests.examples import figure, walks, write_benchmark
from tests.papers import edit, run_unpublished, trainings
from tests.protocols.test_rolling_fits import (
    WEEK,
    ZERO,
    assert_tests_what_was_served,
    fits,
    on,
    weekly,
)
from tests.verdicts import LAST_EVENT, MARKOV, POP, runs, scored, with_genres
from tests.verdicts import without_charts as without_charts

# On `walks` it puts the target second, behind a decoy that its file and its helper choose.
DECOYED = """
import torch
from parts import SCALE, STEPS
from pipeline.models import Config, DataFile, Model

class Settings(Config):
    steps: DataFile

class Decoyed(Model):
    Settings = Settings

    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.decoy = STEPS + int(open(settings.steps).read())

    def score(self, history):
        ids = torch.tensor([int(one[1:]) for one in self.task.item_ids])
        ahead = (ids - ids[history.last(1)]) % 30
        return SCALE * (0.9 * (ahead == 1) + (ahead == self.decoy))
"""
LISTS = """
from pipeline.models import ListModel

class Lists(ListModel):
    def recommend(self, history, allowed, length):
        return allowed.float().topk(length).indices
"""


def blend(*labels, more=""):
    return f'name = "blend"\nof = {list(labels)}\n{more}'


def decoyed(folder):
    """Three members whose modules, helpers and files share their names."""
    for name, scale, steps in (("a", 1e6, 2), ("b", 1e-6, 5)):
        put(folder, f"{name}/mine.py", DECOYED)
        put(folder, f"{name}/parts.py", f"SCALE, STEPS = {scale}, {steps}")
    for name, steps in zip("abc", "123", strict=True):
        put(folder, f"{name}/steps.txt", steps)
    table = 'name = "{}/mine.py:Decoyed"\nlabel = "{}"\nsteps = "{}/steps.txt"'
    return [table.format(code, label, label) for code, label in zip("aba", "abc", strict=True)]


def weights(fit):
    return load_file(fit.path(WEIGHTS))["weights"].tolist()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (blend("pop", "markof"), "unknown model 'markof'.*markov"),
        (blend("pop"), "at least two"),
        ('name = "blend"', "at least two"),
        (blend("pop", "markov", "pop"), "'pop' more than once"),
        (blend("pop", "blend"), "circle: blend -> blend"),
        (
            blend("pop", "b") + "[[models]]\n" + blend("pop", "blend", more='label = "b"'),
            "b -> blend",
        ),
        (blend("pop", "Lists"), "'Lists' gives only lists"),
        (blend("pop", "mmr"), "'mmr' is re-ranked"),
        (blend("pop", "repeat"), "'repeat' is a sweep"),
        (blend("pop", "markov", more="weights = [1, 2]"), "only setting is `of`"),
        (blend("pop", "markov") + '[[models]]\nname = "ease"\ntuned_from = "blend"', "is a blend"),
        ('name = "ease"\nof = ["pop", "markov"]', 'only for name = "blend"'),
    ],
)
def test_a_bad_blend_is_refused_before_any_work(tmp_path, home, entry, message):
    put(tmp_path, "lists.py", LISTS)
    others = [POP, MARKOV, 'name = "lists.py:Lists"', 'name = "repeat"\nwindow = [1, 2]']
    others.append(MARKOV + '\nlabel = "mmr"\nrerank = { name = "mmr" }')
    with pytest.raises(SeqbenchError, match=message):
        api.run(with_genres(tmp_path, models=[entry, *others]))
    assert not trainings(home)


def test_it_brings_its_members_and_those_of_a_blend_in_it_and_adds_no_training(tmp_path):
    inner, others = (
        blend("pop", "markov", more='label = "inner"'),
        ['name = "ease"', 'name = "fmc"'],
    )
    models = [blend("inner", "ease", "pop"), inner, POP, MARKOV, *others]
    whole = load_benchmark(write_benchmark(tmp_path, models=models, top="tuning = { trials = 2 }"))
    steps = plan(whole.narrowed(models="blend"))
    assert [steps[one].place[2] for one in steps.ids("score")] == ["blend", "pop", "markov", "ease"]
    assert [len(steps.ids(action)) for action in ("tune", "train", "blend")] == [6, 3, 1]
    assert list(steps[steps.ids("blend")[0]].arguments["names"]) == ["pop", "markov", "ease"]


def test_a_blend_of_own_models_is_the_champion_and_is_served_as_tested(tmp_path, mlflow_client):
    models = [blend("a", "c"), blend("a", "b", more='label = "other"'), *decoyed(tmp_path)]
    path = with_genres(tmp_path, models=models)
    items = pl.read_csv(tmp_path / "items.csv")
    items.with_columns(sold=pl.col("item") != "i7").write_csv(tmp_path / "items.csv")
    edit(path, 'title = "title"', 'available = "sold"')
    results = api.run(path)
    assert not results.failures
    for part in ("validation", "test"):
        assert figure(results, "a", "ndcg_at_10", part) == pytest.approx(1 / np.log2(3))
        assert {figure(results, one, "ndcg_at_10", part) for one in ("blend", "other")} == {1}
    (run,) = (one for one in runs(mlflow_client) if one.data.tags["model"] == "blend")
    assert run.data.params["model.weights"] == "a 0.8, c 0.2"
    assert api.status(path)["shop", "leave-one-out"].champion.model == "blend"

    api.clean(days=0)
    (tmp_path / "only.csv").write_text("item\ni7\ni8\ni9\n")
    api.recommend(path, tmp_path / "lists.csv", only=tmp_path / "only.csv")
    assert set(pl.read_csv(tmp_path / "lists.csv")["item"]) == {"i8", "i9"}

    for name in "abc":
        shutil.rmtree(tmp_path / name)
    events = pl.DataFrame(walks(), ["user", "item", "time"], orient="row")
    histories = events.group_by("user").agg(items=pl.col("item").head(11)).to_dicts()
    for result in results.results[:2]:
        save_model(result.sources["packed"], saved := tmp_path / result.cell.model)
        served = mlflow.pyfunc.load_model(saved).predict(histories, {"k": 5})["items"]
        tested = pl.read_parquet(result.path("scored", "lists.parquet")).filter(
            pl.col("item") != "i7"
        )
        assert [list(one) for one in served] == [
            tested.filter(user=one["user"])["item"].head(5).to_list() for one in histories
        ]


@pytest.mark.usefixtures("mlflow_client")
def test_a_failed_member_fails_only_its_blends_and_a_table_trains_nothing(tmp_path, home):
    models = [blend("a", "c"), blend("a", "b", more='label = "other"'), *decoyed(tmp_path)]
    path = write_benchmark(tmp_path, models=models, protocol=LAST_EVENT)
    put(tmp_path, "b/steps.txt", "many")
    assert list(run_unpublished(path)) == ["train__shop__leave-one-out__b__seed-0"]
    (verdict,) = api.status(path)["shop", "leave-one-out"].verdicts.values()
    assert any("other" in cause and "its member b failed" in cause for cause in verdict.causes)

    before = trainings(home)
    put(tmp_path, "b/steps.txt", "2")
    gaps = api.table(path, "blend", out=tmp_path / "out").gaps
    assert {label for *_, label in gaps} == {"b", "other"} and trainings(home) == before
    assert gaps["shop", "leave-one-out", "other"] == "its member b has no result"


@pytest.mark.usefixtures("mlflow_client")
def test_seeds_refits_candidates_and_a_reranker(tmp_path):
    protocol = LAST_EVENT + "\nrefit = true\ncandidates = { sampled = 12 }"
    rerank = 'label = "mmr"\nrerank = { name = "mmr", relevance_weight = 1, candidates = 20 }'
    network = 'name = "fmc"\nepochs = 1\ndim = 4'
    models = [blend("fmc", "markov"), blend("fmc", "markov", more=rerank), network, MARKOV]
    results = scored(with_genres(tmp_path, models=models, protocol=protocol, top="seeds = [0, 1]"))
    by_cell = {(one.cell.model, one.cell.seed): one for one in results.results}
    first, second, reranked = (by_cell[key] for key in [("blend", 0), ("blend", 1), ("mmr", 1)])
    assert (
        first.variant == second.variant and second.sources["trained"] == reranked.sources["trained"]
    )
    assert reranked.metrics["test"]["sampled_ndcg_at_10"] == 1
    for name in ("validation.safetensors", "test.safetensors"):
        joined = load_file(second.path("trained", name))
        for key, own in load_file(by_cell["fmc", 1].path("trained", name)).items():
            assert np.array_equal(joined[f"members.0.{key}"], own)


@pytest.mark.usefixtures("mlflow_client")
def test_a_dates_weights_come_from_before_its_window_and_are_those_that_were_served(tmp_path):
    # Each user takes one step a week, but in week 3 all take the best-seller.
    rows = [
        (f"u{user}", "top" if week == 3 else f"i{(user + week) % 30}", ZERO + week * WEEK + user)
        for week in range(-2, 5)
        for user in range(30)
    ]
    rows += [(f"v{user}", "top", ZERO - WEEK + user) for user in range(9)]
    rows += [("w", f"i{step % 30}", ZERO - WEEK + step) for step in range(31)]
    path = weekly(tmp_path, rows, models=[blend("pop", "markov"), MARKOV, POP])
    earlier, later = on(path, 4), on(path, 5)
    _, tested, served = fits(earlier)
    assert (weights(tested), weights(served)) == ([[0, 1]], [[1, 0]])
    assert earlier.settings["model.served_weights"] == "pop 1, markov 0"
    assert served.ref == fits(later)[1].ref and earlier.design == later.design
    assert_tests_what_was_served(path, earlier, later)
