"""On a CPU, plain products train faster than torch's fused attention."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, training: bool
) -> Tensor:
    """Causal unless given a mask."""
    if query.is_cuda or not training:
        return scaled_dot_product_attention(query, key, value, mask, is_causal=mask is None)
    logits = (query * query.shape[-1] ** -0.5) @ key.mT
    if mask is None:
        mask = logits.new_full(logits.shape[-2:], -torch.inf).triu(1)
    elif mask.dtype == torch.bool:
        mask = logits.new_zeros(mask.shape).masked_fill(~mask, -torch.inf)
    return (logits + mask.to(logits.dtype)).softmax(-1) @ value
