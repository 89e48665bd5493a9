"""A rolling protocol's fits. Each goes on from the one before it, back to a fresh start."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from safetensors.torch import load_file, save_file

from pipeline import progress
from pipeline.config import Config
from pipeline.data.split import Array, Split
from pipeline.data.split_files import SplitFiles
from pipeline.data.windows import span_of
from pipeline.errors import NotEnoughDataError
from pipeline.steps.fitting.fit import Fitting
from pipeline.steps.job import Job
from pipeline.steps.period import WEIGHTS
from pipeline.store.outputs import Draft, Output
from pipeline.training.fit import Fit
from pipeline.training.growing import Names, carried_over
from pipeline.training.loop import Fitter, Progress
from pipeline.training.model import DivergedError, Model, TrainedModel
from pipeline.training.tensors import Tensors

# Of the fresh fit's epochs, beside the share of the events that are new; and of its rate.
_EPOCH_SHARE, _RATE_SHARE = 0.08, 0.25
_ACTIVE_WINDOWS = 4
_LEAST_QUERIES = 30  # A choice of epochs on fewer is noise, which all later fits would inherit.

# Is given the period, the progress since the fresh start, and the most epochs that it will reach.
OnEpoch = Callable[[Output, Progress, int], None]


@dataclass(frozen=True)
class Chain:
    job: Job
    kind: type[Model]
    config: Config
    seed: int
    _made: dict[tuple[str, ...], Output] = field(default_factory=dict)

    def recipe(self, periods: Sequence[Output]) -> list[str]:
        """With each one's last window, which says who is active."""
        digests = (Fitting(self.job, self.kind, one).digest([self.config]) for one in periods)
        cuts = (one.info["instants"]["validation_from"] for one in periods)
        return [f"{digest} {cut}" for digest, cut in zip(digests, cuts, strict=True)]

    def fit(self, periods: Sequence[Output], on_epoch: OnEpoch) -> Output:
        """On the last period. The earlier fits are made only if this one is missing."""
        fitting = Fitting(self.job, self.kind, periods[-1])

        def build(draft: Draft) -> None:
            start = self._start(periods, on_epoch)
            before = Progress.model_validate(start.info if start else {})
            config = self.config.model_copy(update={"epochs": start.epochs} if start else {})

            def shown(so_far: Progress, epochs: int) -> None:
                on_epoch(periods[-1], _joined(before, so_far), before.epochs("refit") + epochs)

            with fitting.fitter(config, self.seed, draft, shown) as fitter:
                weights, made = _fitted(fitter, fitting.files, start)
            save_file(weights, draft.folder / WEIGHTS)
            draft.info |= _joined(before, made).model_dump() | {
                "period": periods[-1].ref,
                "epochs": start.info["epochs"] if start else made.epochs("refit"),
            }

        digests = tuple(self.recipe(periods))
        if digests not in self._made:
            settings = self.config.model_dump(mode="json")
            recipe = {"settings": settings, "seed": self.seed, "periods": digests}
            self._made[digests] = fitting.cached("fit", recipe, build, [self.config])
        return self._made[digests]

    def _start(self, periods: Sequence[Output], on_epoch: OnEpoch) -> _Start | None:
        """None if there is no earlier fit, or if its weights are of no use to this one."""
        if len(periods) == 1:
            return None
        try:
            earlier = self.fit(periods[:-1], on_epoch)
        except NotEnoughDataError, DivergedError:
            return None
        now, then = SplitFiles(periods[-1]), SplitFiles(earlier.source(earlier.info["period"]))
        names = self._names(now), self._names(then)
        saved = load_file(earlier.path(WEIGHTS))
        tasks = now.split.task, then.split.task
        weights = carried_over(self.kind, self.config, tasks, self.seed, *names, saved)
        if weights is None:
            progress.say("  the last window's weights have other shapes, so this fit starts afresh")
            return None
        parts = now.output.info["parts"]
        return _Start(weights, earlier.info, parts["validation"] / sum(parts.values()))

    def _names(self, files: SplitFiles) -> Names:
        """As the model is told them."""
        items = files.items.filter(self.kind.reads_vectors(self.config) | files.items["fitted"])
        return {
            "items": items["id"].to_list(),
            "users": files.users["id"].to_list(),
            "kinds": files.output.info["kinds"],
            "attributes": files.attribute_names.to_list(),
        }


@dataclass(frozen=True)
class _Start:
    weights: Tensors
    info: dict[str, Any]  # Of the earlier fit.
    new_share: float  # Of the events, those in the last window.

    @property
    def epochs(self) -> int:
        return math.ceil(self.info["epochs"] * min(1.0, _EPOCH_SHARE + self.new_share))

    @property
    def rate_share(self) -> float:
        return max(_RATE_SHARE, self.new_share)


def _fitted(fitter: Fitter, files: SplitFiles, start: _Start | None) -> tuple[Tensors, Progress]:
    split = files.split
    whole = Fit.of(split, "test")
    if issubclass(fitter.kind, TrainedModel) and not _can_learn(whole):
        raise NotEnoughDataError(
            "the cold filter leaves no user with two events to train a network on; lower "
            "min_user_events or min_item_events"
        )
    if start:
        whole = replace(whole, start=start.weights, rate_share=start.rate_share)
        if fitter.kind.calibrates(fitter.settings):
            whole = replace(whole, calibration=_recalibrated(fitter, split, start))
        if _can_learn(recent := replace(whole, active=_active(files))):
            whole = recent
    elif issubclass(fitter.kind, TrainedModel) and _can_choose_epochs(split):
        fitted = fitter.fit_split(split)
        return fitted.weights["test"], fitted.progress
    made, saved = fitter.observer.checkpoint() or (Progress(), {})
    return fitter.fit(whole, made, saved), made


def _recalibrated(fitter: Fitter, split: Split, start: _Start) -> Tensors | None:
    """The earlier fit has not met the last window, so that window's queries can still teach."""
    earlier = replace(Fit.of(split, "validation"), start=start.weights, epochs=0)
    return fitter.fit(earlier) if _can_learn(earlier) else None


def _active(files: SplitFiles) -> Array:
    """Further epochs on users with nothing recent would only overfit them."""
    log, cuts = files.split.log, files.output.info["instants"]
    since = cuts["validation_from"] - (_ACTIVE_WINDOWS - 1) * span_of(files.protocol["test_days"])
    assert log.times is not None
    return np.asarray(log.times[log.offsets[1:] - 1] >= since)


def _can_choose_epochs(split: Split) -> bool:
    is_enough = len(split.queries["validation"]) >= _LEAST_QUERIES
    return is_enough and _can_learn(Fit.of(split, "validation"))


def _can_learn(fit: Fit) -> bool:
    """Whether some target follows another event."""
    log = fit.taught_events()
    follows = np.ones(len(log.items) + 1, bool)
    follows[log.offsets] = False
    return bool((follows[:-1] if log.is_target is None else follows[:-1] & log.is_target).any())


def _joined(before: Progress, later: Progress) -> Progress:
    """Further epochs on all the events count on from the refit's."""
    done = before.epochs("refit")
    curve = [one.model_copy(update={"epoch": done + one.epoch}) for one in later.curve]
    seconds, from_data = before.seconds + later.seconds, before.from_data | later.from_data
    return Progress(curve=before.curve + curve, seconds=seconds, from_data=from_data)
