"""Which of a user's files hold what."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.data.reading import suffix_of
from pipeline.data.reading.finding import Found, find
from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    from pipeline.datasets.files import Files


def files_by_role(source: "Files", folder: Path, unfinished: set[str]) -> dict[str, list[Found]]:
    """The roles of `event_paths`, "vectors", and "items" unless those are the files of events."""
    tables = {"items": source.items, "vectors": source.items and source.items.vectors}
    others = {role: find(one.path, folder) for role, one in tables.items() if one and one.path}
    events = {}
    for role, path in source.event_paths().items():
        found = find(path, folder, unfinished)
        # The folder of a RecBole dataset also describes users, items and links.
        events[role] = [file for file in found if suffix_of(file.name) == ".inter"] or found
    for (one, files), (other, more) in itertools.combinations(events.items(), 2):
        if both := _addresses(files) & _addresses(more):
            raise SeqbenchError(f"the parts overlap: {min(both)} is in both {one} and {other}")
    if "items" in others:
        others["items"] = _without(others["items"], others.get("vectors", []))
    events = {role: _without(files, others.get("vectors", [])) for role, files in events.items()}
    if "items" in others and _addresses(others["items"]) == _addresses(*events.values()):
        del others["items"]
    return {role: _without(one, others.get("items", [])) for role, one in events.items()} | others


def _address(file: Found) -> str:
    return str(file.location.resolve()) if isinstance(file.location, Path) else file.name


def _addresses(*groups: list[Found]) -> set[str]:
    return {_address(file) for files in groups for file in files}


def _without(files: list[Found], others: list[Found]) -> list[Found]:
    """One table may lie in the folder of another."""
    taken = _addresses(others)
    return [file for file in files if not taken or _address(file) not in taken] or files
