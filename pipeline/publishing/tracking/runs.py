"""One MLflow run for each result. It is the run that showed the training, if there was one."""

from collections.abc import Sequence
from typing import Any

from mlflow.entities import Dataset, DatasetInput, Run

from pipeline.evaluation.leaderboard import short_date
from pipeline.publishing.tracking import models
from pipeline.publishing.tracking.experiment import PARENT, Experiment
from pipeline.publishing.tracking.receipts import (
    CONTENT,
    ENTRANT,
    SLOT,
    SUPERSEDED,
    VARIANT,
    Receipt,
)
from pipeline.store import keys
from pipeline.store.outputs import Output
from pipeline.store.result import Cell, Result

_LIBRARIES = ("seqbench", "numpy", "polars", "duckdb", "mlflow")
_PHASES = {"select": "train", "refit": "refit"}


def open_run(experiment: Experiment, cell: Cell, fingerprint: str, work: str) -> Run:
    """`work` is a training's ref, or the identity of a result that cannot use its run."""
    name = [cell.model, cell.dataset, cell.protocol, f"seed {cell.seed}"]
    name += [short_date(cell.as_of)] if cell.as_of else []
    tags = cell.model_dump() | {"kind": "model", "fingerprint": fingerprint}
    tags[SLOT] = keys.digest(cell.model_dump())
    return experiment.open(keys.digest([tags[SLOT], work]), " / ".join(name), tags)


class CurveLog:
    """Logs each epoch once, though a resumed training or a publisher offers it again."""

    def __init__(self, experiment: Experiment, run: Run) -> None:
        self._experiment, self._run = experiment, run
        self._logged = {
            (phase, point.step)
            for phase, prefix in _PHASES.items()
            if f"{prefix}/loss" in run.data.metrics
            for point in experiment.client.get_metric_history(run.info.run_id, f"{prefix}/loss")
        }

    def extend(self, curve: Sequence[dict[str, Any]]) -> None:
        new = [epoch for epoch in curve if (epoch["phase"], epoch["epoch"]) not in self._logged]
        points = [
            (f"{_PHASES[epoch['phase']]}/{name}", epoch[name], epoch["epoch"])
            for epoch in new
            for name in ("loss", "seconds", "validation")
            if epoch[name] is not None
        ]
        self._experiment.log(self._run, points)
        self._logged |= {(epoch["phase"], epoch["epoch"]) for epoch in new}


def publish_result(experiment: Experiment, result: Result) -> Receipt:
    if found := experiment.find(CONTENT, result.identity):
        run = found[0]
        if run.data.tags[SUPERSEDED] == "false":
            return Receipt(experiment.id, run.info.run_id)
    else:
        run = _run_for(experiment, result)
        _fill(experiment, run, result)
    _supersede_other_seeds(experiment, run, result)
    return experiment.finish(run, result.identity)


def _supersede_other_seeds(experiment: Experiment, run: Run, result: Result) -> None:
    """Those from before the model changed, which may never run again to be replaced."""
    entrant = keys.digest(result.cell.model_dump(exclude={"seed"}))
    experiment.log(run, tags={ENTRANT: entrant, VARIANT: result.variant})
    experiment.supersede(
        tags[CONTENT]
        for tags in (other.data.tags for other in experiment.find(ENTRANT, entrant))
        if CONTENT in tags
        and tags[SUPERSEDED] == "false"
        and tags[SLOT] != run.data.tags[SLOT]
        and tags[VARIANT] != result.variant
    )


def _run_for(experiment: Experiment, result: Result) -> Run:
    if trained := result.sources.get("trained"):
        run = open_run(experiment, result.cell, result.fingerprint, trained.ref)
        # The same training can end in another result, as when a re-ranker's weight is changed.
        heir = run.data.tags.get(CONTENT) or experiment.claim(
            f"{run.info.run_id}/result", result.identity
        )
        if heir == result.identity:
            return run
    return open_run(experiment, result.cell, result.fingerprint, result.identity)


def _fill(experiment: Experiment, run: Run, result: Result) -> None:
    client, run_id, trained = experiment.client, run.info.run_id, result.sources.get("trained")
    metrics = [
        (f"{part}/{name}", value, 0)
        for part, values in result.metrics.items()
        for name, value in values.items()
    ]
    tags = {f"version.{name}": value for name, value in keys.library_versions(_LIBRARIES).items()}
    tags |= experiment.task_tags(run, "publish")
    if result.notes:
        tags["notes"] = "; ".join(result.notes)
    if trained:
        tags |= {f"hardware.{name}": value for name, value in trained.info["hardware"].items()}
        CurveLog(experiment, run).extend(trained.info["curve"])
    experiment.log(run, metrics, result.settings, tags)
    dataset = Dataset(result.cell.dataset, result.fingerprint, "code", "{}")
    client.log_inputs(run_id, [DatasetInput(dataset)])
    for name in result.sources["scored"].files:
        client.log_artifact(run_id, str(result.path("scored", name)))
    if trained:
        with experiment.job.store.scratch() as scratch:
            models.save_model(result.sources["packed"], model := scratch / models.FOLDER)
            client.log_artifacts(run_id, str(model), models.FOLDER)
    if tuned := result.sources.get("tuned"):
        _log_trials(experiment, run, result, tuned)


def _log_trials(experiment: Experiment, parent: Run, result: Result, tuned: Output) -> None:
    """Under the first result to be published of those that share the tuning."""
    cell = result.cell
    tags = cell.model_dump(exclude={"seed"}) | {"kind": "trial", "fingerprint": result.fingerprint}
    for trial in tuned.info["trials"]:
        run = experiment.open(
            keys.digest([cell.as_of, tuned.ref, trial["number"]]),
            f"{cell.model} / trial {trial['number']}",
            tags | {PARENT: parent.info.run_id, "state": trial["state"]},
        )
        if run.info.status == "RUNNING":
            metrics = [("train/validation", v, epoch) for epoch, v in enumerate(trial["curve"], 1)]
            metrics.append(("trial/seconds", trial["seconds"], 0))
            if trial["value"] is not None:
                metrics.append(("trial/validation", trial["value"], 0))
            params = {f"model.{name}": value for name, value in trial["settings"].items()}
            experiment.log(run, metrics, params)
            status = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
            experiment.client.set_terminated(run.info.run_id, status[trial["state"]])
