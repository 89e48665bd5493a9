"""The files that a plug-in says it reads.

They are its `data_files`, relative to its class's file, and those that a model's settings of the
type `DataFile` name, relative to the benchmark file.
"""

import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NewType, cast

from pydantic import BaseModel

from pipeline.errors import SeqbenchError

KEYED = False

DataFile = NewType("DataFile", str)  # A setting. The model is given it as an absolute path.


@dataclass(frozen=True)
class Declared:
    module: str  # Of the class that declares it.
    name: str  # Beside that module, at least in a packed model.
    path: Path
    setting: str | None = None  # That names it.


def data_files_of(kind: object) -> list[Declared]:
    """Those of its bases too, whose methods may still read them."""
    bases = getattr(kind, "__mro__", ())
    fixed = [file for base in bases if vars(base).get("data_files") for file in _declared(base)]
    return [*fixed, *getattr(kind, "files_of_settings", ())]


def with_files_of[Class: type](settings: BaseModel, kind: Class, folder: Path) -> Class:
    """The model's class, with the files that these settings name among its declared ones."""
    if not _file_settings(type(settings)):
        return kind
    files = []
    for key, path in _paths(settings, folder).items():
        if not path.is_file():
            raise SeqbenchError(f"{kind.__name__}: {key}: there is no file {path}")
        name = _packed_name(key, getattr(settings, key))
        files.append(Declared(kind.__module__, name, path, key))
    base: Any = kind

    def construct(self: Any, given: BaseModel, task: Any) -> None:
        paths = {key: str(path) for key, path in _paths(given, folder).items()}
        base.__init__(self, given.model_copy(update=paths), task)

    members = {"__init__": construct, "__module__": kind.__module__, "files_of_settings": files}
    return cast(Class, type(kind.__name__, (kind,), members))


def as_packed(settings: dict[str, Any], kind: Any) -> dict[str, Any]:
    """The settings of a packed model, naming the copies of their files."""
    folder = _folder_of(kind)
    keys = [key for key in _file_settings(kind.Settings) if settings.get(key)]
    return settings | {key: str(folder / _packed_name(key, settings[key])) for key in keys}


def _file_settings(settings: type[BaseModel]) -> list[str]:
    types = {key: field.annotation for key, field in settings.model_fields.items()}
    return [key for key, one in types.items() if one in (DataFile, DataFile | None)]


def _paths(settings: BaseModel, folder: Path) -> dict[str, Path]:
    names = {key: getattr(settings, key) for key in _file_settings(type(settings))}
    return {key: folder.absolute() / Path(name).expanduser() for key, name in names.items() if name}


def _packed_name(key: str, given: str) -> str:
    """By the whole path as it is written: a blend's members may have files of one name."""
    place = hashlib.sha256(given.encode()).hexdigest()[:8]
    return f"files-of-settings/{key}-{place}/{Path(given).name}"


def _folder_of(kind: type) -> Path:
    return Path(sys.modules[kind.__module__].__file__ or "").parent


def _declared(kind: type) -> list[Declared]:
    names, where = vars(kind)["data_files"], f"the data_files of {kind.__name__}"
    if not isinstance(names, tuple | list) or not all(isinstance(name, str) for name in names):
        raise SeqbenchError(f'{where} must be a tuple of names, such as ("vectors.npy",)')
    folder = _folder_of(kind)
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise SeqbenchError(f"{where} must lie in or below {folder}; move or link {name} there")
        if not (folder / name).is_file():
            raise SeqbenchError(f"{where} name {folder / name}, and there is no such file")
    return [Declared(kind.__module__, name, folder / name) for name in names]
