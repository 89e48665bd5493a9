"""Carries a model's weights over to a later task, whose users and items are others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.data.split import Array, Task
from pipeline.training.model import Model, create
from pipeline.training.randomness import seeded
from pipeline.training.tensors import Tensors

# What an axis of a parameter counts shows in how it grows for a task with this many more.
_MORE = {"items": 3, "users": 5, "kinds": 13, "attributes": 17}

Names = Mapping[str, Sequence[str]]  # For each key of _MORE, in a task's order.


def carried_over(
    kind: type[Model],
    settings: Any,
    tasks: tuple[Task, Task],
    seed: int,
    now: Names,
    then: Names,
    weights: Tensors,
) -> Tensors | None:
    """A fresh model's parameters, with each row that `weights` has for the same name.

    None if they differ in any other way. `tasks` are today's, and that of the `weights`.
    """

    def shapes_for(task: Task) -> dict[str, torch.Size]:
        with seeded(seed):
            parameters = create(kind, settings, task).named_parameters()
        return {name: weight.shape for name, weight in parameters}

    task, earlier = tasks
    shapes, had = shapes_for(_larger(task)), shapes_for(earlier)
    with seeded(seed):
        model = create(kind, settings, task)
    fresh = {name: weight.detach() for name, weight in model.named_parameters()}
    if not fresh.keys() == shapes.keys() == had.keys():
        return None
    counted = {more: _Axis(now[name], then[name]) for name, more in _MORE.items()}
    counted[0] = _Axis((), ())
    for name, weight in fresh.items():
        axes = [counted.get(more) for more in np.subtract(shapes[name], weight.shape)]
        if not _filled(weight, weights[name], axes):
            return None
    return fresh


def _filled(weight: Tensor, saved: Tensor, axes: list["_Axis | None"]) -> bool:
    sizes = zip(axes, weight.shape, saved.shape, strict=False)
    pairs = [rows for axis, new, old in sizes if axis and (rows := axis.rows(new, old))]
    if not len(pairs) == weight.dim() == saved.dim():
        return False
    weight[_block([new for new, _ in pairs])] = saved[_block([old for _, old in pairs])]
    return True


class _Axis:
    def __init__(self, now: Sequence[str], then: Sequence[str]) -> None:
        self._named = len(now), len(then)
        before = {name: place for place, name in enumerate(then)}
        places = torch.tensor([before.get(name, -1) for name in now], dtype=torch.int64)
        self._new, self._old = (places >= 0).nonzero()[:, 0], places[places >= 0]

    def rows(self, size: int, saved_size: int) -> tuple[Tensor, Tensor] | None:
        """Those to fill, and those to fill them from. Unnamed ones, such as padding, come last."""
        now, then = self._named
        if size < now or size - now != saved_size - then:
            return None
        unnamed = torch.arange(size - now)
        return torch.cat([self._new, now + unnamed]), torch.cat([self._old, then + unnamed])


def _block(rows: list[Tensor]) -> tuple[Tensor, ...]:
    return torch.meshgrid(*rows, indexing="ij") if rows else ()


def _larger(task: Task) -> Task:
    """The first item is repeated, so that a constructor finds whatever it looks up by id."""
    order = np.append(np.zeros(_MORE["items"], np.int64), np.arange(task.items))

    def widened(attributes: Array) -> Array:
        return np.pad(attributes[order], ((0, 0), (0, _MORE["attributes"])))

    return replace(
        task,
        items=len(order),
        users=task.users + _MORE["users"],
        kinds=task.kinds[:1] * _MORE["kinds"] + task.kinds,
        attributes=None if task.attributes is None else widened(task.attributes),
        vectors=None if task.vectors is None else task.vectors[order],
        item_ids=[task.item_ids[place] for place in order.tolist()],
    )
