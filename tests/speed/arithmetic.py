"""Counts matrix arithmetic, and measures how fast this machine can do it."""

import math
import time

import torch
from torch.utils import flop_counter

from pipeline.training.kernels.heap import reuse_freed_memory
from pipeline.training.kernels.products import scoring_product

_SIDE, _PRODUCTS = 1536, 12
_aten = torch.ops.aten


def _attention(query, key, value, *args, **kwargs):
    return flop_counter.sdpa_flop_count(query, key, value)


def _attention_backward(gradient, query, key, value, *args, **kwargs):
    return flop_counter.sdpa_backward_flop_count(gradient, query, key, value)


def _linear(inputs, weight, *args, **kwargs):
    return 2 * math.prod(inputs) * weight[0]


def counter():
    """torch's counter, taught the two CPU kernels that it would pass over."""
    missing = {
        _aten._scaled_dot_product_flash_attention_for_cpu: _attention,
        _aten._scaled_dot_product_flash_attention_for_cpu_backward: _attention_backward,
        _aten.mkldnn_linear: _linear,
    }
    return flop_counter.FlopCounterMode(display=False, custom_mapping=missing)


@torch.no_grad()
def peak_gflops(dtype, device):
    """The fastest of a few large products."""
    left, right = torch.randn(2, _SIDE, _SIDE, device=device).to(dtype)
    seconds = []
    reuse_freed_memory()
    for _ in range(_PRODUCTS):
        started = time.perf_counter()
        scoring_product(left, right)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return 2 * _SIDE**3 / min(seconds) / 1e9
