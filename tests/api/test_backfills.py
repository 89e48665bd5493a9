import polars as pl
import pytest
from typer.testing import CliRunner

from pipeline.api.backfills import backfill
from pipeline.cli import app
from pipeline.errors import SeqbenchError
from tests.examples import walks, write_benchmark


def test_each_date_sees_only_its_past_and_a_thin_one_is_skipped(tmp_path, mlflow_client):
    # One event a user and day from Tuesday 14 November 2023, at about 22:00.
    path = write_benchmark(tmp_path, walks(length=20), top='schedule = "0 0 * * 1"')
    done = backfill(path, "2023-11-13", "2023-11-27", out=tmp_path / "out")

    seen = [split.info["before"] for run in done.runs.values() for split in run.outputs("split")]
    assert [counts["events"] for counts in seen] == [6 * 40, 13 * 40]
    assert done.failures == {}
    assert "no events before 2023-11-13" in done.skipped["2023-11-13: split shop / caser"]
    assert pl.read_csv(tmp_path / "out/results.csv")["as_of"].max() == "2023-11-27"
    assert (tmp_path / "out/2023-11-27/lists.parquet").exists()


def test_a_period_without_a_date_is_refused(tmp_path):
    with pytest.raises(SeqbenchError, match="no past date from 2024-02-01 to 2024-01-01"):
        backfill(write_benchmark(tmp_path), "2024-02-01", "2024-01-01")


def test_the_command_fails_on_bad_data_and_if_no_date_had_enough(tmp_path):
    arguments = ["backfill", str(write_benchmark(tmp_path)), "--from=2020-01-01", "--to=2020-02-01"]
    assert "no date had enough data" in str(CliRunner().invoke(app, arguments).exception)
    (tmp_path / "events.csv").write_text("user,item,time\nu,i,1700000000\nu,i,-\nu,j,1700000000\n")
    assert repr(CliRunner().invoke(app, arguments).exception) == "SystemExit(1)"
