"""Convolutions over the latest items, beside a user vector (Tang and Wang, WSDM 2018).

The loss follows the authors' code: negatives are drawn for a window, not for each target, and
the mean over targets is added to the mean over negatives.
"""

from collections.abc import Callable
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from pipeline.models import (
    Between,
    Dropout,
    History,
    LossName,
    Rate,
    Table,
    Task,
    TrainingSettings,
    WindowModel,
    as_given,
    product_dtype,
    rows,
)

Activation = Literal["relu", "tanh", "sigmoid", "identity"]
ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "identity": lambda values: values,
}


class CaserSettings(TrainingSettings):
    dim: PositiveInt = 50
    window: PositiveInt = 5
    targets: PositiveInt = 3
    horizontal_filters: PositiveInt = 16
    vertical_filters: PositiveInt = 4
    conv_activation: Activation = "relu"
    dense_activation: Activation = "relu"
    parts: Literal["p", "h", "v", "vh", "ph", "pv", "pvh"] = "pvh"
    dropout: Rate = 0.25
    loss: LossName = "bce"
    negatives: PositiveInt | None = 9
    learning_rate: PositiveFloat = 1e-2
    weight_decay: NonNegativeFloat = 0.25
    patience: PositiveInt = 3


class HorizontalFilters(nn.Module):
    """Filters of every height at every position as one matrix product, then the best position."""

    def __init__(self, window: int, dim: int, count: int) -> None:
        super().__init__()
        self.heights = range(1, window + 1)
        bounds = [(height * dim) ** -0.5 for height in self.heights]  # As in nn.Conv2d.
        # Slice r of the filters of height h is weight[h * (h - 1) / 2 + r].
        slices = [torch.empty(h, count, dim).uniform_(-b, b) for h, b in enumerate(bounds, 1)]
        self.weight = nn.Parameter(torch.cat(slices))
        self.bias = nn.Parameter(torch.cat([torch.empty(count).uniform_(-b, b) for b in bounds]))
        blank = len(self.weight)
        layout = [
            [
                h * (h - 1) // 2 + row - top if top <= row < top + h else blank
                for row in range(window)
            ]
            for h in self.heights
            for top in range(window - h + 1)
        ]
        places = torch.tensor(layout)[:, None] * count + torch.arange(count)[:, None]
        self.layout = nn.Buffer(places.flatten(0, 1), persistent=False)

    def forward(self, embedded: Tensor) -> Tensor:
        banded = rows(pad(self.weight, (0, 0, 0, 0, 0, 1)).flatten(0, 1), self.layout)
        # With the batch last, each maximum runs over long contiguous rows.
        responses = banded.flatten(1) @ embedded.flatten(1).T
        placed = responses.view(-1, self.weight.shape[1], len(embedded))
        largest = _Largest.apply(placed, list(reversed(self.heights)))  # type: ignore[no-untyped-call]
        return largest.flatten(0, 1).T + self.bias.to(largest.dtype)


class _Largest(torch.autograd.Function):
    """amax over runs of the first axis, with a cheaper backward pass: each tie gets it all."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, runs: list[int]) -> Tensor:
        largest = torch.stack([run.amax(0) for run in values.split(runs)])
        ctx.runs = runs
        ctx.save_for_backward(values, largest)
        return largest

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        values, largest = ctx.saved_tensors
        result = torch.empty_like(values)
        parts = values.split(ctx.runs), largest, grad.contiguous(), result.split(ctx.runs)
        for run, best, pull, out in zip(*parts, strict=True):
            torch.eq(run, best, out=out).mul_(pull)
        return result, None


class Caser(WindowModel):
    Settings = CaserSettings
    settings: CaserSettings
    search_space = {
        "dim": (20, 50, 100),
        "window": (3, 5, 8),
        "targets": (1, 2, 3),
        "dropout": Between(0.0, 0.6),
        "learning_rate": Between(2e-3, 2e-2, log=True),
        "weight_decay": Between(1e-2, 1.0, log=True),
    }

    def __init__(self, settings: CaserSettings, task: Task) -> None:
        super().__init__(settings, task)
        dim, window = settings.dim, task.readable(settings.window)
        self.least_inputs = self.window = window
        self.items = Table(task.items, dim, 1 / dim)
        self.users = Table(task.users, dim, 1 / dim)
        self.horizontal = HorizontalFilters(window, dim, settings.horizontal_filters)
        self.vertical = nn.Linear(window, settings.vertical_filters)
        self.widths = settings.vertical_filters * dim, settings.horizontal_filters * window
        self.dropout = Dropout(settings.dropout)
        self.dense = nn.Linear(sum(self.widths), dim)
        self.outputs = Table(task.items, 2 * dim, 1 / (2 * dim))
        self.bias = nn.Parameter(torch.zeros(task.items + 1))

    def convolve(self, embedded: Tensor) -> Tensor:
        """The paper's [o_v, o_h]. A part that is switched off gives zeros."""
        settings, count = self.settings, len(embedded)
        if "v" in settings.parts:
            # Only in float32 is a batch of tiny products fast.
            with as_given(embedded):
                filters = self.vertical.weight.expand(count, -1, -1)
                vertical = torch.baddbmm(self.vertical.bias[:, None], filters, embedded).flatten(1)
        else:
            vertical = embedded.new_zeros(count, self.widths[0])
        if "h" in settings.parts:
            # Every activation rises, so it can follow the maximum instead of preceding it.
            horizontal = ACTIVATIONS[settings.conv_activation](self.horizontal(embedded))
        else:
            horizontal = embedded.new_zeros(count, self.widths[1])
        return torch.cat([part.to(product_dtype(part)) for part in (vertical, horizontal)], 1)

    def encode(self, history: History) -> Tensor:
        features = self.dropout(self.convolve(self.items(history.last(self.window))))
        recent = ACTIVATIONS[self.settings.dense_activation](self.dense(features))
        user = self.users(history.users)
        return torch.cat(
            [recent, user if "p" in self.settings.parts else torch.zeros_like(user)], 1
        )

    def output(self) -> tuple[Tensor, Tensor]:
        return self.outputs.weight, self.bias
