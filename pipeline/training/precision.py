"""For layers that choose their own number format inside a mixed-precision step."""

import torch
from torch import Tensor


def product_dtype(like: Tensor) -> torch.dtype:
    """The format in which a matrix product of this tensor would now be computed."""
    device = like.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else like.dtype


def as_given(like: Tensor) -> torch.autocast:
    """Within this context, operations compute in the format of their inputs."""
    return torch.autocast(like.device.type, enabled=False)
