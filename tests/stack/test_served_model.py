"""A logged model in an environment that has only its requirements."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import mlflow.pyfunc
import pytest

from tests.examples import write_benchmark
from tests.recommender.packing import QUESTIONS, own_results, saved
from tests.stack.environments import environment_with
from tests.stack.services import LOOPBACK, free_ports, kill_family, wait_for
from tests.verdicts import CASER, scored

pytestmark = pytest.mark.stack

PREDICT = """
import importlib.util, json, sys
import mlflow.pyfunc

assert not any(map(importlib.util.find_spec, ["pipeline", "polars", "pydantic_settings"]))
models = [mlflow.pyfunc.load_model(folder) for folder in sys.argv[2:]]
print(json.dumps([one.predict(json.loads(sys.argv[1])).to_dict("records") for one in models]))
"""


def test_it_loads_and_serves_with_only_its_requirements(tmp_path, home, mlflow_client):
    project = tmp_path / "project"
    own = saved(own_results(project, rerank='rerank = { name = "mmr" }'), tmp_path / "own")
    caser = saved(scored(write_benchmark(project, models=[CASER])), tmp_path / "caser")
    models = [mlflow.pyfunc.load_model(folder) for folder in (own, caser)]
    expected = [model.predict(QUESTIONS).to_dict("records") for model in models]
    shutil.rmtree(project)
    shutil.rmtree(home / "store")

    requirements = Path(own, "requirements.txt").read_text().splitlines()
    programs = environment_with(requirements, tmp_path / "venv")
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables["PATH"] = f"{programs}{os.pathsep}{os.defpath}"
    inside = {"env": variables, "cwd": programs}
    command = ["python", "-c", PREDICT, json.dumps(QUESTIONS), own, caser]
    assert json.loads(subprocess.check_output(command, **inside)) == expected

    [port] = free_ports(1)
    options = ["--env-manager", "local", "--host", LOOPBACK, "--port", str(port)]
    server = subprocess.Popen(["mlflow", "models", "serve", "-m", own, *options], **inside)

    def is_ready():
        assert server.poll() is None
        with suppress(httpx.TransportError):
            return client.get("/ping").is_success

    try:
        with httpx.Client(base_url=f"http://{LOOPBACK}:{port}", trust_env=False) as client:
            wait_for("the model's server", is_ready)
            for form in ("dataframe_records", "inputs"):
                answer = client.post("/invocations", json={form: QUESTIONS}, timeout=60)
                assert answer.json() == {"predictions": expected[0]}
    finally:
        kill_family(server)
