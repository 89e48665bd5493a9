"""The items that one step's partial softmax is taken over: its targets, and a draw of the rest."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from pipeline.training.events import Events, steps
from pipeline.training.kernels.softmax import Seen
from pipeline.training.losses import negative_count
from pipeline.training.settings import TrainingSettings

_MOST_SHARE = 0.6  # Of the catalogue. A larger part saves less than it costs.
_CERTAIN = 1e20  # As a weight. Over the least draw, it still fits a float.


@dataclass(frozen=True)
class CataloguePart:
    items: Tensor  # The last is the padding item.
    shifts: Tensor  # Less the log of each one's chance to be drawn, as it stands for the others.
    places: Tensor  # Each item's in `items`. One that was not drawn has the padding's.

    def renumbered(self, seen: Seen) -> Seen:
        earlier = None if seen.earlier is None else self.places[seen.earlier]
        return Seen(self.places[seen.inputs], earlier, seen.bias)


def part_for(targets: Tensor, events: Events, settings: TrainingSettings) -> CataloguePart | None:
    """None for the whole catalogue."""
    if settings.loss != "partial-softmax":
        return None
    count, (rows, width, ahead) = events.task.items, targets.shape
    # The most that `Events.upcoming` can give, as their real number would be no fixed shape.
    size = rows * (width + ahead - 1) + negative_count(settings)
    return draw_part(targets, events.item_counts, size) if size < count * _MOST_SHARE else None


def draw_part(targets: Tensor, item_counts: Tensor, size: int) -> CataloguePart:
    """By priority sampling (Duffield et al., JACM 2007), which keeps the softmax's sum unbiased."""
    padding = len(item_counts)
    weights = pad((item_counts + 1.0).sqrt(), (0, 1)).index_fill(0, targets.flatten(), _CERTAIN)
    draws = torch.rand(padding, device=weights.device).clamp(min=1e-9)
    priorities, items = (weights[:-1] / draws).topk(size + 1)
    items = pad(items[:-1], (0, 1), value=padding)
    shifts = pad((priorities[-1] / weights[items[:-1]]).clamp(min=1).log(), (0, 1))
    places = items.new_full((padding + 1,), size).index_copy(0, items, steps(size + 1, items))
    return CataloguePart(items, shifts, places)
