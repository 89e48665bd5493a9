"""Lists the files that a `path` stands for: a file, a pattern, a folder or an S3 prefix."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from pipeline.data.reading import SUFFIXES, suffix_of
from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.settings import s3_store

if TYPE_CHECKING:
    from obstore.store import S3Store

MAX_FILES = 100_000
_WILDCARD = re.compile(r"[*?\[]")
# What writers call a file, or its folder, until it is complete, and their markers and notes.
_TEMPORARY = re.compile(
    r"^[._~]|(\.(te?mp|part|partial|filepart|crdownload|download|inprogress|swp|lock|crc)"
    r"|\._copying_|~)$|\.te?mp[.-]",
    re.IGNORECASE,
)
_NOTES = re.compile(
    r"^(readme|license|manifest|thumbs\.db|desktop\.ini)|\.(md5?|sha\d+|done)$", re.I
)


@dataclass(frozen=True)
class Found:
    name: str  # As the user would write it.
    size: int
    modified: tuple[float, float]  # The content's time, then the directory entry's for a tie.
    delivered: bool  # Found by a pattern or in a folder, not named by the user.
    location: Path | str  # On this machine, or a key in `bucket`.
    bucket: "S3Store | None" = None

    def local(self, copy: Path) -> Path:
        """The file on this machine, downloaded to `copy` if need be."""
        from obstore.exceptions import BaseError

        if self.bucket is None:
            return Path(self.location)
        try:
            with copy.open("wb") as file:
                file.writelines(self.bucket.get(str(self.location)).stream())
        except (BaseError, FileNotFoundError) as error:
            raise _unreachable(self.name, error) from None
        return copy


def find(
    path: str, folder: Path, exclude: str | None = None, unfinished: set[str] | None = None
) -> list[Found]:
    """In the order of their names, with part-2 before part-10. `exclude` is another `path`.

    `unfinished` receives the files that may hold data, but are left out for their names.
    """
    is_data = partial(_is_data, set() if unfinished is None else unfinished)
    if "://" in path and not path.startswith("s3://"):
        raise SeqbenchError("`path` must be a file, a folder, a pattern or an s3:// address")
    others = {file.location for file in find(exclude, folder)} if exclude else set()
    files = []
    for file in (
        _on_s3(path, is_data) if path.startswith("s3://") else _on_disk(path, folder, is_data)
    ):
        if not (file.delivered and file.location in others):
            files.append(file)
        if len(files) > MAX_FILES:
            raise SeqbenchError(f"{path} has more than the limit of {MAX_FILES:,} files")
    return sorted(files, key=lambda file: (re.sub(r"\d+", _padded, file.name), file.name))


def _padded(number: re.Match[str]) -> str:
    return number[0].zfill(20)


def _is_data(unfinished: set[str], relative: str) -> bool:
    parts = PurePosixPath(relative).parts
    note = _NOTES.search(parts[-1]) and (
        suffix_of(parts[-1]) not in SUFFIXES or parts[-1].lower() == "manifest.json"
    )
    temporary = any(map(_TEMPORARY.search, parts))
    if temporary and SUFFIXES.keys() & PurePosixPath(relative.lower()).suffixes:
        unfinished.add(relative)
    return not note and not temporary


def _fixed_and_pattern(path: str) -> tuple[str, str]:
    wildcard = _WILDCARD.search(path)
    cut = path.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(path)
    return path[:cut], path[cut:]


def _on_disk(path: str, folder: Path, is_data: Callable[[str], bool]) -> Iterator[Found]:
    def found(name: str, file: Path, delivered: bool) -> Found:
        facts = file.stat()
        return Found(name, facts.st_size, (facts.st_mtime, facts.st_ctime), delivered, file)

    whole = folder / Path(path).expanduser()
    if whole.is_file():
        yield found(path, whole, False)
        return
    fixed, pattern = (path, "") if whole.is_dir() else _fixed_and_pattern(path)
    root = folder / Path(fixed).expanduser()
    if not root.is_dir():
        raise SeqbenchError(f"there is no file or folder {root}")
    if not os.access(root, os.R_OK | os.X_OK):
        raise SeqbenchError(f"the folder {root} cannot be read")
    seen = set()
    # A pattern may match folders, such as day=*.
    for each in (pattern, f"{pattern}/**") if pattern else ("**",):
        for relative in glob.iglob(each, root_dir=root, recursive=True):  # noqa: PTH207
            if relative not in seen and not (root / relative).is_dir() and is_data(relative):
                seen.add(relative)
                try:
                    yield found(str(Path(fixed, relative)), root / relative, True)
                except FileNotFoundError:
                    raise UnavailableError(f"{root / relative} is gone, or a dead link") from None


def _on_s3(path: str, is_data: Callable[[str], bool]) -> Iterator[Found]:
    from obstore.exceptions import BaseError

    name, _, key = path.removeprefix("s3://").partition("/")
    fixed, pattern = _fixed_and_pattern(key)
    try:
        bucket = s3_store(f"s3://{name}", retry_config={"max_retries": 3})
        try:
            exact = [bucket.head(key)] if key and not pattern and not key.endswith("/") else []
        except FileNotFoundError:
            exact = []
        exact = [entry for entry in exact if entry["size"]]  # Some servers show folders so.
        for batch in [exact] if exact else bucket.list(fixed or None):
            for entry in batch:
                relative = entry["path"].removeprefix(fixed).lstrip("/")
                if exact or (entry["size"] and _matches(relative, pattern) and is_data(relative)):
                    modified = (entry["last_modified"].timestamp(), 0)
                    address = f"s3://{name}/{entry['path']}"
                    yield Found(address, entry["size"], modified, not exact, entry["path"], bucket)
    except (BaseError, FileNotFoundError) as error:
        raise _unreachable(path, error) from None


def _matches(relative: str, pattern: str) -> bool:
    """As on disk: * stays within a name, ** spans folders, and a folder brings its files."""
    if not pattern or not relative:
        return not pattern
    (name, _, below), (first, _, rest) = relative.partition("/"), pattern.partition("/")
    if first == "**":
        return _matches(relative, rest) or _matches(below, pattern)
    return fnmatchcase(name, first) and _matches(below, rest)


def _unreachable(address: str, error: Exception) -> UnavailableError:
    return UnavailableError(
        f"cannot read {address} ({type(error).__name__}); check the address, and the AWS_ "
        "variables for the credentials, the region and the endpoint"
    )
