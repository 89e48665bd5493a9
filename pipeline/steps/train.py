"""Fits one model with one seed, and stores its weights and its curve."""

from typing import Any

from safetensors.torch import save_file

from pipeline.definition.components import load_model
from pipeline.errors import SeqbenchError
from pipeline.metrics import metric_name
from pipeline.publishing.tracking.live import live_curve
from pipeline.steps.fitting.bars import epoch_bar
from pipeline.steps.fitting.fit import Fitting
from pipeline.steps.fitting.recipes import seed_of
from pipeline.steps.fitting.room import checked_for_room
from pipeline.steps.job import Job
from pipeline.store.outputs import Draft, Output
from pipeline.training.loop import EpochReport, Progress


def train(
    job: Job,
    name: str,
    settings: dict[str, Any],
    seed: int,
    labels: dict[str, str],
    split: Output,
    tuned: Output | None = None,
) -> Output:
    chosen = best_trial(name, tuned) if tuned else {}
    kind, config = load_model(name, chosen | settings, job.benchmark.folder)
    fitting, drawn_from = Fitting(job, kind, split), seed_of(name, kind, seed)

    def build(draft: Draft) -> None:
        fitting.files.require_queries()
        with (
            live_curve(job.origin, job.cell(seed=seed, **labels), split.digest, draft.ref) as track,
            epoch_bar() as show,
        ):

            def on_epoch(so_far: Progress, epochs: int) -> None:
                track(so_far.model_dump()["curve"])
                show(epoch_note(so_far.curve[-1], metric_name(fitting.select_by)))

            with fitting.fitter(config, drawn_from, draft, on_epoch) as fitter:
                fitted = fitter.fit_split(fitting.files.split)
        for part, weights in fitted.weights.items():
            save_file(weights, draft.folder / f"{part}.safetensors")
        draft.info |= fitted.progress.model_dump() | {"epochs": fitted.progress.best_epoch}
        draft.info["model"] = name

    recipe = {"settings": config.model_dump(mode="json"), "seed": drawn_from}
    with checked_for_room(job, kind, config, split):
        return fitting.cached("train", recipe, build, [config])


def best_trial(name: str, tuned: Output) -> dict[str, Any]:
    """Decided here and not by a trial, so that more trials can go on from those that diverged."""
    trials = tuned.info["trials"]
    if trials and not any(trial["state"] == "complete" for trial in trials):
        raise SeqbenchError(
            f"all {len(trials)} trials of '{name}' diverged; give it a lower learning_rate, "
            "or give [tuning] more trials"
        )
    return tuned.info["best"]


def epoch_note(report: EpochReport, metric: str) -> str:
    figure = "refit" if report.validation is None else f"{metric} {report.validation:.4f}"
    return f"loss {report.loss:.3f}, {report.stage or figure}"
