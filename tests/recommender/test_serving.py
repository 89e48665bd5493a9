import json
import random
import shutil
import subprocess
import sys
from textwrap import dedent

import mlflow.pyfunc
import numpy as np
import pandas as pd
import polars as pl
import pytest

from pipeline import api
from pipeline.data.split_files import SplitFiles
from pipeline.evaluation.ranking_files import read_ranking
from pipeline.publishing.tracking.models import save_model
from pipeline.steps import pack
from tests.examples import walks, write_benchmark
from tests.verdicts import CASER, LAST_EVENT, MARKOV, scored, with_genres
from tests.verdicts import without_charts as without_charts

pytestmark = pytest.mark.usefixtures("mlflow_client")

OWN = """
    import torch
    from pipeline.models import Model
    from parts.reach import REACH

    class Ahead(Model):
        def score(self, history):
            wanted = (history.last(1) + REACH) % self.task.items
            return -(torch.arange(self.task.items) - wanted).abs().float()
"""


def uneven_walks():
    """With gaps from seconds to days, and a user and an item that appear only at the end."""
    rng, rows, now = random.Random(0), [], {}
    for user, item, time in walks(length=24, items=40):
        now[user] = now.get(user, time) + rng.choice([1, 600, 90_000])
        rows.append((user, item, now[user]))
    late = ("i1", "new", "i2", "i3")
    return rows + [("late", item, 1_800_000_000 + step) for step, item in enumerate(late)]


def questions_and_answers(results):
    """Each test query's history, from the exported split, and its list in lists.parquet."""
    files = SplitFiles(results.results[0].sources["split"])
    events, rule = files.scan().collect(), files.protocol["queries"]
    lists = results.lists().collect().group_by("user", "query", maintain_order=True).agg("item")
    questions = []
    for user, query, _ in lists.iter_rows():
        own = events.filter(user=user)
        end = len(own) - 1 if rule == "last-event" else (own["part"] != "test").sum() + query
        questions.append(
            {
                "user": user,
                "items": own["item"][:end].to_list(),
                "times": own["time"][:end].to_list(),
            }
        )
    return questions, lists["item"].to_list()


def loaded(results, folder):
    save_model(results.results[0].sources["packed"], folder / "saved")
    return mlflow.pyfunc.load_model(str(folder / "saved"), suppress_warnings=True)


@pytest.mark.parametrize(
    ("protocol", "model"),
    [
        ("caser", CASER),
        ("idsr", 'name = "idsr"\nepochs = 1\ndim = 8'),
        ("idsr", CASER + '\nrerank = { name = "expected-hit", max_recall_loss = 0.2 }'),
        ("leave-one-out", MARKOV + '\nrerank = { name = "dpp" }'),
        ("global-time", CASER),
        ("leave-one-out", 'name = "hstu"\nepochs = 1\ndim = 8\ngaps = true'),
    ],
)
def test_the_logged_model_gives_the_benchmarks_lists(tmp_path, protocol, model):
    path = with_genres(tmp_path, uneven_walks(), protocol=f'name = "{protocol}"', models=[model])
    results = scored(path)
    questions, answers = questions_and_answers(results)
    recommender = loaded(results, tmp_path)
    assert recommender.predict(questions)["items"].tolist() == answers
    sources = results.results[0].sources
    files, stored = SplitFiles(sources["split"]), sources.get("reranked", sources["ranked"])
    ranking = read_ranking(stored, "test")
    queries, length = files.split.queries["test"], ranking.lists.shape[1]
    found = pack.answers(results.job, sources["packed"], files, queries, length)
    np.testing.assert_equal(vars(found), vars(ranking))
    if "gaps" in model:
        untimed = pd.DataFrame(questions).drop(columns="times")
        assert recommender.predict(untimed)["items"].tolist() != answers


def test_a_new_process_loads_the_champion_without_the_users_files(tmp_path, home):
    project = tmp_path / "project"
    (project / "parts").mkdir(parents=True)
    (project / "mine.py").write_text(dedent(OWN))
    (project / "parts" / "reach.py").write_text("REACH = 1\n")
    results = api.run(with_genres(project, models=['name = "mine.py:Ahead"']))
    assert not results.failures
    questions, answers = questions_and_answers(scored(project / "shop.toml", models=["Ahead"]))
    shutil.rmtree(project)
    shutil.rmtree(home / "store")
    code = f"""
        import json, sys, mlflow
        mlflow.set_tracking_uri("sqlite:///{home}/mlflow.db")
        model = mlflow.pyfunc.load_model("models:/shop.shop.leave-one-out@champion")
        print(json.dumps(model.predict(json.load(sys.stdin))["items"].tolist()))
    """
    asked = json.dumps(questions, default=lambda time: time.isoformat())
    printed = subprocess.check_output([sys.executable, "-c", dedent(code)], input=asked, text=True)
    assert json.loads(printed) == answers


def test_it_copes_with_unknown_ids_and_names_the_fault_in_bad_input(tmp_path):
    rows = [(user[1:], item[1:], time) for user, item, time in walks()]
    results = scored(write_benchmark(tmp_path, rows, protocol=LAST_EVENT, models=[CASER]))
    model = loaded(results, tmp_path)

    def lists(*histories, **params):
        return model.predict(list(histories), params or None)["items"].tolist()

    known, numbers, stranger, nobody, noisy, blank = lists(
        {"user": "7", "items": ["1", "2"]},
        {"user": 7, "items": [1, 2], "times": [10, 20]},
        {"user": "who", "items": ["1", "2"]},
        {"items": ["1", "2"]},
        {"user": "7", "items": ["what", "1", None, "2"]},
        {"user": "7", "items": ["what"]},
    )
    assert known == numbers == noisy != stranger == nobody
    assert len(set(stranger)) == 20 and not {"1", "2"} & set(stranger)
    events = SplitFiles(results.results[0].sources["split"]).scan().collect()
    counts = dict(events.filter(part="train")["item"].value_counts().rows())
    assert [counts[item] for item in blank] == sorted(counts.values(), reverse=True)[:20]
    assert lists({"user": "7", "items": ["1", "2"]}, k=3) == [known[:3]]
    for frame in (pl.DataFrame, pd.DataFrame):
        assert model.predict(frame({"user": [7, None], "items": [[1, 2]] * 2}))[
            "items"
        ].tolist() == [known, nobody]

    for history, message in [
        ({"item": ["1"]}, "Did you mean 'items'"),
        ({"items": "12"}, "must be a list"),
        ({"items": ["1", "2"], "times": [5]}, "2 `items` and 1 `times`"),
        ({"items": ["1", "2"], "times": [5, 4]}, "go backwards"),
    ]:
        with pytest.raises(Exception, match=message) as refusal:
            lists(history)
        assert refusal.typename == "SeqbenchError"  # The packed code's own class.
