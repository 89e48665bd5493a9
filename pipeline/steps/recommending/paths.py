"""The files that recommending reads and writes."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from pipeline.datasets.files import Files
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.recommending import Recommending
from pipeline.errors import SeqbenchError


@dataclass(frozen=True)
class ListPaths:
    out: Path
    item_vectors: Path | None
    users: Path | None
    only: Path | None

    @classmethod
    def of(cls, wanted: Recommending, benchmark: Benchmark) -> Self:
        """Refuses to write where anything is read from."""

        def resolved(path: str) -> Path:
            return (benchmark.folder / Path(path).expanduser()).resolve()

        others = (wanted.item_vectors, wanted.users, wanted.only)
        paths = cls(resolved(wanted.out), *(resolved(one) if one else None for one in others))
        if paths.out == paths.item_vectors:
            raise SeqbenchError(f"the lists and the item vectors cannot both go to {paths.out}")
        for written in filter(None, (paths.out, paths.item_vectors)):
            if written in (paths.users, paths.only):
                raise SeqbenchError(f"{written} is an input; write to another file")
            for entry in benchmark.datasets:
                source = entry.load()
                if isinstance(source, Files) and _would_read(source, benchmark.folder, written):
                    raise SeqbenchError(
                        f"{written} is among the files of the dataset '{entry.label}', or would "
                        "be read as one; write to another place"
                    )
        return paths


def _would_read(source: Files, folder: Path, file: Path) -> bool:
    tables = [source.items, source.items and source.items.vectors]
    paths = [*source.event_paths().values(), *(one.path for one in tables if one and one.path)]
    local = [path for path in paths if "://" not in path]
    if any(_covers((folder / Path(path).expanduser()).resolve(), file) for path in local):
        return True
    # A link among its files may lead there.
    listed = (one.location for one in source.listing(folder)) if local and file.exists() else ()
    return any(isinstance(one, Path) and one.samefile(file) for one in listed)


def _covers(path: Path, file: Path) -> bool:
    """`path` is a file, a folder, or a pattern for either."""
    places, pattern = [file, *file.parents], str(path)
    if "**" in pattern:
        return any(fnmatchcase(str(place), pattern.replace("**/", "*")) for place in places)
    return any(place == path or place.match(pattern) for place in places)
