"""What a packed model holds besides its code: a card, the catalogue and the weights."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from pipeline.data.split import Array, Task

_CARD, _CATALOGUE, _WEIGHTS = "recommender.json", "catalogue.safetensors", "weights.safetensors"
_ON_THE_CARD = ("model", "settings", "rerank", "length", "users", "items")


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

    @classmethod
    def read(cls, folder: Path) -> "Contents":
        card = json.loads((folder / _CARD).read_bytes())
        arrays: dict[str, Any] = load_file(folder / _CATALOGUE)
        counts = arrays.pop("item_counts")
        task = Task(**card.pop("task"), **arrays)
        return cls(**card, task=task, item_counts=counts, weights=folder / _WEIGHTS)

    def write(self, folder: Path) -> None:
        task = vars(self.task)
        arrays = {name: value for name, value in task.items() if isinstance(value, np.ndarray)}
        card = {name: getattr(self, name) for name in _ON_THE_CARD}
        card["task"] = {name: value for name, value in task.items() if name not in arrays}
        (folder / _CARD).write_text(json.dumps(card), encoding="utf-8")
        save_file(arrays | {"item_counts": self.item_counts}, folder / _CATALOGUE)
        shutil.copyfile(self.weights, folder / _WEIGHTS)
