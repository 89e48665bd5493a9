import subprocess
import sys
from importlib.metadata import version

import polars as pl
import pytest
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.definition.benchmark import BUILT_IN, load_benchmark
from pipeline.definition.components import check
from pipeline.errors import SeqbenchError
from tests.examples import figure, seqbench, write_benchmark

pytestmark = pytest.mark.slow

ATTRIBUTES = 'items = { path = "items.csv", attributes = ["genres"] }'


def test_a_failed_model_fails_the_run_but_stops_no_other(tmp_path, mlflow_client):
    models = ('name = "fmc"\nlearning_rate = 1e30', 'name = "pop"')
    done = seqbench("run", write_benchmark(tmp_path, models=models), "--out", tmp_path / "out")
    assert done.returncode == 1
    assert "NaN" in done.stderr
    assert "Traceback" not in done.stderr
    assert "pop" in done.stdout
    results, lists = (
        pl.read_csv(tmp_path / "out/results.csv"),
        pl.read_parquet(tmp_path / "out/lists.parquet"),
    )
    assert results.columns == ["dataset", "protocol", "model", "seed", "part", "metric", "value"]
    assert lists.columns == [
        "dataset",
        "protocol",
        "model",
        "seed",
        "user",
        "query",
        "rank",
        "item",
    ]
    assert set(results["model"]) == set(lists["model"]) == {"pop"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"models": ['name = "caser"\ndimm = 8']}, "Did you mean 'dim'"),
        ({"models": ['name = "idsr"']}, "no item attributes"),
        ({"models": ['name = "pop"\nrerank = { name = "mmr" }']}, "no item attributes"),
        ({"top": 'metrics = ["ild_at_10"]'}, "no item attributes"),
    ],
)
def test_what_could_only_fail_later_is_refused_before_any_work(tmp_path, home, changes, message):
    with pytest.raises(SeqbenchError, match=message):
        api.run(write_benchmark(tmp_path, **changes))
    assert not home.exists()


def test_an_empty_date_is_refused_and_does_not_mean_all_the_data(tmp_path):
    done = CliRunner().invoke(app, ["run", str(write_benchmark(tmp_path)), "--as-of", ""])
    assert "'' is not a time" in str(done.exception)


def test_a_reranker_retrains_nothing_and_gets_no_full_ranking_metric(tmp_path, mlflow_client):
    (tmp_path / "items.csv").write_text(
        "item,genres\n" + "".join(f"i{n},g{n // 5}\n" for n in range(30))
    )
    models = [
        'name = "markov"',
        'name = "markov"\nlabel = "mmr"\nrerank = { name = "mmr", relevance_weight = 0.1 }',
    ]
    first = api.run(write_benchmark(tmp_path, dataset=ATTRIBUTES, models=models[:1]))
    second = api.run(write_benchmark(tmp_path, dataset=ATTRIBUTES, models=models))
    assert second.outputs("train") == first.outputs("train")
    assert figure(second, "mmr", "ild_at_10") > figure(second, "markov", "ild_at_10")
    assert set(second.table.filter(metric="map")["model"]) == {"markov"}


@pytest.mark.parametrize("name", [path.stem for path in BUILT_IN.glob("*.toml")])
def test_every_built_in_benchmark_is_valid_and_listed(name):
    check(load_benchmark(name))
    assert f"  {name} " in CliRunner().invoke(app, ["list"]).stdout


def test_the_version_needs_no_command():
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, done.stdout) == (0, f"seqbench {version('seqbench')}\n")


def test_help_imports_nothing_heavy():
    code = "import sys, pipeline.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"torch", "polars", "mlflow", "airflow", "duckdb"} & set(loaded.stdout.split())
