"""Imports a user's file and the modules beside it, all from one reading of them.

Each reading becomes a private package named after its content. So a key covers exactly the code
that runs, a long-lived process picks up an edit, and two folders may each have a `helpers.py`.
"""

import builtins
import hashlib
import importlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from pipeline.store.imports import PACKAGE, Source, follow, module_file, with_parents


@dataclass(frozen=True)
class Reading(MetaPathFinder, Loader):
    package: str
    sources: dict[str, Source]

    def holds(self, name: str) -> bool:
        """Also true of a folder without an `__init__.py` that leads to a source."""
        return any(name in with_parents(other) for other in self.sources)

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != self.package or (name and not self.holds(name)):
            return None
        source = self.sources.get(name)
        return ModuleSpec(fullname, self, is_package=not source or source.is_package)

    def exec_module(self, module: ModuleType) -> None:
        if source := self.sources.get(module.__name__.partition(".")[2]):
            module.__file__ = str(source.path)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            exec(compile(source.content, source.path, "exec", dont_inherit=True), vars(module))

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or not self.holds(top):
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]


_READINGS: dict[str, Reading] = {}


def reading_of(module: str) -> Reading | None:
    return _READINGS.get(module.partition(".")[0])


def import_own(source: str, folder: Path) -> ModuleType:
    """`source` is a file, or a module that lies in `folder` or is installed."""
    if source.endswith(".py"):
        path = (folder / Path(source).expanduser()).absolute()
        root, name = path.parent, path.stem.replace(".", "_")
        if name == "__init__":
            root, name = root.parent, root.name
    elif not source.startswith(f"{PACKAGE.name}.") and (found := module_file(folder, source)):
        root, name, path = folder.absolute(), source, found.absolute()
    else:
        return importlib.import_module(source)

    def read(other: str) -> Source | None:
        file = module_file(root, other) if other.partition(".")[0] != PACKAGE.name else None
        return Source(other, file, file.read_bytes()) if file else None

    # A file that is named pipeline.py must not take seqbench's place.
    entry = Source(f"{name}_" if name == PACKAGE.name else name, path, path.read_bytes())
    sources = follow([entry], read)
    content = sorted((one.name, str(one.path), one.content) for one in sources.values())
    package = f"seqbench_own_{hashlib.sha256(repr(content).encode()).hexdigest()[:16]}"
    if package not in _READINGS:
        _READINGS[package] = Reading(package, sources)
        sys.meta_path.append(_READINGS[package])
    return importlib.import_module(f"{package}.{entry.name}")
