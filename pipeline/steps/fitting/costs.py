"""Measures what a step costs, and on what."""

import ctypes
import os
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch

from pipeline.settings import Settings
from pipeline.steps import garbage
from pipeline.training import pulse
from pipeline.training.device import choose_device

KEYED = False  # Measuring changes no result.

_SECONDS_BETWEEN_SAMPLES = 0.05


@contextmanager
def measured_device(settings: Settings, info: dict[str, Any]) -> Iterator[torch.device]:
    """Yields the device to work on, and adds the hardware and the peak memory to `info`."""
    device = choose_device(settings.device)
    if settings.threads:
        torch.set_num_threads(settings.threads)
    pulse.beat("setup", 0, 1)  # Steps that run beside this one may need some of them.
    on_gpu = device.type == "cuda"
    with garbage.collected_at_end(), _gpu_peak() if on_gpu else _resident_peak() as peak:
        yield device
        info["peak_memory_mb"] = peak() / 1e6
    info["hardware"] = {
        "device": torch.cuda.get_device_name() if on_gpu else "cpu",
        "processor": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "host": platform.node(),
        "python": platform.python_version(),
        "torch": torch.__version__,
    }


@contextmanager
def _gpu_peak() -> Iterator[Callable[[], int]]:
    torch.cuda.reset_peak_memory_stats()
    try:
        yield torch.cuda.max_memory_allocated
    finally:
        torch.cuda.empty_cache()  # For other processes on this GPU.


@contextmanager
def _resident_peak() -> Iterator[Callable[[], int]]:
    """Above what the process held before, so that libraries and earlier steps do not count."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # Memory that earlier steps freed would be reused unseen.
    process, done = psutil.Process(), threading.Event()
    before = most = process.memory_info().rss

    # Sampled, because the kernel's high-water mark would carry over from an earlier step.
    def peak() -> int:
        nonlocal most
        most = max(most, process.memory_info().rss)
        return most - before

    def sample() -> None:
        while not done.wait(_SECONDS_BETWEEN_SAMPLES):
            peak()

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()
