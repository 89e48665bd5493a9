"""Joins an unpacked artefact with its reader's data, in a folder of their own."""

import glob
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from pipeline.data.reading.finding import find
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.publishing.paper.artefact.manifest import Manifest
from pipeline.publishing.paper.artefact.slots import needed_slots, read_document


@dataclass(frozen=True)
class Whereabouts:
    """Where the reader says that the data is."""

    named: Mapping[str, str]  # By the artefact's path.
    folders: Sequence[Path]
    artefact: Path

    def of(self, path: str) -> str | None:
        return next(filter(_holds_files, self._candidates(path)), None)

    def _candidates(self, path: str) -> Iterator[str]:
        if given := self.named.get(path):
            yield given if "://" in given else str(Path(given).expanduser().absolute())
            return
        parts = Path(path).parts
        for folder in [*self.folders, self.artefact]:
            # From the whole path down to its last part.
            for tail in (Path(*parts[start:]) for start in range(len(parts) or 1)):
                if (folder / tail).exists():
                    yield str(folder / tail)
                elif folder != self.artefact or tail == Path(path):  # Or it may match code.
                    yield str(glob.escape(str(folder)) / tail)


def _holds_files(path: str) -> bool:
    with suppress(SeqbenchError):
        return bool(find(path, Path()))
    return False


def stage(folder: Path, manifest: Manifest, data: Sequence[str], scratch: Path) -> Path:
    """Returns the benchmark file. Each of `data` is a folder to look in, or `PATH=YOURS`."""
    document = read_document(folder / manifest.benchmark)
    slots = list(needed_slots(document, manifest.splits, folder))
    paths = list(dict.fromkeys([*(slot.value for slot in slots), *manifest.data_files]))
    whereabouts = _whereabouts(data, paths, folder)
    found = {path: place for path in paths if (place := whereabouts.of(path))}
    if lacking := [path for path in paths if path not in found]:
        raise SeqbenchError(
            f"an artefact holds no data, and this one needs {', '.join(lacking)}. Put that in "
            f"{folder}, or say where it is with --data FOLDER or --data {lacking[0]}=YOURS"
        )
    for slot in slots:
        slot.set(found[slot.value])
    for name in [*manifest.code, *manifest.data_files]:
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        if name in manifest.data_files:
            (scratch / name).symlink_to(found[name])
        elif (folder / name).is_file():
            shutil.copyfile(folder / name, scratch / name)
        else:
            raise SeqbenchError(f"{folder / name} is missing; unpack the artefact again")
    (scratch / manifest.benchmark).write_text(tomlkit.dumps(document), encoding="utf-8")
    return scratch / manifest.benchmark


def _whereabouts(data: Sequence[str], paths: list[str], folder: Path) -> Whereabouts:
    named, folders = {}, []
    for given in data:
        # Not at the first =, which a folder such as dt=2024-03-01 has too.
        if path := max((one for one in paths if given.startswith(f"{one}=")), key=len, default=""):
            named[path] = given.removeprefix(f"{path}=")
            if not Whereabouts(named, [], folder).of(path):
                raise SeqbenchError(f"--data: there is no data at {named[path]}")
        elif Path(given).expanduser().is_dir():
            folders.append(Path(given).expanduser().absolute())
        elif "=" in given:
            raise SeqbenchError(f"--data: {unknown_name('path', given.partition('=')[0], paths)}")
        else:
            raise SeqbenchError(f"--data takes a folder or PATH=YOURS, and {given} is neither")
    return Whereabouts(named, folders, folder)
