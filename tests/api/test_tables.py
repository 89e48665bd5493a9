import statistics

import polars as pl
import pytest
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.errors import SeqbenchError
from tests.papers import OURS, edit, run_unpublished, trainings, write_paper_files

PLACE = "shop", "leave-one-out"


@pytest.fixture
def file(tmp_path, mlflow_client):
    file = write_paper_files(tmp_path / "paper")
    assert not run_unpublished(file)
    return file


def test_the_figures_are_the_runs_and_another_tools_lists_join_them(file, tmp_path):
    results = api.run(file, out=tmp_path / "run")
    api.score(file, tmp_path / "run" / "lists.parquet", "theirs", model="pop")
    made = api.table(file, "ours", out=tmp_path / "out")

    assert not made.gaps
    tested = results.table.filter(part="test", metric="ndcg_at_10")
    ours, pop = (list(tested.filter(model=model)["value"]) for model in ("ours", "pop"))
    rows = pl.read_csv(tmp_path / "out" / "table.csv").filter(metric="ndcg_at_10")
    assert list(rows["model"]) == ["pop", "theirs", "ours"]
    assert list(rows["mean"]) == pytest.approx([pop[0], pop[0], statistics.mean(ours)])
    row = rows.row(2, named=True)
    assert row["spread"] == pytest.approx(statistics.stdev(ours)) and row["spread"] > 0
    assert row["gain"] == pytest.approx(statistics.mean(ours) / pop[0] - 1)

    edit(file.with_name("events.csv"), "u0,", "u1,")
    gaps = api.table(file, "ours", out=tmp_path / "out").gaps
    assert gaps[*PLACE, "theirs"] == "its lists were not scored on today's split"


def test_each_edit_after_the_run_leaves_a_gap_with_its_cause_and_trains_nothing(
    file, tmp_path, home
):
    out, trained = tmp_path / "out", trainings(home)
    edits = [
        ("shop.toml", OURS, f"{OURS}noise = 0.2\n", ["ours"], "its settings (noise) changed"),
        ("lib/steps.py", "1", "2", ["ours"], "its code"),
        ("shop.toml", "[0, 1]", "[0, 1, 7]", ["ours"], "no result for seed 7"),
        ("shop.toml", "[0, 1]", "[5]", ["ours"], "the seeds changed"),  # `pop` has one fit for all.
        ("events.csv", "u0,", "u1,", ["pop", "ours"], "the data changed"),
        ("shop.toml", '-out"', '-out"\nrefit = true', ["pop", "ours"], "split (protocol.refit)"),
        ("shop.toml", OURS, f'{OURS}[[models]]\nname = "markov"\n', ["markov"], "it has not run"),
        ("shop.toml", "events.csv", "gone.csv", ["pop", "ours"], "there is no file"),
        ("mine.py", "Ada's idea", "A comment changes nothing", [], ""),
        ("shop.toml", "seeds", 'metrics = ["hr_at_25"]\nseeds', [], ""),
    ]
    for name, old, new, lacking, cause in edits:
        path = file.parent / name
        before = path.read_text()
        edit(path, old, new)
        made = api.table(file, "ours", out=out)
        path.write_text(before)

        assert [label for _, _, label in made.gaps] == lacking, new
        assert all(cause in why for why in made.gaps.values()), made.gaps
        assert (
            list(made.table.filter(pl.col("mean").is_null())["model"].unique(maintain_order=True))
            == lacking
        )
        for label in lacking:
            assert f"| {label} | missing | missing |" in (out / "table.md").read_text()
            assert rf"{label} & missing & missing \\" in (out / "table.tex").read_text()
        assert (out / "artefact.zip").exists() == (lacking != ["pop", "ours"])
    assert trainings(home) == trained


def test_the_command_names_a_model_that_failed(file, tmp_path):
    edit(file.with_name("mine.py"), "items, users =", "1 / 0; items, users =")
    assert run_unpublished(file)
    done = CliRunner().invoke(app, ["table", str(file), "--ours", "ours", "--out", str(tmp_path)])
    assert done.exit_code == 0
    assert "| ours | missing | missing |" in done.stdout
    (why,) = pl.read_csv(tmp_path / "table.csv")["gap"].drop_nulls().unique()
    assert why.startswith("its last run failed") and "ZeroDivisionError" in why


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ours": "pops"}, "no model 'pops'. Did you mean 'pop'"),
        ({"ours": "ours"}, "is a sweep; name one of ours:noise=0.1, ours:noise=0.2"),
        ({"metrics": ["hr_at_3"]}, "unknown metric 'hr_at_3'.*add it to the file's `metrics`"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, message):
    file = write_paper_files(tmp_path, ['name = "pop"', f"{OURS}noise = [0.1, 0.2]"])
    with pytest.raises(SeqbenchError, match=message):
        api.table(file, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
