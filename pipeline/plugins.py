"""Finds plug-ins: `item-knn` is the class `ItemKnn` in `item_knn.py` of its family's folder.

Users' own are named `file.py:Class` or `package.module:Class`.
"""

import ast
import hashlib
import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from pipeline.errors import SeqbenchError, unknown_name

Family = Literal["dataset", "protocol", "model", "reranker", "metric"]


def files(family: Family) -> dict[str, Path]:
    """Each built-in name with its file. Imports nothing, so it is free of torch."""
    folder = Path(__file__).parent / f"{family}s"
    return {path.stem.replace("_", "-"): path for path in sorted(folder.glob("[!_]*.py"))}


def summary(path: Path) -> str:
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def is_own(name: str) -> bool:
    return ":" in name


def require(family: Family, name: str) -> None:
    if not is_own(name) and name not in files(family):
        raise SeqbenchError(unknown_name(family, name, files(family)))


def load(family: Family, name: str, folder: Path = Path()) -> Any:
    """The plug-in's class. Users' files are looked for relative to `folder`."""
    require(family, name)
    if is_own(name):
        return _load_own(family, name, folder)
    module = importlib.import_module(f"pipeline.{family}s.{name.replace('-', '_')}")
    return getattr(module, "".join(word.capitalize() for word in name.split("-")))


def _load_own(family: Family, name: str, folder: Path) -> Any:
    source, _, class_name = name.rpartition(":")
    try:
        if source.endswith(".py"):
            module = _import_file((folder / source).resolve())
        else:
            module = importlib.import_module(source)
    except (ImportError, OSError, SyntaxError) as error:
        raise SeqbenchError(f"cannot load the {family} '{name}': {error}") from error
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    if class_name not in classes:
        raise SeqbenchError(f"{source}: {unknown_name('class', class_name, classes)}")
    return classes[class_name]


def _import_file(path: Path) -> ModuleType:
    source = path.read_bytes()
    # Named after its content, so a long-lived process picks up an edit.
    name = f"seqbench_own_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
