"""Digests of settings, files and source code: what a step's key is made of."""

import hashlib
import json
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pipeline.settings import bundled
from pipeline.store.imports import PACKAGE, Source, Sources, follow, with_parents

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
    modules = {root.__module__ for root in roots}
    sources = Sources(modules)

    def read(name: str) -> Source | None:
        top, _, below = name.partition(".")
        plumbing = top == PACKAGE.name and _PLUMBING.intersection(with_parents(below))
        return None if plumbing else sources.find(name)

    code = follow(filter(None, map(read, modules)), read).values()
    names = {name.decode() for one in code for name in re.findall(rb"\w+\.sql", one.content)}
    files = filter(Path.is_file, (bundled("sql") / name for name in names))
    contents = {(one.path.name, hashlib.sha256(one.content).hexdigest()) for one in code}
    contents |= {(path.name, file_digest(path)) for path in files}
    libraries = sources.libraries(name for one in code if not one.is_ours for name in one.imports)
    return digest([sorted(contents), library_versions(libraries)])
