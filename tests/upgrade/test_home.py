"""A home that the released code made. Each test gets a copy, in another place."""

import json
import os
import shutil
import subprocess
import sys
from datetime import datetime

import mlflow
import pytest

from pipeline import api
from pipeline.definition.benchmark import load_benchmark
from pipeline.errors import SeqbenchError
from pipeline.orchestration import new_data
from pipeline.steps.job import Job
from tests.shop import Shop, date

pytestmark = pytest.mark.stack

CHAMPIONS = {
    "markov": 'name = "markov"',
    "caser": 'name = "caser"\nepochs = 2\ndim = 8',
    "horizon": 'name = "horizon"\nepochs = 2\ndim = 8\nlayers = 1',
}
HISTORIES = [
    {"user": f"u{n}", "items": [f"i{n + step}" for step in range(n)], "times": [*range(n)]}
    for n in range(1, 6)
]
MAKE = """
import json, sys, mlflow, pipeline
from pipeline import api
path, dates, names, histories = json.load(sys.stdin)
for day in dates:
    assert not api.run(path, as_of=day).failures
mlflow.set_tracking_uri(sys.argv[1])
lists = {
    name: mlflow.pyfunc.load_model(f"models:/shop.shop.{name}@champion").predict(histories)
    for name in names
}
print(json.dumps([pipeline.__file__, {name: one["items"].tolist() for name, one in lists.items()}]))
"""


def shop_in(folder, rules="", **models):
    """A protocol for each model, so that each is a champion."""
    shop = Shop(folder)
    shop.protocol = "\n[[protocols]]\n".join(
        f'name = "leave-one-out"\nlabel = "{name}"\n{rules}' for name in CHAMPIONS
    )
    shop.edit(*(f'{one}\nprotocols = ["{name}"]' for name, one in (CHAMPIONS | models).items()))
    return shop


@pytest.fixture(scope="module")
def made(released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    home = folder / "home"
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SEQBENCH", "MLFLOW"))}
    printed = subprocess.check_output(
        [sys.executable, "-c", MAKE, f"sqlite:///{home}/mlflow.db"],
        input=json.dumps([str(shop_in(folder).path), [date(1), date(2)], [*CHAMPIONS], HISTORIES]),
        cwd=released,
        env=inherited | {"SEQBENCH_HOME": str(home), "PYTHONPATH": str(released)},
        text=True,
    )
    source, lists = json.loads(printed.splitlines()[-1])
    assert source.startswith(str(released))
    return home, lists


@pytest.fixture
def lists(made, home):
    shutil.copytree(made[0], home)
    return made[1]


def answers(uri, version="@champion"):
    mlflow.set_tracking_uri(uri)
    try:
        models = {n: mlflow.pyfunc.load_model(f"models:/shop.shop.{n}{version}") for n in CHAMPIONS}
    finally:
        mlflow.set_tracking_uri(None)
    return {name: model.predict(HISTORIES)["items"].tolist() for name, model in models.items()}


def test_its_champions_load_where_they_are_and_give_the_same_lists(made):
    home, lists = made
    assert answers(f"sqlite:///{home}/mlflow.db") == lists


def test_its_dates_stay_current_and_in_the_report(lists, tmp_path, home, monkeypatch):
    shop = shop_in(tmp_path)
    for (_, name), split in api.status(shop.path).items():
        assert [f"{day:%F}" for day in split.verdicts] == [date(1), date(2)]
        assert (split.champion.model, f"{split.champion.as_of:%F}") == (name, date(2))
    monkeypatch.setattr(new_data, "_SECONDS_TO_SETTLE", 0)
    assert new_data.dates_to_rerun(Job(load_benchmark(shop.path))) == []
    files = {path: path.read_bytes() for path in home.glob("artifacts/**/*") if path.is_file()}
    earlier = {run.info.run_id: run.data.metrics for run in shop.runs() + shop.runs("benchmark")}

    assert not shop.run(3, out=tmp_path / "out").failures
    now = {run.info.run_id: run.data.metrics for run in shop.runs() + shop.runs("benchmark")}
    assert earlier.items() <= now.items() and (len(earlier), len(now)) == (8, 12)
    assert all(path.read_bytes() == content for path, content in files.items())
    marked = f"The rules have changed since {date(1)} to {date(2)} (ties = source)"
    assert (tmp_path / "out/report.html").read_text().count(marked) == 3
    assert answers(shop.uri, "/2") == lists != answers(shop.uri)

    shop.deliver([*shop.rows, ("u0", "late", shop.rows[10][2] + 1)])
    late = new_data.dates_to_rerun(Job(load_benchmark(shop.path)))
    assert [past.date for past in late] == [
        datetime.fromisoformat(f"{date(n)}T00Z") for n in (2, 3)
    ]
    why = new_data.reasons(Job(load_benchmark(shop.path)), [past.date for past in late])
    assert "1 event came late" in why[late[-1].date] and why.keys() == {one.date for one in late}


def test_under_its_rules_its_weights_are_the_gates_bar(lists, tmp_path):
    shop = shop_in(tmp_path, 'ties = "source"', markov='name = "pop"\nlabel = "markov"')
    assert "markov: ndcg_at_10 is" in shop.gate(3)
    status = api.status(shop.path)
    assert [f"{one.champion.as_of:%F}" for one in status.values()] == [date(2), date(3), date(3)]
    assert not any(one.other_rules for split in status.values() for one in split.figures.values())
    assert (
        f"its weights of {date(2)} get" in status["shop", "horizon"].verdicts.popitem()[1].notes[0]
    )


def test_after_a_clean_and_the_loss_of_its_artifacts_a_rollback_gives_the_same_lists(
    lists, tmp_path, home
):
    shop = shop_in(tmp_path)
    api.clean(days=0)
    shop.run(3)
    api.clean(days=0)
    shutil.rmtree(home / "artifacts")
    for name in CHAMPIONS:
        api.promote(shop.path, name, as_of=date(2))
    assert answers(shop.uri) == lists


def test_a_scratch_file_takes_nothing_from_its_champions(lists, tmp_path):
    shop = shop_in(tmp_path)
    shop.deliver([(f"t{user}", item, time) for user, item, time in shop.rows])
    assert "other data" in shop.gate(3)
    assert answers(shop.uri) == lists


def test_v7_a_cut_history_file_is_named_with_a_way_on(lists, tmp_path, home):
    shop, record = shop_in(tmp_path), next(home.glob("store/history/*/*"))
    record.write_bytes(record.read_bytes()[:100])
    with pytest.raises(SeqbenchError, match=f"{record.name} is damaged.*or delete it"):
        shop.run(3)
    record.unlink()
    assert all(len(split.verdicts) == 1 for split in api.status(shop.path).values())
