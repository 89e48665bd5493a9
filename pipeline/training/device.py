"""Chooses the device and the precision."""

import os
from pathlib import Path

import torch

from pipeline.errors import SeqbenchError
from pipeline.training.cards import unusable_card

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def choose_device(wanted: str = "auto") -> torch.device:
    if wanted != "cpu" and (fault := unusable_card()):
        raise SeqbenchError(f"{fault}. To use the CPU on purpose, set SEQBENCH_DEVICE=cpu")
    if wanted == "cuda" and not torch.cuda.is_available():
        raise SeqbenchError(
            f"SEQBENCH_DEVICE is cuda, but torch {torch.__version__} sees no GPU on this machine"
        )
    return torch.device("cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu.get_capabilities().get("avx512_bf16", False)


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(installed, int(limit)) if limit.isdigit() else installed
