import os
import signal
import socket
import sys

import psutil
import pytest

from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.orchestration.up import up
from pipeline.steps.processes import processes

# Starts a child in a session of its own, as Airflow does for a task.
SERVER = """
import subprocess, time
print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid, flush=True)
time.sleep(600)
"""


def start_server(group, logs):
    group.start("server", [sys.executable, "-c", SERVER], os.environ)
    group.watch(until=lambda: (logs / "server.log").read_text().endswith("\n"))
    return psutil.Process(int((logs / "server.log").read_text()))


def has_ended(process):
    _, left = psutil.wait_procs([process], timeout=2)
    return all(one.status() == psutil.STATUS_ZOMBIE for one in left)


def test_a_signal_stops_the_servers_and_their_children(tmp_path):
    with processes(tmp_path) as group:
        child = start_server(group, tmp_path)
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("the signal was ignored")
    assert has_ended(child)


def test_one_that_ends_stops_the_rest_and_names_its_log(tmp_path):
    expected = pytest.raises(UnavailableError, match=r"weak ended with status 3; see .*weak\.log")
    with expected, processes(tmp_path) as group:
        child = start_server(group, tmp_path)
        group.start("weak", ["sh", "-c", "exit 3"], os.environ)
        group.watch()
    assert has_ended(child)


def test_up_names_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SeqbenchError, match=f"127.0.0.1:{port}: .*--airflow-port"):
            up(airflow_port=port)
