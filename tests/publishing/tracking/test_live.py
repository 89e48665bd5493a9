import socket
import time

import pytest

from pipeline import api
from pipeline.publishing.tracking import live
from pipeline.steps.fitting.checkpoints import Checkpoints
from tests.examples import write_benchmark
from tests.verdicts import CASER, LAST_EVENT, runs, scored
from tests.verdicts import without_charts as without_charts


@pytest.fixture
def shop(tmp_path):
    return write_benchmark(tmp_path, protocol=LAST_EVENT, models=[CASER])


@pytest.fixture
def server_socket(monkeypatch):
    """MLflow's address is a socket of ours that refuses, or once it listens, never answers."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        uri = f"http://me:hunter2@127.0.0.1:{server.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        yield server


def test_the_curve_shows_while_training_and_a_resumed_one_ends_in_the_same_run(
    shop, mlflow_client, monkeypatch
):
    monkeypatch.setenv("SEQBENCH_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr(live, "_SECONDS_BETWEEN_UPDATES", 0.01)
    mlflow_client.create_experiment("shop", (shop.parent / "artifacts").as_uri())
    epoch_done, shown = Checkpoints.epoch_done, []

    def stop_once_shown(*arguments):
        epoch_done(*arguments)
        deadline = time.monotonic() + 30
        while not shown and time.monotonic() < deadline:
            shown.extend(run for run in runs(mlflow_client) if "train/loss" in run.data.metrics)
            time.sleep(0.02)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "epoch_done", stop_once_shown)
        api.run(shop)
    assert [run.info.status for run in shown] == ["RUNNING"]

    assert not api.run(shop).failures
    (run,) = runs(mlflow_client)
    assert (run.info.run_id, run.info.status) == (shown[0].info.run_id, "FINISHED")
    points = mlflow_client.get_metric_history(run.info.run_id, "train/seconds")
    assert sorted(point.step for point in points) == [1, 2]


def test_with_mlflow_down_training_ends_and_is_published_later(
    shop, mlflow_client, server_socket, monkeypatch, capfd
):
    results = api.run(shop)
    (reason,) = results.failures.values()
    assert "MLflow at http://127.0.0.1:" in reason and "ConnectionRefusedError" in reason
    assert "hunter2" not in reason + "".join(capfd.readouterr())
    assert results.leaderboards

    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    later = api.run(shop)
    assert later.outputs("train") == results.outputs("train") and not later.failures
    assert "train/loss" in runs(mlflow_client)[0].data.metrics


def test_training_does_not_wait_for_a_server_that_hangs(shop, server_socket):
    server_socket.listen()
    assert scored(shop).results
    server_socket.settimeout(30)
    with server_socket.accept()[0] as request:
        request.settimeout(0.2)
        with pytest.raises(TimeoutError):  # Not closed: the question is still open.
            while request.recv(4096):
                pass
