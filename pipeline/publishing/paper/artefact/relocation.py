"""Gives data and code places inside the artefact, so that its file names no other place."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pipeline.definition import plugins
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.metric_loading import load_metric
from pipeline.errors import SeqbenchError
from pipeline.publishing.paper.artefact.manifest import is_inside
from pipeline.publishing.paper.artefact.slots import Document, code_slots, data_slots, label_of
from pipeline.store.data_files import data_files_of
from pipeline.store.imports import READINGS, Source, Sources, follow, top_of

_PATTERN = re.compile(r"[*?\[]")


def relocate_data(document: Document, folder: Path) -> None:
    """What lies outside the benchmark's folder goes to `data/<label>/`."""
    for table in [*document["datasets"], *document["protocols"]]:
        places: dict[str, str] = {}
        for slot in data_slots(table, folder):
            place = place_of_data(slot.value, folder, label_of(table), places)
            # A bare name could be taken for that of a model on the hub.
            slot.set("./" * (slot.key == "text_model") + place.removeprefix("./"))


def place_of_data(path: str, folder: Path, label: str, taken: dict[str, str]) -> str:
    """`taken` holds the places so far, by path, and is added to."""
    if path not in taken:
        taken[path] = _new_place(path, folder, label, taken)
    return taken[path]


def _new_place(path: str, folder: Path, label: str, taken: dict[str, str]) -> str:
    if is_inside(path):
        return path
    if "://" not in path and (below := _below(folder / Path(path).expanduser(), folder)):
        return below.as_posix()
    parts = [part for part in path.split("/") if part not in ("", ".", "..", "~")]
    first = next((n for n, part in enumerate(parts) if _PATTERN.search(part)), len(parts) - 1)
    # A folder such as dt=2024-03-01 is a column.
    kept = [part for number, part in enumerate(parts) if number >= first or "=" in part]
    place = PurePosixPath("data", label, *kept)
    if _PATTERN.search(path) or str(place) in taken.values():
        # Apart from the dataset's other files, which a pattern might match.
        place = PurePosixPath("data", f"{label}-{len(taken) + 1}" if taken else label, *kept)
    return str(place)


def _below(path: Path, folder: Path) -> Path | None:
    plain, base = Path(os.path.normpath(path)), os.path.normpath(folder)
    return plain.relative_to(base) if plain.is_relative_to(base) else None


@dataclass
class OwnCode:
    """The user's plug-ins and all the code that they import, by path in the artefact."""

    folder: Path
    sources: dict[str, Source] = field(default_factory=dict)
    data_files: dict[str, Path] = field(default_factory=dict)
    libraries: set[str] = field(default_factory=set)
    _outside: list[Path] = field(default_factory=list)

    def add(self, family: plugins.Family, reference: str) -> str:
        """Returns the reference as the artefact has it."""
        if family == "metric":
            kind = type(load_metric(reference, self.folder))
        else:
            kind = plugins.load(family, reference, self.folder)
        source, _, name = reference.rpartition(":")
        finder = Sources([kind])

        def read(module: str) -> Source | None:
            found = finder.find(module)
            return None if not found or found.is_ours else found

        if not (entry := read(kind.__module__)):
            return reference
        # What Python found elsewhere goes beside the file, where it is looked for first.
        home = self._home_of(entry) if source.endswith(".py") else PurePosixPath()
        code = follow([entry], read)
        places = {module: home / _from_root(one) for module, one in code.items()}
        for module, one in code.items():
            if self.sources.setdefault(str(places[module]), one).content != one.content:
                raise SeqbenchError(f"two different modules would both be {places[module]} in it")
        for file in data_files_of(kind):
            if file.module in places:
                self.data_files[str(places[file.module].parent / file.name)] = file.path
        self.libraries |= finder.libraries(name for one in code.values() for name in one.imports)
        if is_inside(source):
            return reference
        return f"{places[entry.name]}:{name}"

    def _home_of(self, entry: Source) -> PurePosixPath:
        root = Path(os.path.normpath(entry.path.parents[len(_from_root(entry).parts) - 1]))
        if below := _below(root, self.folder):
            return PurePosixPath(below)
        if root not in self._outside:
            self._outside.append(root)
        return PurePosixPath(f"code-{self._outside.index(root) + 1}")


def _from_root(source: Source) -> PurePosixPath:
    """Its file, from the folder in which its top-level module is found."""
    depth = source.name.count(".") + source.is_package + (top_of(source.name) not in READINGS)
    return PurePosixPath(*source.path.parts[-depth:])


def relocate_code(document: Document, benchmark: Benchmark) -> OwnCode:
    code = OwnCode(benchmark.folder)
    for family, slot in code_slots(document):
        reference = code.add(family, slot.value)
        if slot.key == "select_by" and reference != slot.value:
            raise SeqbenchError(
                f"select_by is part of the split's fingerprint, so {slot.value} cannot be renamed "
                "in it. Name that file from the benchmark's folder, in or below which it must lie"
            )
        slot.set(reference)
    for protocol in benchmark.protocols:  # An own protocol's class may name metrics too.
        for reference in filter(plugins.is_own, benchmark.metric_references(protocol)):
            code.add("metric", reference)
    return code
