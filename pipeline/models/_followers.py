"""Counts which targets followed each item, at several distances."""

from collections.abc import Iterator

import torch
from torch import Tensor

from pipeline.models._sparse import Cells, blocks_of, offsets_of
from pipeline.training.events import Events, steps


def follower_counts(events: Events, weights: Tensor) -> Iterator[Cells]:
    """(item, follower, count), some whole rows at a time. Distance d counts weights[d - 1]."""
    positions = events.items[:-1].argsort(stable=True)
    counts = torch.bincount(events.items)[: events.task.items]
    bounds, distances = offsets_of(counts), steps(len(weights), weights) + 1
    for block in blocks_of(counts * len(weights)):
        here = positions[bounds[block.start] : bounds[block.stop], None]
        ends = events.offsets[events.users[here] + 1]
        followers = events.targets[events.between(here + distances, here, ends)]
        parts = torch.broadcast_tensors(events.items[here], followers, weights)
        pairs = Cells(*(part.flatten() for part in parts))
        yield pairs.where(pairs.columns < events.task.items).summed()
