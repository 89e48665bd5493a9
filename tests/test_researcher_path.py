"""docs/researcher.md, with its files and its commands as the page has them."""

import ast
import re
import runpy
import shlex
import shutil
import subprocess
import zipfile

import polars as pl
import pytest
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from tests.documents import DOCS, write_files_of
from tests.papers import edit, trainings

pytestmark = pytest.mark.slow

PAGE = (DOCS / "researcher.md").read_text(encoding="utf-8")


def seqbench(name):
    (line,) = re.findall(rf"^(?:\S+=\S+ )?seqbench ({name} .*)$", PAGE, re.MULTILINE)
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def figures(markdown):
    return [float(one) for one in re.findall(r"(?<![±=\d])0\.\d{4}", markdown)]


def test_the_model_is_short_and_uses_public_names(tmp_path):
    source = write_files_of("researcher.md", tmp_path)["contrast.py"]
    assert len(source.splitlines()) < 80
    nodes = list(ast.walk(ast.parse(source)))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert set(modules) == {"torch", "pipeline.models", "pipeline.models.sasrec"}
    assert not re.search(r"\b_(?!_)\w", source)


def test_it_ends_in_its_table_and_in_an_artefact_that_reruns(tmp_path, mlflow_client, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files_of("researcher.md", tmp_path)
    runpy.run_path("make_data.py")
    assert seqbench("run").exit_code == 0
    assert seqbench("table").exit_code == 0

    out = tmp_path / "paper"
    assert all((out / name).exists() for name in re.findall(r"`([\w.-]+\.(?:tex|pdf|zip))`", PAGE))
    shown = re.search(r"\| Model .*?\n\n", PAGE, re.DOTALL)[0]
    assert figures((out / "table.md").read_text()) == pytest.approx(figures(shown), abs=0.1)
    ours = pl.read_csv(out / "table.csv").filter(role="ours")
    assert (
        ours.select("seeds", "place", "over", "significant").rows()
        == [(3, 1, "item-knn", True)] * 4
    )
    settings = (out / "settings.md").read_text()
    assert re.search(r"\| learning\\_rate \| 0.01, 0.03 \| 0.0[13] \| 0.0[13] \|", settings)
    assert "As Ours, but pretrained = false. Not searched" in settings
    if shutil.which("pdflatex"):
        subprocess.run(
            ["pdflatex", "-halt-on-error", "preview.tex"], cwd=out, check=True, input=b""
        )

    edit(tmp_path / "paper.toml", "trials = 2", "trials = 3")
    gaps = api.table(
        "paper.toml", out="later", datasets="books", models=["item-knn", "w/o vectors"]
    ).gaps
    assert list(gaps.values()) == [
        "since its last run, the number of trials changed",
        "it starts from Ours, which has not been searched as it is now",
    ]

    zipfile.main(re.search(r"python -m zipfile (.*)", PAGE)[1].split())
    new_home = tmp_path / "review" / "home"
    new_home.mkdir()
    shutil.copy(tmp_path / "home" / "mlflow.db", new_home)  # Creating one takes seconds.
    monkeypatch.setenv("SEQBENCH_HOME", str(new_home))
    events = (tmp_path / "games.csv").read_text()
    edit(tmp_path / "games.csv", "\n0,", "\n1,")
    assert seqbench("rerun").exit_code == 3 and not trainings(new_home)

    (tmp_path / "games.csv").write_text(events)
    done = seqbench("rerun")
    assert done.exit_code == 0 and len(trainings(new_home)) == len(trainings(tmp_path / "home"))
    assert f"\n{done.stdout.splitlines()[-1]}\n" in PAGE
