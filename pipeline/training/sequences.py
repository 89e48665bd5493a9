"""A batch of events, as a model is given it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.data.ranking import NO_ITEM


@dataclass(frozen=True)
class Sequences:
    """Each of the log's columns as rows x steps, oldest first."""

    users: Tensor
    columns: dict[str, Tensor]
    padding: int = NO_ITEM  # The item at a step that holds no event.

    @property
    def items(self) -> Tensor:
        return self.columns["items"]

    @property
    def gaps(self) -> Tensor:
        return self.columns["gaps"]

    @property
    def real(self) -> Tensor:
        """Which steps hold an event, be its item masked or not."""
        real = self.items != self.padding
        return real | self.columns["masked"] if "masked" in self.columns else real

    @property
    def lengths(self) -> Tensor:
        return self.real.sum(1)

    def at_end(self, values: Tensor) -> Tensor:
        """Of rows x steps x ..., what belongs to each row's last event."""
        count, width = self.items.shape
        last = (self.real * torch.arange(width, device=values.device)).amax(1)
        return values[torch.arange(count, device=values.device), last]
