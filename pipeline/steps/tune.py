"""One trial of a model's search, judged on validation alone.

A trial rebuilds the study from the batches before its own. So tuning needs no database, and after
a crash only the trials that were running are resumed.
"""

from typing import Any

from pydantic_core import to_jsonable_python

from pipeline import progress
from pipeline.config.errors import ConfigError
from pipeline.definition.components import load_model_class, load_space
from pipeline.definition.metric_loading import load_metric
from pipeline.definition.search_space import MOST_CORNERS, Axis, valid_configs
from pipeline.steps.fitting.bars import epoch_bar
from pipeline.steps.fitting.fit import Fitting
from pipeline.steps.fitting.room import checked_for_room
from pipeline.steps.fitting.search import Search, Trial
from pipeline.steps.job import Job
from pipeline.store import keys
from pipeline.store.data_files import data_files_of, with_files_of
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
    search_space: dict[str, Axis] | None,
    trial: int,
    split: Output,
    tuned: Output | None = None,
) -> Output:
    """Settings that the benchmark file gives stay as they are; the others are searched."""
    tuning, folder = job.benchmark.tuning, job.benchmark.folder
    assert tuning is not None
    bare, where = load_model_class(name, folder), f"model '{name}'"
    space = load_space(bare, settings, search_space, where)
    configs = list(valid_configs(bare.Settings, settings, space.corners(), where))
    # A searched setting may name a data file, and the key must cover each of those.
    kinds = (with_files_of(config, bare, folder) for config in configs)
    kind, *with_other_files = {tuple(data_files_of(one)): one for one in kinds}.values()
    fitting = Fitting(job, kind, split)
    earlier = [Trial(**one) for one in tuned.info["trials"]] if tuned else []

    def run(search: Search, attempt: Trial, draft: Draft) -> float:
        config = kind.Settings.parse(attempt.settings | settings, where)
        data = fitting.files.split
        with epoch_bar() as show:

            def prune_if_poor(so_far: loop.Progress, epochs: int) -> None:
                _record(attempt, so_far)
                if (last := so_far.curve[-1]).stage:  # Only the last stage is judged.
                    show(last.stage)
                    return
                show(f"validation {attempt.curve[-1]:.4f}")
                if search.should_prune(attempt.curve):
                    raise PrunedError

            with fitting.fitter(config, tuning.seed, draft, prune_if_poor) as fitter:
                fitted = fitter.fit_split(data, refit=False)
        _record(attempt, fitted.progress)  # A resumed trial may have had no epoch left.
        if attempt.curve and not kind.calibrates(config):
            return max(attempt.curve)
        model = loop.build(kind, config, data.task, fitted.weights["validation"], fitter.device)
        figure = fitter.validator(Fit.of(data, "validation"))(model)
        attempt.curve = attempt.curve or [figure]  # A fit in closed form has no epochs.
        return figure

    def build(draft: Draft) -> None:
        fitting.files.require_queries()
        trials = list(earlier)
        search = Search.in_batch(space, earlier, tuning.seed, trial) if space.axes else None
        if search and search.suggestion:
            attempt = Trial(number=trial, settings=search.suggestion)
            try:
                attempt.state, attempt.value = "complete", run(search, attempt, draft)
            except PrunedError:
                attempt.state, attempt.value = "pruned", max(attempt.curve)
            except (DivergedError, ConfigError) as error:  # No other error blames the settings.
                progress.say(f"  trial {trial} failed: {error}", "yellow")
            trials.append(attempt)
        draft.info |= {"trials": [one.model_dump() for one in trials], "model": name}
        draft.info["follows"] = tuned and tuned.ref  # So that `clean` keeps the whole search.
        draft.info["sign"] = 1 if load_metric(fitting.select_by, folder).higher_is_better else -1

    recipe = {
        "settings": configs[0].model_dump(mode="json"),
        "space": to_jsonable_python(space),
        "other_files": [keys.source_digest([one]) for one in with_other_files],
        "seed": tuning.seed,
        "trial": trial,
        "earlier": [one.model_dump(exclude={"seconds"}) for one in earlier],
    }
    if space.corner_count > MOST_CORNERS:  # Too many to ask each what it reads of the items.
        recipe["whole_split"] = split.digest
    with checked_for_room(job, kind, configs[0], split):
        return fitting.cached("tune", recipe, build, configs, ["optuna"])


def _record(trial: Trial, so_far: loop.Progress) -> None:
    trial.curve = [epoch.validation for epoch in so_far.curve if epoch.validation is not None]
    trial.seconds = so_far.seconds
