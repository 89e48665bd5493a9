"""Matrix products in the forms that a CPU computes fastest."""

from typing import Any

import torch
from torch import Tensor, nn

from pipeline.training.precision import as_given, product_dtype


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


def row_products(vectors: Tensor, own_rows: Tensor) -> Tensor:
    """Each vector (... x dim) times each of its own rows (... x any x dim), in float32."""
    with as_given(own_rows):
        products = _RowProducts.apply(vectors.flatten(0, -2).float(), own_rows.flatten(0, -3))  # type: ignore[no-untyped-call]
    return products.view(own_rows.shape[:-1])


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
