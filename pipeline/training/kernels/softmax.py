"""Cross-entropy over a whole catalogue, in blocks: the logits are never held all at once."""

import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from pipeline.training.events import steps
from pipeline.training.kernels.products import with_bias

# Logits a block. On a CPU a block should stay in cache; a GPU wants few, large kernels.
BLOCK_SIZE = {"cpu": 2**21, "cuda": 2**28}
_LEAST_BLOCK_ROWS = 256
_TINY = 1e-30


@dataclass(frozen=True)
class Seen:
    """Items that the user has had. They are left out of the softmax, or else shifted by `bias`."""

    inputs: Tensor  # rows x steps: each is seen from its own step on.
    earlier: Tensor | None = None  # rows x any: left out at every step.
    bias: Tensor | None = None  # One number, added each time an item is among the inputs.

    def chunks(self, count: int) -> list["Seen"]:
        """By rows, as `Tensor.chunk` cuts them."""
        inputs = self.inputs.chunk(count)
        earlier = [None] * len(inputs) if self.earlier is None else self.earlier.chunk(count)
        return [Seen(*pair, self.bias) for pair in zip(inputs, earlier, strict=True)]

    def so_far(self, block: tuple[slice, slice], padding: int) -> Tensor:
        places = steps(self.inputs.shape[1], self.inputs)
        return self.inputs[block[0], None].where(places <= places[block[1], None], padding)


def softmax_loss(
    vectors: Tensor,
    table: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    weights: Tensor,
    seen: Seen | None = None,
) -> Tensor:
    """The weighted sum of -log softmax(vectors @ table.T + bias)[targets].

    vectors: rows x steps x dim. targets, weights: rows x steps x any. The table's last row is
    padding and takes no part.
    """
    seen_bias = seen.bias if seen else None
    return _BlockedSoftmax.apply(vectors, table, bias, seen_bias, None, targets, weights, seen)  # type: ignore[no-untyped-call]


def mixture_loss(vectors: Tensor, table: Tensor, priors: Tensor, targets: Tensor) -> Tensor:
    """The mean of -log (sum over k of priors[k] * softmax(vectors[k] @ table.T)[target])."""
    targets = targets[:, None, None].expand(-1, priors.shape[1], 1)
    weights = torch.full_like(targets, 1 / len(targets), dtype=table.dtype)
    return _BlockedSoftmax.apply(vectors, table, None, None, priors, targets, weights, None)  # type: ignore[no-untyped-call]


class _Catalogue:
    """The table and its bias in the precision of the products, with the softmax of one block."""

    def __init__(self, table: Tensor, bias: Tensor | None) -> None:
        # Matrix kernels want aligned sizes; the added items are left out like padding.
        self.table = pad(with_bias(table, bias), (0, 0, 0, -len(table) % 16))
        self.dtype, self.size, self.padding = self.table.dtype, len(self.table), len(table) - 1

    def widened(self, vectors: Tensor) -> Tensor:
        missing = self.table.shape[1] - vectors.shape[-1]
        vectors = vectors.to(self.dtype)
        return pad(vectors, (0, missing), value=1) if missing else vectors.contiguous()

    def cells(self, items: Tensor) -> Tensor:
        """Flat places in a block. On a CPU, scatter and gather would copy it to float32."""
        starts = steps(items.shape[0] * items.shape[1], items).view(*items.shape[:2], 1)
        return (starts * self.size + items).flatten()

    def logits(self, vectors: Tensor, earlier: Tensor | None) -> Tensor:
        logits = vectors @ self.table.T
        if earlier is None:
            return logits
        shifts = logits.new_zeros(len(vectors), 1, self.size)
        shifts.view(-1).index_fill_(0, self.cells(earlier[:, None]), -torch.inf)
        return logits.add_(shifts)

    def chances(self, logits: Tensor) -> Tensor:
        logits[..., self.padding :].fill_(-1e4)  # Finite, so a row with all hidden gives no NaN.
        return torch.softmax(logits, -1, out=logits)


class _BlockedSoftmax(torch.autograd.Function):
    """Works out the gradients in the forward pass, while each block is still in cache."""

    @staticmethod
    def forward(
        ctx: Any,
        vectors: Tensor,
        table: Tensor,
        bias: Tensor | None,
        seen_bias: Tensor | None,
        priors: Tensor | None,
        targets: Tensor,
        weights: Tensor,
        seen: Seen | None,
    ) -> Tensor:
        catalogue = _Catalogue(table, bias)
        dtype, size = catalogue.dtype, catalogue.size
        dim, vectors = table.shape[1], catalogue.widened(vectors)
        totals = weights.sum(-1, keepdim=True)
        pulls = (-weights / totals.clamp(min=_TINY)).to(dtype)
        hits, vector_grad = torch.empty_like(weights), torch.empty_like(vectors)
        table_grad, seen_grad = table.new_zeros(vectors.shape[2], size), table.new_zeros(1)

        at_once = max(BLOCK_SIZE[table.device.type] // size, _LEAST_BLOCK_ROWS)
        width = min(vectors.shape[1], at_once)
        for block in itertools.product(
            _slices(len(vectors), at_once // width), _slices(vectors.shape[1], width)
        ):
            earlier = seen.earlier[block[0]] if seen and seen.earlier is not None else None
            logits = catalogue.logits(vectors[block], earlier)
            if seen:
                seen_cells = catalogue.cells(seen.so_far(block, catalogue.padding))
                if seen_bias is None:
                    logits.view(-1).index_fill_(0, seen_cells, -torch.inf)
                else:
                    logits.view(-1).index_add_(
                        0, seen_cells, seen_bias.to(dtype).expand(len(seen_cells))
                    )
            errors = catalogue.chances(logits)
            cells = catalogue.cells(targets[block])
            hits[block] = errors.view(-1).index_select(0, cells).view_as(hits[block])
            errors.view(-1).index_add_(0, cells, pulls[block].flatten())
            if priors is not None:
                # Each part of a mixture learns as far as it explains the target.
                joint = (priors[block][..., None] * hits[block]).clamp(min=_TINY)
                totals[block] *= joint / joint.sum(1, keepdim=True)
            vector_grad[block] = errors @ catalogue.table
            errors, scales = errors.view(-1, size), totals[block].reshape(-1, 1).to(dtype)
            table_grad += (vectors[block].flatten(0, 1) * scales).T @ errors
            if seen_bias is not None:
                on_seen = errors.view(-1).index_select(0, seen_cells).view(len(scales), -1)
                seen_grad += (on_seen * scales).sum(dtype=table.dtype)

        ctx.grads = (
            vector_grad[..., :dim] * totals,
            table_grad.T[: len(table), :dim].contiguous(),
            None if bias is None else table_grad[dim, : len(table)],
            None if seen_bias is None else seen_grad,
            None if priors is None else -totals[..., 0] / priors.clamp(min=_TINY),
        )
        if priors is not None:
            hits, weights = (hits * priors[..., None]).sum(1), weights[:, 0]
        return -(hits.clamp(min=_TINY).log() * weights).sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if saved is None else saved * grad for saved in ctx.grads), None, None, None


def _slices(count: int, size: int) -> list[slice]:
    return [slice(first, first + size) for first in range(0, count, size)]
