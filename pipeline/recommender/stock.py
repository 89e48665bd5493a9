"""What is on sale today. It shapes a served model's lists, and never a figure."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from pipeline.config import Config
from pipeline.data.split import Array, Task
from pipeline.training.model import Model, create
from pipeline.training.randomness import seeded
from pipeline.training.tensors import Tensors


@dataclass(frozen=True)
class Stock:
    sold_out: Array  # Places in the catalogue.
    later_items: list[str]  # On sale, and beyond the catalogue. Only if the model reads vectors.
    later_vectors: Array | None = None
    later_attributes: Array | None = None

    def added_to(self, task: Task) -> Task:
        def joined(rows: Array | None, later: Array | None) -> Array | None:
            return rows if rows is None or later is None else np.concatenate([rows, later])

        return replace(
            task,
            items=task.items + len(self.later_items),
            new_items=task.new_items + len(self.later_items),
            item_ids=[*task.item_ids, *self.later_items],
            vectors=joined(task.vectors, self.later_vectors),
            attributes=joined(task.attributes, self.later_attributes),
        )


def grown(weights: Tensors, kind: type[Model], settings: Config, task: Task, had: int) -> Tensors:
    """Weights for `had` items, with the task's further ones as a fresh model has them."""
    with seeded(0):
        fresh, added = create(kind, settings, task).state_dict(), task.items - had
    weights = dict(weights)
    for name, whole in fresh.items():
        saved = weights[name]
        # Any other difference is that of a buffer which `fit` has sized.
        growth = [added * (a - b == added) for a, b in zip(whole.shape, saved.shape, strict=False)]
        if whole.dim() != saved.dim() or not any(growth):
            continue
        shape, places = [], []
        for size, more in zip(saved.shape, growth, strict=True):
            old = torch.arange(size)
            places.append(old.where(old < had, old + more))  # Padding stays last.
            shape.append(size + more)
        start = whole if list(whole.shape) == shape else torch.zeros(shape)
        weights[name] = start.to(saved.dtype, copy=True)
        weights[name][torch.meshgrid(*places, indexing="ij")] = saved
    return weights
