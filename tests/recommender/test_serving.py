import json
import random
import sys

import mlflow.pyfunc
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from mlflow.pyfunc.scoring_server import invocations

from pipeline.data.split_files import SplitFiles
from pipeline.evaluation.ranking_files import read_ranking
from pipeline.steps import pack
from tests.examples import walks, write_benchmark
from tests.recommender.packing import packed, saved
from tests.verdicts import CASER, LAST_EVENT, MARKOV, scored, with_genres
from tests.verdicts import without_charts as without_charts

pytestmark = pytest.mark.usefixtures("mlflow_client")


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
    return mlflow.pyfunc.load_model(saved(results, folder / "saved"), suppress_warnings=True)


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
    found = pack.answers(results.job, packed(results), files, queries, length)
    np.testing.assert_equal(vars(found), vars(ranking))
    if "gaps" in model:
        untimed = pd.DataFrame(questions).drop(columns="times")
        assert recommender.predict(untimed)["items"].tolist() != answers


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
    assert lists({"items": []}) == lists({"items": ["what"], "times": [1]}) == [blank]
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


@pytest.fixture
def numbered(tmp_path):
    """A model whose users and items have numbers for ids."""
    rows = [(12900 + int(user[1:]), item[1:], time) for user, item, time in walks()]
    return loaded(scored(write_benchmark(tmp_path, rows, models=[CASER])), tmp_path)


def test_c8_each_payload_form_gets_valid_json_with_the_ids_as_sent(numbered):
    def served(body):
        sent = json.dumps(body | {"params": {"k": 5}})
        text = invocations(sent, "application/json", numbered, None).response
        return json.loads(text, parse_constant=pytest.fail, parse_float=pytest.fail)["predictions"]

    for user, number in [(12921, int), ("12921", str)]:
        rows = [
            {"user": user, "items": [number(1), number(2), number(3)], "times": [5, 6, 9]},
            {"items": [number(4)]},
        ]
        lists = numbered.predict(rows, {"k": 5})["items"].tolist()
        expected = [{"user": user, "items": lists[0]}, {"user": None, "items": lists[1]}]
        assert numbered.predict([{"items": rows[0]["items"]}], {"k": 5})["items"][0] != lists[0]
        table = [[row.get(name) for name in rows[0]] for row in rows]
        # MLflow makes one array of each column of these two, so their rows must be alike.
        padded = [
            rows[0],
            {"user": None, "items": [number(4), None, None], "times": [1, None, None]},
        ]
        for body in [
            {"dataframe_records": rows},
            {"dataframe_split": {"columns": list(rows[0]), "data": table}},
            {"inputs": rows},
            {"inputs": {name: [row[name] for row in padded] for name in rows[0]}},
            {"instances": padded},
        ]:
            assert served(body) == expected, body
        assert served({"instances": rows[:1]}) == served({"inputs": rows[0]}) == expected[:1]
    assert served({"dataframe_records": []}) == []

    long = [{"user": 2**53 + 1, "items": [1]}, {"items": [1]}]
    assert served({"inputs": long})[0]["user"] == 2**53 + 1
    with pytest.raises(Exception, match="send ids as text"):
        numbered.predict(pd.DataFrame(long))


def test_o10_a_served_model_heeds_the_device(numbered, tmp_path, monkeypatch):
    def load(device, has_gpu):
        monkeypatch.setenv("SEQBENCH_DEVICE", device)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
        return mlflow.pyfunc.load_model(str(tmp_path / "saved"))

    monkeypatch.setattr(torch.nn.Module, "to", lambda model, to: used.append(to.type) or model)
    used = []
    for device, expected in {"cpu": "cpu", "auto": "cuda", "": "cuda", "cuda": "cuda"}.items():
        used.clear()
        load(device, has_gpu=True)
        assert set(used) == {expected}
    for device, message in [("cuda", "sees no GPU"), ("gpu", "unknown device 'gpu'")]:
        with pytest.raises(Exception, match=message):
            load(device, has_gpu=False)


def test_requests_share_the_item_table_that_the_first_puts_together(numbered, monkeypatch):
    package = numbered.metadata.flavors["python_function"]["loader_module"].partition(".")[0]
    kind, calls = sys.modules[f"{package}.pipeline.models.caser"].Caser, []
    output = kind.output
    monkeypatch.setattr(kind, "output", lambda model: calls.append(1) or output(model))
    for item in (1, 2, 3):
        numbered.predict([{"items": [item]}])
    assert len(calls) == 1
