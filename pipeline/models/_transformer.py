"""The blocks that the attention models share."""

import math
from typing import Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import gelu, linear

from pipeline.config import Rate
from pipeline.data.split import Task
from pipeline.training.events import steps
from pipeline.training.filters import by_distance
from pipeline.training.inputs import EventSettings
from pipeline.training.kernels.attention import attention
from pipeline.training.layers import Dropout, Norm
from pipeline.training.settings import Between, Schedule, SearchSpace, TrainingSettings

SEARCH_SPACE: SearchSpace = {
    "dim": (64, 128),
    "layers": (1, 2, 3),
    "dropout": Between(0.0, 0.6),
    "learning_rate": Between(1e-3, 1e-2, log=True),
    "weight_decay": Between(1e-2, 0.5, log=True),
}


class TransformerSettings(EventSettings, TrainingSettings):
    dim: PositiveInt = 64
    layers: PositiveInt = 2
    heads: PositiveInt = 2
    max_length: PositiveInt = 200
    dropout: Rate | None = None
    learning_rate: PositiveFloat = 4e-3
    schedule: Schedule = "linear"
    weight_decay: NonNegativeFloat = 0.1
    patience: PositiveInt = 10

    @model_validator(mode="after")
    def _heads_divide_dim(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"dim ({self.dim}) must be a multiple of heads ({self.heads})")
        return self

    def for_task(self, task: Task) -> Self:
        """Unless set, dropout follows how sparse the data is: the sparser, the more."""
        if self.dropout is not None:
            return self
        density = math.log(max(task.events_per_item, 1) / 12) / 10
        rate = min(max(0.5 - density, 0.1), 0.5) * min(self.dim / 128, 1) ** 0.5
        return self.model_copy(update={"dropout": rate})


class DistanceBias(nn.Module):
    """A learned attention bias for each head and each distance back."""

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self.heads = len(start)
        # Flat, so that weight decay passes it by like any other bias.
        self.bias = nn.Parameter(start.flatten())

    def forward(self, length: int, future: float) -> Tensor:
        """Heads x length x length, with `future` above the diagonal."""
        return by_distance(self.bias.view(self.heads, -1), length, future)

    def at(self, places: Tensor, length: int) -> Tensor:
        """Rows x heads x length: what `forward` has for these steps, with a hidden future."""
        back = places[:, None] - steps(length, places)
        biases = self.bias.view(self.heads, -1)[:, back.clamp(min=0)]
        return biases.where(back >= 0, -math.inf).transpose(0, 1)


def split_heads(values: Tensor, heads: int, parts: int) -> tuple[Tensor, ...]:
    """Rows x steps x (parts * dim) becomes `parts` tensors of rows x heads x steps x width."""
    return tuple(one.unflatten(2, (heads, -1)).transpose(1, 2) for one in values.chunk(parts, 2))


def join_heads(values: Tensor) -> Tensor:
    return values.transpose(1, 2).flatten(2)


class Attention(nn.Module):
    """Causal self-attention alone, for blocks of another design."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.merge = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)

    def forward(self, states: Tensor) -> Tensor:
        query, key, value = split_heads(self.project(states), self.heads, 3)
        return self.merge(join_heads(attention(query, key, value, None, self.training)))


class Block(nn.Module):
    """Pre-norm attention, then a feed-forward layer. Causal unless given a mask."""

    def __init__(self, settings: TransformerSettings, expansion: int = 2) -> None:
        super().__init__()
        dim, self.heads = settings.dim, settings.heads
        self.attention_norm, self.forward_norm = Norm(dim), Norm(dim)
        self.project = nn.Linear(dim, 3 * dim, bias=False)
        self.merge = nn.Linear(dim, dim, bias=False)
        self.expand = nn.Linear(dim, expansion * dim)
        self.contract = nn.Linear(expansion * dim, dim, bias=False)
        self.dropout = Dropout(settings.dropout or 0)

    def forward(self, states: Tensor, mask: Tensor | None = None) -> Tensor:
        query, key, value = split_heads(self.project(self.attention_norm(states)), self.heads, 3)
        return self._updated(states, attention(query, key, value, mask, self.training))

    def at(self, states: Tensor, places: Tensor, mask: Tensor) -> Tensor:
        """Rows x dim: `forward` for one step of each row. `mask` is rows x heads x steps."""
        normed, own = self.attention_norm(states), (steps(len(states), states), places)
        for_query, for_others = self.project.weight.tensor_split([states.shape[2]])
        (query,) = split_heads(linear(normed[own][:, None], for_query), self.heads, 1)
        key, value = split_heads(linear(normed, for_others), self.heads, 2)
        attended = attention(query, key, value, mask[:, :, None], self.training)
        return self._updated(states[own][:, None], attended)[:, 0]

    def _updated(self, states: Tensor, attended: Tensor) -> Tensor:
        states = states + self.dropout(self.merge(join_heads(attended)))
        hidden = gelu(self.expand(self.forward_norm(states)))
        return states + self.dropout(self.contract(hidden))


class Stack(nn.Module):
    """Blocks between a normalised, dropped-out input and a normalised output."""

    def __init__(self, settings: TransformerSettings, blocks: list[nn.Module]) -> None:
        super().__init__()
        self.first_norm, self.last_norm = Norm(settings.dim), Norm(settings.dim)
        self.dropout = Dropout(settings.dropout or 0)
        self.blocks = nn.ModuleList(blocks)

    def forward(self, inputs: Tensor, *context: Tensor) -> Tensor:
        states = self.dropout(self.first_norm(inputs))
        for block in self.blocks:
            states = block(states, *context)
        return self.last_norm(states)


class Transformer(Stack):
    """`sasrec`'s blocks, as many as `layers`. Causal, unless it is also given a mask."""

    def __init__(self, settings: TransformerSettings, task: Task) -> None:
        settings = settings.for_task(task)
        super().__init__(settings, [Block(settings) for _ in range(settings.layers)])
