"""`sasrec` over items' text, adapted by a mixture of whitening experts (Hou et al., KDD 2022).

Departures: it is the paper's transductive form, trained on this data alone, with no pre-training on
other domains. The experts start from whitened vectors, and drop none of their input.
"""

from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from pipeline.models import BaselineSettings, ItemVectors, Sequences, Task, VectorSettings
from pipeline.models.sasrec import Sasrec

_LEAST_NOISE = 0.01


class UnisrecSettings(VectorSettings, BaselineSettings):
    vectors: Literal[True] = True
    experts: PositiveInt = 8
    temperature: PositiveFloat = 0.07


class Adaptor(ItemVectors):
    def __init__(self, task: Task, settings: UnisrecSettings) -> None:
        experts, dim = settings.experts, settings.dim
        # For each expert its output, its gate and the spread of that gate's noise.
        super().__init__(task, experts * (dim + 2), settings)
        self.shifts = nn.Parameter(torch.zeros(experts, dim))

    def projected(self, vectors: Tensor) -> Tensor:
        each = super().projected(vectors).unflatten(-1, (len(self.shifts), -1))
        outputs, gates, spreads = each.split([each.shape[-1] - 2, 1, 1], -1)
        if self.training:
            gates = gates + torch.randn_like(gates) * (softplus(spreads) + _LEAST_NOISE)
        return (gates.softmax(-2) * (outputs + self.shifts)).sum(-2)


class Unisrec(Sasrec):
    Settings = UnisrecSettings
    settings: UnisrecSettings
    needs_vectors = True
    search_space = Sasrec.search_space | {"temperature": (0.05, 0.07, 0.1, 0.15)}

    def __init__(self, settings: UnisrecSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.item_vectors = Adaptor(task, settings)

    def states(self, batch: Sequences) -> Tensor:
        return normalize(super().states(batch), dim=-1) / self.settings.temperature

    def output(self) -> tuple[Tensor, Tensor | None]:
        return self._directions(self.items.weight, slice(None))

    def output_of(self, items: Tensor) -> tuple[Tensor, Tensor | None]:
        return self._directions(self.items(items), items)

    def _directions(self, own: Tensor, items: Tensor | slice) -> tuple[Tensor, Tensor | None]:
        table, bias = self.item_vectors.output(own, None, items)
        return normalize(table), bias
