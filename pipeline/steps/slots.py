"""A heavy step's place on a device, among those that run side by side. A place is a file lock."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pipeline.settings import Settings
from pipeline.steps.hardware import cores, try_lock
from pipeline.training import pulse

_SECONDS_BETWEEN_LOOKS = 0.2


@contextmanager
def own_slot(settings: Settings, whole_device: bool = False) -> Iterator[None]:
    """Waits for a place, on one of SEQBENCH_GPUS if that is set. CUDA must not have started.

    Inside, torch has the threads that the device's other steps leave.
    """
    if not (settings.slots or settings.gpus):
        yield
        return
    folder = settings.slots or settings.home / "gpus"
    folder.mkdir(parents=True, exist_ok=True)
    devices = [name.strip() for name in (settings.gpus or "cpu").split(",")]
    each = -(-(settings.jobs or 1) // len(devices)) if settings.slots else 1
    slots = {one: [folder / f"{one}-{place}.lock" for place in range(each)] for one in devices}
    # Every device gets a first step before any gets a second.
    choices = [
        (one, slots[one] if whole_device else [slots[one][place]])
        for place in range(each)
        for one in devices
    ]
    while True:
        for device, wanted in choices:
            with ExitStack() as held:
                if all(try_lock(held.enter_context(path.open("w"))) for path in wanted):
                    if settings.gpus:
                        os.environ["CUDA_VISIBLE_DEVICES"] = device
                    others = [path for path in slots[device] if path not in wanted]
                    with pulse.heard_by(_Threads(settings.threads or cores(), others).adjust):
                        yield
                    return
        time.sleep(_SECONDS_BETWEEN_LOOKS)


@dataclass
class _Threads:
    """More threads than cores would spin in wait for each other; fewer would leave one idle."""

    budget: int
    others: list[Path]
    _next_look: float = 0.0

    def adjust(self, unit: pulse.Unit, done: float, total: int) -> None:
        if done and time.monotonic() < self._next_look:
            return
        import torch

        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        share = max(1, self.budget // (1 + sum(map(_is_taken, self.others))))
        if share != torch.get_num_threads():
            torch.set_num_threads(share)


def _is_taken(slot: Path) -> bool:
    with slot.open("w") as file:
        return not try_lock(file, fcntl.LOCK_SH)
