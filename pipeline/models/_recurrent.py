"""What the recurrent models share."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pipeline.models import (
    Between,
    Dropout,
    Gru,
    History,
    Rate,
    SearchSpace,
    Table,
    Task,
    TrainingSettings,
    product_dtype,
    rows,
    steps,
)

SEARCH_SPACE: SearchSpace = {
    "dim": (32, 64, 128),
    "dropout": Between(0.0, 0.6),
    "learning_rate": Between(1e-3, 2e-2, log=True),
    "weight_decay": Between(1e-2, 0.5, log=True),
}


class RecurrentSettings(TrainingSettings):
    dim: PositiveInt = 64
    dropout: Rate = 0.25
    learning_rate: PositiveFloat = 5e-3
    weight_decay: NonNegativeFloat = 0.1
    epochs: PositiveInt = 20
    patience: PositiveInt = 3


class WindowEncoder(nn.Module):
    """A GRU over the latest items."""

    def __init__(self, task: Task, dim: int, window: int, dropout: float) -> None:
        super().__init__()
        self.window = task.readable(window)
        self.items = Table(task.items, dim, dim**-0.5)
        self.dropout = Dropout(dropout)
        self.gru = Gru(dim)

    def forward(self, history: History) -> tuple[Tensor, Tensor, Tensor]:
        """Every step's state, the last real one, and which steps are real."""
        items, _ = history.tail(self.window)
        inputs = self.items(items)
        states = self.gru.states(self.dropout(inputs.to(product_dtype(inputs))))
        lengths = history.lengths.clamp(1, self.window)
        last = rows(states.flatten(0, 1), steps(len(items), items) * self.window + lengths - 1)
        return states, last, steps(self.window, items) < lengths[:, None]
