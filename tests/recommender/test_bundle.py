import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow.pyfunc
import pytest

from tests.data.reading.samples import put
from tests.examples import write_benchmark
from tests.recommender.packing import QUESTIONS, own_results, saved
from tests.verdicts import scored

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("mlflow_client")]

BARE = """
import json, sys

ABSENT = "pipeline airflow altair duckdb obstore optuna polars pooch psutil pydantic_settings rich"
sys.modules.update(dict.fromkeys(ABSENT.split()))
import mlflow.pyfunc

models = [mlflow.pyfunc.load_model(folder) for folder in sys.argv[2:]]
print(json.dumps([one.predict(json.loads(sys.argv[1]))["items"].tolist() for one in models]))
"""


def lists(*folders):
    models = [mlflow.pyfunc.load_model(folder) for folder in folders]
    return [model.predict(QUESTIONS)["items"].tolist() for model in models]


def lists_without_seqbench(*folders):
    command = [sys.executable, "-c", BARE, json.dumps(QUESTIONS), *folders]
    return json.loads(subprocess.check_output(command, text=True))


def test_models_of_different_code_work_together_with_and_without_seqbench(tmp_path, home):
    folders, project = [], tmp_path / "project"
    for change in [{}, {"reach": 2}, {"steps": 9}, {"rerank": 'rerank = { name = "mmr" }'}]:
        folders.append(saved(own_results(project, **change), tmp_path / f"saved-{len(folders)}"))
    shutil.rmtree(project)
    shutil.rmtree(home / "store")
    found = lists(*folders)
    assert len(set(map(str, found))) == 4
    assert lists_without_seqbench(*folders) == found

    pins = Path(folders[0], "requirements.txt").read_text().split()
    assert all("==" in pin and "+" not in pin for pin in pins)
    assert {pin.partition("==")[0].replace("_", "-") for pin in pins} == {
        *("mlflow", "numpy", "pandas", "pydantic", "pydantic-core", "safetensors", "scipy", "torch")
    }


def test_an_installed_package_of_ones_own_travels_with_the_model(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    put(site, "packlab/__init__.py", "from packlab.models import Mine")
    put(
        site,
        "packlab/models.py",
        "from pipeline.models.markov import Markov\nclass Mine(Markov): ...",
    )
    monkeypatch.syspath_prepend(site)
    importlib.invalidate_caches()
    folders = [
        saved(scored(write_benchmark(tmp_path, models=[f'name = "{name}"'])), tmp_path / label)
        for label, name in {"own": "packlab:Mine", "ours": "markov"}.items()
    ]
    shutil.rmtree(site)
    own, ours = lists_without_seqbench(*folders)
    assert own == ours
