"""Shares a machine's cores and GPUs among the tasks that run on it."""

import fcntl
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pipeline.settings import Settings

_CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_BYTES_A_JOB = 3e9
_JOBS_A_GPU = 3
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


@dataclass(frozen=True)
class Crew:
    """How many heavy steps run side by side on this machine, and on what."""

    settings: Settings
    jobs: int
    gpus: list[str]

    def environment(self, slots: Path, number: int | None = None) -> dict[str, str]:
        """With a `number`, for a process that lasts, and so has to keep to one GPU."""
        gpus = self.gpus if number is None else (self.gpus * self.jobs)[number : number + 1]
        devices = max(1, len(self.gpus))
        jobs = self.jobs if number is None else math.ceil(self.jobs / devices)
        sharing = {"SEQBENCH_JOBS": str(jobs), "SEQBENCH_SLOTS": str(slots)}
        return task_share(self.settings, min(devices, self.jobs), gpus) | sharing


def crew(settings: Settings) -> Crew:
    from pipeline.training.device import memory_bytes
    from pipeline.training.randomness import CPU

    gpus = find_gpus(settings.device)
    most = min(settings.threads or cores(), int(memory_bytes(CPU) // _BYTES_A_JOB))
    most = min(most, len(gpus) * _JOBS_A_GPU) if gpus else most
    return Crew(settings, settings.jobs or max(most, len(gpus), 1), gpus)


def try_lock(file: IO[str], kind: int = fcntl.LOCK_EX) -> bool:
    """The kernel frees the lock when its process ends, however that happens."""
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
