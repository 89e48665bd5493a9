"""How users come back to their own items."""

from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.training.events import Events


class Returns(NamedTuple):
    """How soon, and how often, an event's item is later a target of the same user."""

    distance: Tensor  # The median, in events; 1 if there is no return.
    after_target: Tensor  # The share of the targets that have a return.
    after_other: Tensor  # The same among the other events.


def returns(events: Events) -> Returns:
    pairs, positions = (events.users * events.task.items + events.items)[:-1].sort(stable=True)
    is_target = events.targets[positions] < events.task.items
    # Sorted like this, an event's return is the next target, if that has its user and item.
    nexts, target_pairs = is_target.cumsum(0), torch.cat([pairs[is_target], pairs.new_tensor([-1])])
    returned = target_pairs[nexts] == pairs
    distances = positions[is_target][nexts[returned]] - positions[returned]
    median = distances.median() if len(distances) else distances.new_ones(())
    shares = ((returned & some).sum() / some.sum().clamp(min=1) for some in (is_target, ~is_target))
    return Returns(median.float(), *shares)
