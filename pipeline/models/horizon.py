"""Our own: a causal transformer whose loss asks what the protocol will ask, and a second look.

If the test hides seen items, so does the softmax; if it ranks them, one bias learns how likely a
repeat is. If a query has many targets, each position is trained on as many upcoming events, the
nearer ones weighing more. Inputs are the item, its attributes and vector, the event's other columns
and the times between past events; nothing of the predicted event is read. A mixer then reorders the
likeliest items by counts, repeats, recent popularity and likeness.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from pipeline.models import (
    Between,
    Block,
    Dropout,
    Epoch,
    EventInputs,
    Events,
    GapTable,
    History,
    ItemVectors,
    SequenceModel,
    Sequences,
    Stack,
    Table,
    Task,
    pieces,
    product_dtype,
    rows,
    steps,
)
from pipeline.models._horizon_settings import HorizonSettings
from pipeline.models._pair_counts import most_bytes
from pipeline.models._second_look import SecondLook
from pipeline.models._transformer import SEARCH_SPACE, DistanceBias
from pipeline.training.calibration import Answered
from pipeline.training.kernels.softmax import Seen

_MOST_TARGETS = 64
_SHORT_PIECE = 64
_OUTPUT_DROPOUT_SHARE = 0.6
# Adam moves a weight by about its learning rate a step, too slowly for a logit of several units.
_REPEAT_GAIN = 8


class HorizonBlock(Block):
    def __init__(self, settings: HorizonSettings, length: int) -> None:
        super().__init__(settings)
        # Heads start with different strengths of preference for recent events.
        slopes = torch.linspace(1.5, 0.5, settings.heads)[:, None]
        self.distances = DistanceBias(-slopes * torch.arange(length).log1p())
        starts = torch.linspace(-0.2, 0, settings.heads)
        self.time_slopes = nn.Parameter(starts) if settings.time_bias else None

    def forward(self, states: Tensor, waits: Tensor | None = None) -> Tensor:
        """`waits` is rows x steps x steps: the log of the seconds between two events."""
        biases = self.distances(states.shape[1], -torch.inf)[None]
        return super().forward(states, self._with_waits(biases, waits))

    def last(self, states: Tensor, places: Tensor, waits: Tensor | None = None) -> Tensor:
        biases = self.distances.at(places, states.shape[1])[:, :, None]
        waits = None if waits is None else waits[steps(len(places), places), places, None]
        return self.at(states, places, self._with_waits(biases, waits)[:, :, 0])

    def _with_waits(self, biases: Tensor, waits: Tensor | None) -> Tensor:
        if waits is None or self.time_slopes is None:
            return biases
        slopes = self.time_slopes.to(waits.dtype)[:, None, None]
        return torch.addcmul(biases.to(waits.dtype), waits[:, None], slopes)


class Horizon(SequenceModel):
    Settings = HorizonSettings
    settings: HorizonSettings
    search_space = SEARCH_SPACE | {"fade": Between(0.1, 1.0, log=True)}

    def __init__(self, settings: HorizonSettings, task: Task) -> None:
        settings = settings.for_task(task)
        super().__init__(settings, task)
        self.max_length = task.readable(settings.max_length)
        self.hides_seen = settings.uses_seen and task.hide_seen
        learns_repeats = settings.uses_seen and not task.hide_seen
        self.repeat_bias = nn.Parameter(torch.zeros(1)) if learns_repeats else None
        self.items = Table(task.items, settings.dim, 0.02)
        self.bias = nn.Parameter(torch.zeros(task.items + 1))
        self.gaps = GapTable(settings.dim) if settings.gaps else None
        self.described: nn.Parameter | None = None
        if settings.attributes and task.attributes is not None:
            self.attributes = nn.Buffer(
                nn.functional.pad(torch.tensor(task.attributes), (0, 0, 0, 1)), persistent=False
            )
            self.described = nn.Parameter(
                torch.randn(task.attributes.shape[1], settings.dim) * 0.01
            )
        layers = range(settings.layers or 0)
        self.stack = Stack(settings, [HorizonBlock(settings, self.max_length) for _ in layers])
        self.output_dropout = Dropout((settings.dropout or 0) * _OUTPUT_DROPOUT_SHARE)
        self.event_inputs = EventInputs(task, settings.dim, settings)
        self.item_vectors = ItemVectors(task, settings.dim, settings)
        self.second_look = SecondLook(task, settings) if settings.mixer else None

    @classmethod
    def reads_attributes(cls, settings: HorizonSettings) -> bool:
        return settings.attributes is not False

    @classmethod
    def reads_vectors(cls, settings: HorizonSettings) -> bool:
        return settings.vectors

    @classmethod
    def calibrates(cls, settings: HorizonSettings) -> bool:
        return settings.mixer

    @classmethod
    def extra_bytes(cls, settings: HorizonSettings, task: Task) -> int:
        # Twice as bytes, once as float32 and once as bfloat16.
        attributes = 0 if task.attributes is None else 8 * task.attributes.size
        return attributes + (settings.mixer and settings.pair_counts) * most_bytes(task)

    def epoch(self, events: Events, batch_size: int) -> Epoch:
        is_early = self.epoch_number <= self.settings.short_share * (self.settings.epochs or 0)
        length = min(self.max_length, _SHORT_PIECE) if is_early else self.max_length
        return pieces(events, batch_size, length)

    def next_item_loss(self, events: Events, batch: Tensor, states: Tensor) -> Tensor:
        users = events.users[batch[:, 0]]
        count = min(math.ceil(self.settings.targets * self.task.targets_per_query), _MOST_TARGETS)
        targets = events.upcoming(users, batch + 1, count, new=self.hides_seen)
        items = events.targets[batch]
        seen = Seen(items, earlier=events.earlier(users, batch[:, 0])) if self.hides_seen else None
        if self.repeat_bias is not None:
            seen = Seen(items, bias=self.repeat_bias * _REPEAT_GAIN)
        return self.loss_of(events, users, states, targets, seen)

    def after_training(self, events: Events) -> None:
        if self.second_look:
            self.second_look.fit(events, self.output()[0])

    def calibrate(self, batches: Iterable[Answered]) -> None:
        if self.second_look:
            self.second_look.calibrate(batches, self._first_look)

    def score(self, history: History) -> Tensor:
        scores = self._first_look(history)
        return self.second_look(scores, history) if self.second_look else scores

    def _first_look(self, history: History) -> Tensor:
        scores = super().score(history)
        if self.repeat_bias is None:
            return scores
        items = history.seen(self.max_length)
        shifts = (items < self.task.items) * self.repeat_bias * _REPEAT_GAIN
        return scores.scatter_add_(1, items.clamp(max=self.task.items - 1), shifts)

    def target_weights(self, targets: Tensor) -> Tensor:
        span = self.settings.fade * self.task.targets_per_query
        weights = (targets < self.task.items) * (-steps(targets.shape[2], targets) / span).exp()
        return weights / weights.sum().clamp(min=1e-6)

    def states(self, batch: Sequences) -> Tensor:
        return self.output_dropout(self.stack(self._inputs(batch), *self._waits(batch)))

    def last_state(self, history: History, width: int) -> Tensor:
        """The last block works out one step only. A subclass may have changed any part."""
        if self.training or type(self) is not Horizon:
            return super().last_state(history, width)
        *blocks, last = self.stack.blocks
        assert isinstance(last, HorizonBlock)
        batch = history.latest(width)
        states, waits = self.stack.first_norm(self._inputs(batch)), self._waits(batch)
        for block in blocks:
            states = block(states, *waits)
        places = history.lengths.clamp(1, width) - 1
        return self.stack.last_norm(last.last(states, places, *waits))

    def _waits(self, batch: Sequences) -> list[Tensor]:
        if not self.settings.time_bias:
            return []
        # In float32, a second would be lost beside a year.
        seconds = batch.gaps.clamp(min=0).double().cumsum(1)
        waits = (seconds[:, :, None] - seconds[:, None]).float().clamp_(min=0).log1p_()
        return [waits.to(product_dtype(waits))]

    def _inputs(self, batch: Sequences) -> Tensor:
        items = self.item_vectors.inputs(self.items(batch.items), batch.items)
        inputs = self.event_inputs(items, batch)
        if self.described is not None:
            inputs = inputs + rows(self.attributes, batch.items).float() @ self.described
        return inputs + self.gaps(batch.gaps) if self.gaps else inputs

    def output(self) -> tuple[Tensor, Tensor | None]:
        return self._output(self.items.weight, self.bias, slice(None))

    def output_of(self, items: Tensor) -> tuple[Tensor, Tensor | None]:
        if type(self).output is not Horizon.output:
            return super().output_of(items)
        return self._output(self.items(items), rows(self.bias, items), items)

    def _output(
        self, own: Tensor, own_bias: Tensor, items: Tensor | slice
    ) -> tuple[Tensor, Tensor | None]:
        table, bias = self.item_vectors.output(own, own_bias, items)
        if self.described is not None:
            table = table + self.attributes[items].float() @ self.described
        return table, bias
