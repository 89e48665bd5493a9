"""One trial of a model's search, judged on validation alone.

A trial's output holds all trials so far, and the next one rebuilds the study from it. So tuning
needs no database, and after a crash only the trial that was running is resumed.
"""

from typing import Any

from pipeline import progress
from pipeline.definition.components import load_model
from pipeline.steps.fitting.fit import Fitting
from pipeline.steps.fitting.search import Search, Trial, corners
from pipeline.steps.job import Job
from pipeline.store.outputs import Draft, Output
from pipeline.training import loop
from pipeline.training.fit import Fit
from pipeline.training.model import DivergedError


class PrunedError(Exception):
    pass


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
    fitting = Fitting(job, kind, split)
    earlier = [Trial(**one) for one in tuned.info["trials"]] if tuned else []

    def run(search: Search, attempt: Trial, draft: Draft) -> None:
        _, config = load_model(name, attempt.settings | settings, folder)
        data = fitting.files.split
        with progress.bar() as show:

            def prune_if_poor(so_far: loop.Progress, epochs: int) -> None:
                _record(attempt, so_far)
                if (last := so_far.curve[-1]).stage:  # Only the last stage is judged.
                    show(last.epoch, epochs, last.stage)
                    return
                show(len(attempt.curve), epochs, f"validation {attempt.curve[-1]:.4f}")
                if search.should_prune(attempt.curve):
                    raise PrunedError

            with fitting.fitter(config, tuning.seed, draft, prune_if_poor) as fitter:
                fitted = fitter.fit_split(data, refit=False)
        _record(attempt, fitted.progress)  # A resumed trial may have had no epoch left.
        if not attempt.curve:  # Fitted in closed form.
            weights = fitted.weights["validation"]
            model = loop.build(kind, config, data.task, weights, fitter.device)
            attempt.curve = [fitter.validator(Fit.of(data, "validation"))(model)]

    def build(draft: Draft) -> None:
        fitting.files.require_queries()
        trials = list(earlier)
        if space:
            search = Search(space, earlier, tuning.seed)
            attempt = Trial(number=trial, settings=search.suggestion)
            try:
                run(search, attempt, draft)
                attempt.state, attempt.value = "complete", max(attempt.curve)
            except PrunedError:
                attempt.state, attempt.value = "pruned", max(attempt.curve)
            except DivergedError as error:  # Any other error says nothing of these settings.
                progress.say(f"  trial {trial} diverged: {error}", "yellow")
            trials.append(attempt)
        complete = [one for one in trials if one.state == "complete"]
        best = max(complete, key=lambda one: one.value or 0.0).settings if complete else {}
        draft.info |= {"trials": [one.model_dump() for one in trials], "best": best, "model": name}

    recipe = {
        "settings": defaults.model_dump(mode="json"),
        "searched": list(space),
        "seed": tuning.seed,
        "trial": trial,
        "earlier": [one.model_dump(exclude={"seconds"}) for one in earlier],
    }
    configs = (defaults.model_copy(update=corner) for corner in corners(space))
    return fitting.cached("tune", recipe, build, configs, ["optuna"])


def _record(trial: Trial, so_far: loop.Progress) -> None:
    trial.curve = [epoch.validation for epoch in so_far.curve if epoch.validation is not None]
    trial.seconds = so_far.seconds
