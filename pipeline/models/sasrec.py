"""A causal transformer with learned positions and tied tables (Kang and McAuley, ICDM 2018).

Departures: a full softmax by default instead of one negative; pre-norm blocks with GELU and no
dropout on the attention weights; long histories are cut into pieces, so every event is a target.
"""

from typing import Any, ClassVar

from torch import Tensor, nn

from pipeline.models import (
    Block,
    EventInputs,
    ItemVectors,
    SequenceModel,
    Sequences,
    Stack,
    Table,
    Task,
    TransformerSettings,
    VectorSettings,
)
from pipeline.models._transformer import SEARCH_SPACE


class SasrecSettings(VectorSettings, TransformerSettings):
    pass


class Sasrec(SequenceModel):
    Settings: ClassVar[type[TransformerSettings]] = SasrecSettings
    search_space = SEARCH_SPACE

    def __init__(self, settings: TransformerSettings, task: Task) -> None:
        settings = settings.for_task(task)
        super().__init__(settings, task)
        self.max_length = task.readable(settings.max_length)
        self.items = Table(task.items, settings.dim, 0.02)
        self.positions = Table(self.max_length, settings.dim, 0.02)
        self.stack = Stack(settings, [self.make_block(settings) for _ in range(settings.layers)])
        self.event_inputs = EventInputs(task, settings.dim, settings)
        own = settings if isinstance(settings, VectorSettings) else None
        self.item_vectors = ItemVectors(task, settings.dim, own)

    @classmethod
    def reads_vectors(cls, settings: TransformerSettings) -> bool:
        # A subclass's settings need not be ours.
        return isinstance(settings, VectorSettings) and settings.vectors

    def make_block(self, settings: Any) -> nn.Module:
        """Makes one layer, which must be causal."""
        return Block(settings)

    def embed_items(self, items: Tensor) -> Tensor:
        return self.item_vectors.inputs(self.items(items), items)

    def states(self, batch: Sequences) -> Tensor:
        inputs = self.embed_items(batch.items) + self.positions.weight[: batch.items.shape[1]]
        return self.stack(self.event_inputs(inputs, batch))

    def output(self) -> tuple[Tensor, Tensor | None]:
        return self.item_vectors.output(self.items.weight)
