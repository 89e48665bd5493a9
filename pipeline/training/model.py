"""What a model is. Subclass `Model` to fit in closed form, or a `TrainedModel` for the loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pipeline.config import Config
from pipeline.data.split import Task
from pipeline.errors import SeqbenchError
from pipeline.training.batches import Epoch
from pipeline.training.calibration import Answered
from pipeline.training.events import Events, History
from pipeline.training.settings import SearchSpace, TrainingSettings
from pipeline.training.stages import Optimizers, Stage, Weights
from pipeline.training.terms import Loss

_WARM_UP_SHARE = 0.03


class DivergedError(SeqbenchError):
    """A loss or a score is not a number: the settings are at fault, not the machine."""


class Model(nn.Module, ABC):
    """All that is learnt must be a parameter or a buffer, as those are what is saved."""

    Settings: ClassVar[type[Config]] = Config
    search_space: ClassVar[SearchSpace] = {}
    needs_attributes: ClassVar[bool] = False
    needs_vectors: ClassVar[bool] = False  # Of the items' text, or ready-made.
    uses_seed: ClassVar[bool] = True  # If not, one fit serves all seeds.
    data_files: ClassVar[tuple[str, ...]] = ()  # That it reads, relative to its class's file.

    def __init__(self, settings: Any, task: Task) -> None:
        super().__init__()
        self.settings = settings
        self.task = task

    @classmethod
    def reads_attributes(cls, settings: Any) -> bool:
        """If not, `task.attributes` is None, and a change to them retrains nothing."""
        return cls.needs_attributes

    @classmethod
    def reads_vectors(cls, settings: Any) -> bool:
        """If not, `task.vectors` is None, and the items that only they add are ranked last."""
        return cls.needs_vectors

    @classmethod
    def calibrates(cls, settings: Any) -> bool:
        """Whether validation queries teach a `CalibratedLayer` of it, after its last epoch."""
        return False

    @classmethod
    def extra_bytes(cls, settings: Any, task: Task) -> int:
        """Working memory beyond the weights and the batch, for the check before training."""
        return 0

    def fit(self, events: Events) -> None:
        """Learns whatever needs no gradient. For a trained model it runs before the loop."""

    @abstractmethod
    def score(self, history: History) -> Tensor:
        """Rows x catalogue, higher is better. Shared code hides seen items."""

    @property
    def scores_catalogue(self) -> bool:
        return True


class FittedLayer(nn.Module, ABC):
    """A part of a model that takes something from the training events, before the model's `fit`."""

    @abstractmethod
    def fit(self, events: Events) -> None: ...


class TrainedModel(Model):
    Settings: ClassVar[type[Config]] = TrainingSettings
    settings: TrainingSettings
    epoch_number = 0  # Of the one that is being trained, from 1 in each stage.

    def __init__(self, settings: Any, task: Task) -> None:
        super().__init__(settings.for_catalogue(task.items), task)

    @abstractmethod
    def epoch(self, events: Events, batch_size: int) -> Epoch: ...

    @abstractmethod
    def loss(self, events: Events, batch: Tensor) -> Loss:
        """One number, or named terms that are added up."""

    def make_optimizers(self, weights: Weights, rate: float) -> Optimizers:
        """For any of these weights, by name. The others get Adam, as the settings have it."""
        return []

    def rate_schedule(self, done: float) -> float:
        """The share of each optimiser's rate to use, when this share of the stage is done."""
        if self.settings.schedule == "linear":
            return min(done / _WARM_UP_SHARE, 1 - done)
        return 1.0

    def training_stages(self) -> list[Stage]:
        return [Stage("train")]

    def after_training(self, events: Events) -> None:
        """Like `fit`, but once the weights to keep are known."""

    def calibrate(self, batches: Iterable[Answered]) -> None:
        """Fits the model's `CalibratedLayer`s, if it `calibrates`. It runs last."""


class ListModel(Model):
    """A model whose answer is a list built step by step, not an order of the catalogue."""

    def score(self, history: History) -> Tensor:
        """Optional: a re-ranker needs it, and it then picks the epoch in place of the lists."""
        raise SeqbenchError(f"{type(self).__name__} gives only lists, and a re-ranker needs scores")

    @property
    def scores_catalogue(self) -> bool:
        return type(self).score is not ListModel.score

    @abstractmethod
    def recommend(self, history: History, allowed: Tensor, length: int) -> Tensor:
        """Rows x length of distinct `allowed` items; NO_ITEM once those run out."""


def create(kind: type[Model], settings: Any, task: Task) -> Model:
    """A fresh model. It is told only what the key of its training covers."""
    told = task if kind.reads_attributes(settings) else replace(task, attributes=None)
    model = kind(settings, told if kind.reads_vectors(settings) else _without_vectors(told))
    lay_out_weights(model)
    return model


def _without_vectors(task: Task) -> Task:
    return replace(first_items(task, task.items - task.new_items), vectors=None)


def first_items(task: Task, items: int) -> Task:
    vectors = None if task.vectors is None else task.vectors[:items]
    attributes = None if task.attributes is None else task.attributes[:items]
    ids = task.item_ids[:items]
    return replace(
        task, items=items, new_items=0, attributes=attributes, vectors=vectors, item_ids=ids
    )


def fit_without_gradients(model: Model, events: Events, warm: Events | None = None) -> None:
    """Its layers get only the events that are `warm`, if those are fewer."""
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, FittedLayer):
                layer.fit(warm or events)
        model.fit(events)


def lay_out_weights(model: Model) -> None:
    """Gives each parameter contiguous memory of its own, where it can then stay.

    The fused optimiser ignores strides, and loading would overwrite views of one tensor in turn.
    """
    for weight in model.parameters():
        weight.data = weight.data.clone(memory_format=torch.contiguous_format)
    for layer in model.modules():
        if isinstance(layer, nn.RNNBase):
            # cuDNN wants one block, and moves the weights at each call: never after a capture.
            layer.flatten_parameters()
