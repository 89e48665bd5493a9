"""Follows Python's imports through source files without running them."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]  # The folder of seqbench's own code.


@dataclass(frozen=True)
class Source:
    name: str  # The module's, dotted.
    path: Path
    content: bytes

    @property
    def is_package(self) -> bool:
        return self.path.stem == "__init__"

    @property
    def imports(self) -> frozenset[str]:
        """Every name that may be a module this one runs, also from inside a function."""
        return _scan(self)[0]

    @property
    def sql_files(self) -> frozenset[str]:
        return _scan(self)[1]


def module_file(root: Path, name: str) -> Path | None:
    stem = root.joinpath(*name.split("."))
    return next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)


def with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def follow(first: Iterable[Source], read: Callable[[str], Source | None]) -> dict[str, Source]:
    """These, and all that they import in turn, as far as `read` gives it."""
    pending = list(first)
    found, tried = {}, {source.name for source in pending}
    while pending:
        source = pending.pop()
        found[source.name] = source
        pending.extend(filter(None, map(read, source.imports - tried)))
        tried |= source.imports
    return found


@cache
def _scan(source: Source) -> tuple[frozenset[str], frozenset[str]]:
    names, sql_files = {source.name}, set()
    package = source.name.split(".")[: None if source.is_package else -1]
    try:
        nodes = list(ast.walk(ast.parse(source.content)))
    except (SyntaxError, ValueError):
        nodes = []  # It cannot run, so it imports nothing; importing it gives the error.
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            if node.value.endswith(".sql"):
                sql_files.add(node.value)
        elif isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: max(0, len(package) + 1 - node.level)] if node.level else []
            base += [node.module] if node.module else []
            members = [alias.name for alias in node.names]
            if members == ["*"] and base:  # It brings the submodules in `__all__`, maybe any.
                folder = source.path.parents[len(package)].joinpath(*".".join(base).split("."))
                members += [path.stem for path in folder.glob("*.py") if path.stem != "__init__"]
            names.update(".".join([*base, member]) for member in members)
    return frozenset(one for name in names for one in with_parents(name)), frozenset(sql_files)
