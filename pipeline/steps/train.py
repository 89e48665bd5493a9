"""Fits one model with one seed, and stores its weights and its curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from safetensors.torch import save_file

from pipeline import keys, progress
from pipeline.checkpoints import Checkpoints
from pipeline.components import load_model
from pipeline.costs import measured_device
from pipeline.job import Job
from pipeline.metrics import load_metric, metric_name
from pipeline.selection import selection
from pipeline.split_files import SplitFiles
from pipeline.store import Draft, Output
from pipeline.tracking.live import live_curve
from pipeline.training.loop import Fit, Observer, Progress
from pipeline.training.trainer import Tensors


@dataclass
class Watcher(Observer):
    """Shows each epoch, in the terminal and in MLflow, and keeps checkpoints."""

    checkpoints: Checkpoints
    metric: str
    show: Callable[[float, float | None, str], None]
    track: Callable[[list[dict[str, Any]]], None]

    def epoch_done(self, progress: Progress, epochs: int, tensors: Callable[[], Tensors]) -> None:
        self.checkpoints.save_if_due(progress, tensors)
        self.track(progress.model_dump()["curve"])
        last = progress.curve[-1]
        figure = "refit" if last.validation is None else f"{self.metric} {last.validation:.4f}"
        self.show(
            last.epoch, epochs, f"epoch {last.epoch}/{epochs}, loss {last.loss:.3f}, {figure}"
        )

    def checkpoint(self) -> tuple[Progress, Tensors] | None:
        found = self.checkpoints.load()
        if found:
            progress.say(f"  resuming after {len(found[0].curve)} epochs")
        return found


def train(
    job: Job,
    name: str,
    settings: dict[str, Any],
    seed: int,
    labels: dict[str, str],
    split: Output,
    tuned: Output | None = None,
) -> Output:
    chosen = tuned.info["best"] if tuned else {}
    kind, config = load_model(name, chosen | settings, job.benchmark.folder)
    files = SplitFiles(job.store, split)
    select_by = files.protocol["select_by"]
    metric = load_metric(select_by, job.benchmark.folder)

    def build(draft: Draft) -> None:
        files.require_queries()
        checkpoints = Checkpoints(job.store, draft.ref, job.settings.checkpoint_seconds)
        with (
            live_curve(job, labels, seed, split.digest, draft.ref) as track,
            measured_device(job.settings, draft.info) as device,
            progress.bar() as show,
        ):
            watcher = Watcher(checkpoints, metric_name(select_by), show, track)
            judge = selection(metric, files.split)
            fitted = Fit(kind, config, files.split, judge, seed, device, watcher).run()
        for part, weights in fitted.weights.items():
            save_file(weights, draft.folder / f"{part}.safetensors")
        draft.info |= fitted.progress.model_dump() | {"epochs": fitted.progress.best_epoch}

    recipe = {
        "split": split.digest,
        "model": name,
        "settings": config.model_dump(mode="json"),
        "seed": seed,
        "code": keys.source_digest([kind.__module__]),
    }
    output = job.cached("train", recipe, build, [kind, type(metric)], ["torch", "numpy"])
    Checkpoints(job.store, output.ref, 0).discard()
    return output
