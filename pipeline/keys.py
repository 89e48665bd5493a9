"""Digests of settings, files and source code: what a step's key is made of."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pipeline.settings import bundled

_PACKAGE = Path(__file__).parent
# These carry work around without changing any result, so editing them keeps the cache.
_PLUMBING = {"benchmark", "config", "errors", "job", "keys", "plugins", "progress", "settings"}
_PLUMBING |= {"checkpoints", "costs", "store", "tracking"}


def digest(value: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def library_versions(names: Iterable[str]) -> dict[str, str]:
    # Without the build tag, so that CPU and CUDA workers agree on keys.
    return {name: version(name).partition("+")[0] for name in names}


def source_digest(modules: Iterable[str]) -> str:
    """Covers the modules, what they import from seqbench or from beside them, and their SQL."""
    pending = {(_file_of(name), _root_of(name)) for name in modules}
    found: set[Path] = set()
    while pending:
        path, root = pending.pop()
        if path not in found:
            found.add(path)
            pending |= {(other, root) for other in _references(path, root, path.read_bytes())}
    return digest(sorted(file_digest(path) for path in found))


def _file_of(module: str) -> Path:
    return Path(sys.modules[module].__file__ or "")


def _root_of(module: str) -> Path:
    """The folder from which the module's own imports resolve."""
    path = _file_of(module)
    return path.parents[module.count(".") + (path.stem == "__init__")]


@cache
def _references(path: Path, root: Path, source: bytes) -> set[Path]:
    if path.suffix != ".py":
        return set()
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and str(node.value).endswith(".sql"):
            found.add(bundled("sql") / str(node.value))
        elif isinstance(node, ast.Import):
            for alias in node.names:
                found |= _module_files(alias.name, path, root)
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1] if node.level else root
            module = node.module or ""
            for name in [module, *(f"{module}.{alias.name}" for alias in node.names)]:
                found |= _module_files(name, path, base)
    return {path for path in found if path.is_file()}


def _module_files(name: str, importer: Path, root: Path) -> set[Path]:
    parts = [part for part in name.split(".") if part]
    if parts[:1] == [_PACKAGE.name]:
        if _PLUMBING.intersection(parts[1:2]):
            return set()
        root = _PACKAGE.parent
    elif root.name.endswith("-packages") and parts[:1] != [importer.relative_to(root).parts[0]]:
        return set()  # Another installed library.
    stem = root.joinpath(*parts)
    return {stem.with_suffix(".py"), stem / "__init__.py"}
