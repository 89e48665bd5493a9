import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from pipeline import api
from pipeline.api.lists import score
from pipeline.steps.announce import sync
from tests.examples import DAY, START, figure, walks, write_benchmark
from tests.verdicts import CASER, MARKOV, POP, TO_MLFLOW, run_without, runs, scored, with_genres
from tests.verdicts import without_charts as without_charts

pytestmark = pytest.mark.slow

DATE = "2023-11-26"


def steps_of(client, run, metric):
    return sorted(point.step for point in client.get_metric_history(run.info.run_id, metric))


def files_of(client, run, folder=None):
    return {found.path for found in client.list_artifacts(run.info.run_id, folder)}


def recorded(folder):
    return run_without(TO_MLFLOW, write_benchmark(folder))


def flags(client, kind="model"):
    return [run.data.tags["superseded"] for run in runs(client, kind)]


def test_a_run_holds_all_that_is_known_of_its_result(tmp_path, mlflow_client):
    task = "http://127.0.0.1:8080/dags/shop"
    path = with_genres(tmp_path, models=[CASER])
    results = run_without((), path, DATE, task_url=task)
    (run,), (parent,) = runs(mlflow_client), runs(mlflow_client, "benchmark")
    assert (run.info.run_name, run.info.status) == (
        f"caser / shop / leave-one-out / seed 0 / {DATE}",
        "FINISHED",
    )
    fingerprint = results.results[0].fingerprint
    assert {
        "dataset": "shop",
        "protocol": "leave-one-out",
        "model": "caser",
        "seed": "0",
        "as_of": f"{DATE}T00:00:00+00:00",
        "fingerprint": fingerprint,
        "hardware.device": "cpu",
        "airflow.publish": task,
        "mlflow.parentRunId": parent.info.run_id,
    }.items() <= run.data.tags.items()
    assert task in run.data.tags["mlflow.note.content"] and "version.numpy" in run.data.tags
    assert run.data.params["model.dim"] == "8" and "model.learning_rate" in run.data.params
    assert run.data.metrics["test/ndcg_at_10"] == figure(results, "caser", "ndcg_at_10")
    assert steps_of(mlflow_client, run, "train/validation") == [1, 2]
    assert run.inputs.dataset_inputs[0].dataset.digest == fingerprint
    assert files_of(mlflow_client, run) == {
        "lists.parquet",
        "queries.parquet",
        "groups.parquet",
        "model",
    }
    assert parent.info.run_id in results.outputs("announce")[0].info["url"]
    assert files_of(mlflow_client, parent) == {
        *("report.html", "results.csv", "leaderboard.md", "leaderboard.tex", "verdicts.json"),
        "groups.csv",
        *("audit.shop.leave-one-out.json", "recall-ild.shop.leave-one-out.png"),
    }


def test_a_second_run_adds_nothing_and_imports_nothing_that_it_needs_not(tmp_path, mlflow_client):
    path = write_benchmark(tmp_path)
    api.run(path)
    code = (
        "import atexit, sys; from pipeline.cli import main\n"
        "atexit.register(lambda: print({'mlflow', 'altair', 'scipy'} & set(sys.modules))); main()"
    )
    again = subprocess.run(
        [sys.executable, "-c", code, "run", path], capture_output=True, text=True, check=True
    )
    assert all(line.startswith("cached") for line in again.stderr.splitlines())
    assert "*  pop" in again.stdout and "/runs?workflowType=machine_learning" in again.stdout
    assert "seqbench ui shop" in again.stdout and again.stdout.endswith("set()\n")
    assert len(runs(mlflow_client)) == len(runs(mlflow_client, "benchmark")) == 1


def test_two_publishers_that_both_create_a_run_leave_one(tmp_path, mlflow_client, monkeypatch):
    results = recorded(tmp_path)
    both_looked, create = threading.Barrier(2), MlflowClient.create_run

    def create_together(*arguments, **options):
        if options["tags"]["kind"] == "model":
            both_looked.wait(30)
        return create(*arguments, **options)

    monkeypatch.setattr(MlflowClient, "create_run", create_together)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(sync, [results.job, replace(results.job)])
    (run,) = runs(mlflow_client)
    [parent] = runs(mlflow_client, "benchmark")
    assert first == second and parent.info.run_id in first.url
    assert len(mlflow_client.search_model_versions()) == 1
    assert steps_of(mlflow_client, run, "test/map") == [0]
    assert flags(mlflow_client) == ["false"]


@pytest.mark.parametrize(
    "call", ["create_run", "log_inputs", "set_terminated", "create_model_version"]
)
def test_publishing_that_broke_off_is_completed(tmp_path, mlflow_client, monkeypatch, call):
    results, real = recorded(tmp_path), getattr(MlflowClient, call)

    def then_die(*arguments, **options):
        real(*arguments, **options)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(MlflowClient, call, then_die)
        sync(results.job)
    sync(results.job)
    (run,) = runs(mlflow_client)
    assert run.info.status == "FINISHED" and len(files_of(mlflow_client, run)) == 4
    assert steps_of(mlflow_client, run, "test/map") == [0]


def test_a_clash_with_another_writer_is_tried_again(tmp_path, mlflow_client, monkeypatch):
    results = recorded(tmp_path)

    def clash(*arguments, **options):
        monkeypatch.setattr(MlflowClient, "log_batch", log_batch)
        raise MlflowException("UNIQUE constraint failed: params.key")

    log_batch = MlflowClient.log_batch
    monkeypatch.setattr(MlflowClient, "log_batch", clash)
    sync(results.job)
    assert [run.data.params["model.name"] for run in runs(mlflow_client)] == ["pop"]


def test_a_changed_model_supersedes_the_seeds_that_it_no_longer_runs(tmp_path, mlflow_client):
    def current(model, seeds):
        path = write_benchmark(tmp_path, models=[model + '\nlabel = "mine"'])
        assert not api.run(path, seeds=seeds).failures
        tags = [run.data.tags for run in runs(mlflow_client)]
        return sorted(int(one["seed"]) for one in tags if one["superseded"] == "false")

    assert current(POP, [0, 1]) == current(POP, [0]) == [0, 1]
    assert current(MARKOV, [0]) == [0]
    assert flags(mlflow_client, "benchmark") == ["true", "false"]
    assert current(POP, [0, 1]) == [0, 1]


def test_only_events_before_the_date_replace_its_run(tmp_path, mlflow_client):
    def run(*extra):
        assert not api.run(write_benchmark(tmp_path, [*walks(), *extra]), as_of=DATE).failures
        assert flags(mlflow_client) == flags(mlflow_client, "benchmark")
        return flags(mlflow_client)

    assert run() == ["false"]
    assert run(("u0", "new", START + 90 * DAY)) == ["false"]
    assert run(("u0", "new", START + DAY)) == ["true", "false"]
    assert run() == ["false", "true"]


def test_one_training_can_end_in_two_results(tmp_path, mlflow_client):
    for weight in (0.3, 0.9):
        model = f'{MARKOV}\nrerank = {{ name = "mmr", relevance_weight = {weight} }}'
        assert not api.run(with_genres(tmp_path, models=[model])).failures
    weights = [run.data.params["rerank.relevance_weight"] for run in runs(mlflow_client)]
    assert (weights, flags(mlflow_client)) == (["0.3", "0.9"], ["true", "false"])


def test_a_deleted_run_and_a_new_database_are_filled_again(
    tmp_path, mlflow_client, monkeypatch, home
):
    path, other = write_benchmark(tmp_path), tmp_path / "other.db"
    other.write_bytes((home / "mlflow.db").read_bytes())
    api.run(path)
    mlflow_client.delete_run(runs(mlflow_client)[0].info.run_id)
    api.run(path)
    assert len(runs(mlflow_client)) == 1
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{other}")
    api.run(path)
    assert len(runs(MlflowClient(f"sqlite:///{other}"))) == 1


def test_trials_are_child_runs_once_for_all_seeds(tmp_path, mlflow_client):
    top = "seeds = [0, 1]\ntuning = { trials = 2 }"
    results = api.run(write_benchmark(tmp_path, models=[CASER, POP], top=top))
    assert not results.failures
    trials = results.results[0].sources["tuned"].info["trials"]
    children = runs(mlflow_client, "trial")
    assert [run.data.metrics["trial/validation"] for run in children] == [
        t["value"] for t in trials
    ]
    # By name: a training that ends before its live curve begins gets its run later.
    [first] = [r for r in runs(mlflow_client) if r.info.run_name == "caser / shop / caser / seed 0"]
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {first.info.run_id}
    assert steps_of(mlflow_client, children[0], "train/validation") == [1, 2]


def test_another_tools_lists_are_published_and_ranked(tmp_path, mlflow_client):
    path = write_benchmark(tmp_path, models=[POP])
    api.run(path)
    theirs = scored(write_benchmark(tmp_path, models=[MARKOV])).lists().collect()
    theirs.filter(theirs["user"] != "u0")["user", "item", "rank"].write_csv(tmp_path / "lists.csv")
    results = score(write_benchmark(tmp_path, models=[POP]), tmp_path / "lists.csv", "theirs")
    assert not results.failures
    (board,) = results.leaderboards
    assert [row.model for row in (*board.ranked, *board.apart)] == ["pop", "theirs"]
    assert "1 of 40" in board.apart[0].notes[0]
    assert "1 of 40" in runs(mlflow_client)[-1].data.tags["notes"]
