"""Fits any model to a split: early stopping on validation, then the refit, with checkpoints."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from pydantic import BaseModel

from pipeline.data.ranking import Ranking
from pipeline.data.split import Part, Queries, Split, Task
from pipeline.training.device import require_memory
from pipeline.training.events import Events
from pipeline.training.model import Model, TrainedModel, create
from pipeline.training.ranker import rank
from pipeline.training.tensors import Tensors, prefixed, snapshot, under
from pipeline.training.trainer import Trainer


class EpochReport(BaseModel):
    phase: Literal["select", "refit"]
    epoch: int
    loss: float
    seconds: float
    validation: float | None = None


class Progress(BaseModel):
    """How far a fit has come. With the tensors saved beside it, a checkpoint."""

    curve: list[EpochReport] = []
    seconds: float = 0.0

    def epochs(self, phase: str) -> int:
        return sum(report.phase == phase for report in self.curve)

    @property
    def best_epoch(self) -> int:
        """The first epoch with the best validation figure, or 0 before any."""
        scored = [(r.validation, -r.epoch) for r in self.curve if r.validation is not None]
        return -max(scored)[1] if scored else 0


class Observer:
    """The loop's way out to progress bars, trackers, pruners and checkpoints."""

    def epoch_done(self, progress: Progress, epochs: int, tensors: Callable[[], Tensors]) -> None:
        """`epochs` is the most that this phase will run."""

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
    with torch.random.fork_rng(devices=[]):
        model = create(kind, settings, task)
    model.load_state_dict(weights)
    return model.to(device).eval()


@dataclass
class Fit:
    kind: type[Model]
    settings: Any
    split: Split
    selection: Selection
    seed: int
    device: torch.device
    observer: Observer = field(default_factory=Observer)

    def run(self, refit: bool = True) -> Fitted:
        require_memory(self.kind, self.settings, self.split.task, self.device)
        self._progress, self._saved = self.observer.checkpoint() or (Progress(), {})
        self._started = time.perf_counter() - self._progress.seconds
        self._best = under("best", self._saved)
        # The caller's random state is not ours to move.
        with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            weights: dict[Part, Tensors] = {"validation": self._select()}
            if refit and self.split.refit:
                if self._progress.curve:
                    gc.collect()  # An own model that refers to itself would still be held.
                weights["test"] = self._refit()
        self._progress.seconds = time.perf_counter() - self._started
        return Fitted(weights, self._progress)

    def _start(self, part: Part) -> tuple[Model, Events]:
        torch.manual_seed(self.seed)
        model = create(self.kind, self.settings, self.split.task).to(self.device)
        events = Events(self.split.fitted(part), model.task, self.device)
        with torch.no_grad():
            model.fit(events)
        return model, events

    def _select(self) -> Tensors:
        if self._progress.epochs("refit"):
            return self._best
        model, events = self._start("validation")
        if not isinstance(model, TrainedModel):
            return snapshot(model.state_dict())
        settings, progress = model.settings, self._progress
        validate = self.validator(settings.validation_queries)
        trainer = self._trainer(model, events, "select")
        for epoch in range(progress.epochs("select") + 1, settings.epochs + 1):
            if epoch - progress.best_epoch > settings.patience:
                break
            report = self._train(trainer, "select", epoch)
            report.validation = validate(trainer.result)
            if progress.best_epoch == epoch:
                self._best = snapshot(trainer.result.state_dict())
            self._announce(trainer, settings.epochs)
        return self._best

    def _refit(self) -> Tensors:
        model, events = self._start("test")
        if not isinstance(model, TrainedModel):
            return snapshot(model.state_dict())
        trainer = self._trainer(model, events, "refit")
        for epoch in range(self._progress.epochs("refit") + 1, self._progress.best_epoch + 1):
            self._train(trainer, "refit", epoch)
            self._announce(trainer, self._progress.best_epoch)
        return snapshot(trainer.result.state_dict())

    def validator(self, most: int | None = None) -> Callable[[Model], float]:
        split, queries = self.split, self.split.queries["validation"]
        if most and len(queries) > most:
            queries = queries.take(
                np.sort(np.random.default_rng(0).permutation(len(queries))[:most])
            )
        events = Events(split.log.head(split.refit_lengths), split.task, self.device)
        return lambda model: self.selection.measure(
            rank(model, events, queries, self.selection.depth, by_score=True), queries
        )

    def _trainer(self, model: TrainedModel, events: Events, phase: str) -> Trainer:
        trainer = Trainer(model, events, self.seed)
        if self._progress.epochs(phase):
            trainer.restore(self._saved)
            self._saved = {}
        return trainer

    def _train(
        self, trainer: Trainer, phase: Literal["select", "refit"], epoch: int
    ) -> EpochReport:
        started = time.perf_counter()
        loss = trainer.train_epoch(epoch)
        seconds = time.perf_counter() - started
        self._progress.curve.append(
            EpochReport(phase=phase, epoch=epoch, loss=loss, seconds=seconds)
        )
        return self._progress.curve[-1]

    def _announce(self, trainer: Trainer, epochs: int) -> None:
        self._progress.seconds = time.perf_counter() - self._started
        self.observer.epoch_done(
            self._progress, epochs, lambda: snapshot(trainer.state()) | prefixed("best", self._best)
        )
