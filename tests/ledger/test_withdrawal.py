import socket

import pytest

from pipeline import api
from pipeline.ledger.history import History
from tests.examples import DAY, START, walks, write_benchmark, write_events
from tests.verdicts import LAST_EVENT, runs
from tests.verdicts import without_charts as without_charts

EARLY, LATE = "2023-11-20", "2023-11-27"


@pytest.fixture
def shop(tmp_path, mlflow_client):
    path = write_benchmark(tmp_path, protocol=LAST_EVENT)
    for date in (EARLY, LATE):
        assert not api.run(path, as_of=date).failures
    return path


def remove_first(days, shop):
    write_events(shop.parent / "events.csv", [r for r in walks() if r[2] >= START + days * DAY])


def current_dates(results, client):
    """In the history, among MLflow's runs of models, and among their parents."""
    history = [entry.cell.as_of for entry in History(results.job.store, "shop").current()]
    models, parents = (
        [run.data.tags["as_of"] for run in found if run.data.tags["superseded"] == "false"]
        for found in (runs(client), runs(client, "benchmark"))
    )
    return [sorted(date[:10] for date in dates) for dates in (history, models, parents)]


@pytest.mark.parametrize("days", [6, 5], ids=["no events", "no queries"])
def test_a_date_left_with_too_little_data_has_no_result_until_it_is_back(shop, mlflow_client, days):
    remove_first(days, shop)
    starved = api.run(shop, as_of=EARLY)
    assert starved.walk.starved
    assert current_dates(starved, mlflow_client) == [[LATE]] * 3

    remove_first(0, shop)
    assert current_dates(api.run(shop, as_of=EARLY), mlflow_client) == [[EARLY, LATE]] * 3
    assert len(runs(mlflow_client)) == 2


def test_an_audit_and_missing_files_withdraw_nothing(shop, mlflow_client):
    remove_first(6, shop)
    assert api.audit(shop, as_of=EARLY).failures
    (shop.parent / "events.csv").unlink()
    assert current_dates(api.run(shop, as_of=EARLY), mlflow_client) == [[EARLY, LATE]] * 3


def test_with_mlflow_down_it_fails_and_the_next_run_withdraws(shop, mlflow_client, monkeypatch):
    remove_first(6, shop)
    with socket.socket() as refusing, monkeypatch.context() as patch:
        refusing.bind(("127.0.0.1", 0))
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        down = api.run(shop, as_of=EARLY)
    assert not down.walk.starved
    assert "ConnectionRefusedError" in down.failures["split shop / leave-one-out"]
    assert current_dates(api.run(shop, as_of=EARLY), mlflow_client) == [[LATE]] * 3
