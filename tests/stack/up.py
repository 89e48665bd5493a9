"""`seqbench up` as a user starts and stops it."""

import os
import re
import signal
import subprocess
import sys

import psutil

from tests.stack.services import Airflow, family, free_ports, kill_family, wait_for


class Up:
    def __init__(self, folder, receiver):
        self.receiver = receiver
        self.folder, self.process = folder, None
        self.home, self.benchmarks = folder / "home", folder / "benchmarks"
        self.benchmarks.mkdir()
        self.airflow_port, self.mlflow_port = map(str, free_ports(2))
        self.command = [sys.executable, "-m", "pipeline", "up", "--jobs", "3"]
        self.command += ["--airflow-port", self.airflow_port, "--mlflow-port", self.mlflow_port]
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("SEQBENCH_", "MLFLOW_"))
        } | {
            "SEQBENCH_HOME": str(self.home),
            "SEQBENCH_BENCHMARKS": str(self.benchmarks),
            "SEQBENCH_DEVICE": "cpu",
            "SEQBENCH_NOTIFY": receiver.url,
            "SEQBENCH_RETRY_SECONDS": "5",
            "SEQBENCH_THREADS": "1",
            "SEQBENCH_WATCH_SECONDS": "10",
        }

    def start(self):
        output = self.folder / "up.txt"
        with output.open("w") as file:
            self.process = subprocess.Popen(
                self.command, env=self.environment, stdout=file, stderr=file
            )

        def ready():
            assert self.process.poll() is None, output.read_text()
            return "Ctrl-C" in output.read_text()

        wait_for("seqbench up", ready)
        printed = output.read_text()
        url, self.password = re.search(r"Airflow +(\S+) .*password (\w+)", printed).groups()
        self.mlflow = re.search(r"MLflow +(http://[^/]+)", printed)[1]
        self.airflow = Airflow(url, self.password)

    def interrupt(self):
        """Returns the exit status, and the processes that are left."""
        members = family(self.process)
        self.process.send_signal(signal.SIGINT)
        status = self.process.wait(300)
        _, left = psutil.wait_procs(members, timeout=5)
        return status, [one for one in left if one.status() != psutil.STATUS_ZOMBIE]

    def kill(self):
        if self.process:
            kill_family(self.process)
