"""Finds plug-ins: `item-knn` is the class `ItemKnn` in `item_knn.py` of its family's folder.

Users' own are named `file.py:Class` or `package.module:Class`.
"""

import ast
import importlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pipeline.definition import own_code
from pipeline.errors import SeqbenchError, reason, unknown_name
from pipeline.store.data_files import data_files_of
from pipeline.store.imports import PACKAGE, Sources

KEYED = False

Family = Literal["dataset", "protocol", "model", "reranker", "metric"]
BLEND = "blend"


@cache
def offered(family: Family) -> dict[str, Path]:
    """Each built-in name with its file. Imports nothing, so it is free of torch."""
    folder = PACKAGE / f"{family}s"
    return {path.stem.replace("_", "-"): path for path in sorted(folder.glob("[!_]*.py"))}


def files(family: Family) -> dict[str, Path]:
    """Those that work alone, which a blend does not."""
    return {name: path for name, path in offered(family).items() if name != BLEND}


def summary(path: Path) -> str:
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def is_own(name: str) -> bool:
    return ":" in name


def unknown(family: Family, name: str, valid: Iterable[str]) -> SeqbenchError:
    """The error for a name that is not built in, with the way to bring one's own."""
    message = unknown_name(family, name, valid)
    if family == "dataset":
        message += '. For files of your own, give path = "..."'
    elif family in ("model", "protocol", "metric"):
        file = name if name.endswith(".py") else "file.py"
        message += f'. Name one of your own with its class, as "{file}:Class"'
    return SeqbenchError(message)


def require(family: Family, name: str) -> None:
    if not is_own(name) and name not in offered(family):
        raise unknown(family, name, offered(family))


def load(family: Family, name: str, folder: Path = Path()) -> Any:
    """The plug-in's class. Users' files are looked for relative to `folder`."""
    require(family, name)
    kind = _load_own(family, name, folder) if is_own(name) else _load_built_in(family, name)
    data_files_of(kind)  # So that a missing one is refused before any work.
    return kind


def _load_built_in(family: Family, name: str) -> type:
    module = importlib.import_module(f"pipeline.{family}s.{name.replace('-', '_')}")
    # A protocol may be named after a paper, like that paper's model.
    suffix = "Protocol" if family == "protocol" else ""
    return getattr(module, "".join(word.capitalize() for word in name.split("-")) + suffix)


def _load_own(family: Family, name: str, folder: Path) -> type:
    source, _, class_name = name.rpartition(":")
    try:
        module = own_code.import_own(source, folder)
    except (Exception, SystemExit) as error:
        raise SeqbenchError(f"{reason(error)} (while loading the {family} '{name}')") from error
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    if class_name not in classes:
        raise SeqbenchError(f"{source}: {unknown_name('class', class_name, classes)}")
    kind = classes[class_name]
    if (kind.__module__, kind.__qualname__) != (module.__name__, class_name):
        # Keys and packing find a class by its module and name, and that module may have changed it.
        kind = type(class_name, (kind,), {"__module__": module.__name__})
    if not Sources([kind]).find(module.__name__):
        raise SeqbenchError(f"the {family} '{name}' has no source to read; put it in a .py file")
    return kind
