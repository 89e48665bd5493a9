"""Chooses the device and precision, and refuses a model that would not fit."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from pipeline.data.split import Task
from pipeline.errors import SeqbenchError
from pipeline.training.model import Model, TrainedModel, create
from pipeline.training.randomness import CPU

# Weights, gradients, two Adam moments, the running average and the best so far.
_COPIES_IN_TRAINING = 6
# The model's, the running average's, and two in a step.
_COPIES_OF_VECTORS = 4
# A weight, and what it is computed from.
_COPIES_IN_BUILDING = 2
_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn}
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def choose_device(wanted: str = "auto") -> torch.device:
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
        return torch.cuda.mem_get_info(device)[1]
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(installed, int(limit)) if limit.isdigit() else installed


def create_within_memory(
    kind: type[Model], settings: Any, task: Task, device: torch.device
) -> Model:
    """A fresh model on the device, if there is room to train it there."""

    def require(needed: int, where: torch.device, about: str = "") -> None:
        available = memory_bytes(where)
        if needed > available:
            raise SeqbenchError(
                f"{kind.__name__} would need {about}{needed / 1e9:,.1f} GB for {task.users:,} "
                f"users and {task.items:,} items, and the {where.type} has "
                f"{available / 1e9:,.1f} GB. Raise min_item_events, or choose a smaller model."
            )

    with _Allocations(lambda asked: require(asked * _COPIES_IN_BUILDING, CPU, "over ")):
        model = create(kind, settings, task)
    weights = sum(tensor.nbytes for tensor in model.state_dict().values())
    copies = _COPIES_IN_TRAINING if issubclass(kind, TrainedModel) else 2
    needed = weights * copies + kind.extra_bytes(settings, model.task)
    if model.task.vectors is not None:
        needed += model.task.vectors.nbytes * _COPIES_OF_VECTORS
    require(needed, device)
    return model.to(device)


class _Allocations(TorchFunctionMode):
    """Tells the bytes of all new tensors so far, before each is made.

    A trial build on the meta device would break any constructor that reads a value.
    """

    def __init__(self, tell: Callable[[int], None]) -> None:
        super().__init__()
        self._tell, self._bytes = tell, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES:
            self._bytes += torch.empty(*args, **_shape_and_type(kwargs), device="meta").nbytes
            self._tell(self._bytes)
        return func(*args, **kwargs)


def _shape_and_type(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in ("size", "dtype") if name in options}
