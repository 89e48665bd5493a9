"""What a packed model holds besides its code: a card, the catalogue and the weights."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from pipeline.data.split import Array, Task
from pipeline.recommender.stock import Stock

_CARD, _CATALOGUE, _WEIGHTS = "recommender.json", "catalogue.safetensors", "weights.safetensors"
_STOCK = "stock.safetensors"
_ON_THE_CARD = ("model", "settings", "rerank", "length", "users", "items", "members")


@dataclass(frozen=True)
class Contents:
    model: str  # module:Class, within the packed code.
    settings: dict[str, Any]
    rerank: dict[str, Any] | None  # Its name, like the model's, its settings and its calibration.
    length: int  # Of a list, unless a request says otherwise.
    users: list[str]
    items: list[str]
    task: Task
    item_counts: Array
    weights: Path
    stock: Stock | None = None
    members: Sequence[str] = ()  # Of a blend, each named like the model.

    @classmethod
    def read(cls, folder: Path) -> Contents:
        card = json.loads((folder / _CARD).read_bytes())
        arrays: dict[str, Any] = load_file(folder / _CATALOGUE)
        counts = arrays.pop("item_counts")
        task = Task(**_as_tuples(card.pop("task")) | {"item_ids": card["items"]}, **arrays)
        if "stock" in card:
            card["stock"] = Stock(**card["stock"] | load_file(folder / _STOCK))
        return cls(**card, task=task, item_counts=counts, weights=folder / _WEIGHTS)

    def write(self, folder: Path) -> None:
        card = {name: getattr(self, name) for name in _ON_THE_CARD}
        card["task"], arrays = _plain_and_arrays(replace(self.task, item_ids=()))
        save_file(arrays | {"item_counts": self.item_counts}, folder / _CATALOGUE)
        _write_card(folder, card, self.stock)
        shutil.copyfile(self.weights, folder / _WEIGHTS)


def catalogue_in(folder: Path) -> list[str]:
    return json.loads((folder / _CARD).read_bytes())["items"]


def replace_stock(folder: Path, stock: Stock) -> None:
    """All else stays as it was written, as the model's own code may be of another version."""
    card = json.loads((folder / _CARD).read_bytes())
    for name in (_CARD, _STOCK):
        (folder / name).unlink(missing_ok=True)  # It may be a link into the store.
    _write_card(folder, card, stock)


def _write_card(folder: Path, card: dict[str, Any], stock: Stock | None) -> None:
    if stock:
        card["stock"], arrays = _plain_and_arrays(stock)
        save_file(arrays, folder / _STOCK)
    (folder / _CARD).write_text(json.dumps(card), encoding="utf-8")


def _plain_and_arrays(record: Task | Stock) -> tuple[dict[str, Any], dict[str, Array]]:
    fields = vars(record)
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in fields.items() if name not in arrays}
    return plain, {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def _as_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(one) if isinstance(one, list) else one for name, one in fields.items()}
