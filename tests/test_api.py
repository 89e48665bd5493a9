import pytest

from pipeline import api
from pipeline.errors import SeqbenchError
from tests.examples import write_benchmark
from tests.verdicts import with_genres
from tests.verdicts import without_charts as without_charts

BEFORE_ALL = "1990-01-01"


def test_a_run_without_results_leaves_no_earlier_figures_in_its_folder(tmp_path, mlflow_client):
    path, out = with_genres(tmp_path), tmp_path / "out"
    assert not api.run(path, out=out).failures
    (out / "notes.csv").touch()
    assert api.run(path, as_of=BEFORE_ALL, out=out).failures
    assert [file.name for file in out.iterdir()] == ["notes.csv"]


def test_a_failed_split_leaves_no_earlier_export(tmp_path):
    path = write_benchmark(tmp_path)
    (export,) = api.split(path, tmp_path / "out")
    with pytest.raises(SeqbenchError, match="no events before"):
        api.split(path, tmp_path / "out", as_of=BEFORE_ALL)
    assert not export.exists()


@pytest.mark.parametrize("call", [api.run, api.split])
@pytest.mark.parametrize("out", ["events.csv", "events.csv/results"])
def test_a_file_is_refused_as_the_folder_before_any_work(tmp_path, home, call, out):
    with pytest.raises(SeqbenchError, match="--out takes a folder"):
        call(write_benchmark(tmp_path), out=tmp_path / out)
    assert not home.exists()
