"""Models that read a history as a whole, and so must read it anew for each target."""

import torch
from torch import Tensor

from pipeline.training.batches import Epoch, padded_width
from pipeline.training.embedding import LongHistoryModel
from pipeline.training.events import Events, History, steps
from pipeline.training.terms import Loss


class PrefixModel(LongHistoryModel):
    """Trains on one history a target, so `last_state` need not be causal.

    Histories of like length share a batch, whose width is theirs.
    """

    def part_read(self, history: History) -> History:
        """In training and in answering, such as `history.last_session()`."""
        return history

    def encode(self, history: History) -> Tensor:
        return super().encode(self.part_read(history))

    def epoch(self, events: Events, batch_size: int) -> Epoch:
        targets = events.target_at(steps(events.target_count, events.items))
        targets = targets[torch.randperm(len(targets), device=events.device)]
        lengths = self.part_read(events.history(events.users[targets], targets)).lengths
        targets, widths = targets[lengths > 0], padded_width(lengths[lengths > 0])
        widths = widths.clamp(max=self.max_length)
        batches = [
            some[:, None].expand(-1, width)
            for width in widths.unique().tolist()
            for some in _in_equal_parts(targets[widths == width], batch_size)
        ]
        return Epoch(len(batches), (batches[one] for one in torch.randperm(len(batches)).tolist()))

    def loss(self, events: Events, batch: Tensor) -> Loss:
        positions, width = batch[:, 0], batch.shape[1]
        users = events.users[positions]
        vectors = self.last_state(self.part_read(events.history(users, positions)), width)
        targets = events.upcoming(users, positions[:, None], self.settings.targets)
        return self.loss_of(events, users, vectors[:, None], targets)


def _in_equal_parts(targets: Tensor, most: int) -> tuple[Tensor, ...]:
    """A remainder of a few rows would take a whole step, on little evidence."""
    return targets.chunk(-(-len(targets) // most))
