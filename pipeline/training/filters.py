"""Filters along a sequence that read no later step."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def causal_filter(values: Tensor, kernel: Tensor) -> Tensor:
    """Step t of rows x steps x dim becomes the sum over d of kernel[d] * values[t - d].

    The kernel is distances x dim, or distances x 1 for all channels, and no shorter than a row.
    """
    length = values.shape[1]
    # For rows this short, one product is faster than two padded Fourier transforms.
    weights = by_distance(kernel.T, length, 0.0)
    if len(weights) == 1:
        return weights @ values
    return torch.einsum("dts,bsd->btd", weights, values)


def by_distance(values: Tensor, length: int, future: float) -> Tensor:
    """Any x length x length: at [t, s] the value for t - s, and `future` above the diagonal."""
    oldest_first = values[:, :length].flip(1)
    return pad(oldest_first, (0, length - 1), value=future).unfold(1, length, 1).flip(1)
