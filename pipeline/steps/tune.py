"""One trial of a model's search, judged on validation alone.

A trial's output holds all trials so far, and the next one rebuilds the study from it. So tuning
needs no database, and after a crash only the trial that was running is resumed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pipeline import progress
from pipeline.checkpoints import Checkpoints
from pipeline.components import load_model
from pipeline.costs import measured_device
from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.job import Job
from pipeline.metrics import load_metric
from pipeline.search import Search, Trial
from pipeline.selection import selection
from pipeline.split_files import SplitFiles
from pipeline.store import Draft, Output
from pipeline.training.loop import Fit, Observer, Progress, build
from pipeline.training.trainer import Tensors


class PrunedError(Exception):
    pass


@dataclass
class Pruner(Observer):
    search: Search
    trial: Trial
    checkpoints: Checkpoints
    show: Callable[[float, float | None, str], None]

    def epoch_done(self, progress: Progress, epochs: int, tensors: Callable[[], Tensors]) -> None:
        self.trial.curve = [e.validation for e in progress.curve if e.validation is not None]
        self.trial.seconds = progress.seconds
        self.show(len(progress.curve), epochs, f"validation {self.trial.curve[-1]:.4f}")
        if self.search.should_prune(self.trial.curve):
            raise PrunedError
        self.checkpoints.save_if_due(progress, tensors)

    def checkpoint(self) -> tuple[Progress, Tensors] | None:
        return self.checkpoints.load()


def tune(
    job: Job,
    name: str,
    settings: dict[str, Any],
    trial: int,
    split: Output,
    tuned: Output | None = None,
) -> Output:
    """Settings that the benchmark file gives stay as they are; the others are searched."""
    tuning, folder = job.benchmark.tuning, job.benchmark.folder
    assert tuning is not None
    kind, defaults = load_model(name, settings, folder)
    space = {key: values for key, values in kind.search_space.items() if key not in settings}
    files = SplitFiles(job.store, split)
    metric = load_metric(files.protocol["select_by"], folder)
    earlier = [Trial(**one) for one in tuned.info["trials"]] if tuned else []

    def run(search: Search, attempt: Trial, draft: Draft) -> None:
        _, config = load_model(name, attempt.settings | settings, folder)
        checkpoints = Checkpoints(job.store, draft.ref, job.settings.checkpoint_seconds)
        with measured_device(job.settings, draft.info) as device, progress.bar() as show:
            pruner, judge = (
                Pruner(search, attempt, checkpoints, show),
                selection(metric, files.split),
            )
            fit = Fit(kind, config, files.split, judge, tuning.seed, device, pruner)
            fitted = fit.run(refit=False)
            attempt.seconds = fitted.progress.seconds
            if not attempt.curve:  # Fitted in closed form.
                model = build(kind, config, files.split.task, fitted.weights["validation"], device)
                attempt.curve = [fit.validator()(model)]

    def build_output(draft: Draft) -> None:
        files.require_queries()
        trials = list(earlier)
        if space:
            search = Search(space, earlier, tuning.seed)
            attempt = Trial(number=trial, settings=search.suggestion)
            try:
                run(search, attempt, draft)
                attempt.state, attempt.value = "complete", max(attempt.curve)
            except PrunedError:
                attempt.state, attempt.value = "pruned", max(attempt.curve)
            except NotEnoughDataError:
                raise
            except SeqbenchError as error:  # Such as a learning rate that diverges.
                progress.say(f"  trial {trial} failed: {error}", "yellow")
            trials.append(attempt)
        complete = [one for one in trials if one.state == "complete"]
        best = max(complete, key=lambda one: one.value or 0.0).settings if complete else {}
        draft.info |= {"trials": [one.model_dump() for one in trials], "best": best}

    recipe = {
        "split": split.digest,
        "model": name,
        "settings": defaults.model_dump(mode="json"),
        "searched": list(space),
        "seed": tuning.seed,
        "trial": trial,
        "earlier": [one.model_dump(exclude={"seconds"}) for one in earlier],
    }
    output = job.cached(
        "tune", recipe, build_output, [kind, type(metric)], ["torch", "numpy", "optuna"]
    )
    Checkpoints(job.store, output.ref, 0).discard()
    return output
