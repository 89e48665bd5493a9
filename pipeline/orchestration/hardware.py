"""Shares a machine's cores and GPUs among the tasks that run on it."""

import fcntl
import itertools
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pipeline.settings import Settings

_CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_THREAD_LIMITS = (
    "SEQBENCH_THREADS",  # torch and DuckDB
    "POLARS_MAX_THREADS",
    "OMP_NUM_THREADS",  # Arrow
    # numpy's builds, for which an inherited value would outrank OpenMP's.
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)


def cores() -> int:
    """Those that this process may use, which in a container are fewer than the host's."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if _CONTAINER_QUOTA.exists():
        quota, period = _CONTAINER_QUOTA.read_text().split()
        if quota.isdigit():
            return min(count or 1, math.ceil(int(quota) / int(period)))
    return count or 1


def find_gpus(device: str) -> list[str]:
    """The names by which CUDA_VISIBLE_DEVICES selects each GPU. Refuses `cuda` with none."""
    if device == "cpu":
        return []
    import torch

    from pipeline.training.device import choose_device

    count = torch.cuda.device_count() if choose_device(device).type == "cuda" else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(number) for number in range(count)]


def task_share(settings: Settings, tasks: int, gpus: list[str]) -> dict[str, str]:
    """The environment for each of `tasks` tasks that run side by side."""
    threads = str(settings.threads or max(1, cores() // tasks))
    shared = dict.fromkeys(_THREAD_LIMITS, threads)
    # A GPU that later falls off the bus must fail the task, not slow it a hundredfold.
    return shared | ({"SEQBENCH_GPUS": ",".join(gpus), "SEQBENCH_DEVICE": "cuda"} if gpus else {})


def try_lock(file: IO[str]) -> bool:
    """The kernel frees the lock when its process ends, however that happens."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def own_gpu(settings: Settings) -> Iterator[None]:
    """Waits for a free one of SEQBENCH_GPUS and hides the others. CUDA must not have started."""
    if not settings.gpus:
        yield
        return
    folder = settings.home / "gpus"
    folder.mkdir(parents=True, exist_ok=True)
    for gpu in itertools.cycle(name.strip() for name in settings.gpus.split(",")):
        with (folder / f"{gpu}.lock").open("w") as file:
            if try_lock(file):
                os.environ["CUDA_VISIBLE_DEVICES"] = gpu
                yield
                return
        time.sleep(0.2)
