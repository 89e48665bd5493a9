"""Digests of settings, files and source code: what a step's key is made of."""

import hashlib
import json
import re
import time
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pipeline.settings import bundled
from pipeline.store.data_files import data_files_of
from pipeline.store.reach import reach_of

KEYED = False
_SQL_WORD = re.compile(
    r"""--[^\n]*|/\*.*?\*/  # A comment is matched, but is no word.
    |([eE]'(?:\\.|[^'])*'|(?:'[^']*')+|(?:"[^"]*")+|\$\$.*?\$\$|\w+|\S)""",
    re.DOTALL | re.VERBOSE,
)
_COARSEST_FILE_CLOCK_SECONDS = 2


def digest(value: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def library_versions(names: Iterable[str]) -> dict[str, str]:
    # Without the build tag, so that CPU and CUDA workers agree on keys.
    return {name: version(name).partition("+")[0] for name in names}


def members_of(kind: object) -> tuple[type, ...]:
    """The classes of a blend's members, which its own code does not name."""
    return getattr(kind, "member_classes", ())


def with_members(roots: Iterable[Any]) -> list[Any]:
    return [one for root in roots for one in (root, *members_of(root))]


def source_digest(roots: Iterable[Any], unused: Iterable[Any] = ()) -> str:
    """Covers what these classes and functions can run, but for the definitions in `unused`.

    With that go the SQL that it names, the roots' data files, and the versions of the libraries
    that users' code uses. A module that changes no result stays out by setting `KEYED = False`.
    """
    roots = with_members(roots)
    reach = reach_of(roots, list(unused))
    patterns = {name for one in reach.statements for name in one.form.sql_files}
    sql = [_sql_digests(pattern) for pattern in sorted(patterns)]
    data = [_data_digest(file.path) for root in roots for file in data_files_of(root)]
    return digest([reach.outline, sql, data, library_versions(reach.libraries)])


@cache
def _sql_digests(pattern: str) -> list[str]:
    paths = sorted(path for path in bundled("sql").iterdir() if fnmatchcase(path.name, pattern))
    words = (_SQL_WORD.findall(path.read_text(encoding="utf-8")) for path in paths)
    return [digest(list(filter(None, statement))) for statement in words]


def _data_digest(path: Path) -> str:
    """A run asks for many keys, and the file may be large."""
    facts = path.stat()
    if time.time() - facts.st_ctime < _COARSEST_FILE_CLOCK_SECONDS:
        return file_digest(path)  # Another edit could leave it the same times.
    return _digest_while_unchanged(path, (facts.st_ino, facts.st_ctime_ns, facts.st_mtime_ns))


@cache
def _digest_while_unchanged(path: Path, state: tuple[int, ...]) -> str:
    return file_digest(path)
