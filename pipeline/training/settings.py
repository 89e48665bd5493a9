"""The settings that all trained models share. Seed and device are not among them."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from pipeline.config import Config, Weight

LossName = Literal["softmax", "partial-softmax", "sampled-softmax", "bce", "gbce", "bpr"]
Schedule = Literal["constant", "linear"]
Decay = Literal["l2", "decoupled"]
_MOST_ITEMS_IN_SOFTMAX = 50_000


@dataclass(frozen=True)
class Between:
    """A range in a search space."""

    low: float
    high: float
    log: bool = False


SearchSpace = dict[str, Between | tuple[int | float | str | bool, ...]]


class TrainingSettings(Config):
    epochs: PositiveInt = 30
    patience: PositiveInt = 5
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat = 3e-3
    schedule: Schedule = "constant"
    weight_decay: NonNegativeFloat = 0.0
    decay: Decay = "decoupled"
    muon: bool = False
    average_epochs: NonNegativeFloat = 1.0
    loss: LossName | None = None
    negatives: PositiveInt | None = None
    group_size: PositiveInt | None = None
    negative_weight: PositiveFloat = 1.0
    gbce_t: Weight = 0.75
    targets: PositiveInt = 1
    validation_queries: PositiveInt = 20_000
    precision: Literal["auto", "float32"] = "auto"
    cuda_graphs: bool = True

    @model_validator(mode="before")
    @classmethod
    def _shared_negatives_have_their_own_count(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A model's default of a few negatives for each row is far too few for a whole batch."""
        shared = given.get("loss") in ("partial-softmax", "sampled-softmax", "gbce")
        return {"negatives": None} | given if shared else given

    def for_catalogue(self, items: int) -> Self:
        """Unless set, the loss is the whole softmax as long as that is not most of a step."""
        loss = "softmax" if items <= _MOST_ITEMS_IN_SOFTMAX else "sampled-softmax"
        return self if self.loss else self.model_copy(update={"loss": loss})

    def batch_size_for(self, events: int) -> int:
        """Unless set, it grows with the data: small logs need many steps, large ones fast steps."""
        return self.batch_size or min(max(round(events**0.5 / 16), 1) * 64, 16_384)
