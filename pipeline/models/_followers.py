"""Counts which targets came near each item, at several distances."""

from collections.abc import Iterator

import torch
from torch import Tensor

from pipeline.models._sparse import Cells, blocks_of, offsets_of
from pipeline.training.events import Events, steps


def near_targets(events: Events, distances: Tensor) -> Iterator[Cells]:
    """(item, target, place in `distances`) for each such pair of events, some items at a time."""
    positions = events.items[:-1].argsort(stable=True)
    counts = torch.bincount(events.items)[: events.task.items]
    bounds = offsets_of(counts)
    for block in blocks_of(counts * len(distances)):
        here = positions[bounds[block.start] : bounds[block.stop], None]
        begins, ends = (events.offsets[events.users[here] + more] for more in (0, 1))
        near = events.targets[events.between(here + distances, begins, ends)]
        parts = torch.broadcast_tensors(events.items[here], near, steps(len(distances), near))
        pairs = Cells(*(part.flatten() for part in parts))
        yield pairs.where(pairs.columns < events.task.items)


def follower_counts(events: Events, weights: Tensor) -> Iterator[Cells]:
    """(item, follower, count), some whole rows at a time. Distance d counts weights[d - 1]."""
    for near in near_targets(events, steps(len(weights), weights) + 1):
        yield near._replace(values=weights[near.values]).summed()
