"""Keeps a step from faulting in the memory that the step before it has just freed."""

import ctypes
import platform

# glibc maps a larger block anew each time. Forbidding that is faster, but the heap then fragments
# by gigabytes.
LARGEST_REUSED_BYTES = 2**25
_MOST_KEPT_BYTES = 2**28
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.


def reuse_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, LARGEST_REUSED_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_BYTES)
