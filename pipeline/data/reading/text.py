"""A user's file, unpacked and decoded, within the limits."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipExtFile, ZipFile

import pyarrow as pa

from pipeline.data.reading.finding import is_data
from pipeline.errors import SeqbenchError

MAX_LINE = 2**20
MAX_UNPACKED = 64 * 2**30
# Logs shrink 3 to 50 times. Without this, a small file could fill the disk before it is refused.
MAX_PACKING = 500
_ALWAYS_UNPACKED = 64 * 2**20
# By a file's first three bytes, as exports often have no ending.
_UNPACKERS: dict[bytes, Any] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
    b"\x28\xb5\x2f": lambda path: pa.input_stream(path, "zstd"),
    b"PK\x03": lambda path: _only_member(ZipFile(path)),
}
# Bytes that cannot be decoded become a NUL, which no text holds, so that their line can be named.
codecs.register_error("seqbench.nul", lambda error: ("\0", error.end))


class CutOffError(SeqbenchError):
    """The file ends too early."""


def unpacked(path: Path, name: str, copy: Path) -> tuple[Path, str]:
    """The content, in `copy` if the file is packed, and the name whose ending tells its format."""
    with path.open("rb") as file:
        if not (unpack := _UNPACKERS.get(file.read(3))):
            return path, name
    most = min(MAX_UNPACKED, max(_ALWAYS_UNPACKED, MAX_PACKING * path.stat().st_size))
    try:
        with unpack(path) as packed, copy.open("wb") as file:
            while file.write(packed.read(MAX_LINE)):
                if file.tell() > most:
                    raise ValueError(f"it unpacks to more than the limit of {most:,} bytes")
            return copy, packed.name if isinstance(packed, ZipExtFile) else name
    except (ValueError, RuntimeError) as error:
        raise SeqbenchError(f"{name}: {error}; unpack it first") from None
    except (EOFError, OSError, BadZipFile, lzma.LZMAError, zlib.error) as error:
        raise CutOffError(f"{name} is cut off or cannot be unpacked: {error}") from None


def _only_member(archive: ZipFile) -> Any:
    names = [name for name in archive.namelist() if is_data(name) and not name.endswith("/")]
    if len(names) != 1:
        raise ValueError(f"it holds {len(names)} files, not one")
    return archive.open(names[0])


def chunks(path: Path, name: str, encoding: str) -> Iterator[str]:
    """Runs of whole lines, with "\\n" for every kind of line ending and no byte-order mark."""
    line, chunk = 1, ""
    with path.open(encoding=encoding, errors="seqbench.nul") as file, suppress(UnicodeError):
        while start := file.read(MAX_LINE):
            chunk, nul, _ = (start + file.readline(MAX_LINE + 1)).partition("\0")
            # Only the last line can be longer than what one read gives.
            if len(chunk.removesuffix("\n")) - start.rfind("\n") - 1 > MAX_LINE:
                line, limit = line + start.count("\n"), f"the limit of {MAX_LINE:,} characters"
                raise SeqbenchError(f"{name}, line {line}: longer than {limit}")
            first, line = line == 1, line + chunk.count("\n")
            if nul:
                break
            yield chunk.removeprefix("\ufeff") if first else chunk
        else:
            return
    column = len(chunk) - chunk.rfind("\n")
    raise SeqbenchError(
        f"{name}, line {line}, column {column}: not {encoding} text, or a NUL. Save it as UTF-8, "
        'or set `encoding`: "cp1252" (Excel\'s CSV on Windows) or "utf-16" (its Unicode Text)'
    )


def plain_copy(path: Path, name: str, encoding: str, copy: Path) -> Path:
    """The text in UTF-8, for readers that take a path."""
    with copy.open("w", encoding="utf-8", newline="") as file:
        file.writelines(chunks(path, name, encoding))
    return copy
