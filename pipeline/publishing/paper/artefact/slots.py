"""The values in a benchmark file that say where data or code lies."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.definition import plugins
from pipeline.errors import SeqbenchError
from pipeline.publishing.paper.artefact.manifest import Claims

Document = dict[str, Any]
# The others say when a benchmark runs and what follows from it, or are free text.
_DECIDING = ("seeds", "metrics", "tuning", "datasets", "protocols", "models", "published")


@dataclass(frozen=True)
class Slot:
    owner: Any  # A table or an array.
    key: str | int

    @property
    def value(self) -> str:
        return self.owner[self.key]

    def set(self, value: str) -> None:
        self.owner[self.key] = value


def read_document(path: Path) -> Document:
    """Only the keys that decide figures."""
    try:
        whole = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SeqbenchError(f"cannot read {path}: {error}") from None
    return {key: whole[key] for key in _DECIDING if key in whole}


def label_of(table: Document) -> str:
    return table.get("label", table["name"].rpartition(":")[2])


def data_slots(table: Document, folder: Path) -> Iterator[Slot]:
    """Of a dataset's or a protocol's table."""
    items, parts = _inner(table, "items"), _inner(table, "parts")
    for owner in (table, items, _inner(items, "vectors"), _inner(table, "candidates")):
        if isinstance(owner.get("path"), str):
            yield Slot(owner, "path")
    yield from (Slot(parts, part) for part in parts)
    model = items.get("text_model", "")
    if model.startswith("./") or (model and (folder / Path(model).expanduser()).is_dir()):
        yield Slot(items, "text_model")


def needed_slots(document: Document, splits: Sequence[Claims], folder: Path) -> Iterator[Slot]:
    """Of the data that these splits are made from."""
    for key in ("dataset", "protocol"):
        for table in document[f"{key}s"]:
            if any(getattr(claims, key) == label_of(table) for claims in splits):
                yield from data_slots(table, folder)


def _inner(table: Document, key: str) -> Document:
    return table[key] if isinstance(table.get(key), dict) else {}


def code_slots(document: Document) -> Iterator[tuple[plugins.Family, Slot]]:
    metrics, protocols = document.get("metrics", []), document["protocols"]
    slots: dict[plugins.Family, list[Slot]] = {
        "model": [Slot(table, "name") for table in document.get("models", [])],
        "protocol": [Slot(table, "name") for table in protocols],
        "metric": [Slot(metrics, place) for place in range(len(metrics))]
        + [Slot(table, "select_by") for table in protocols if "select_by" in table],
    }
    for family, some in slots.items():
        yield from ((family, slot) for slot in some if plugins.is_own(slot.value))
