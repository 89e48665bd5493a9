"""The commands of docs/engineer.md, in one shell, on Online Retail."""

import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from pipeline.definition.plan import plan
from pipeline.orchestration.roster import read_roster
from tests.documents import DOCS, write_files_of
from tests.receiver import receiving

pytestmark = pytest.mark.data


def test_the_guide_gives_the_figures_messages_and_lists_that_it_shows(
    tmp_path, raw_dir, mlflow_client, monkeypatch
):
    monkeypatch.delenv("SEQBENCH_JOBS")
    page = (DOCS / "engineer.md").read_text(encoding="utf-8")
    benchmark = write_files_of("engineer.md", tmp_path)["shop.toml"]
    (tmp_path / "online-retail").symlink_to(raw_dir / "logs/online-retail")
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.S))
    script = re.sub(r"(?m)^(.*)# fails$", r"if \1; then exit 1; fi", script)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"HOME": str(tmp_path), "PATH": path, "no_proxy": "127.0.0.1"}
    with receiving() as receiver:
        (tmp_path / "notify.txt").write_text(f"{receiver.url}\n")
        ended = subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
    assert ended.returncode == 0, ended.stderr

    printed = [line.split() for line in ended.stdout.splitlines()]
    rows = re.findall(r"(?m)^\| (?:as_of|2011).*", page)
    assert rows and all(row.replace("|", "").split() in printed for row in rows)
    quoted = re.findall(r"(?m)^> (shop: .*)(?:\n>\n> (.*))?", page)
    for (title, body), (shown, start) in zip(receiver.about("shop"), quoted, strict=True):
        assert title == shown and body.startswith(start)
    lists = pl.read_csv(tmp_path / "lists.csv", infer_schema=False)
    assert f"each of the {lists['user'].n_unique():,} customers" in page
    assert len(lists) == 10 * lists["user"].n_unique()

    added = re.findall(r"```toml\n(.*?)```", page, re.S)[-1]
    (tmp_path / "shop.toml").write_text(added + benchmark)
    monkeypatch.setenv("SEQBENCH_BENCHMARKS", str(tmp_path))
    [served] = read_roster("shop").benchmarks
    assert served.wake_on and "recommend" in plan(served)
