"""The defaults and the inputs that families of published baselines share."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pipeline.config import Rate
from pipeline.data.split import Task
from pipeline.models._transformer import TransformerSettings
from pipeline.training.events import History
from pipeline.training.layers import Dropout, Table
from pipeline.training.prefixes import PrefixModel
from pipeline.training.settings import Between, LossName, Schedule, TrainingSettings


class BaselineSettings(TransformerSettings):
    """Their papers' length, and the training that brings `horizon` to its quality soonest."""

    max_length: PositiveInt = 50
    epochs: PositiveInt = 16
    muon: bool = True
    learning_rate: PositiveFloat = 8e-3
    weight_decay: NonNegativeFloat = 0.25
    loss: LossName = "partial-softmax"
    validation_queries: PositiveInt = 5000


class ContrastiveSettings(BaselineSettings):
    contrast_weight: NonNegativeFloat = 0.1
    temperature: PositiveFloat = 16.0  # At 1, the contrast drowns the next-item loss.


class SessionSettings(TrainingSettings):
    dim: PositiveInt = 100
    max_length: PositiveInt = 20
    dropout: Rate = 0.25
    sessions: bool = True
    epochs: PositiveInt = 10
    muon: bool = True
    learning_rate: PositiveFloat = 5e-3
    schedule: Schedule = "linear"
    weight_decay: NonNegativeFloat = 0.3
    loss: LossName = "partial-softmax"
    validation_queries: PositiveInt = 5000


class SessionModel(PrefixModel):
    """Reads a history's last session. Without sessions, that is the whole history."""

    Settings = SessionSettings
    settings: SessionSettings
    search_space = {
        "dim": (64, 100, 128),
        "dropout": Between(0.0, 0.6),
        "learning_rate": Between(1e-3, 2e-2, log=True),
        "weight_decay": Between(1e-2, 1.0, log=True),
    }

    def __init__(self, settings: SessionSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.max_length = task.readable(settings.max_length)
        self.items = Table(task.items, settings.dim, 0.02)
        self.dropout = Dropout(settings.dropout)

    def part_read(self, history: History) -> History:
        return history.last_session() if self.settings.sessions else history

    def output(self) -> tuple[Tensor, None]:
        return self.items.weight, None
