"""Names an NVIDIA card that this torch cannot use, and the build that can."""

import os
import shutil
import subprocess
from functools import cache

import torch

KEYED = False

_CUDA_13_DRIVER, _CUDA_13_CARD = 580, 7.5
_CUDA_12_DRIVER, _NEWEST_CUDA_126_CARD = 525, 9.0


@cache
def unusable_card() -> str | None:
    """It starts no CUDA context, as a task may still have to choose its GPU."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    if answer.returncode:  # Also where the tool is installed with no card.
        said = (answer.stdout or answer.stderr).strip()
        if "compute_cap" in said:
            return f"NVIDIA's driver is too old; update the driver to {_CUDA_13_DRIVER} or later"
        return f"NVIDIA's driver is at fault ({said})" if "mismatch" in said else None
    cards = [line.rsplit(", ", 2) for line in answer.stdout.splitlines()]
    if not cards:
        return None
    name, driver, capability = max(cards, key=lambda card: float(card[2]))
    if torch.cuda.is_available() and float(capability) * 10 >= _oldest_built_for():
        return None
    remedy = _remedy(int(driver.partition(".")[0]), float(capability))
    return f"torch {torch.__version__} cannot use the {name} with driver {driver}; {remedy}"


def _oldest_built_for() -> int:
    """Such as 75, for compute capability 7.5."""
    names = torch.cuda.get_arch_list()
    return min((int(name.rpartition("_")[2].rstrip("af")) for name in names), default=0)


def _remedy(driver: int, capability: float) -> str:
    if driver >= _CUDA_13_DRIVER and capability >= _CUDA_13_CARD:
        if torch.version.cuda:
            return "check CUDA_VISIBLE_DEVICES, and that this user may open /dev/nvidia*"
        return "install torch's default build from PyPI, which is for CUDA 13"
    if driver >= _CUDA_12_DRIVER and capability <= _NEWEST_CUDA_126_CARD:
        return "install torch's build for CUDA 12.6 (cu126), as PyTorch's install page describes"
    return f"update the driver to {_CUDA_13_DRIVER} or later"
