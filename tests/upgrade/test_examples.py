"""The released docs' examples, as they are printed there, with today's code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.documents import write_files_of
from tests.examples import seqbench, walks, write_events

pytestmark = [pytest.mark.stack, pytest.mark.usefixtures("mlflow_client")]


def run_commands_of(page, folder):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, check=True)


def figures(folder, metric):
    table = pl.read_csv(folder / "results/results.csv").filter(part="test", metric=metric)
    return dict(table.select("model", "value").rows())


def test_the_tutorial(released, tmp_path):
    page = released / "docs/tutorial.md"
    write_files_of(page, tmp_path)
    run_commands_of(page, tmp_path)
    printed = dict(re.findall(r"^\| (\S+) \| (0\.\d+) \|", page.read_text(), re.MULTILINE))
    # Items are numbered in another order now, which settles equal scores otherwise.
    expected = {model: pytest.approx(float(value), abs=0.01) for model, value in printed.items()}
    assert figures(tmp_path, "ndcg_at_10") == expected


def test_the_own_model_the_own_metric_and_another_tools_lists(released, tmp_path):
    page = released / "docs/extending.md"
    write_files_of(page, tmp_path)
    write_events(tmp_path / "events.csv", walks())
    assert seqbench("run", "shop.toml", "--out", "first", cwd=tmp_path).returncode == 0
    lists = pl.read_parquet(tmp_path / "first/lists.parquet").filter(model="Average")
    lists.select("user", "item", "rank").write_csv(tmp_path / "lists.csv")
    run_commands_of(page, tmp_path)
    hits = figures(tmp_path, "hit_rate_at_5")
    assert hits["other-tool"] == hits["Average"] > 0.9 > hits["pop"]
