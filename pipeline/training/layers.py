"""Layers that do what torch's own do, at less cost for small models."""

from typing import Any

import torch
from torch import Tensor, nn

from pipeline.training.heap import LARGEST_REUSED_BYTES
from pipeline.training.precision import as_given, product_dtype


def rows(table: Tensor, index: Tensor) -> Tensor:
    """table[index], through the op whose backward pass is fastest on both CPU and GPU."""
    large = table.nbytes >= LARGEST_REUSED_BYTES and table.is_cpu
    if large and isinstance(table, nn.Parameter) and table.dim() == 2:
        return nn.functional.embedding(index, table, sparse=True)  # Adam makes it dense, once.
    return table.index_select(0, index.flatten()).view(*index.shape, *table.shape[1:])


def scoring_product(vectors: Tensor, table: Tensor, bias: Tensor | None = None) -> Tensor:
    """vectors @ table.T + bias.

    torch gives float32 products to MKL, which on AMD processors has under half of oneDNN's speed.
    """
    suits = vectors.is_cpu and vectors.dtype == torch.float32 and not torch.is_grad_enabled()
    if not (suits and torch.backends.mkldnn.is_available()):
        return nn.functional.linear(vectors, table, bias)
    dense_bias = None if bias is None else bias.contiguous()  # The kernel ignores its strides.
    return nn.functional.linear(vectors.to_mkldnn(), table, dense_bias).to_dense()


def with_bias(weight: Tensor, bias: Tensor | None) -> Tensor:
    """The weight, then the bias as a column, then zeros up to a width that matrix kernels like.

    Against inputs that are padded with ones, the bias costs no pass of its own, forward or back.
    """
    columns = weight if bias is None else torch.cat([weight, bias[:, None]], 1)
    return nn.functional.pad(columns.to(product_dtype(weight)), (0, -columns.shape[1] % 8))


def row_products(vectors: Tensor, table: Tensor, index: Tensor) -> Tensor:
    """Each vector (... x dim) times each of its own rows of the table (... x any), in float32."""
    with as_given(table):
        own_rows = rows(table, index.flatten(0, -2))
        return _RowProducts.apply(vectors.flatten(0, -2).float(), own_rows).view_as(index)  # type: ignore[no-untyped-call]


class _RowProducts(torch.autograd.Function):
    """Autograd would make three more tensors of the rows' size, where one will do."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, own_rows: Tensor) -> Tensor:
        ctx.save_for_backward(vectors, own_rows)
        return torch.bmm(vectors[:, None], own_rows.mT)[:, 0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        vectors, own_rows = ctx.saved_tensors
        return torch.bmm(grad[:, None], own_rows)[:, 0], grad[..., None] * vectors[:, None]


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
