"""RecTools needs an older numpy, so it runs in an environment of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from pipeline import api
from pipeline.api.lists import score
from tests.examples import figure

PYTHON = os.environ.get("RECTOOLS_PYTHON")
pytestmark = [
    pytest.mark.data,
    pytest.mark.skipif(not PYTHON, reason="set RECTOOLS_PYTHON to a Python that has RecTools"),
]


@pytest.mark.parametrize("protocol", ["leave-one-out", "caser"])
def test_recall_and_ndcg_equal_rectools_own(tmp_path, mlflow_client, protocol):
    benchmark = tmp_path / "peers.toml"
    benchmark.write_text(
        'metrics = ["recall_at_20", "ndcg_at_20"]\n'
        f'[[datasets]]\nname = "ml-100k"\n[[protocols]]\nname = "{protocol}"\n'
    )
    (split,) = api.split(benchmark, tmp_path)
    script, lists = Path(__file__).with_name("rectools_lists.py"), tmp_path / "lists.parquet"
    theirs = json.loads(subprocess.check_output([PYTHON, "-I", script, split, lists]))

    results = score(benchmark, lists, "rectools-ease")
    ours = {metric: figure(results, "rectools-ease", metric) for metric in theirs}
    print(protocol, "RecTools:", theirs, "seqbench:", ours)
    assert len(theirs) == 4
    assert min(theirs.values()) > 0.03
    assert ours == pytest.approx(theirs, abs=1e-12)
