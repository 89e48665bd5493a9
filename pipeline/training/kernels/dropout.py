"""On a CPU, drawing costs more than the layers around it, so one draw serves eight values."""

import torch
from torch import Tensor, nn


def dropout(values: Tensor, dropped: int) -> Tensor:
    """Drops `dropped` in 256 of the values."""
    if values.is_cuda:
        return nn.functional.dropout(values, dropped / 256)
    words = torch.empty((values.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.uint8)[: values.numel()].view(values.shape)
    return values * draws.ge_(dropped).to(values.dtype).mul_(256 / (256 - dropped))
