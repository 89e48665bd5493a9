"""Which of a user's files hold what."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.data.reading import suffix_of
from pipeline.data.reading.finding import Found, find
from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    from pipeline.datasets.files import Files


def files_by_role(
    source: Files, folder: Path
) -> tuple[dict[str, list[Found]], dict[str, set[str]]]:
    """The files by role, and by reason the names of those that are passed over as events.

    The roles are those of `event_paths`, "vectors", and "items" unless the events describe those.
    """
    tables = {"items": source.items, "vectors": source.items and source.items.vectors}
    others = {role: find(one.path, folder) for role, one in tables.items() if one and one.path}
    events, unfinished = {}, set[str]()
    for role, path in source.event_paths().items():
        found = find(path, folder, unfinished)
        # The folder of a RecBole dataset also describes users, items and links.
        events[role] = [file for file in found if suffix_of(file.name) == ".inter"] or found
    for (one, files), (other, more) in itertools.combinations(events.items(), 2):
        if both := _addresses(files) & _addresses(more):
            raise SeqbenchError(f"the parts overlap: {min(both)} is in both {one} and {other}")
    matched, vectors = _names(events), others.get("vectors", [])
    events = {role: _without(files, vectors) for role, files in events.items()}
    if items := _without(others.get("items", []), vectors):
        if _addresses(items) == _addresses(*events.values()) and not source.has_bare_lines:
            del others["items"]
        else:
            others["items"] = items
            events = {role: _without(files, items) for role, files in events.items()}
    unread = {", for their temporary names": unfinished}
    return events | others, unread | {" as events, as `items` names them": matched - _names(events)}


def _names(events: dict[str, list[Found]]) -> set[str]:
    return {file.name for files in events.values() for file in files}


def _address(file: Found) -> str:
    return str(file.location.resolve()) if isinstance(file.location, Path) else file.name


def _addresses(*groups: list[Found]) -> set[str]:
    return {_address(file) for files in groups for file in files}


def _without(files: list[Found], others: list[Found]) -> list[Found]:
    """One table may lie in the folder of another."""
    taken = _addresses(others)
    return [file for file in files if not taken or _address(file) not in taken] or files
