"""What the recurrent models share."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pipeline.config import Rate
from pipeline.split import Task
from pipeline.training.events import History, steps
from pipeline.training.layers import Dropout, Table
from pipeline.training.settings import Between, SearchSpace, TrainingSettings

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


class Gru(nn.GRU):
    def __init__(self, dim: int) -> None:
        super().__init__(dim, dim, batch_first=True)

    def states(self, inputs: Tensor, start: Tensor | None = None) -> Tensor:
        """Rows x steps x dim, from the state `start` or from zero."""
        start = None if start is None else start[None].contiguous()
        if not inputs.is_cuda:
            return self(inputs, start)[0]
        if not torch.cuda.is_current_stream_capturing() and not self.training:
            self.flatten_parameters()  # A copied model's weights are not in one block.
        # Under autocast, cuDNN would take float16, whose gradients underflow.
        with torch.autocast("cuda", enabled=False):
            return self(inputs.float(), start)[0]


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
        states = self.gru.states(self.dropout(self.items(items)))
        lengths = history.lengths.clamp(1, self.window)
        last = states.gather(1, (lengths - 1)[:, None, None].expand(-1, 1, states.shape[2]))[:, 0]
        return states, last, steps(self.window, items) < lengths[:, None]
