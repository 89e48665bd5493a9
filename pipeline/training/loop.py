"""Fits any model to a range of events, with early stopping and checkpoints."""

import gc
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakSet

import torch
from pydantic import BaseModel

from pipeline.config import Config
from pipeline.data.ranking import Ranking
from pipeline.data.split import Part, Queries, Split, Task
from pipeline.training.calibration import cross_fitted
from pipeline.training.events import Events
from pipeline.training.finishing import finish
from pipeline.training.fit import Fit, Phase
from pipeline.training.model import Model, TrainedModel, create, fit_without_gradients
from pipeline.training.randomness import seeded
from pipeline.training.ranker import rank
from pipeline.training.room import create_within_memory
from pipeline.training.stages import checked
from pipeline.training.tensors import (
    Tensors,
    load_parameters,
    load_weights,
    prefixed,
    snapshot,
    under,
)
from pipeline.training.trainer import Trainer


class EpochReport(BaseModel):
    phase: Phase
    stage: str | None = None  # None for the last one.
    epoch: int  # Within the stage.
    loss: float
    terms: dict[str, float] = {}  # Of the loss, if it names any.
    seconds: float
    validation: float | None = None


class Progress(BaseModel):
    """How far a fit has come. With the tensors saved beside it, a checkpoint."""

    curve: list[EpochReport] = []
    seconds: float = 0.0
    from_data: dict[str, Any] = {}  # The settings that the model has worked out for itself.

    def epochs(self, phase: Phase, stage: str | None = None) -> int:
        """Those of the last stage, unless an earlier one is named."""
        return sum((report.phase, report.stage) == (phase, stage) for report in self.curve)

    def has_begun(self, phase: Phase) -> bool:
        return any(report.phase == phase for report in self.curve)

    @property
    def best_epoch(self) -> int:
        """The first epoch with the best validation figure, or 0 before any."""
        scored = [(r.validation, -r.epoch) for r in self.curve if r.validation is not None]
        return -max(scored)[1] if scored else 0


class Observer:
    """The loop's way out to progress bars, trackers, pruners and checkpoints."""

    def began(self, progress: Progress) -> None:
        pass

    def epoch_done(self, progress: Progress, epochs: int, tensors: Callable[[], Tensors]) -> None:
        """`epochs` is the most that this phase and stage will run."""

    def checkpoint(self) -> tuple[Progress, Tensors] | None:
        return None


@dataclass(frozen=True)
class Selection:
    """The validation metric that picks the epoch, and the list depth it needs."""

    measure: Callable[[Ranking, Queries], float]
    depth: int


@dataclass(frozen=True)
class Fitted:
    weights: dict[Part, Tensors]  # "test" is there only if the model was refitted.
    progress: Progress


def build(
    kind: type[Model], settings: Any, task: Task, weights: Tensors, device: torch.device
) -> Model:
    with seeded(0):
        model = create(kind, settings, task)
    load_weights(model, weights)
    return model.to(device).eval()


@dataclass(frozen=True)
class Fitter:
    kind: type[Model]
    settings: Any
    selection: Selection
    seed: int
    device: torch.device
    observer: Observer = field(default_factory=Observer)
    _models: WeakSet[Model] = field(default_factory=WeakSet, init=False, compare=False)

    def fit_split(self, split: Split, refit: bool = True) -> Fitted:
        """Chooses the epoch on validation, then refits for as long if the protocol asks."""
        progress, saved = self.observer.checkpoint() or (Progress(), {})
        if not progress.has_begun("refit"):
            saved = prefixed("best", self.fit(Fit.of(split, "validation"), progress, saved))
        weights: dict[Part, Tensors] = {"validation": under("best", saved)}
        if refit and split.refit:
            if self._models:
                gc.collect()  # An own model that refers to itself is still held.
            again = replace(
                Fit.of(split, "test"), epochs=progress.best_epoch, calibration=weights["validation"]
            )
            weights["test"] = self.fit(again, progress, saved)
        return Fitted(weights, progress)

    def fit(
        self, fit: Fit, progress: Progress | None = None, saved: Tensors | None = None
    ) -> Tensors:
        """Returns the weights. Resuming a checkpoint adds to `progress` and empties `saved`."""
        progress = progress or Progress()
        started = time.perf_counter() - progress.seconds
        with seeded(self.seed, self.device):
            model = create_within_memory(
                self.kind,
                self.settings,
                fit.task,
                self.device,
                lambda: fit.events().item_counts(fit.task.items),
            )
            self._models.add(model)
            progress.from_data |= _worked_out(self.settings, model.settings)
            events = Events(fit.events(), model.task, self.device)
            warm = events
            if isinstance(model, TrainedModel) and fit.warm is not None:
                warm = Events(fit.warm_events(), model.task, self.device)
            fit_without_gradients(model, events, warm)
            del events
            if isinstance(model, TrainedModel):
                if fit.active is not None:
                    warm = Events(fit.taught_events(), model.task, self.device)
                load_weights(model, self._train(model, warm, fit, progress, saved or {}, started))
                del warm
                finish(model, fit, self.device)
            weights = snapshot(model.state_dict())
        progress.seconds = time.perf_counter() - started
        return weights

    def validator(self, fit: Fit, most: int | None = None) -> Callable[[Model], float]:
        """Gives a model's figure on the fit's queries, or on a fixed sample of `most`."""
        queries = fit.some_queries(most)
        events = Events.given_to(queries, fit.log, fit.task, self.device)
        selection = self.selection
        counts = fit.events().item_counts(fit.task.items) if fit.task.new_items else None

        def figure(model: Model) -> float:
            depth, by_score = selection.depth, model.scores_catalogue
            ranking = rank(
                cross_fitted(model), events, queries, depth, by_score=by_score, counts=counts
            )
            return selection.measure(ranking, queries)

        return figure

    def _train(
        self,
        model: TrainedModel,
        events: Events,
        fit: Fit,
        progress: Progress,
        saved: Tensors,
        started: float,
    ) -> Tensors:
        settings, phase = model.settings, fit.phase
        if settings.batch_size is None:
            progress.from_data.setdefault("batch_size", settings.batch_size_for(events.nowhere))
        self.observer.began(progress)
        # A refit only hands on the best weights of the fit before it.
        best = under("best", saved)
        for trainer in self._stages(model, events, fit, progress, saved):
            stage = trainer.stage.name if trainer.stage.epochs else None
            epochs = trainer.stage.epochs or (settings.epochs if fit.epochs is None else fit.epochs)
            validates = fit.queries is not None and not stage
            validate = self.validator(fit, settings.validation_queries) if validates else None
            for epoch in range(progress.epochs(phase, stage) + 1, epochs + 1):
                if validate and epoch - progress.best_epoch > settings.patience:
                    break
                began = time.perf_counter()
                loss = trainer.train_epoch(epoch, epochs)
                report = EpochReport(
                    phase=phase,
                    stage=stage,
                    epoch=epoch,
                    loss=loss,
                    terms=trainer.terms,
                    seconds=time.perf_counter() - began,
                    validation=validate(trainer.result) if validate else None,
                )
                progress.curve.append(report)
                if validate and progress.best_epoch == epoch:
                    best = snapshot(trainer.result.state_dict())
                progress.seconds = time.perf_counter() - started
                self.observer.epoch_done(progress, epochs, partial(_checkpoint, trainer, best))
        return best if validate and best else snapshot(trainer.result.state_dict())

    def _stages(
        self, model: TrainedModel, events: Events, fit: Fit, progress: Progress, saved: Tensors
    ) -> Iterator[Trainer]:
        """A trainer for each stage that is left, the first as the checkpoint has it."""
        stages = checked(model.training_stages())
        if fit.start is not None:
            load_parameters(model, fit.start)
            stages = stages[-1:]
        if resumes := progress.has_begun(fit.phase):
            names = [*(stage.name for stage in stages[:-1]), None]
            stages = stages[names.index(progress.curve[-1].stage) :]
            load_weights(model, under("model", saved))  # For the stage's `begin` to read.
        for stage in stages:
            trainer = Trainer(model, events, self.seed, stage, fit.rate_share)
            if resumes and stage is stages[0]:
                trainer.restore(saved)
            saved.clear()
            yield trainer
            trainer.finish()


def _worked_out(given: Config, used: object) -> dict[str, Any]:
    if type(used) is not type(given):
        return {}
    before, after = (one.model_dump(mode="json") for one in (given, used))
    return {name: one for name, one in after.items() if before[name] is None and one is not None}


def _checkpoint(trainer: Trainer, best: Tensors) -> Tensors:
    return snapshot(trainer.state()) | prefixed("best", best)
