import pytest

from pipeline import api
from pipeline.errors import SeqbenchError
from tests.examples import write_benchmark
from tests.verdicts import MARKOV, POP, scored, with_genres
from tests.verdicts import without_charts as without_charts

BEFORE_ALL = "1990-01-01"


def test_one_name_or_seed_needs_no_list(tmp_path, mlflow_client):
    path = write_benchmark(tmp_path, models=[MARKOV, POP], top="seeds = [1, 2]")
    results = api.run(path, datasets="shop", protocols="caser", models="pop", seeds=0)
    assert results.table.select("model", "seed").unique().rows() == [("pop", 0)]
    assert api.clean(days=0, forget="shop", dry_run=True) != api.clean(days=0, dry_run=True)


def test_a_run_without_results_has_empty_lists_with_the_usual_columns(tmp_path):
    path = write_benchmark(tmp_path)
    lists = api.run(path, as_of=BEFORE_ALL).lists().collect()
    assert lists.is_empty()
    assert lists.schema == scored(path).lists().collect_schema()


def test_only_a_run_with_results_replaces_an_earlier_runs_files(tmp_path, mlflow_client, capsys):
    path, out = with_genres(tmp_path), tmp_path / "out"
    out.mkdir()
    earlier, own = out / "audit.gone.caser.json", out / "notes.csv"
    earlier.touch()
    own.touch()
    assert api.run(path, as_of=BEFORE_ALL, out=out).failures
    assert set(out.iterdir()) == {earlier, own}
    assert "Nothing was written" in capsys.readouterr().err
    assert not api.run(path, out=out).failures
    assert own.exists() and not earlier.exists()


@pytest.mark.parametrize("call", [api.run, api.split])
@pytest.mark.parametrize("out", ["events.csv", "events.csv/results"])
def test_a_file_is_refused_as_the_folder_before_any_work(tmp_path, home, call, out):
    with pytest.raises(SeqbenchError, match="--out takes a folder"):
        call(write_benchmark(tmp_path), out=tmp_path / out)
    assert not home.exists()
