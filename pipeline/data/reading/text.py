"""A user's text file, unpacked and decoded, within the limits."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from pipeline.errors import SeqbenchError

MAX_LINE = 2**20
MAX_UNPACKED = 64 * 2**30
# Logs shrink 3 to 50 times. Without this, a small file could fill the disk before it is refused.
MAX_PACKING = 500
_ALWAYS_UNPACKED = 64 * 2**20


class CutOffError(SeqbenchError):
    """The file ends too early."""


@contextmanager
def _opened(path: Path, name: str, encoding: str) -> Iterator[IO[str]]:
    opener: Any = gzip.open if name.lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding=encoding, errors="surrogateescape") as file:
            yield file
    except EOFError:
        raise CutOffError(f"{name} is cut off: its gzip data has no end") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise SeqbenchError(f"{name} cannot be unpacked with gzip: {error}") from None


def chunks(path: Path, name: str, encoding: str) -> Iterator[str]:
    """Runs of whole lines, with "\\n" for every kind of line ending and no byte-order mark."""
    most = min(MAX_UNPACKED, max(_ALWAYS_UNPACKED, MAX_PACKING * path.stat().st_size))
    lines = size = 0
    with _opened(path, name, encoding) as file:
        try:
            while start := file.read(MAX_LINE):
                chunk = start + file.readline(MAX_LINE + 1)
                _require_text(chunk, name, encoding, lines)
                # Only the last line can be longer than what one read gives.
                if len(chunk.removesuffix("\n").rpartition("\n")[2]) > MAX_LINE:
                    line = lines + start.count("\n") + 1
                    raise SeqbenchError(
                        f"{name}, line {line}: longer than the limit of {MAX_LINE:,} characters"
                    )
                if size + len(chunk) > most:
                    raise SeqbenchError(
                        f"{name} unpacks to more than the limit, which is {MAX_PACKING} times its "
                        f"size and at most {MAX_UNPACKED // 2**30} GiB; unpack or divide it first"
                    )
                yield chunk if size else chunk.removeprefix("\ufeff")
                lines, size = lines + chunk.count("\n"), size + len(chunk)
        except UnicodeError:
            raise _not_text(name, f"not {encoding}") from None


def plain_copy(path: Path, name: str, encoding: str, scratch: Path) -> Path:
    """The file unpacked and in UTF-8, for readers that take a path."""
    with NamedTemporaryFile("w", encoding="utf-8", newline="", dir=scratch, delete=False) as copy:
        copy.writelines(chunks(path, name, encoding))
    return Path(copy.name)


def _require_text(chunk: str, name: str, encoding: str, lines_before: int) -> None:
    try:
        chunk.encode()
        fault = chunk.find("\0")
    except UnicodeEncodeError as error:
        fault = error.start
    if fault >= 0:
        line = lines_before + chunk.count("\n", 0, fault) + 1
        if fault >= len(chunk) - 3 and not chunk[-1].isascii():
            raise CutOffError(f"{name}, line {line}: cut off inside a letter, or not {encoding}")
        nul = "has a NUL character, so is " if chunk[fault] == "\0" else ""
        raise _not_text(f"{name}, line {line}", f"{nul}not {encoding}")


def _not_text(place: str, problem: str) -> SeqbenchError:
    return SeqbenchError(
        f"{place}: {problem} text. Save it as UTF-8, or set `encoding`, such as "
        '"cp1252" (Excel\'s CSV on Windows) or "utf-16" (its Unicode Text). Parquet and gzip files '
        "must end in .parquet and .gz"
    )
