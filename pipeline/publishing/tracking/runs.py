"""One MLflow run for each result. It is the run that showed the training, if there was one."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from mlflow.entities import Dataset, DatasetInput, Run

from pipeline.publishing.tracking import artifacts, models
from pipeline.publishing.tracking.experiment import Experiment
from pipeline.publishing.tracking.tags import CONTENT, FILES
from pipeline.publishing.tracking.trial_runs import publish_trials
from pipeline.publishing.trials import write_trials
from pipeline.store import keys
from pipeline.store.names import short_date
from pipeline.store.outputs import Output
from pipeline.store.result import Cell, Result

_LIBRARIES = ("seqbench", "numpy", "polars", "duckdb", "mlflow")
# Loading a model in place leaves these behind.
_LEFT_BY_LOADING = {"__pycache__", "registered_model_meta"}
_PHASES = {"select": "train", "refit": "refit"}


def open_run(experiment: Experiment, cell: Cell, fingerprint: str, work: str) -> Run:
    """`work` is a training's ref, or the identity of a result that cannot use its run."""
    name = [cell.model, cell.dataset, cell.protocol, f"seed {cell.seed}"]
    name += [short_date(cell.as_of)] if cell.as_of else []
    tags = cell.model_dump() | {"kind": "model", "fingerprint": fingerprint}
    key = keys.digest([keys.digest(cell.model_dump()), work])
    return experiment.open(key, " / ".join(name), tags)


class CurveLog:
    """Logs each epoch once, though a resumed training or a publisher offers it again."""

    def __init__(self, experiment: Experiment, run: Run) -> None:
        self._experiment, self._run = experiment, run
        self._logged = {
            (key.removesuffix("/loss"), point.step)
            for key in run.data.metrics
            if key.endswith("/loss")
            for point in experiment.client.get_metric_history(run.info.run_id, key)
        }

    def extend(self, curve: Sequence[dict[str, Any]]) -> None:
        new = [epoch for epoch in curve if (_section(epoch), epoch["epoch"]) not in self._logged]
        points = [
            (f"{_section(epoch)}/{name}", value, epoch["epoch"])
            for epoch in new
            for name, value in _figures(epoch).items()
            if value is not None
        ]
        self._experiment.log(self._run, points)
        self._logged |= {(_section(epoch), epoch["epoch"]) for epoch in new}


def _section(epoch: dict[str, Any]) -> str:
    """Each stage before the last has curves of its own, such as `train-pretrain/loss`."""
    return "-".join(filter(None, [_PHASES[epoch["phase"]], epoch.get("stage")]))


def _figures(epoch: dict[str, Any]) -> dict[str, float | None]:
    terms = {f"loss.{name}": mean for name, mean in epoch.get("terms", {}).items()}
    return {name: epoch[name] for name in ("loss", "seconds", "validation")} | terms


def publish_result(experiment: Experiment, result: Result, package: Output | None) -> Run:
    run = _run_for(experiment, result)
    _log_figures(experiment, run, result)
    log_files(experiment, run, result, package)
    tuned, search = result.sources.get("tuned"), []
    if tuned and "searcher" in tuned.info:
        experiment.tag(run, tuned_from=tuned.info["searcher"])
    elif tuned:
        search = publish_trials(experiment, run, result, tuned)
    experiment.describe(run, *search)
    experiment.finish(run, result.identity)
    return run


def log_files(experiment: Experiment, run: Run, result: Result, package: Output | None) -> None:
    for name in result.sources["scored"].files:
        artifacts.upload(experiment.client, run, result.path("scored", name))
    if "tuned" in result.sources:
        with experiment.origin.store.scratch() as scratch:
            if table := write_trials(scratch, result):
                artifacts.upload(experiment.client, run, table)
    if package:
        _log_model(experiment, run, package, models.FOLDER)
        experiment.tag(run, **{FILES: keys.digest(_model_files(experiment, run))})


def log_restocked(experiment: Experiment, run: Run, package: Output) -> str:
    """Returns its folder, beside that of the run's own model."""
    folder = f"{models.FOLDER}-{package.key[:12]}"
    tag = f"{FILES}.{folder}"
    if run.data.tags.get(tag) != keys.digest(_model_files(experiment, run, folder)):
        _log_model(experiment, run, package, folder)
        experiment.tag(run, **{tag: keys.digest(_model_files(experiment, run, folder))})
    return folder


def _log_model(experiment: Experiment, run: Run, package: Output, folder: str) -> None:
    with experiment.origin.store.scratch() as scratch:
        models.save_model(package, scratch / folder)
        artifacts.upload(experiment.client, run, scratch / folder)


def has_files(experiment: Experiment, run: Run, with_model: bool) -> bool:
    names = artifacts.listing(experiment.client, run).keys()
    return names >= {"lists.parquet", "queries.parquet", *([models.FOLDER] if with_model else [])}


def has_whole_model(experiment: Experiment, run: Run) -> bool:
    files = _model_files(experiment, run)
    if FILES in run.data.tags:
        return keys.digest(files) == run.data.tags[FILES]
    names = {PurePosixPath(path).name for path, _ in files}  # Format 1 kept no digest.
    return names >= {"MLmodel", "recommender.json", "catalogue.safetensors", "weights.safetensors"}


def _model_files(
    experiment: Experiment, run: Run, folder: str = models.FOLDER
) -> list[tuple[str, int]]:
    files = artifacts.listing(experiment.client, run, folder, deep=True).items()
    return sorted(file for file in files if _LEFT_BY_LOADING.isdisjoint(file[0].split("/")))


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


def _log_figures(experiment: Experiment, run: Run, result: Result) -> None:
    client, run_id, trained = experiment.client, run.info.run_id, result.sources.get("trained")
    metrics = [
        (f"{part}/{name}", value, 0)
        for part, values in result.metrics.items()
        for name, value in values.items()
    ]
    tags = {f"version.{name}": value for name, value in keys.library_versions(_LIBRARIES).items()}
    tags |= experiment.task_tags("publish") | {"fingerprint": result.fingerprint}
    if result.notes:
        tags["notes"] = "; ".join(result.notes)
    if trained:
        tags |= {f"hardware.{name}": value for name, value in trained.info["hardware"].items()}
        CurveLog(experiment, run).extend(trained.info["curve"])
    experiment.log(run, metrics, result.settings, tags)
    run.data.tags.update(experiment.task_tags("publish"))
    dataset = Dataset(result.cell.dataset, result.fingerprint, "code", "{}")
    client.log_inputs(run_id, [DatasetInput(dataset)])
