"""One MLflow run for each trial of a search, and the search in a few lines."""

from typing import Any

from mlflow.entities import Run

from pipeline.publishing.descriptions import as_text, grid, linked
from pipeline.publishing.tracking.experiment import Experiment
from pipeline.publishing.tracking.links import run_route, split_name
from pipeline.publishing.tracking.tags import PARENT, SPLIT
from pipeline.publishing.trials import settings_in_words, trial_rows
from pipeline.store import keys
from pipeline.store.names import heading
from pipeline.store.outputs import Output
from pipeline.store.result import Result

_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_MOST_LISTED = 5


def publish_trials(experiment: Experiment, parent: Run, result: Result, tuned: Output) -> list[str]:
    """Under the first result to be published of those that share them. Returns its description."""
    finished = []
    for trial, row in zip(tuned.info["trials"], trial_rows(result), strict=True):
        run = _publish(experiment, parent, result, tuned, trial, row)
        if trial["state"] == "complete":
            link = linked(f"trial {trial['number']}", run_route(experiment.id, run.info.run_id))
            cells = [link, f"{row['value']:.4f}", as_text(settings_in_words(row))]
            finished.append((trial["value"], cells))
    if not finished:
        return []
    finished.sort(key=lambda pair: -pair[0])
    rows = [cells for _, cells in finished[:_MOST_LISTED]]
    metric = as_text(f"validation {heading(row['metric'])}")
    return [
        f"Of {len(tuned.info['trials'])} trials, {rows[0][0]} has the best {metric}, {rows[0][1]}.",
        grid([["run", metric, "settings"], *rows]),
    ]


def _publish(
    experiment: Experiment,
    parent: Run,
    result: Result,
    tuned: Output,
    trial: dict[str, Any],
    row: dict[str, Any],
) -> Run:
    cell = result.cell
    tags = cell.model_dump(exclude={"seed"}) | {"kind": "trial", "fingerprint": result.fingerprint}
    tags |= {"state": trial["state"], "metric": row["metric"], "best": str(row["best"]).lower()}
    tags |= {PARENT: parent.info.run_id, SPLIT: split_name((cell.dataset, cell.protocol))}
    name = [cell.model, f"trial {trial['number']}" + " (best)" * row["best"]]
    key = keys.digest([cell.as_of, tuned.ref, trial["number"]])
    run = experiment.open(key, " / ".join([*name, cell.dataset, cell.protocol]), tags)
    if run.info.status == "RUNNING":
        metrics = [("train/validation", v, epoch) for epoch, v in enumerate(trial["curve"], 1)]
        metrics.append(("trial/seconds", trial["seconds"], 0))
        if trial["value"] is not None:
            metrics.append(("trial/validation", trial["value"], 0))
            metrics.append((f"trial/validation_{row['metric']}", row["value"], 0))
        experiment.log(run, metrics, {f"model.{k}": v for k, v in trial["settings"].items()})
        experiment.client.set_terminated(run.info.run_id, _STATUS[trial["state"]])
    return run
