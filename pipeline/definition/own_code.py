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

from pipeline.errors import USERS_PACKAGES
from pipeline.store.imports import (
    PACKAGE,
    READING,
    READINGS,
    Source,
    follow,
    holds,
    keep_reading,
    module_file,
    top_of,
)

KEYED = False


@dataclass(frozen=True)
class _ReadingLoader(MetaPathFinder, Loader):
    package: str

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not holds(READINGS[self.package], fullname):
            return None
        source = READINGS[self.package].get(fullname)
        return ModuleSpec(fullname, self, is_package=not source or source.is_package)

    def exec_module(self, module: ModuleType) -> None:
        if source := READINGS[self.package].get(module.__name__):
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
        top = f"{self.package}.{top_of(name)}"
        if level or not holds(READINGS[self.package], top):
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[top]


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
        USERS_PACKAGES.update({top_of(source)} - {PACKAGE.name})
        return importlib.import_module(source)

    def read(other: str) -> Source | None:
        file = module_file(root, other) if top_of(other) != PACKAGE.name else None
        return Source(other, file, file.read_bytes()) if file else None

    # A file that is named pipeline.py must not take seqbench's place.
    entry = Source(f"{name}_" if name == PACKAGE.name else name, path, path.read_bytes())
    sources = follow([entry], read)
    content = sorted((one.name, str(one.path), one.content) for one in sources.values())
    package = f"{READING}_{hashlib.sha256(repr(content).encode()).hexdigest()[:16]}"
    if package not in READINGS:
        keep_reading(package, sources.values())
        USERS_PACKAGES.add(package)
        sys.meta_path.append(_ReadingLoader(package))
    return importlib.import_module(f"{package}.{entry.name}")
