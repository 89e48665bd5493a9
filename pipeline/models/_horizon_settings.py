"""`horizon`'s settings. Those left as None follow from the training data."""

from typing import Any, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from pipeline.config import Rate
from pipeline.data.split import Task
from pipeline.models._second_look import SecondLookSettings
from pipeline.models._transformer import TransformerSettings
from pipeline.training.item_vectors import VectorSettings
from pipeline.training.model import Model
from pipeline.training.settings import LossName

_LONG_HISTORY = 16  # Events, in the mean.
_MANY_EVENTS = 500_000
_DENSE = 150  # Events an item.
_LEAST_EPOCHS, _USUAL_EVENTS = 3, 150_000
_EVENTS_READ_IN_VALIDATION = 300_000


class HorizonSettings(SecondLookSettings, VectorSettings, TransformerSettings):
    dim: PositiveInt = 128
    layers: PositiveInt | None = None  # type: ignore[assignment]
    heads: PositiveInt = 4
    epochs: PositiveInt | None = None  # type: ignore[assignment]
    patience: PositiveInt = 5
    validation_queries: PositiveInt | None = None  # type: ignore[assignment]
    learning_rate: PositiveFloat = 8e-3
    weight_decay: NonNegativeFloat = 0.25
    loss: LossName = "partial-softmax"
    muon: bool = True
    short_share: Rate = 0.7  # Of the epochs: the first ones, which read short pieces.
    # In queries' worth of targets: how far the targets reach, and over what span they fade.
    targets: PositiveInt = 2
    fade: PositiveFloat = 0.25
    uses_seen: bool = True
    gaps: bool = True
    time_bias: bool = True
    attributes: bool | None = None

    def for_task(self, task: Task) -> Self:
        events = max(task.events_per_item * (task.items - task.new_items), 1)
        length, is_dense = events / max(task.users, 1), task.events_per_item >= _DENSE
        queries = _EVENTS_READ_IN_VALIDATION / min(length, self.max_length)
        found: dict[str, float] = {
            "layers": 1 if length < _LONG_HISTORY else 2 + (events >= _MANY_EVENTS),
            "epochs": _epochs(events, is_dense, task.targets_per_query),
            "validation_queries": min(round(queries), 5000),
            "attributes": not is_dense,  # The mixer reads them all the same.
        }
        if is_dense:
            found["dropout"] = (super().for_task(task).dropout or 0) * 0.7
            found["batch_size"] = self.batch_size_for(round(events / 2))
        unset = {name: value for name, value in found.items() if getattr(self, name) is None}
        timed = {"time_bias": self.time_bias and self.gaps and task.has_times}
        return super().for_task(task).model_copy(update=unset | timed)


def _epochs(events: float, is_dense: bool, targets_per_query: float) -> int:
    """A larger log gives more steps an epoch, and more targets teach more in a step."""
    usual, most = (43, 20) if is_dense else (16, 16)
    epochs = min(usual * (_USUAL_EVENTS / events) ** 0.4, most)
    return max(round(epochs / max(targets_per_query, 1) ** 0.25), _LEAST_EPOCHS)


def as_stored(kind: type[Model], settings: dict[str, Any]) -> dict[str, Any]:
    """Any model's settings of format 1, with the parts that `horizon` has gained since off."""
    is_horizon = issubclass(kind.Settings, HorizonSettings)
    return {"mixer": False, "time_bias": False} | settings if is_horizon else settings
