"""Our own: a causal transformer whose loss asks what the protocol will ask.

If the test hides seen items, so does the softmax; if it ranks them, one bias learns how likely a
repeat is. If a query has many targets, each position is trained on as many upcoming events, the
nearer ones weighing more. Inputs are the item, its attributes and vector, the event's other columns
and the time since the event before; nothing of the predicted event is read.
"""

import math

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pipeline.models import (
    Between,
    Block,
    Dropout,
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
    TransformerSettings,
    VectorSettings,
    rows,
    steps,
)
from pipeline.models._transformer import SEARCH_SPACE, DistanceBias
from pipeline.training.kernels.softmax import Seen

_MOST_TARGETS = 64
_OUTPUT_DROPOUT_SHARE = 0.6
# Adam moves a weight by about its learning rate a step, too slowly for a logit of several units.
_REPEAT_GAIN = 8


class HorizonSettings(VectorSettings, TransformerSettings):
    dim: PositiveInt = 128
    layers: PositiveInt = 3
    heads: PositiveInt = 4
    epochs: PositiveInt = 24
    learning_rate: PositiveFloat = 8e-3
    weight_decay: NonNegativeFloat = 0.25
    # In queries' worth of targets: how far the targets reach, and over what span they fade.
    targets: PositiveInt = 2
    fade: PositiveFloat = 0.25
    uses_seen: bool = True
    gaps: bool = True
    attributes: bool = True


class HorizonBlock(Block):
    def __init__(self, settings: HorizonSettings, length: int) -> None:
        super().__init__(settings)
        # Heads start with different strengths of preference for recent events.
        slopes = torch.linspace(1.5, 0.5, settings.heads)[:, None]
        self.distances = DistanceBias(-slopes * torch.arange(length).log1p())

    def forward(self, states: Tensor, mask: Tensor | None = None) -> Tensor:
        return super().forward(states, self.distances(states.shape[1], -torch.inf)[None])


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
        self.stack = Stack(
            settings, [HorizonBlock(settings, self.max_length) for _ in range(settings.layers)]
        )
        self.output_dropout = Dropout((settings.dropout or 0) * _OUTPUT_DROPOUT_SHARE)
        self.event_inputs = EventInputs(task, settings.dim, settings)
        self.item_vectors = ItemVectors(task, settings.dim, settings)

    @classmethod
    def reads_attributes(cls, settings: HorizonSettings) -> bool:
        return settings.attributes

    @classmethod
    def reads_vectors(cls, settings: HorizonSettings) -> bool:
        return settings.vectors

    @classmethod
    def extra_bytes(cls, settings: HorizonSettings, task: Task) -> int:
        if task.attributes is None:
            return 0
        return 8 * task.attributes.size  # Twice as bytes, once as float32 and once as bfloat16.

    def next_item_loss(self, events: Events, batch: Tensor, states: Tensor) -> Tensor:
        users = events.users[batch[:, 0]]
        count = min(math.ceil(self.settings.targets * self.task.targets_per_query), _MOST_TARGETS)
        targets = events.upcoming(users, batch + 1, count, new=self.hides_seen)
        items = events.targets[batch]
        seen = Seen(items, earlier=events.earlier(users, batch[:, 0])) if self.hides_seen else None
        if self.repeat_bias is not None:
            seen = Seen(items, bias=self.repeat_bias * _REPEAT_GAIN)
        return self.loss_of(events, users, states, targets, seen)

    def score(self, history: History) -> Tensor:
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
        return self.output_dropout(self.stack(self._inputs(batch)))

    def last_state(self, history: History, width: int) -> Tensor:
        """The last block works out one step only. A subclass may have changed any part."""
        if self.training or type(self) is not Horizon:
            return super().last_state(history, width)
        *blocks, last = self.stack.blocks
        assert isinstance(last, HorizonBlock)
        states = self.stack.first_norm(self._inputs(history.latest(width)))
        for block in blocks:
            states = block(states)
        places = history.lengths.clamp(1, width) - 1
        return self.stack.last_norm(last.at(states, places, last.distances.at(places, width)))

    def _inputs(self, batch: Sequences) -> Tensor:
        items = self.item_vectors.inputs(self.items(batch.items), batch.items)
        inputs = self.event_inputs(items, batch)
        if self.described is not None:
            inputs = inputs + rows(self.attributes, batch.items).float() @ self.described
        return inputs + self.gaps(batch.gaps) if self.gaps else inputs

    def output(self) -> tuple[Tensor, Tensor | None]:
        table, bias = self.item_vectors.output(self.items.weight, self.bias)
        if self.described is not None:
            table = table + self.attributes.float() @ self.described
        return table, bias
