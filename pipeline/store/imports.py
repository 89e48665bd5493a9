"""Finds modules' sources and follows their imports, without running them."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pipeline.errors import SeqbenchError

KEYED = False
PACKAGE = Path(__file__).parents[1]  # The folder of seqbench's own code.
READING = "seqbench_own"  # How the name of a reading's package starts.
_NEVER_TRUE = {"TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'"}


@dataclass(frozen=True)
class Source:
    name: str  # The module's, dotted.
    path: Path
    content: bytes

    @property
    def is_package(self) -> bool:
        return self.path.stem == "__init__"

    @property
    def is_ours(self) -> bool:
        return is_ours(self.name)

    def parse(self) -> ast.Module:
        """A new tree, without the blocks that an import never runs."""
        try:
            tree = ast.parse(self.content)
        except (SyntaxError, ValueError):
            return ast.Module([], [])  # It cannot run; importing it gives the error.
        for node in tree.body:
            if isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_TRUE:
                node.body = [ast.Pass()]
        return tree

    def absolute(self, name: str | None, level: int = 0) -> str:
        """The module that an import in this one means, by its name in `sys.modules`."""
        package = self.name.split(".")[: None if self.is_package else -1]
        if level:
            start = package[: max(0, len(package) + 1 - level)]
        else:
            beside = READINGS.get(top_of(self.name), {})
            start = package[:1] if holds(beside, f"{top_of(self.name)}.{top_of(name)}") else []
        return ".".join([*start, *filter(None, [name])])

    @property
    def imports(self) -> tuple[str, ...]:
        """Every name that may be a module this one runs, also from inside a function."""
        return _imports(self)


# Users' files as they were read to be run, by package and then by module.
READINGS: dict[str, dict[str, Source]] = {}


def keep_reading(package: str, sources: Iterable[Source]) -> None:
    inside = (replace(source, name=f"{package}.{source.name}") for source in sources)
    READINGS[package] = {source.name: source for source in inside}


def holds(modules: Iterable[str], name: str) -> bool:
    """Also true of a folder without an `__init__.py` that leads to one of the modules."""
    return any(f"{module}.".startswith(f"{name}.") for module in modules)


class Sources:
    """Tells code, which counts by its source, from libraries, which count by their versions.

    Code is seqbench's, what lies outside site-packages, and the packages that hold these classes
    and functions or the plug-ins that they are built on.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        modules = [module for root in roots for module in _plugin_modules(root)]
        self._is_code = dict.fromkeys([PACKAGE.name, *READINGS, *map(top_of, modules)], True)
        self._found: dict[str, Source | None] = {}

    def is_code(self, name: str) -> bool:
        if (top := top_of(name)) not in self._is_code:
            self._is_code[top] = not all(map(_holds_libraries, _roots(top)))
        return self._is_code[top]

    def find(self, name: str) -> Source | None:
        if name not in self._found:
            self._found[name] = _read(name) if self.is_code(name) else None
        return self._found[name]

    def libraries(self, names: Iterable[str]) -> set[str]:
        """The installed distributions that these modules come from."""
        tops = {top for top in set(map(top_of, names)) if not self.is_code(top) and _roots(top)}
        return {library for top in tops for library in _distributions(top)}


def _plugin_modules(root: Any) -> Iterator[str]:
    yield root.__module__
    for base in getattr(root, "__mro__", ()):
        if any(is_ours(one.__module__) for one in base.__mro__):
            yield base.__module__


def _read(name: str) -> Source | None:
    if is_ours(name):
        return _ours(name)
    if reading := READINGS.get(top_of(name)):
        return reading.get(name)
    for root in _roots(top_of(name)):
        if path := module_file(root, name):
            if path.read_bytes() != _first_read(path):
                raise SeqbenchError(
                    f"{path} changed after Python imported it; start the run or Python again"
                )
            return Source(name, path, _first_read(path))
    return None


def is_ours(module: str) -> bool:
    return top_of(module) == PACKAGE.name


def top_of(name: str | None) -> str:
    return (name or "").partition(".")[0]


def module_file(root: Path, name: str) -> Path | None:
    stem = root.joinpath(*name.split("."))
    return next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)


def with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def follow(first: Iterable[Source], read: Callable[[str], Source | None]) -> dict[str, Source]:
    """These, and all that they import in turn, as far as `read` gives it."""
    found = list(first)
    tried = {source.name for source in found}
    for source in found:  # Which grows on the way.
        found.extend(filter(None, (read(name) for name in source.imports if name not in tried)))
        tried.update(source.imports)
    return {source.name: source for source in found}


@cache
def _imports(source: Source) -> tuple[str, ...]:
    names = []
    for name in filter(None, [source.name, *_named_modules(source)]):
        # Our packages do nothing on import, so one counts only where a name is taken from it.
        names += [name] if is_ours(name) and source.is_ours else with_parents(name)
    return tuple(dict.fromkeys(names))


def _named_modules(source: Source) -> Iterator[str]:
    for node in ast.walk(source.parse()):
        if isinstance(node, ast.Import):
            yield from (source.absolute(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = source.absolute(node.module, node.level)
            members = [alias.name for alias in node.names]
            if members == ["*"] and base:  # It brings the submodules in `__all__`, maybe any.
                members = ["__init__", *_submodules(source, base)]
            for member in members:
                name = f"{base}.{member}".lstrip(".")
                if member == "__init__" or (is_ours(base) and not _ours(name)):
                    name = base
                yield name


def _submodules(source: Source, package: str) -> list[str]:
    if reading := READINGS.get(top_of(package)):
        return [name.rpartition(".")[2] for name in reading if name.rpartition(".")[0] == package]
    root = source.path.parents[source.name.count(".") + source.is_package]
    return [path.stem for path in sorted(root.joinpath(*package.split(".")).glob("*.py"))]


@cache
def _ours(name: str) -> Source | None:
    path = module_file(PACKAGE.parent, name)
    # Where file names ignore case, the class `Caser` would pass for the module `caser`.
    return Source(name, path, _first_read(path)) if path and name.islower() else None


@cache
def _first_read(path: Path) -> bytes:
    """Python keeps running a module as it first read it, whatever is saved later."""
    return path.read_bytes()


def _roots(top: str) -> list[Path]:
    """The folders in which Python finds a top-level module or package, unless it is Python's."""
    try:
        spec = None if top in sys.stdlib_module_names else find_spec(top)
    except (ImportError, ValueError):
        return []
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [Path(place).parent for place in places if place]


@cache
def _holds_libraries(root: Path) -> bool:
    """Also true of a folder that `pip install --target` has filled."""
    return root.name.endswith("-packages") or any(root.glob("*.dist-info"))


@cache
def _distributions(top: str) -> list[str]:
    try:
        version(top)
    except PackageNotFoundError:
        return packages_distributions().get(top, [])  # Slow: it reads every installed one.
    return [top]
