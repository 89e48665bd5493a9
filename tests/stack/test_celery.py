"""One run under CeleryExecutor, with MLflow down and the training's worker killed on the way."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import mlflow
import pytest

from pipeline import api
from pipeline.errors import SeqbenchError
from pipeline.publishing.tracking.tags import CONTENT
from pipeline.settings import Settings
from pipeline.store.outputs import Store
from pipeline.store.result import Result
from tests.examples import write_benchmark
from tests.stack.services import LOOPBACK, Airflow, listening_hosts, model_runs, wait_for

pytestmark = pytest.mark.stack

TRAINER = "no-gpu-worker"
TRAIN, ANNOUNCE = "train__shop__caser__held__seed-0", "announce"
HELD_MODEL = '''
import itertools
import time
from pathlib import Path

from pipeline.models.caser import Caser

HOLD = Path(__file__).with_name("hold")
validations = itertools.count(1)


class Held(Caser):
    """Stands still in its third epoch, so that the kill always lands in mid-training."""

    def score(self, history):
        if HOLD.exists() and next(validations) == 3:
            HOLD.rename(HOLD.with_name("held"))
            time.sleep(3600)
        return super().score(history)
'''


@pytest.fixture(scope="module")
def run(compose):
    folder = compose.benchmarks
    (folder / "held.py").write_text(HELD_MODEL)
    (folder / "hold").touch()
    model = 'name = "held.py:Held"\nlabel = "held"\nepochs = 5\npatience = 5\ndim = 8'
    benchmark = write_benchmark(folder, models=[model], top="rerun_dates = 0")

    compose.start("s3")
    compose.up_postgres()
    compose.up("redis")
    wait_for("s3", lambda: compose.is_healthy("s3"))
    compose.up("setup")
    compose.start("dag-processor", "scheduler")
    compose.up("api-server", "worker", TRAINER)
    airflow = Airflow(compose.url("8080"), compose.environment("api-server")["ADMIN_PASSWORD"])
    run_id = airflow.trigger("shop")

    def reached(condition):
        tasks = airflow.tasks("shop", run_id)
        assert not [name for name, task in tasks.items() if task["state"] == "failed"]
        return condition(tasks)

    wait_for("the third epoch", lambda: reached(lambda _: (folder / "held").exists()))
    compose.kill(TRAINER)
    compose.up(TRAINER)
    wait_for("a failed sync", lambda: reached(lambda t: t[ANNOUNCE]["state"] == "up_for_retry"))
    without_mlflow = airflow.tasks("shop", run_id)
    compose.up("mlflow")
    [ended] = airflow.finished_runs("shop", 1)
    return SimpleNamespace(
        airflow=airflow,
        benchmark=benchmark,
        state=ended["state"],
        path=f"dags/shop/dagRuns/{run_id}/taskInstances",
        tasks=airflow.tasks("shop", run_id),
        without_mlflow=without_mlflow,
    )


@pytest.fixture
def s3_store(compose, run, monkeypatch, tmp_path):
    environment = compose.environment("worker")
    for name, value in environment.items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    return Store(Settings(store=environment["SEQBENCH_STORE"], home=tmp_path / "reader"))


def test_training_and_ranking_run_only_on_the_gpu_worker(compose, run):
    def actions(worker):
        logs = compose.disk(worker).glob("airflow/logs/dag_id=shop/*/task_id=*")
        return {log.name.removeprefix("task_id=").split("__")[0] for log in logs}

    assert run.state == "success"
    assert actions(TRAINER) == {"train", "rank", "judge"}
    assert actions("worker") >= {"fetch", "split", "score", "record", "announce"}
    assert not actions("worker") & {"train", "rank", "judge"}


def test_a_killed_training_resumes_to_the_weights_and_figures_of_the_cli(
    run, s3_store, mlflow_client, monkeypatch
):
    assert run.tasks[TRAIN]["try_number"] == 2
    log = run.airflow.get(f"{run.path}/{TRAIN}/logs/2")["content"]
    assert [line["level"] for line in log if "resuming after 2 epochs" in line["event"]] == ["info"]

    monkeypatch.setenv("SEQBENCH_THREADS", "1")
    [unbroken] = api.run(run.benchmark).results
    resumed = Result(s3_store.get(unbroken.output.ref))
    assert resumed.sources["trained"].files == unbroken.sources["trained"].files
    assert resumed.sources["scored"].info["metrics"] == unbroken.sources["scored"].info["metrics"]


def test_training_ends_without_mlflow_and_is_published_once_later(compose, run):
    assert run.without_mlflow[TRAIN]["state"] == "success"
    assert run.tasks[ANNOUNCE]["try_number"] > 1
    [published] = model_runs(compose.url("5000"), "shop")
    assert published.info.status == "FINISHED"
    assert published.data.metrics["test/map"] > 0
    assert published.info.artifact_uri.startswith("mlflow-artifacts:")


def test_the_ledger_on_s3_and_the_alias_name_one_champion_which_loads(
    compose, run, s3_store, monkeypatch
):
    url = compose.url("5000")
    monkeypatch.setenv("SEQBENCH_STORE", compose.environment("worker")["SEQBENCH_STORE"])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
    [status] = api.status(run.benchmark).values()
    assert status.verdicts[None].state == "passed"
    assert (status.champion.model, status.is_announced) == ("held", True)

    name = status.champion.name
    version = mlflow.MlflowClient(url, url).get_model_version_by_alias(name, "champion")
    assert version.tags[CONTENT] == status.champion.identity
    model = mlflow.pyfunc.load_model(f"models:/{name}@champion")
    [items] = model.predict([{"items": ["i3", "i4"]}], params={"k": 3})["items"]
    assert len(items) == 3


def test_a_task_and_its_mlflow_run_link_to_each_other(compose, run):
    [published] = model_runs(compose.url("5000"), "shop")
    link = run.airflow.get(f"{run.path}/{ANNOUNCE}/links")["extra_links"]["MLflow"]
    assert link.startswith(compose.url("5000"))
    assert published.data.tags["mlflow.parentRunId"] in link
    assert any(f"{run.airflow.url}/dags/shop/runs/" in tag for tag in published.data.tags.values())


def test_every_service_is_healthy_and_listens_only_where_it_was_told(compose, run):
    for name, process in compose.running.items():
        assert compose.is_healthy(name), name
        assert listening_hosts(process) <= {LOOPBACK}, name


def test_a_race_on_s3_has_one_winner(s3_store):
    with ThreadPoolExecutor(8) as pool:
        held = set(pool.map(lambda number: s3_store.claim("race", bytes([number])), range(8)))
    assert len(held) == 1


def test_wrong_s3_credentials_are_named_and_not_retried(compose, s3_store, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    store = Store(Settings(store=compose.environment("worker")["SEQBENCH_STORE"]))
    with pytest.raises(SeqbenchError, match="check the credentials"):
        store.read("race")


def test_the_gpu_worker_refuses_to_start_without_a_gpu(compose):
    environment = compose.environment("gpu-worker") | {"CUDA_VISIBLE_DEVICES": ""}
    command = compose.local_command("gpu-worker")
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 1
    assert "torch sees no GPU" in ended.stderr


def test_compose_has_health_checks_loopback_ports_and_no_root(compose):
    for name, service in compose.services.items():
        assert service["user"] not in ("0", "root"), name
        assert "healthcheck" in service or name == "setup"
        assert {port["host_ip"] for port in service.get("ports", [])} <= {LOOPBACK}
    assert (compose.folder / "secrets.env").stat().st_mode & 0o077 == 0
