"""Models that turn a history into a vector and score it against a table of items."""

import inspect
import itertools
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from pipeline.training.batches import Epoch, padded_width, pieces, windows
from pipeline.training.catalogue_part import part_for
from pipeline.training.events import Events, History, steps
from pipeline.training.kernels.products import scoring_product
from pipeline.training.kernels.softmax import Seen
from pipeline.training.layers import rows
from pipeline.training.losses import LOSSES, Prediction
from pipeline.training.model import TrainedModel
from pipeline.training.sequences import Sequences
from pipeline.training.terms import Loss

_POSITIONS_AT_ONCE = {"cpu": 2**13, "cuda": 2**18}


class EmbeddingModel(TrainedModel):
    _scoring_output: tuple[Tensor, Tensor | None] | None = None

    @abstractmethod
    def encode(self, history: History) -> Tensor:
        """Rows x dim."""

    @abstractmethod
    def output(self) -> tuple[Tensor, Tensor | None]:
        """The item table and its bias, if any. Both include the padding row."""

    def output_of(self, items: Tensor) -> tuple[Tensor, Tensor | None]:
        """Those rows of `output`. A model whose table is costly to put together does better."""
        table, bias = self.output()
        return rows(table, items), None if bias is None else rows(bias, items)

    def train(self, mode: bool = True) -> Self:
        self._scoring_output = (
            None  # Every ranking starts with `eval`, after any change of weights.
        )
        return super().train(mode)

    def score(self, history: History) -> Tensor:
        output = self._scoring_output or self.output()
        if not self.training and not torch.is_grad_enabled():
            self._scoring_output = output  # A table may be costly to put together.
        catalogue = (part[: self.task.items] for part in output if part is not None)
        return scoring_product(self.encode(history), *catalogue)

    def target_weights(self, targets: Tensor) -> Tensor:
        real = targets < self.task.items
        return real / real.sum().clamp(min=1)

    def loss_of(
        self,
        events: Events,
        users: Tensor,
        vectors: Tensor,
        targets: Tensor,
        seen: Seen | None = None,
    ) -> Tensor:
        weights, group = self.target_weights(targets), self.settings.group_size
        if not group or self.settings.loss != "partial-softmax":
            return self._group_loss(events, users, vectors, targets, weights, seen)
        count = max(1, round(vectors.shape[:2].numel() / group))
        tensors = (one.chunk(count) for one in (users, vectors, targets, weights))
        groups = zip(*tensors, seen.chunks(count) if seen else itertools.repeat(None), strict=False)
        return torch.stack([self._group_loss(events, *one) for one in groups]).sum()

    def _group_loss(
        self,
        events: Events,
        users: Tensor,
        vectors: Tensor,
        targets: Tensor,
        weights: Tensor,
        seen: Seen | None,
    ) -> Tensor:
        if part := part_for(targets, events, self.settings):
            table, bias = self.output_of(part.items)
            bias = part.shifts if bias is None else bias + part.shifts
            targets, seen = part.places[targets], seen and part.renumbered(seen)
            weights = weights * (targets < len(table) - 1)  # Should an own model have too many.
        else:
            table, bias = self.output()
        guess = Prediction(vectors, table, bias, users, targets, weights, seen)
        return LOSSES[self.settings.loss or "softmax"](guess, events, self.settings)


class WindowModel(EmbeddingModel):
    """Trains on one window an example: `encode` is all that a subclass has to write."""

    least_inputs = 1

    def epoch(self, events: Events, batch_size: int) -> Epoch:
        return windows(events, batch_size, self.least_inputs, self.settings.targets)

    def loss(self, events: Events, batch: Tensor) -> Loss:
        users = events.users.index_select(0, batch)
        vectors = self.encode(events.history(users, batch))
        targets = events.upcoming(users, batch[:, None], self.settings.targets)
        return self.loss_of(events, users, vectors[:, None], targets)


class LongHistoryModel(EmbeddingModel):
    """Reads up to `max_length` events."""

    max_length: int

    @abstractmethod
    def last_state(self, history: History, width: int) -> Tensor:
        """Rows x dim, from each row's latest `width` events."""

    def encode(self, history: History) -> Tensor:
        # Histories of like length go together: padding them all to the longest wastes most work.
        widths = padded_width(history.lengths).clamp(max=self.max_length)
        order, vectors = [], []
        for width in widths.unique().tolist():
            alike = (widths == width).nonzero()[:, 0]
            for some in alike.split(max(1, _POSITIONS_AT_ONCE[alike.device.type] // width)):
                order.append(some)
                vectors.append(self.last_state(history.take(some), width))
        return torch.cat(vectors)[torch.cat(order).argsort()]


class SequenceModel(LongHistoryModel):
    """Trains on whole sequences with every position a target. `states` must be causal."""

    @abstractmethod
    def states(self, batch: Sequences) -> Tensor:
        """Rows x steps x dim, from events that are padded on the right.

        A model that needs no other column may take `users, items, gaps` in place of the batch.
        """

    @cached_property
    def _takes_batch(self) -> bool:
        try:
            inspect.signature(self.states).bind("users", "items", "gaps")
        except TypeError:
            return True
        return False

    def states_of(self, batch: Sequences) -> Tensor:
        """`states`, in whichever of its forms it is written."""
        states: Callable[..., Tensor] = self.states
        return states(batch) if self._takes_batch else states(batch.users, batch.items, batch.gaps)

    def epoch(self, events: Events, batch_size: int) -> Epoch:
        return pieces(events, batch_size, self.max_length)

    def loss(self, events: Events, batch: Tensor) -> Loss:
        return self.next_item_loss(events, batch, self.states_of(events.at(batch)))

    def next_item_loss(self, events: Events, batch: Tensor, states: Tensor) -> Tensor:
        """The loss that the settings name, from the states of `events.at(batch)`."""
        users = events.users[batch[:, 0]]
        targets = events.upcoming(users, batch + 1, self.settings.targets)
        return self.loss_of(events, users, states, targets)

    def encode_batch(self, batch: Sequences) -> Tensor:
        """Rows x dim: each row's last state. In training, each call draws its own dropout."""
        return batch.at_end(self.states_of(batch))

    def last_state(self, history: History, width: int) -> Tensor:
        states = self.states_of(history.latest(width))
        return states[steps(len(history), states), history.lengths.clamp(1, width) - 1]
