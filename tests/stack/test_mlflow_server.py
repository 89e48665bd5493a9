"""Publishing over HTTP, to an MLflow server that keeps its artifacts on S3."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import httpx
import pytest
from mlflow import MlflowClient

from pipeline import api
from pipeline.publishing.tracking import live
from pipeline.publishing.tracking.tags import DESCRIPTION
from pipeline.steps.fitting.checkpoints import Checkpoints
from tests.examples import seqbench, write_benchmark
from tests.stack.services import LOOPBACK, free_ports, kill_family, model_runs, wait_for
from tests.verdicts import CASER, LAST_EVENT, MARKOV, runs

pytestmark = pytest.mark.stack

BUCKET = "artifacts"


@contextmanager
def serving(command, url, **options):
    process = subprocess.Popen([sys.executable, "-m", "mlflow", *command], **options)

    def answers():
        assert process.poll() is None, "it stopped"
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    try:
        wait_for(url, answers)
        yield
    finally:
        kill_family(process)


@pytest.fixture(scope="module")
def server(compose, _empty_mlflow_database):
    """Its address, and its bucket. Only the server has the keys to that."""
    compose.up("s3")
    keys = {name: one for name, one in compose.environment("s3").items() if name.startswith("AWS_")}
    session = boto3.Session(keys["AWS_ACCESS_KEY_ID"], keys["AWS_SECRET_ACCESS_KEY"])
    bucket = session.resource("s3", endpoint_url=compose.url("8333")).create_bucket(Bucket=BUCKET)
    database, url = compose.folder / "mlflow.db", compose.url("5000")
    database.write_bytes(_empty_mlflow_database.read_bytes())
    command = ["server", "--host", LOOPBACK, "--port", compose.ports["5000"], "--workers", "1"]
    command += ["--backend-store-uri", f"sqlite:///{database}"]
    command += ["--artifacts-destination", f"s3://{BUCKET}"]
    own = {"MLFLOW_S3_ENDPOINT_URL": compose.url("8333"), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "0"}
    with serving(command, url, env=os.environ | keys | own, cwd=compose.folder):
        yield url, bucket


def test_two_processes_publish_once_and_the_champion_can_be_served(server, tmp_path, monkeypatch):
    # `mlflow models serve` looks for uvicorn on the PATH.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking := server[0])
    path = write_benchmark(tmp_path, protocol=LAST_EVENT, models=[CASER, MARKOV])
    with ThreadPoolExecutor() as pool:
        for done in pool.map(seqbench, ["run"] * 2, [path.rename(tmp_path / "twice.toml")] * 2):
            assert done.returncode == 0, done.stderr
            assert f"{tracking}/#/experiments/" in done.stdout and "seqbench ui" not in done.stdout
    found = model_runs(tracking, "twice")
    assert sorted(run.data.tags["model"] for run in found) == ["caser", "markov"]
    assert len({run.data.tags["mlflow.parentRunId"] for run in found}) == 1
    rows = MlflowClient(tracking).search_runs([found[0].info.experiment_id], "tags.kind = 'entry'")
    assert len(rows) == 2

    [port] = map(str, free_ports(1))
    serve = ["models", "serve", "--env-manager", "local", "--host", LOOPBACK, "--port", port]
    serve += ["--model-uri", "models:/twice.shop.leave-one-out@champion"]
    with serving(serve, scoring := f"http://{LOOPBACK}:{port}"):
        question = {"dataframe_records": [{"items": ["i3", "i4"]}], "params": {"k": 1}}
        answer = httpx.post(f"{scoring}/invocations", json=question, timeout=120, trust_env=False)
    assert answer.json()["predictions"] == [{"user": None, "items": ["i5"]}]


def test_live_curves_pruned_trials_and_replaced_reports(server, tmp_path, monkeypatch):
    url, bucket = server
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
    monkeypatch.setattr(live, "_SECONDS_BETWEEN_UPDATES", 0.01)
    client, epoch_done, shown = MlflowClient(url, url), Checkpoints.epoch_done, []
    client.create_experiment("shop")

    def wait_until_shown(*arguments):
        epoch_done(*arguments)
        if not shown:
            shown.extend(wait_for("a curve", lambda: [r for r in runs(client) if r.data.metrics]))

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "epoch_done", wait_until_shown)
        assert not api.run(write_benchmark(tmp_path, protocol=LAST_EVENT, models=[CASER])).failures
    assert [(run.info.status, "train/loss" in run.data.metrics) for run in shown] == [
        ("RUNNING", True)
    ]

    searched = 'name = "fmc"\nlabel = "caser"\nepochs = 8\npatience = 8\ndim = 8'
    path = write_benchmark(
        tmp_path, protocol=LAST_EVENT, models=[searched], top="tuning.trials = 12"
    )
    results = api.run(path)
    states = {"complete": "FINISHED", "pruned": "KILLED"}
    assert [run.info.status for run in runs(client, "trial")] == [
        states[one] for one in results.trials["state"]
    ]
    assert "pruned" in results.trials["state"]
    (old, new), (old_parent, new_parent) = runs(client), runs(client, "benchmark")
    [best] = [run for run in runs(client, "trial") if run.data.tags["best"] == "true"]
    assert (
        f"{best.info.run_id}?workflowType=machine_learning) has the best validation ndcg@10"
        in (new.data.tags[DESCRIPTION])
    )
    assert old.info.run_id == shown[0].info.run_id and new.info.run_id in old.data.tags[DESCRIPTION]
    [stored] = [
        one
        for one in bucket.objects.all()
        if one.key.endswith(f"{old_parent.info.run_id}/artifacts/report.html")
    ]
    assert new_parent.info.run_id in stored.get()["Body"].read().decode()
