"""A shop's kinds, sessions, prices, stock and new products, from its files to a served model."""

import random

import mlflow.pyfunc
import numpy as np
import pandas as pd
import polars as pl
import pytest

from pipeline import api
from pipeline.data.split_files import SplitFiles
from pipeline.evaluation.ranking_files import read_ranking
from pipeline.publishing.tracking.models import save_model
from pipeline.steps.pack import answers
from tests.examples import DAY, START
from tests.verdicts import scored
from tests.verdicts import without_charts as without_charts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("mlflow_client")]

SMALL = "epochs = 2\ndim = 8\nlayers = 1\nheads = 1\nlearning_rate = 0.05"
SASREC, HORIZON, HSTU = (f'name = "{name}"\n{SMALL}' for name in ("sasrec", "horizon", "hstu"))
RERANKED = '\nrerank = { name = "mmr", candidates = 25 }'
BENCHMARK = """
[[datasets]]
name = "shop"
path = "events.csv"
min_user_events = 1
min_item_events = 1
columns = { kind = "action", session = "visit", values = ["price"] }

[datasets.items]
path = "items.csv"
attributes = ["genre"]
available = "in_stock"
since = "launched"
vectors = { path = "vectors.parquet", column = "vector" }

[[protocols]]
name = "global-time"
target_kinds = ["buy"]
validation_from = 2023-11-30T12:00:00
test_from = 2023-12-02T12:00:00
seen = "hidden"
"""
NEAREST = """
import torch
from pipeline.models import Model

class Nearest(Model):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        vectors = torch.tensor(task.vectors)
        self.distances = torch.nn.Buffer(torch.cdist(vectors, vectors))

    @classmethod
    def reads_vectors(cls, settings):
        return True

    def score(self, history):
        return -self.distances[history.last(1)[:, 0]]
"""
DATE = "2024-01-01"
NAMES = {"items": "item", "times": "time", "kinds": "kind", "sessions": "session"}


def events(kinds=("buy", "view")):
    """Items from i30 on first appear in the test part."""
    rng = random.Random(0)
    return pl.DataFrame(
        {
            "user": f"u{user}",
            "item": f"i{rng.randrange(34 if step > 17 else 30)}",
            "time": START + step * DAY + user,
            "action": "buy" if step == 19 else rng.choice(kinds),
            "visit": f"{user}-{step // 3}",
            "price": rng.choice([None, -2.0, 3.5, 900.0]),
        }
        for user in range(40)
        for step in range(20)
    )


def write(folder, *models, rows=None, sold_out=(), later=0, twist=0):
    """The `later` items are launched after the run's date. The first is a twin of i31."""
    (events() if rows is None else rows).write_csv(folder / "events.csv")
    ids = [f"i{item}" for item in range(34 + later)]
    vectors = np.random.default_rng(0).normal(size=(len(ids), 4))
    vectors[34:35] = vectors[31]
    vectors[0, 0] += twist
    pl.DataFrame({"item": ids, "vector": vectors}).write_parquet(folder / "vectors.parquet")
    pl.DataFrame(
        {
            "item": ids,
            "genre": [f"g{item % 3 if item < 35 else 'new'}" for item in range(len(ids))],
            "in_stock": [item not in sold_out for item in ids],
            "launched": ["2023-01-01"] * 34 + ["2025-01-01"] * later,
        }
    ).write_csv(folder / "items.csv")
    tables = [BENCHMARK, *(f"[[models]]\n{model}" for model in models)]
    (folder / "shop.toml").write_text("\n".join(tables))
    return folder / "shop.toml"


def run(folder, *models, **shop):
    return scored(write(folder, *models, **shop), as_of=DATE)


def served(result, folder):
    package = result.sources["packed"]
    save_model(package, folder / package.key)
    model = mlflow.pyfunc.load_model(str(folder / package.key), suppress_warnings=True)
    return lambda rows, k=20: model.predict(rows, {"k": k})["items"].tolist()


def questions(result):
    files = SplitFiles(result.sources["split"])
    rows, names = files.scan().collect(), NAMES | {"value:price": "value:price"}
    return [
        {"user": user}
        | {name: rows.filter(user=user)[column][:-1].to_list() for name, column in names.items()}
        for user in files.query_ids("test")["user"]
    ]


def gate_answers(results, result, package):
    files = SplitFiles(result.sources["split"])
    return answers(results.job, package, files, files.split.queries["test"], 20)


@pytest.mark.parametrize("model", [SASREC, HORIZON + RERANKED, HSTU], ids=["sas", "hor", "hstu"])
def test_with_every_column_it_gives_the_benchmarks_lists(tmp_path, model):
    results = run(tmp_path, model)
    (result,) = results.results
    assert SplitFiles(result.sources["split"]).split.task.new_items == 4
    lists = results.lists().collect().group_by("user", maintain_order=True).agg("item")
    ask, rows, expected = served(result, tmp_path), questions(result), lists["item"].to_list()
    assert ask(rows) == ask(pd.DataFrame(rows)) == ask(pl.DataFrame(rows)) == expected
    for column in ("kinds", "sessions", "value:price"):
        assert ask(pd.DataFrame(rows).drop(columns=column)) != expected
    found = gate_answers(results, result, result.sources["packed"])
    np.testing.assert_equal(vars(found), vars(read_ranking(result.answers, "test")))


def test_only_a_target_is_seen_and_bad_columns_are_named(tmp_path):
    ask = served(run(tmp_path, 'name = "pop"').results[0], tmp_path)
    row = {"items": ["i1", "i2", "i3", "i4"], "kinds": ["view", "buy", None, "unheard of"]}
    assert set(row["items"]) & set(ask([row], 40)[0]) == {"i1", "i4"}
    assert not set(row["items"]) & set(ask([{"items": row["items"]}], 40)[0])
    faults = {
        "1 `items` and 2 `kinds`": {"kinds": ["buy", "buy"]},
        "`kinds` must be a list": {"kinds": "buy"},
        "`value:price` must be numbers": {"value:price": ["cheap"]},
        "value:price": {"value:prize": [1]},
    }
    for message, columns in faults.items():
        with pytest.raises(Exception, match=message):  # The packed copy of our error.
            ask([{"items": ["i1"]} | columns])


def test_the_gate_matches_kinds_by_name(tmp_path):
    (old,) = run(tmp_path, SASREC).results
    results = run(tmp_path, 'name = "pop"', rows=events(("add", "buy", "view")))
    (today,) = results.results
    files = SplitFiles(today.sources["split"])
    assert files.split.task.kinds == ("add", "buy", "view")
    lists = gate_answers(results, today, old.sources["packed"]).lists
    ids = files.items["id"].to_numpy()
    assert ids[lists].tolist() == served(old, tmp_path)(questions(today))


@pytest.mark.parametrize("model", [SASREC, HORIZON + RERANKED, HSTU], ids=["sas", "hor", "hstu"])
def test_stock_and_later_products_reach_the_served_lists_and_nothing_else(tmp_path, model):
    (before,) = run(tmp_path, model).results
    sold_out = {"i1", "i2", "i3", "i32", "i36"}
    results = run(tmp_path, model, sold_out=sold_out, later=3)
    (after,) = results.results
    assert after.fingerprint == before.fingerprint
    for role in ("trained", "ranked", "scored"):
        assert after.sources[role].key == before.sources[role].key
    found = gate_answers(results, after, after.sources["packed"])
    np.testing.assert_equal(vars(found), vars(read_ranking(before.answers, "test")))

    ask, rows = served(after, tmp_path), [*questions(after), {"items": ["stranger"]}]
    listed = {item for row in ask(rows, 25) for item in row}
    assert not listed & sold_out
    assert listed & {"i34", "i35"} == (set() if model == HSTU else {"i34", "i35"})
    if model == SASREC:
        twins = [
            {"items": ["i5", item], "kinds": ["buy", "view"]} for item in ("i31", "i34", "i35")
        ]
        known, twin, other = ask(twins, 40)
        assert known == twin != other
        assert known.index("i34") == known.index("i31") + 1


def test_an_own_model_that_reads_vectors_ranks_later_products(tmp_path):
    (tmp_path / "near.py").write_text(NEAREST)
    (result,) = run(tmp_path, 'name = "near.py:Nearest"', later=2).results
    assert served(result, tmp_path)([{"items": ["i31"]}, {"items": ["i34"]}], 1) == [
        ["i34"],
        ["i31"],
    ]


def test_the_champion_follows_the_stock_from_run_to_run(tmp_path, mlflow_client):
    for sold_out in (set(), {"i1", "i2"}, {"i3"}, set()):
        assert not api.run(write(tmp_path, 'name = "markov"', sold_out=sold_out)).failures
        version = mlflow_client.get_model_version_by_alias("shop.shop.global-time", "champion")
        model = mlflow.pyfunc.load_model(version.source)
        (listed,) = model.predict([{"items": ["i9"]}], {"k": 40})["items"]
        assert {"i1", "i2", "i3"} - set(listed) == sold_out


@pytest.mark.parametrize("is_rollback", [True, False], ids=["rolled back", "no new event"])
def test_so_does_one_of_an_earlier_date(tmp_path, mlflow_client, is_rollback):
    first = "2023-12-03" if is_rollback else "2023-12-20"

    def lists_after(**shop):
        path = write(tmp_path, SASREC, **shop)
        assert not api.run(path, as_of=DATE).failures
        version = mlflow_client.get_model_version_by_alias("shop.shop.global-time", "champion")
        assert version.tags["as_of"].startswith(first)
        model = mlflow.pyfunc.load_model(version.source)
        return version.version, model.predict([{"items": ["i9"]}], {"k": 40})["items"][0]

    path = write(tmp_path, SASREC, sold_out={"i3"})
    api.run(path, as_of=f"{first}T23:00")
    if is_rollback:
        api.run(path, as_of=DATE)
        api.promote(path, "sasrec", as_of=f"{first}T23:00")
    own = lists_after(sold_out={"i3"})
    restocked = lists_after(sold_out={"i1"}, later=1)
    assert set(restocked[1]) == set(own[1]) - {"i1"} | {"i3", "i34"}
    trained = {f"i{item}" for item in range(30)} - {"i1", "i3"}
    assert [i for i in restocked[1] if i in trained] == [i for i in own[1] if i in trained]
    api.clean(days=0)
    assert lists_after(sold_out={"i1"}, later=1) == restocked
    assert set(lists_after()[1]) == {*own[1], "i3"}
    assert lists_after(sold_out={"i3"}) == own


def test_vectors_of_another_space_add_no_product_to_an_earlier_champion(tmp_path, mlflow_client):
    api.run(write(tmp_path, SASREC), as_of="2023-12-20")
    path = write(tmp_path, SASREC, sold_out={"i1"}, later=1)
    vectors = pl.read_parquet(tmp_path / "vectors.parquet")
    vectors.with_columns(pl.col("vector").arr.to_list().list.head(3)).write_parquet(
        tmp_path / "vectors.parquet"
    )
    assert not api.run(path, as_of=DATE).failures
    version = mlflow_client.get_model_version_by_alias("shop.shop.global-time", "champion")
    (listed,) = mlflow.pyfunc.load_model(version.source).predict([{"items": ["i9"]}], {"k": 40})[
        "items"
    ]
    assert version.tags["as_of"].startswith("2023-12-20")
    assert "i2" in listed and not {"i1", "i34"} & set(listed)


def test_a_changed_vector_retrains_only_the_models_that_read_it(tmp_path):
    models = SASREC, f"{HORIZON}\nvectors = false", 'name = "pop"'
    before, after = (run(tmp_path, *models, twist=twist).results for twist in (0, 1))
    for role in ("trained", "ranked"):
        pairs = zip(before, after, strict=True)
        same = [old.sources[role].key == new.sources[role].key for old, new in pairs]
        assert same == [False, True, True]
