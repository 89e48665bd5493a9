"""Refuses a model that would not fit in memory, and finds settings with which it would."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from pipeline.data.split import Array, Task
from pipeline.errors import SeqbenchError
from pipeline.training.device import memory_bytes
from pipeline.training.model import Model, TrainedModel, create, first_items
from pipeline.training.randomness import CPU

# Weights, gradients, two Adam moments, the running average and the best so far.
_COPIES_IN_TRAINING = 6
# The model's, the running average's, and two in a step.
_COPIES_OF_VECTORS = 4
# A weight, and what it is computed from.
_COPIES_IN_BUILDING = 2
_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn}
_LEAST_DIM = 8


class NoRoomError(SeqbenchError):
    pass


def create_within_memory(
    kind: type[Model],
    settings: Any,
    task: Task,
    device: torch.device,
    item_counts: Callable[[], Array] | None = None,
) -> Model:
    """A fresh model on the device, if there is room to train it there."""
    return require_room(kind, settings, task, device, item_counts).to(device)


def require_room(
    kind: type[Model],
    settings: Any,
    task: Task,
    device: torch.device,
    item_counts: Callable[[], Array] | None = None,
) -> Model:
    """Returns the model that it tried, on the CPU."""
    try:
        return _create(kind, settings, task, device)
    except NoRoomError as error:
        need = str(error)

    def fits(smaller: Any, items: int) -> bool:
        try:
            with torch.device("meta"):  # Shapes alone, or each try would fill the memory.
                _create(kind, smaller, first_items(task, items), device)
        except Exception:  # Also from a constructor that reads a value, or refuses the size.
            return False
        return True

    remedies = []
    dims = _halves(getattr(settings, "dim", None) or 0, _LEAST_DIM)
    narrower = (dim for dim in dims if fits(settings.model_copy(update={"dim": dim}), task.items))
    if dim := next(narrower, None):
        remedies.append(f"dim = {dim}")
    if items := next((one for one in _halves(task.items, 1) if fits(settings, one)), None):
        least = f" = {np.sort(item_counts())[-items - 1] + 1}" if item_counts else ""
        remedies.append(f"the dataset's min_item_events{least}, for up to {items:,} items")
    advice = f"It would fit with {', or with '.join(remedies)}." if remedies else ""
    raise NoRoomError(f"{need} {advice or 'Choose a smaller model.'}")


def _halves(size: int, least: int) -> list[int]:
    return [size >> times for times in range(1, size.bit_length()) if size >> times >= least]


def _create(kind: type[Model], settings: Any, task: Task, device: torch.device) -> Model:
    def require(needed: int, where: torch.device, about: str = "") -> None:
        if needed > (available := memory_bytes(where)):
            raise NoRoomError(
                f"{kind.__name__} would need {about}{needed / 1e9:,.1f} GB for {task.users:,} "
                f"users and {task.items:,} items, and the {where.type} has "
                f"{available / 1e9:,.1f} GB."
            )

    copies = _COPIES_IN_TRAINING if issubclass(kind, TrainedModel) else 2
    with _Allocations(lambda asked: require(asked * _COPIES_IN_BUILDING, CPU, "over ")):
        model = create(kind, settings, task)
    weights = sum(tensor.nbytes for tensor in model.state_dict().values())
    needed = weights * copies + kind.extra_bytes(settings, model.task)
    if model.task.vectors is not None:
        needed += model.task.vectors.nbytes * _COPIES_OF_VECTORS
    require(needed, device)
    return model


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
