"""The layers that most models are built from."""

import torch
from torch import Tensor, nn

from pipeline.training.kernels.dropout import dropout
from pipeline.training.kernels.heap import LARGEST_REUSED_BYTES


def rows(table: Tensor, index: Tensor) -> Tensor:
    """table[index], through the op whose backward pass is fastest on both CPU and GPU."""
    large = table.nbytes >= LARGEST_REUSED_BYTES and table.is_cpu
    if large and isinstance(table, nn.Parameter) and table.dim() == 2:
        return nn.functional.embedding(index, table, sparse=True)  # Made dense once a step.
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
    """The rate is rounded to a multiple of 1/256."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = min(round(rate * 256), 255)

    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.dropped) if self.training and self.dropped else values


class Norm(nn.LayerNorm):
    """torch's own sums its weights' gradients thread by thread, so `--jobs` would change a fit."""

    def forward(self, values: Tensor) -> Tensor:
        if values.is_cpu and torch.is_grad_enabled():
            normed = nn.functional.layer_norm(values, self.normalized_shape, eps=self.eps)
            return torch.addcmul(self.bias, normed, self.weight)
        return super().forward(values)


class GapTable(Table):
    """Embeds the seconds between events, in doubling steps from none to about a year."""

    BUCKETS = 27

    def __init__(self, dim: int) -> None:
        super().__init__(self.BUCKETS, dim, 0.01)

    def forward(self, gaps: Tensor) -> Tensor:
        buckets = (gaps.clamp(min=0) + 1).log2().ceil().long().clamp(max=self.BUCKETS - 1)
        return super().forward(buckets.where(gaps >= 0, self.BUCKETS))
