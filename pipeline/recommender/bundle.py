"""Copies the code that a model runs into one plain package, named after its content."""

import ast
import importlib.util
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any
from zipfile import ZipFile, ZipInfo

from pipeline.store import keys
from pipeline.store.data_files import data_files_of
from pipeline.store.imports import READING, READINGS, Source, Sources, follow, top_of, with_parents

_UNNAMED = "seqbench_model_without_a_name"  # Until the content that names it is known.
_Readings = tuple[str, ...]  # The packages that users' files were read as.


class Bundle:
    """The modules of these classes and functions, and all the code that they import."""

    def __init__(self, roots: Sequence[Any]) -> None:
        roots = keys.with_members(roots)
        modules = [root.__module__ for root in roots]
        tops = dict.fromkeys(map(top_of, modules))
        self._readings = tuple(top for top in tops if top in READINGS)
        sources = Sources(roots)
        code = follow(filter(None, map(sources.find, modules)), sources.find).values()
        self._data = {
            str(_file_of(source, self._readings).parent / file.name): file.path
            for root in roots
            for file in data_files_of(root)
            if (source := sources.find(file.module))
        }
        self._files = _rewritten(code, sources, self._readings)
        data = {name: keys.file_digest(path) for name, path in self._data.items()}
        self.package = f"seqbench_model_{keys.digest([self._files, data])[:16]}"
        self.libraries = sources.libraries(name for one in code for name in one.imports)

    def name_of(self, kind: type) -> str:
        """Within the package."""
        return f"{_inside(kind.__module__, self._readings)}:{kind.__name__}"

    def write(self, archive: Path) -> None:
        # A bare ZipInfo has a fixed date, so equal code gives equal bytes.
        with ZipFile(archive, "w") as packed:
            for name, text in sorted(self._files.items()):
                entry = ZipInfo(f"{self.package}/{name}")
                packed.writestr(entry, text.replace(_UNNAMED, self.package))
            for name, path in sorted(self._data.items()):
                entry = ZipInfo(f"{self.package}/{name}")
                with path.open("rb") as file, packed.open(entry, "w", force_zip64=True) as copy:
                    shutil.copyfileobj(file, copy)


def _rewritten(code: Iterable[Source], sources: Sources, readings: _Readings) -> dict[str, str]:
    """Each file of the package, with its text."""
    files = {"__init__.py": ""}
    for source in code:
        for parent in with_parents(_inside(source.name, readings))[:-1]:
            files.setdefault(f"{parent.replace('.', '/')}/__init__.py", "")
        copied = frozenset(filter(sources.is_code, map(top_of, source.imports)))
        files[str(_file_of(source, readings))] = _redirected(source, copied, readings)
    return files


@cache  # Every result of a run is packed with much the same modules.
def _redirected(source: Source, copied: frozenset[str], readings: _Readings) -> str:
    return f"{ast.unparse(_Redirection(source, copied, readings).visit(source.parse()))}\n"


class _Redirection(ast.NodeTransformer):
    """Points a module's imports of code at the copies in the package."""

    def __init__(self, source: Source, copied: frozenset[str], readings: _Readings) -> None:
        self._source, self._copied, self._readings = source, copied, readings

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        if not node.level and (copy := self._copy_of(node.module)):
            node.module = copy
        return node

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for alias in node.names:
            copy = self._copy_of(alias.name)
            statements.append(ast.Import([ast.alias(copy or alias.name, alias.asname)]))
            if copy and not alias.asname:  # `import a.b` gives the name `a`.
                top = top_of(alias.name)
                statements.append(ast.Import([ast.alias(self._copy_of(top) or top, top)]))
        return statements

    def _copy_of(self, name: str | None) -> str | None:
        module = self._source.absolute(name)
        if top_of(module) not in self._copied:
            return None
        return f"{_UNNAMED}.{_inside(module, self._readings)}"


def _inside(module: str, readings: _Readings) -> str:
    """Readings are kept apart, as each member of a blend may have a `helpers.py` of its own."""
    top = top_of(module)
    if top not in readings:
        return module
    return f"{READING}{readings.index(top) or ''}{module.removeprefix(top)}"


def _file_of(source: Source, readings: _Readings) -> PurePosixPath:
    stem = _inside(source.name, readings).replace(".", "/")
    return PurePosixPath(f"{stem}/__init__.py" if source.is_package else f"{stem}.py")


@contextmanager
def importable(package: Path) -> Iterator[None]:
    """Makes an unpacked package importable for a while. A copy that was loaded before stays."""
    loaded_before = _forget(package.name)
    spec = importlib.util.spec_from_file_location(package.name, package / "__init__.py")
    assert spec
    sys.modules[package.name] = importlib.util.module_from_spec(spec)
    try:
        yield
    finally:
        _forget(package.name)
        sys.modules.update(loaded_before)
        for folder in [one for one in sys.path_importer_cache if one.startswith(str(package))]:
            del sys.path_importer_cache[folder]


def _forget(package: str) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if top_of(name) == package}
