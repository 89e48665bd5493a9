"""Layers that do what torch's own do, at less cost for small models."""

import torch
from torch import Tensor, nn


def rows(table: Tensor, index: Tensor) -> Tensor:
    """table[index], through the op whose backward pass is fastest on both CPU and GPU."""
    return table.index_select(0, index.flatten()).view(*index.shape, *table.shape[1:])


class Table(nn.Module):
    """An embedding with one spare row, zero at the start, for padding or a new user."""

    def __init__(self, count: int, dim: int, deviation: float) -> None:
        super().__init__()
        weight = torch.randn(count + 1, dim) * deviation
        weight[count] = 0
        self.weight = nn.Parameter(weight)

    def forward(self, index: Tensor) -> Tensor:
        return rows(self.weight, index)


class Dropout(nn.Module):
    """On a CPU, drawing costs more than the layers around it, so one draw serves eight values.

    The rate is therefore rounded to a multiple of 1/256.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = min(round(rate * 256), 255)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.dropped:
            return values
        if values.is_cuda:
            return nn.functional.dropout(values, self.dropped / 256)
        words = torch.empty((values.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: values.numel()].view(values.shape)
        kept = draws.ge_(self.dropped).to(values.dtype).mul_(256 / (256 - self.dropped))
        return values * kept


class GapTable(Table):
    """Embeds the seconds between events, in doubling steps from none to about a year."""

    BUCKETS = 27

    def __init__(self, dim: int) -> None:
        super().__init__(self.BUCKETS, dim, 0.01)

    def forward(self, gaps: Tensor) -> Tensor:
        buckets = (gaps.clamp(min=0) + 1).log2().ceil().long().clamp(max=self.BUCKETS - 1)
        return super().forward(buckets.where(gaps >= 0, self.BUCKETS))
