"""A two-way transformer that fills in masked items (Sun et al., CIKM 2019).

Departures: positions count back from a row's end, so the mask that asks for the next item always
has the same one; every row's last item is among its masked ones; the blocks are `sasrec`'s.
"""

from dataclasses import replace

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from pipeline.models import (
    Between,
    Epoch,
    EventInputs,
    Events,
    History,
    LongHistoryModel,
    Sequences,
    Share,
    Table,
    Task,
    Transformer,
    TransformerSettings,
    pieces,
    steps,
)
from pipeline.models._transformer import SEARCH_SPACE


class Bert4recSettings(TransformerSettings):
    masked_share: Share = 0.3
    max_length: PositiveInt = 50
    epochs: PositiveInt = 60


class Bert4rec(LongHistoryModel):
    Settings = Bert4recSettings
    settings: Bert4recSettings
    search_space = SEARCH_SPACE | {"masked_share": Between(0.15, 0.6)}

    def __init__(self, settings: Bert4recSettings, task: Task) -> None:
        settings = settings.for_task(task)
        super().__init__(settings, task)
        self.max_length = task.readable(settings.max_length)
        # The spare row is the mask; padding needs none, as nothing attends to it.
        self.items = Table(task.items, settings.dim, 0.02)
        self.positions = Table(self.max_length, settings.dim, 0.02)
        self.stack = Transformer(settings, task)
        self.bias = nn.Parameter(torch.zeros(task.items + 1))
        self.event_inputs = EventInputs(task, settings.dim, settings)

    def _fill_in(self, batch: Sequences, items: Tensor, lengths: Tensor, places: Tensor) -> Tensor:
        """The states at `places`. `items` are the batch's, masked there."""
        back = lengths[:, None] - 1 - steps(items.shape[1], items)
        inputs = self.items(items) + self.positions(back.clamp(min=0))
        # A mask hides its whole event, as nothing is known of the one that a query asks for.
        inputs = self.event_inputs(inputs, batch).where(items[..., None] < self.task.items, inputs)
        states = self.stack(inputs, (back >= 0)[:, None, None])
        return states.gather(1, places[..., None].expand(-1, -1, states.shape[2]))

    def last_state(self, history: History, width: int) -> Tensor:
        batch = history.latest(width)
        # One more step, for the mask.
        longer = {name: torch.cat([one, one[:, :1]], 1) for name, one in batch.columns.items()}
        items = nn.functional.pad(batch.items, (0, 1), value=self.task.items)
        lengths = history.lengths.clamp(max=width)
        asked = replace(batch, columns=longer)
        return self._fill_in(asked, items, lengths + 1, lengths[:, None])[:, 0]

    def epoch(self, events: Events, batch_size: int) -> Epoch:
        return pieces(events, batch_size, self.max_length + 1, held_back=0)

    def loss(self, events: Events, batch: Tensor) -> Tensor:
        items, targets = events.items[batch], events.targets[batch]
        is_target = targets < self.task.items
        # A row ends with its last target, as a query does.
        last = (is_target * steps(batch.shape[1], batch)).amax(1, keepdim=True)
        urges = (torch.rand(batch.shape, device=batch.device) * is_target).scatter(1, last, 2.0)
        places = urges.topk(max(1, round(batch.shape[1] * self.settings.masked_share))).indices
        masked = items.scatter(1, places, self.task.items).where(is_target, items)
        users = events.users[batch[:, 0]]
        states = self._fill_in(events.sequences(users, batch), masked, last[:, 0] + 1, places)
        return self.loss_of(events, users, states, targets.gather(1, places)[..., None])

    def output(self) -> tuple[Tensor, Tensor]:
        return self.items.weight, self.bias
