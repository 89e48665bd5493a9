"""Digests of settings, files and source code: what a step's key is made of."""

import hashlib
import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pipeline.errors import SeqbenchError
from pipeline.settings import bundled
from pipeline.store.imports import PACKAGE, Source, follow, module_file, with_parents
from pipeline.store.own_code import reading_of

# These carry work around without changing any result, so editing them keeps the cache.
_PLUMBING = {
    "store.keys",
    "definition.plugins",
    "config.errors",
    "definition.benchmark",
    "definition.entries",
    "errors",
    "steps.fitting.checkpoints",
    "steps.fitting.costs",
    "steps.job",
    "progress",
    "settings",
    "store.outputs",
    "publishing",
}


def digest(value: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def library_versions(names: Iterable[str]) -> dict[str, str]:
    # Without the build tag, so that CPU and CUDA workers agree on keys.
    return {name: version(name).partition("+")[0] for name in names}


def source_digest(roots: Iterable[Any], unused: Iterable[Any] = ()) -> str:
    """Covers the modules, the seqbench code and SQL they reach, and all that users' code imports.

    It is the same on every machine that has the same files.
    """
    code = _Code.of(root.__module__ for root in roots)
    contents = {(one.name, hashlib.sha256(one.content).hexdigest()) for one in code.sources}
    contents |= {(path.name, file_digest(path)) for path in code.sql_files}
    return digest([sorted(contents), library_versions(code.libraries)])


@dataclass
class _Code:
    sources: set[Source] = field(default_factory=set)
    libraries: set[str] = field(default_factory=set)  # Installed ones that users' code imports.
    own_packages: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, modules: Iterable[str]) -> "_Code":
        code, names = cls(), set()
        for module in modules:
            if reading := reading_of(module):
                code.sources.update(reading.sources.values())
                imports = {name for source in reading.sources.values() for name in source.imports}
                names |= {name for name in imports if not reading.holds(_top(name))}
            else:
                names.add(module)
                code.own_packages.add(_top(module))
        theirs = follow(filter(None, map(code._read_theirs, names)), code._read_theirs).values()
        names.update(name for source in theirs for name in source.imports)
        code.sources.update(
            theirs, follow(filter(None, map(_read_ours, names)), _read_ours).values()
        )
        return code

    @property
    def sql_files(self) -> set[Path]:
        ours = [source for source in self.sources if _top(source.name) == PACKAGE.name]
        paths = {bundled("sql") / name for source in ours for name in source.sql_files}
        return set(filter(Path.is_file, paths))

    def _read_theirs(self, name: str) -> Source | None:
        """An installed library counts by its version; any other module by its source."""
        top = _top(name)
        if top == PACKAGE.name or top in sys.stdlib_module_names:
            return None
        for root in _roots(top):
            if root.name.endswith("-packages") and top not in self.own_packages:
                self.libraries.update(_distributions(top))
            elif path := module_file(root, name):
                if path.read_bytes() != _first_read(path):
                    raise SeqbenchError(
                        f"{path} changed after Python imported it; start the run or Python again"
                    )
                return Source(name, path, _first_read(path))
        return None


def _read_ours(name: str) -> Source | None:
    top, _, below = name.partition(".")
    if top != PACKAGE.name or not below or _PLUMBING.intersection(with_parents(below)):
        return None
    path = module_file(PACKAGE.parent, name)
    return Source(name, path, _first_read(path)) if path else None


@cache
def _first_read(path: Path) -> bytes:
    """Python keeps running a module as it first read it, whatever is saved later."""
    return path.read_bytes()


def _top(name: str) -> str:
    return name.partition(".")[0]


def _roots(top: str) -> list[Path]:
    """The folders in which Python finds a top-level module or package."""
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return []
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [Path(place).parent for place in places if place]


@cache
def _distributions(top: str) -> list[str]:
    try:
        version(top)
    except PackageNotFoundError:
        return packages_distributions().get(top, [])  # Slow: it reads every installed one.
    return [top]
