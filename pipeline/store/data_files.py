"""The files that a plug-in says it reads: `data_files`, relative to its class's file."""

import sys
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import SeqbenchError

KEYED = False


@dataclass(frozen=True)
class DataFile:
    module: str  # Of the class that declares it.
    name: str
    path: Path


def data_files_of(kind: object) -> list[DataFile]:
    """Those of its bases too, whose methods may still read them."""
    bases = getattr(kind, "__mro__", ())
    return [file for base in bases if vars(base).get("data_files") for file in _declared(base)]


def _declared(kind: type) -> list[DataFile]:
    names, where = vars(kind)["data_files"], f"the data_files of {kind.__name__}"
    if not isinstance(names, tuple | list) or not all(isinstance(name, str) for name in names):
        raise SeqbenchError(f'{where} must be a tuple of names, such as ("vectors.npy",)')
    folder = Path(sys.modules[kind.__module__].__file__ or "").parent
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise SeqbenchError(f"{where} must lie in or below {folder}; move or link {name} there")
        if not (folder / name).is_file():
            raise SeqbenchError(f"{where} name {folder / name}, and there is no such file")
    return [DataFile(kind.__module__, name, folder / name) for name in names]
