"""Frees the store of all outputs but those that are named, and those that they name in turn."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pipeline.settings import Settings
from pipeline.store.outputs import CHECKPOINT, MANIFEST, Output, Store

# Anything else in the store's folder or bucket is not ours to delete.
_OUTPUT_FILE = re.compile(
    rf"(?P<ref>[\w-]+/[0-9a-f]{{32}})/({MANIFEST}|{CHECKPOINT}|(?P<attempt>[0-9a-f]{{12}})/.+)"
)


@dataclass(frozen=True)
class Freed:
    outputs: int
    size: int  # In bytes.
    kept_outputs: int


def sweep(settings: Settings, wanted: set[str], cutoff: datetime, dry_run: bool) -> Freed:
    """Nothing made after `cutoff` goes."""
    store = Store(settings)
    objects = {entry["path"]: entry for entry in store.listing()}
    files = {name: match for name in objects if (match := _OUTPUT_FILE.fullmatch(name))}
    found = (store.find(match["ref"]) for name, match in files.items() if name.endswith(MANIFEST))
    outputs = {output.ref: output for output in found if output}
    young = {ref for ref, output in outputs.items() if output.created > cutoff}
    kept = _with_sources(wanted | young, outputs)

    def is_spare(name: str) -> bool:
        output = outputs.get(files[name]["ref"])
        if output and (name.endswith(f"{output.key}/{MANIFEST}") or _is_file_of(output, name)):
            return output.ref not in kept
        return objects[name]["last_modified"] < cutoff

    # Manifests first: an interrupted clean must leave no output that lacks its files.
    spare = sorted(filter(is_spare, files), key=lambda name: bool(files[name]["attempt"]))
    if not dry_run:
        for name in spare:
            store.delete(name)
        _clean_this_machine(settings, cutoff)
    return Freed(len(outputs) - len(kept), sum(objects[name]["size"] for name in spare), len(kept))


def _is_file_of(output: Output, name: str) -> bool:
    return name.startswith(f"{output.ref}/{output.attempt}/")


def _with_sources(refs: set[str], outputs: dict[str, Output]) -> set[str]:
    kept: set[str] = set()
    while pending := (refs & outputs.keys()) - kept:
        kept |= pending
        refs = {text for ref in pending for text in _texts(outputs[ref].model_dump())}
    return kept


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _texts(part)


def _clean_this_machine(settings: Settings, cutoff: datetime) -> None:
    """Copies of files on S3, and the scratch folders of processes that were killed."""
    for folder in [*settings.home.glob("cache/*/*/*"), *settings.home.glob("scratch/*")]:
        if folder.stat().st_mtime < cutoff.timestamp():
            shutil.rmtree(folder, ignore_errors=True)
