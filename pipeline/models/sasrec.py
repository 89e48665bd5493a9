"""A causal transformer with learned positions and tied tables (Kang and McAuley, ICDM 2018).

Departures: a full softmax by default instead of one negative; pre-norm blocks with GELU and no
dropout on the attention weights; long histories are cut into pieces, so every event is a target.
"""

from torch import Tensor

from pipeline.models import SequenceModel, Sequences, Table, Task
from pipeline.models._transformer import SEARCH_SPACE, Block, Stack, TransformerSettings


class Sasrec(SequenceModel):
    Settings = TransformerSettings
    search_space = SEARCH_SPACE

    def __init__(self, settings: TransformerSettings, task: Task) -> None:
        settings = settings.for_task(task)
        super().__init__(settings, task)
        self.max_length = task.readable(settings.max_length)
        self.items = Table(task.items, settings.dim, 0.02)
        self.positions = Table(self.max_length, settings.dim, 0.02)
        self.stack = Stack(settings, [Block(settings) for _ in range(settings.layers)])

    def states(self, batch: Sequences) -> Tensor:
        return self.stack(self.items(batch.items) + self.positions.weight[: batch.items.shape[1]])

    def output(self) -> tuple[Tensor, None]:
        return self.items.weight, None
