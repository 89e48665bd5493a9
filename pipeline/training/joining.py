"""Joins what another file says of items to a task's catalogue."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pipeline.data.split import Task
from pipeline.errors import SeqbenchError


def vectors_by_item(task: Task, ids: Iterable[object], vectors: ArrayLike) -> Tensor:
    """A row for each item and one for padding, from the `vectors` that belong to these `ids`.

    An item that has none gets zeros. The number 7 is the id "7".
    """
    names = [one.decode() if isinstance(one, bytes) else str(one) for one in ids]
    given = np.asarray(vectors, np.float32)
    if given.ndim != 2 or len(given) != len(names):
        raise SeqbenchError(f"{len(names):,} ids need a vector each, not the shape {given.shape}")
    places = {name: place for place, name in enumerate(names)}
    if len(places) < len(names):
        raise SeqbenchError(f"the id '{Counter(names).most_common(1)[0][0]}' has several vectors")
    sources = np.array([places.get(name, -1) for name in task.item_ids], np.int64)
    found = np.flatnonzero(sources >= 0)
    if not len(found):
        raise SeqbenchError(
            f"no item has a vector: the vectors' ids are like {names[:3]}, "
            f"and the items' like {list(task.item_ids[:3])}"
        )
    table = np.zeros((task.items + 1, given.shape[1]), np.float32)
    table[found] = given[sources[found]]
    if len(broken := np.flatnonzero(~np.isfinite(table).all(1))):
        raise SeqbenchError(
            f"the vector of '{task.item_ids[int(broken[0])]}' holds NaN or infinity"
        )
    return torch.from_numpy(table)
