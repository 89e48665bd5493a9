"""The command line with no server: through the DAG, side by side, over dates, and installed."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import polars as pl
import pytest

from pipeline import api
from pipeline.api.backfills import backfill
from tests.examples import seqbench, write_benchmark
from tests.stack.compose import ROOT
from tests.stack.services import model_runs

pytestmark = pytest.mark.stack

CASER = 'name = "caser"\nepochs = 2\ndim = 8'
NAN_MODEL = """
from pipeline.models.pop import Pop

class Nan(Pop):
    def score(self, history):
        return super().score(history) * float("nan")
"""


def runs_in(home, benchmark):
    return model_runs(f"sqlite:///{home / 'mlflow.db'}", benchmark)


def computed(home):
    """Each output's manifest, which names the attempt that made it."""
    return {path: path.read_bytes() for path in home.glob("store/*/*/manifest.json")}


def test_the_dag_and_the_cli_agree_and_one_failed_model_stops_no_other(
    tmp_path, home, mlflow_client, monkeypatch, capfd
):
    (tmp_path / "nan.py").write_text(NAN_MODEL)
    benchmark = write_benchmark(tmp_path, models=['name = "nan.py:Nan"', CASER])
    by_dag = api.run(benchmark, airflow=True)
    terminal = capfd.readouterr()

    [(failed, reason)] = by_dag.failures.items()
    assert "Nan" in failed
    assert "NaN" in reason
    assert set(by_dag.table["model"]) == {"caser"}
    [log] = home.glob("logs/*.log")
    assert "state=failed" in next(x for x in log.read_text().splitlines() if "DagRun Finished" in x)
    assert "train shop / caser / caser / seed-0" in terminal.err
    assert "DAG TEST" not in terminal.out + terminal.err

    stored = computed(home)
    assert api.run(benchmark).walk.refs == by_dag.walk.refs
    assert computed(home) == stored
    assert len(runs_in(home, "shop")) == 1

    monkeypatch.setenv("SEQBENCH_STORE", str(tmp_path / "another-store"))
    [from_scratch], [from_dag] = api.run(benchmark).results, by_dag.results
    assert from_scratch.output.key == from_dag.output.key
    assert from_scratch.sources["scored"].info == from_dag.sources["scored"].info


def test_two_runs_at_once_on_a_new_home_both_succeed(tmp_path, home):
    benchmark = write_benchmark(tmp_path, models=['name = "pop"', CASER])
    with ThreadPoolExecutor() as pool:
        ended = list(pool.map(lambda _: seqbench("run", benchmark), range(2)))
    assert [one.returncode for one in ended] == [0, 0], [one.stderr for one in ended]
    assert len(runs_in(home, "shop")) == 2


def test_a_monthly_backfill_of_ml_100k_gives_one_result_a_date(tmp_path, home, mlflow_client):
    period = ["--from", "1997-09-01", "--to", "1998-05-01"]
    ended = seqbench("backfill", "quickstart", *period, "--models", "pop", "--out", tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert "there are no events before 1997-09-01" in ended.stderr

    dates = [f"1997-{n}-01" for n in (10, 11, 12)] + [f"1998-0{n}-01" for n in range(1, 6)]
    table = pl.read_csv(tmp_path / "results.csv").filter(part="test", metric="map")
    assert table["as_of"].to_list() == dates
    assert table["value"].n_unique() == len(dates)
    assert all(date in ended.stdout for date in dates)
    assert sorted(run.data.tags["as_of"][:10] for run in runs_in(home, "quickstart")) == dates


def test_later_ml_100k_events_change_and_retrain_no_earlier_date(
    tmp_path, home, raw_dir, mlflow_client
):
    columns = ["user", "item", "rating", "time"]
    ratings = pl.read_csv(
        raw_dir / "ml-100k/u.data", separator="\t", has_header=False, new_columns=columns
    )
    early = pl.col("time") < datetime(1997, 11, 1, tzinfo=UTC).timestamp()
    benchmark = write_benchmark(tmp_path, least=5)
    benchmark.write_text(benchmark.read_text().replace("events.csv", "part-*.csv"))
    ratings.filter(early).write_csv(tmp_path / "part-2.csv")
    first = backfill(benchmark, "1997-10-01", "1997-11-01")
    trained = set(home.glob("store/train/*/*"))

    ratings.filter(~early).write_csv(tmp_path / "part-1.csv")
    second = backfill(benchmark, "1997-10-01", "1997-11-01")
    assert first.table["as_of"].n_unique() == 2
    assert second.table.equals(first.table)
    assert set(home.glob("store/train/*/*")) == trained
    assert [run.data.tags["superseded"] for run in runs_in(home, "shop")] == ["false", "false"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository, with what is not committed yet."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pipeline", "dags", "sql"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "The working tree"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_quickstart_runs_through_airflow(
    source, repository, tmp_path, home, mlflow_client
):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def call(*command):
        ended = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    venv.create(tmp_path / "venv", symlinks=True)
    python, package = tmp_path / "venv/bin/python", f"git+{repository.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", repository)
        [package] = tmp_path.glob("*.whl")
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package)
    # Borrows the libraries. The .pth files there, which would bring the checkout, are not read.
    [libraries] = tmp_path.glob("venv/lib/*/site-packages")
    (libraries / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert call(python, "-c", "import pipeline; print(pipeline.__file__)").startswith(
        str(libraries)
    )

    arguments = ["quickstart", "--airflow", "--models", "pop", "--out", "results"]
    assert "pop" in call(tmp_path / "venv/bin/seqbench", "run", *arguments)
    table = pl.read_csv(tmp_path / "results/results.csv")
    [run] = runs_in(home, "quickstart")
    assert table.filter(part="test", metric="map")["value"].item() == run.data.metrics["test/map"]
