"""What follows the data's size: the loss, the users who are asked, refusals and the time left."""

import re

import numpy as np
import pytest

from pipeline import api, progress
from pipeline.data import asked_users
from pipeline.data.split import Task
from pipeline.data.split_files import SplitFiles
from pipeline.definition import plugins
from pipeline.steps.fitting import room as early_check
from pipeline.training import room, settings
from pipeline.training.randomness import CPU
from tests.examples import DAY, START, walks, write_benchmark
from tests.protocols.rolled import asked, results_at
from tests.steps.fitting.steps import fitted

LAST_EVENT = 'name = "leave-one-out"'


def test_a_large_catalogue_gets_a_sampled_softmax_unless_a_loss_is_set(
    tmp_path, mlflow_client, monkeypatch, capfd
):
    monkeypatch.setattr(settings, "_MOST_ITEMS_IN_SOFTMAX", 29)
    models = ['name = "gru4rec"\nepochs = 1', 'name = "narm"\nepochs = 1\nloss = "softmax"']
    chosen, kept = results_at(write_benchmark(tmp_path, models=models))
    assert (chosen.settings["model.loss"], kept.settings["model.loss"]) == (
        "sampled-softmax",
        "softmax",
    )
    said = re.findall("for the data's size: (.*)", capfd.readouterr().err)
    assert said == ["loss = sampled-softmax, batch_size = 64"]


def users_asked(folder, protocol, rows=None, seconds=None):
    (result,) = results_at(write_benchmark(folder, rows, protocol=protocol), seconds)
    return {
        part: asked(SplitFiles(result.sources["split"]), part) for part in ("validation", "test")
    }


def test_a_sample_asks_the_same_queries_of_fewer_users(tmp_path, mlflow_client, capfd):
    everyone = users_asked(tmp_path, LAST_EVENT)
    some = users_asked(tmp_path, f"{LAST_EVENT}\ntest_users = 7")
    assert "test: a fixed sample of 7 of 40 users is asked" in capfd.readouterr().err
    assert len(some["test"]) == 7
    assert some["test"].keys() == some["validation"].keys()
    assert all(some[part].items() <= everyone[part].items() for part in some)
    audit = api.audit(tmp_path / "shop.toml").splits["shop", "leave-one-out"].figures["Test"]
    assert (audit["Queries"], audit["Users left out of the sample"]) == (7, 33)


def test_the_sample_follows_the_ids_and_not_the_date_or_the_rows(tmp_path, mlflow_client):
    protocol = 'name = "rolling"\ntest_days = 2\ntest_users = 7'
    early = users_asked(tmp_path, protocol, seconds=START + 8 * DAY)
    late = users_asked(tmp_path, protocol, walks()[::-1], seconds=START + 10 * DAY)
    assert early["test"].keys() == late["test"].keys()


@pytest.mark.parametrize(
    ("most", "key", "count"), [(1200, "", 40), (1199, "", 9), (1199, 'test_users = "all"', 40)]
)
def test_users_are_sampled_only_where_all_would_cost_too_much(
    tmp_path, mlflow_client, monkeypatch, most, key, count
):
    monkeypatch.setattr(asked_users, "MOST_SCORES", most)
    monkeypatch.setattr(asked_users, "USUAL_SAMPLE", 9)
    assert len(users_asked(tmp_path, f"{LAST_EVENT}\n{key}")["test"]) == count


def test_a_refusal_names_settings_that_fit(monkeypatch):
    kind, task = plugins.load("model", "bpr"), Task(10, 1000)
    weights = sum(one.nbytes for one in kind(kind.Settings(dim=64), task).state_dict().values())
    monkeypatch.setattr(room, "memory_bytes", lambda _: weights * 2)  # Training takes six times.
    with pytest.raises(room.NoRoomError) as refusal:
        room.require_room(kind, kind.Settings(dim=64), task, CPU, lambda: np.arange(1000))
    assert str(refusal.value).endswith(
        "It would fit with dim = 16, or with the dataset's min_item_events = 750, "
        "for up to 250 items."
    )


def test_a_refusal_comes_before_any_training(tmp_path, mlflow_client, monkeypatch, capfd):
    monkeypatch.setattr(early_check, "_FEW_IDS", 0)
    monkeypatch.setattr(room, "memory_bytes", lambda _: 10**5)
    models = ['name = "pop"', 'name = "bpr"\ndim = 1024']
    _, failures = fitted(write_benchmark(tmp_path, models=models))
    assert list(failures) == ["train shop / caser / bpr / seed-0"]
    said = capfd.readouterr().err
    assert said.index("It would fit with dim = 32") < said.index("train shop / caser / pop")


def test_a_long_step_tells_the_time_left(monkeypatch, capfd):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.bar("train") as update:
        for now[0], done, total in ((0, 2, 10), (30, 4, 10), (31, 1, 3), (91, 2, 3)):
            update(done, total, f"epoch {done}")
    assert capfd.readouterr().err.splitlines() == [
        "  train: epoch 4; up to 0:01:30 left",
        "  train: epoch 2; up to 0:01:00 left",
    ]
