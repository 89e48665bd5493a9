"""Helpers for tests that start servers: ports, waiting, killing, and the two REST APIs."""

import random
import socket
import time
from contextlib import suppress
from urllib.parse import urljoin

import httpx
import psutil

LOOPBACK = "127.0.0.1"
# Generous: a wait ends as soon as its condition holds.
PATIENCE = 420


def free_ports(count):
    """Below the range of outgoing connections, and with room for SeaweedFS's port + 10000."""
    found = []
    for port in random.sample(range(12000, 22000), 1000):
        with suppress(OSError):
            for one in (port, port + 10000):
                socket.create_server((LOOPBACK, one)).close()
            found.append(port)
        if len(found) == count:
            return found
    raise RuntimeError("no free ports")


def wait_for(what, condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(1)
    return value


def family(process):
    with suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            parent = psutil.Process(process.pid)
            return [parent, *parent.children(recursive=True)]
    return []


def kill_family(process):
    """SIGKILL for a process and all that it started, as when its machine dies."""
    members = family(process)
    for action in (psutil.Process.suspend, psutil.Process.kill):
        for member in members:
            with suppress(psutil.NoSuchProcess):
                action(member)
    process.wait()


def listening_hosts(process):
    hosts = set()
    for member in family(process):
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            hosts |= {one.laddr.ip for one in member.net_connections() if one.status == "LISTEN"}
    return hosts


def model_runs(tracking_uri, benchmark):
    from mlflow import MlflowClient

    client = MlflowClient(tracking_uri, tracking_uri)
    experiment = client.get_experiment_by_name(benchmark)
    return list(client.search_runs([experiment.experiment_id], "tags.kind = 'model'"))


class Airflow:
    def __init__(self, url, password):
        self.url = url
        limits = httpx.Limits(max_keepalive_connections=0)
        self.http = httpx.Client(base_url=url, timeout=120, trust_env=False, limits=limits)
        login = self.http.post("/auth/token", json={"username": "admin", "password": password})
        self.http.headers["Authorization"] = f"Bearer {login.json()['access_token']}"

    def get(self, path, **params):
        return self._ask("GET", path, params=params)

    def post(self, path, **body):
        return self._ask("POST", path, json=body)

    def patch(self, path, **body):
        return self._ask("PATCH", path, json=body)

    def _ask(self, method, path, **options):
        def answered():
            # On SQLite, Airflow answers 503 to a request that meets a write of the scheduler.
            response = self.http.request(method, urljoin("/api/v2/", path), **options)
            return response.status_code != 503 and response

        response = wait_for(path, answered)
        assert response.is_success, response.text
        return response.json()

    def dags(self):
        return {dag["dag_id"]: dag for dag in self.get("dags")["dags"]}

    def runs(self, dag):
        return self.get(f"dags/{dag}/dagRuns", order_by="id", limit=100)["dag_runs"]

    def trigger(self, dag, note=None, **conf):
        wait_for(f"the DAG {dag}", lambda: dag in self.dags())
        run = self.post(f"dags/{dag}/dagRuns", logical_date=None, conf=conf, note=note)
        return run["dag_run_id"]

    def tasks(self, dag, run):
        found = self.get(f"dags/{dag}/dagRuns/{run}/taskInstances", limit=100)["task_instances"]
        return {task["task_id"]: task for task in found}

    def clear(self, dag, run, *task_ids, downstream=False):
        """Returns the run's tasks once it has ended again."""
        options = {"dry_run": False, "only_failed": False, "include_downstream": downstream}
        self.post(f"dags/{dag}/clearTaskInstances", dag_run_id=run, task_ids=task_ids, **options)
        self.finished_runs(dag, 1)
        return self.tasks(dag, run)

    def log(self, dag, run, task_id):
        """Of its last try."""
        path = f"dags/{dag}/dagRuns/{run}/taskInstances/{task_id}"
        return str(self.get(f"{path}/logs/{self.get(path)['try_number']}")["content"])

    def finished_runs(self, dag, count):
        def finished():
            runs = self.runs(dag)
            ended = all(run["state"] in ("success", "failed") for run in runs)
            return runs if ended and len(runs) >= count else None

        return wait_for(f"{count} finished runs of {dag}", finished)
