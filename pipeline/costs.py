"""Measures what a step costs, and on what."""

import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch

from pipeline.settings import Settings
from pipeline.training.device import choose_device

_SECONDS_BETWEEN_SAMPLES = 0.1


@contextmanager
def measured_device(settings: Settings, info: dict[str, Any]) -> Iterator[torch.device]:
    """Yields the device to work on, and adds the hardware and the peak memory to `info`."""
    device = choose_device(settings.device)
    if settings.threads:
        torch.set_num_threads(settings.threads)
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    # Sampled, because the kernel's high-water mark would carry over from an earlier step.
    process, done = psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def sample() -> None:
        nonlocal peak
        while not done.wait(_SECONDS_BETWEEN_SAMPLES):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield device
    finally:
        done.set()
    on_gpu = device.type == "cuda"
    info["peak_memory_mb"] = (torch.cuda.max_memory_allocated() if on_gpu else peak) / 1e6
    info["hardware"] = {
        "device": torch.cuda.get_device_name() if on_gpu else "cpu",
        "processor": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "host": platform.node(),
        "python": platform.python_version(),
        "torch": torch.__version__,
    }
