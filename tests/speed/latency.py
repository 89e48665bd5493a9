"""One request to a loaded `horizon` champion of Online Retail: in its process, and over HTTP."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from tests.speed.champions import crowned
from tests.speed.files import write_benchmark
from tests.speed.processes import MeasurementError
from tests.speed.report import at_most

MOST_MS, REQUESTS, WARM_UP = 5, 300, 20
DATASET = {
    "columns": {
        "user": "CustomerID",
        "item": "StockCode",
        "time": "InvoiceDate",
        "session": "InvoiceNo",
        "values": ["UnitPrice"],
    },
    "where": {"InvoiceNo": {"not": {"prefix": "C"}}, "Quantity": {"min": 1}},
    "without_id": "drop",
}


def run(report, options):
    import mlflow.pyfunc

    log = Path(os.environ.get("SEQBENCH_RAW_DIR", ""), "logs", "online-retail").absolute()
    if not log.is_dir():
        raise MeasurementError(f"Online Retail's files must be in $SEQBENCH_RAW_DIR: {log}")
    home, horizon = options.scratch, {"name": "horizon", "epochs": 1}
    keys = DATASET | {"path": str(log)}
    folder = crowned(home, write_benchmark(home, "retail", "leave-one-out", [horizon], **keys))
    groups, model = histories(log), mlflow.pyfunc.load_model(folder)
    columns = ["Histories", "Median events", "Median ms", "95% within ms", "Median CPU ms"]
    note = "horizon at its default size; 10 items; with times, sessions and prices."
    add = report.table("One request in the process", [*columns, "Goal"], note)
    for name, rows in groups.items():
        figures = timed(lambda row: model.predict([row], {"k": 10}), rows)
        add(name, *figures, at_most(figures[1], MOST_MS, " ms"))
    _over_http(report.table("One request over HTTP, on loopback", columns[:-1]), folder, groups)


def histories(log):
    """Whole ones, of customers of all kinds, and of those with the most events."""
    events = pl.read_csv(log / "*", infer_schema=False).drop_nulls("CustomerID")
    events = events.with_columns(pl.col("InvoiceDate").str.to_datetime()).sort("InvoiceDate")
    rows = events.group_by(user="CustomerID").agg(
        pl.col("UnitPrice").cast(float).alias("value:UnitPrice"),
        items="StockCode",
        times=pl.col("InvoiceDate").dt.epoch("s"),
        sessions="InvoiceNo",
    )
    rows = rows.sort(pl.col("items").list.len(), "user")
    return {
        "any customer's": rows.sample(REQUESTS, seed=0, shuffle=True).to_dicts(),
        "the longest tenth": rows.tail(len(rows) // 10).sample(REQUESTS, seed=0).to_dicts(),
    }


def timed(ask, rows):
    spans = []
    for row in rows[:WARM_UP] + rows:
        began = time.perf_counter(), time.process_time()
        ask(row)
        spans.append((time.perf_counter() - began[0], time.process_time() - began[1]))
    wall, cpu = 1000 * np.array(spans[WARM_UP:]).T
    events = int(np.median([len(row["items"]) for row in rows]))
    return events, np.median(wall), np.percentile(wall, 95), np.median(cpu)


def _over_http(add, folder, groups):
    import httpx

    from tests.stack.services import LOOPBACK, free_ports, kill_family, wait_for

    def is_ready():
        if server.poll() is not None:
            raise MeasurementError(f"{' '.join(command)} gave {server.returncode}")
        with suppress(httpx.TransportError):
            return client.get("/ping").is_success

    def ask(row):
        client.post("/invocations", json={"inputs": [row], "params": {"k": 10}}).raise_for_status()

    (port,), path = free_ports(1), f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    command = ["mlflow", "models", "serve", "--model-uri", folder, "--env-manager", "local"]
    command += ["--host", LOOPBACK, "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen(command, env=os.environ | {"PATH": path}, **quiet)
    try:
        with httpx.Client(base_url=f"http://{LOOPBACK}:{port}", trust_env=False) as client:
            wait_for("the model's server", is_ready)
            for name, rows in groups.items():
                add(name, *timed(ask, rows)[:-1])
    finally:
        kill_family(server)
