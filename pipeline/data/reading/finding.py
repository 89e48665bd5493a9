"""Lists the files that a `path` stands for: a file, a pattern, a folder or an S3 prefix."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pipeline.data.reading import SUFFIXES, suffix_of
from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.settings import s3_store

MAX_FILES = 100_000
_PATTERN = re.compile(r"[^/]*[*?\[].*|$")
# What writers call a file, or its folder, until it is complete, and their markers and notes.
_TEMPORARY = re.compile(
    r"(?i)(^|/)[._~]|(\.(te?mp|part|partial|filepart|crdownload|download|inprogress|swp|lock|crc)"
    r"|\._copying_|~)($|/)|\.te?mp[.-]"
)
_NOTES = re.compile(r"(?i)^(readme|license|manifest|thumbs\.db|desktop\.ini)|\.(md5?|sha\d+|done)$")


@dataclass(frozen=True)
class Found:
    name: str  # As the user would write it.
    size: int
    modified: tuple[float, float]  # The content's time, then the directory entry's for a tie.
    below: str  # Its path in the folder that was searched; empty if the user named the file.
    location: Path | str  # On this machine, or a key in `bucket`.
    bucket: Any = None

    def local(self, copy: Path) -> Path:
        """The file on this machine, downloaded to `copy` if need be."""
        if self.bucket is None:
            return Path(self.location)
        with _reaching(self.name), copy.open("wb") as file:
            file.writelines(self.bucket.get(self.location).stream())
        return copy


def find(path: str, folder: Path, unfinished: set[str] | None = None) -> list[Found]:
    """In the order of their names, with part-2 before part-10.

    `unfinished` receives the files that may hold data, but are left out for their names.
    """
    if "://" in path and not path.startswith("s3://"):
        raise SeqbenchError("`path` must be a file, a folder, a pattern or an s3:// address")
    files = {}
    for file in _on_s3(path) if "://" in path else _on_disk(path, folder):
        if is_data(file.below):
            files[re.sub(r"\d+", lambda number: number[0].zfill(20), file.name), file.name] = file
        elif unfinished is not None and SUFFIXES.keys() & Path(file.below.lower()).suffixes:
            unfinished.update([file.below] if _TEMPORARY.search(file.below) else [])
        if len(files) > MAX_FILES:
            raise SeqbenchError(f"{path} has more than the limit of {MAX_FILES:,} files")
    return [files[name] for name in sorted(files)]


def is_data(relative: str) -> bool:
    name = relative.rpartition("/")[2].lower()
    note = _NOTES.search(name) and (suffix_of(name) not in SUFFIXES or name == "manifest.json")
    return not note and not _TEMPORARY.search(relative)


def _on_disk(path: str, folder: Path) -> Iterator[Found]:
    exact = (folder / Path(path).expanduser()).exists()
    fixed = path if exact else _PATTERN.sub("", path)
    root, pattern = folder / Path(fixed).expanduser(), path.removeprefix(fixed)
    if not os.access(root, os.R_OK | os.X_OK * root.is_dir()):
        raise SeqbenchError(f"there is no file or folder {root}, or it cannot be read")
    # A pattern may match folders, such as day=*.
    for each in (pattern, f"{pattern}/**") if pattern else ("**",):
        for below in glob.iglob(each, root_dir=root, recursive=True) if root.is_dir() else [""]:  # noqa: PTH207
            try:
                facts = (root / below).stat()
            except FileNotFoundError:
                if is_data(below):
                    raise UnavailableError(f"{root / below} is gone, or a dead link") from None
                continue
            if not (root / below).is_dir():
                times = facts.st_mtime, facts.st_ctime
                yield Found(str(Path(fixed, below)), facts.st_size, times, below, root / below)


def _on_s3(path: str) -> Iterator[Found]:
    name, _, key = path.removeprefix("s3://").partition("/")
    fixed = _PATTERN.sub("", key)
    with _reaching(path, ". Check the address and the AWS_ variables"):
        bucket, exact = s3_store(f"s3://{name}", retry_config={"max_retries": 3}), []
        with suppress(FileNotFoundError):
            exact = [bucket.head(key)] if fixed == key and key[-1:] not in "/" else []
        # Some servers show a folder as an empty file.
        for batch in [exact] if exact and exact[0]["size"] else bucket.list(fixed or None):
            for entry in batch:
                at, below = entry["path"], entry["path"].removeprefix(fixed).lstrip("/")
                if entry["size"] and _matches(below, key.removeprefix(fixed)):
                    times = entry["last_modified"].timestamp(), 0
                    yield Found(f"s3://{name}/{at}", entry["size"], times, below, at, bucket)


def _matches(relative: str, pattern: str) -> bool:
    """As on disk: * stays within a name, ** spans folders, and a folder brings its files."""
    if not pattern or not relative:
        return not pattern
    (name, _, below), (first, _, rest) = relative.partition("/"), pattern.partition("/")
    if first == "**":
        return _matches(relative, rest) or _matches(below, pattern)
    return fnmatchcase(name, first) and _matches(below, rest)


@contextmanager
def _reaching(address: str, advice: str = "") -> Iterator[None]:
    from obstore.exceptions import BaseError

    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        cause = str(error).splitlines()[0]  # The rest is a debugging dump.
        raise UnavailableError(f"cannot read {address}: {cause}{advice}") from None
