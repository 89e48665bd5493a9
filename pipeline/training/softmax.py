"""Cross-entropy over a whole catalogue, in blocks: the logits are never held all at once."""

from typing import Any

import torch
from torch import Tensor

# Logits a block. On a CPU a block should stay in cache; a GPU wants few, large kernels.
BLOCK_SIZE = {"cpu": 2**21, "cuda": 2**28}
_SMALLEST_PROBABILITY = 1e-30


def softmax_loss(
    vectors: Tensor,
    table: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    weights: Tensor,
    earlier: Tensor | None = None,
    inputs: Tensor | None = None,
) -> Tensor:
    """The weighted sum of -log softmax(vectors @ table.T + bias)[targets].

    vectors: rows x steps x dim. targets, weights: rows x steps x any. The table's last row is
    padding and takes no part. Left out of the softmax are each row's `earlier` items, and at
    each step the row's `inputs` up to that step.
    """
    loss: Tensor = _BlockedSoftmax.apply(vectors, table, bias, targets, weights, earlier, inputs)  # type: ignore[no-untyped-call]
    return loss


class _BlockedSoftmax(torch.autograd.Function):
    """Works out the gradients in the forward pass, while each block is still in cache."""

    @staticmethod
    def forward(
        ctx: Any,
        vectors: Tensor,
        table: Tensor,
        bias: Tensor | None,
        targets: Tensor,
        weights: Tensor,
        earlier: Tensor | None,
        inputs: Tensor | None,
    ) -> Tensor:
        device = vectors.device.type
        dtype = (
            torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else table.dtype
        )
        rows, steps, dim = vectors.shape
        padding = len(table) - 1
        # Matrix kernels want aligned sizes; the added items are left out like padding.
        size = -(-len(table) // 16) * 16
        narrow_table = table.new_zeros(size, dim, dtype=dtype)
        narrow_table[: len(table)] = table
        shift = table.new_full((size,), -torch.inf, dtype=dtype)
        shift[:padding] = 0 if bias is None else bias[:padding]

        totals = weights.sum(-1, keepdim=True)
        shares = (weights / totals.clamp(min=_SMALLEST_PROBABILITY)).to(dtype)
        narrow, weighted = vectors.to(dtype), (vectors * totals).to(dtype)
        vector_grad = torch.empty_like(narrow, memory_format=torch.contiguous_format)
        table_grad, bias_grad = table.new_zeros(size, dim), table.new_zeros(size)
        hits = torch.empty_like(shares)
        causal = torch.ones(steps, steps, dtype=torch.bool, device=vectors.device).tril()

        block_steps = max(1, min(steps, max(BLOCK_SIZE[device] // size, 256)))
        block_rows = max(BLOCK_SIZE[device] // size, 256) // block_steps
        for row in range(0, rows, block_rows):
            for step in range(0, steps, block_steps):
                some_rows, some_steps = (
                    slice(row, row + block_rows),
                    slice(step, step + block_steps),
                )
                block = (some_rows, some_steps)
                shape = narrow[block].shape[:2]
                logits = (narrow[block].flatten(0, 1) @ narrow_table.T).view(*shape, size)
                if earlier is None:
                    logits += shift
                else:
                    logits += shift.repeat(shape[0], 1).scatter_(1, earlier[some_rows], -torch.inf)[
                        :, None
                    ]
                if inputs is not None:
                    hidden = inputs[some_rows, None].where(causal[some_steps], padding)
                    logits.scatter_(2, hidden, -torch.inf)
                # Finite, so that a row with every item hidden gives no NaN.
                logits[..., padding].fill_(-1e4)
                with torch.autocast(device, enabled=False):
                    errors = logits.softmax(-1)
                hits[block] = errors.gather(2, targets[block])
                errors = errors.scatter_add_(2, targets[block], -shares[block]).flatten(0, 1)
                vector_grad[block] = (errors @ narrow_table).view(*shape, dim)
                table_grad += (weighted[block].flatten(0, 1).T @ errors).T
                if bias is not None:
                    bias_grad += (totals[block].view(1, -1).to(dtype) @ errors)[0]

        ctx.has_bias = bias is not None
        ctx.save_for_backward(
            vector_grad * totals, table_grad[: len(table)], bias_grad[: len(table)]
        )
        return -(hits.to(table.dtype).clamp(min=_SMALLEST_PROBABILITY).log() * weights).sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        vector_grad, table_grad, bias_grad = (saved * grad for saved in ctx.saved_tensors)
        return vector_grad, table_grad, bias_grad if ctx.has_bias else None, None, None, None, None
