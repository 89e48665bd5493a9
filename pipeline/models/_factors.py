"""What the factorisation baselines share."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from pipeline.models import Between, LossName, SearchSpace, TrainingSettings

SEARCH_SPACE: SearchSpace = {
    "dim": (20, 32, 64, 128),
    "learning_rate": Between(2e-3, 3e-2, log=True),
    "weight_decay": Between(1e-2, 1.0, log=True),
}


class FactorSettings(TrainingSettings):
    dim: PositiveInt = 64
    loss: LossName = "bpr"
    learning_rate: PositiveFloat = 1e-2
    weight_decay: NonNegativeFloat = 0.3
    negatives: PositiveInt | None = 10
    patience: PositiveInt = 3
