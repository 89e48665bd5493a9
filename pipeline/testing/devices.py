"""Trains a model briefly on a device, and holds it to what the CPU gives."""

from dataclasses import dataclass

import numpy as np
import torch

from pipeline.data.split import Split
from pipeline.definition.metric_loading import load_metric
from pipeline.evaluation.selection import selection
from pipeline.testing.samples import leave_one_out, planted, suited
from pipeline.training.device import has_bfloat16
from pipeline.training.events import Events
from pipeline.training.fit import Fit
from pipeline.training.loop import Fitter, build
from pipeline.training.model import Model, TrainedModel
from pipeline.training.randomness import CPU
from pipeline.training.ranker import rank
from pipeline.training.tensors import Tensors

_USERS, _ITEMS, _LIST_LENGTH = 240, 60, 10
_BRIEF = {"epochs": 8, "batch_size": 256}
# The devices draw other numbers, so their trainings differ as two seeds do.
_MOST_SHORTFALL = 0.15
_MOST_SCORE_ERROR = 0.02  # Of the spread of a model's scores.


@dataclass(frozen=True)
class DeviceCheck:
    figure: float  # NDCG@10 on a made-up log.
    cpu_figure: float
    score_error: float  # Between the devices, with the same weights.

    @property
    def fault(self) -> str | None:
        if not self.score_error <= _MOST_SCORE_ERROR:
            return f"its scores differ from the CPU's by {self.score_error:.0%} of their spread"
        if not self.figure >= self.cpu_figure - _MOST_SHORTFALL:
            return f"it reached {self.figure:.2f}, and {self.cpu_figure:.2f} on the CPU"
        return None


def check_on_device(kind: type[Model], device: torch.device) -> DeviceCheck:
    """On a CPU, the comparison is between its fastest number format and float32."""
    split = suited(kind, leave_one_out(planted(_USERS, _ITEMS), _ITEMS))
    is_trained = issubclass(kind, TrainedModel)
    settings = kind.Settings.parse(_BRIEF if is_trained else {}, kind.__name__)
    exact = settings.model_copy(update={"precision": "float32"} if is_trained else {})
    judge = selection(load_metric(split.select_by), split)

    def fitted(config: object, where: torch.device) -> tuple[Tensors, float]:
        fitter, fit = Fitter(kind, config, judge, 0, where), Fit.of(split, "validation")
        weights = fitter.fit(fit)
        return weights, fitter.validator(fit)(build(kind, config, split.task, weights, where))

    weights, figure = fitted(settings, device)
    is_same = device == CPU and not (is_trained and has_bfloat16(CPU))
    cpu_figure = figure if is_same else fitted(exact, CPU)[1]
    here, there = (
        _best_scores(build(kind, settings, split.task, weights, one), split, one)
        for one in (device, CPU)
    )
    return DeviceCheck(figure, cpu_figure, float(np.abs(here - there).mean() / (there.std() or 1)))


def _best_scores(model: Model, split: Split, device: torch.device) -> np.ndarray:
    """By rank and not by item, as near ties may swap. Without scores, the targets' places."""
    events = Events(split.log, split.task, device)
    if not model.scores_catalogue:
        ranks = rank(model, events, split.queries["test"], _LIST_LENGTH).ranks
        return np.minimum(ranks, _LIST_LENGTH + 1)
    scores = rank(model, events, split.queries["test"], _LIST_LENGTH, by_score=True).scores
    assert scores is not None
    return scores
