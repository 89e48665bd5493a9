"""Whether a file still has the checksum that was recorded for it."""

import time
from functools import lru_cache
from pathlib import Path

from pipeline.store import keys

# A disk's clock moves in ticks, so a file this young could change again and keep its times.
_SETTLING_SECONDS = 0.1


def is_intact(file: Path, checksum: str) -> bool:
    """A process reads an unchanged file only once."""
    if not file.is_file():
        return False
    stat = file.stat()
    if time.time() - stat.st_ctime < _SETTLING_SECONDS:
        return keys.file_digest(file) == checksum
    state = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return _checksum(file, state) == checksum


@lru_cache(maxsize=2**16)
def _checksum(file: Path, _state: tuple[int, ...]) -> str:
    return keys.file_digest(file)
