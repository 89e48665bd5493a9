"""One MLflow run for each result."""

import time

from mlflow.entities import Dataset, DatasetInput, Metric, Param

from pipeline import keys
from pipeline.result import Result
from pipeline.tracking.connection import Tracker

KEY_TAG = "seqbench.key"
_LIBRARIES = ("seqbench", "numpy", "polars", "duckdb", "mlflow")


def publish_result(tracker: Tracker, result: Result) -> str:
    client, cell = tracker.client, result.cell
    experiment = tracker.experiment_id(cell.benchmark)
    found = client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{result.output.key}'")
    if found and found[0].info.status == "FINISHED":
        return found[0].info.run_id
    trained = result.sources["trained"]
    tags = {KEY_TAG: result.output.key, "fingerprint": result.fingerprint}
    tags |= cell.model_dump(exclude_none=True)
    tags |= {f"hardware.{name}": value for name, value in trained.info["hardware"].items()}
    tags |= {f"version.{name}": value for name, value in keys.library_versions(_LIBRARIES).items()}
    name = f"{cell.model} / {cell.dataset} / {cell.protocol} / seed {cell.seed}"
    run = found[0] if found else client.create_run(experiment, tags=tags, run_name=name)
    run_id, now = run.info.run_id, int(time.time() * 1000)

    metrics = [
        Metric(f"{part}/{name}", value, now, 0)
        for part, values in result.metrics.items()
        for name, value in values.items()
    ]
    metrics += [
        Metric(f"{report['phase']}/{name}", report[name], now, report["epoch"])
        for report in trained.info["curve"]
        for name in ("loss", "seconds", "validation")
        if report[name] is not None
    ]
    params = [Param(name, str(value)) for name, value in result.settings.items()]
    client.log_batch(run_id, metrics, params)
    client.log_inputs(
        run_id, [DatasetInput(Dataset(cell.dataset, result.fingerprint, "code", "{}"))]
    )
    for role, folder in (("trained", "weights"), ("scored", None)):
        for file in result.sources[role].files:
            client.log_artifact(run_id, str(result.path(role, file)), folder)
    client.set_terminated(run_id)
    return run_id
