"""Publishing over HTTP, to the server that the printed command starts."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from pipeline.publishing.tracking import links
from pipeline.settings import read_settings
from tests.examples import seqbench, write_benchmark
from tests.stack.services import LOOPBACK, free_ports, kill_family, model_runs, wait_for
from tests.verdicts import CASER, LAST_EVENT, MARKOV

pytestmark = pytest.mark.stack


@contextmanager
def serving(command, url, **options):
    process = subprocess.Popen(command, **options)

    def answers():
        assert process.poll() is None, "it stopped"
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    try:
        wait_for(url, answers)
        yield
    finally:
        kill_family(process)


@pytest.mark.usefixtures("mlflow_client")
def test_two_processes_publish_once_and_the_champion_can_be_served(tmp_path, monkeypatch):
    # `mlflow models serve` looks for uvicorn on the PATH.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    ports = free_ports(2)
    tracking, scoring = (f"http://{LOOPBACK}:{port}" for port in ports)
    monkeypatch.setattr(links, "_PORT", ports[0])
    path = write_benchmark(tmp_path, protocol=LAST_EVENT, models=[CASER, MARKOV])

    with serving(links.server_command(read_settings()), tracking, shell=True, cwd=tmp_path):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking)
        with ThreadPoolExecutor() as pool:
            for done in pool.map(seqbench, ["run"] * 2, [path] * 2):
                assert done.returncode == 0, done.stderr
                assert f"{tracking}/#/experiments/" in done.stdout
        found = model_runs(tracking, "shop")
        assert sorted(run.data.tags["model"] for run in found) == ["caser", "markov"]
        assert len({run.data.tags["mlflow.parentRunId"] for run in found}) == 1

        serve = [sys.executable, "-m", "mlflow", "models", "serve", "--env-manager", "local"]
        serve += ["--model-uri", "models:/shop.shop.leave-one-out@champion"]
        with serving([*serve, "--host", LOOPBACK, "--port", str(ports[1])], scoring):
            question = {"dataframe_records": [{"items": ["i3", "i4"]}], "params": {"k": 1}}
            answer = httpx.post(
                f"{scoring}/invocations", json=question, timeout=120, trust_env=False
            )
    assert answer.json()["predictions"] == [{"user": None, "items": ["i5"]}]
