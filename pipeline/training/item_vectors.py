"""Lets a model read and rank an item by its vector, also if it has no training event."""

import torch
from torch import Tensor, nn

from pipeline.config import Config, Rate
from pipeline.data.split import Task
from pipeline.training.events import Events
from pipeline.training.layers import rows
from pipeline.training.model import FittedLayer

_LEFT_OUT = -1e4  # As a bias, it keeps an item out of every loss.
_RIDGE = 0.05  # Of the mean variance. It keeps whitening from blowing up noise.
_USUAL_NEW_SHARE = 0.1


class VectorSettings(Config):
    vectors: bool = True
    id_dropout: Rate = 0.3
    new_item_bias: float = 0.5


class ItemVectors(FittedLayer):
    """An item is its projected vector plus its own embedding, which an untrained item lacks.

    Training hides some items' embeddings at each step, so that the vector alone must do. Without
    `task.vectors`, this layer has no weights and changes nothing.
    """

    def __init__(self, task: Task, dim: int, settings: VectorSettings | None = None) -> None:
        super().__init__()
        self.settings, self.is_used = settings or VectorSettings(), task.vectors is not None
        if task.vectors is None:
            return
        vectors = nn.functional.pad(torch.tensor(task.vectors).float(), (0, 0, 0, 1))
        width = vectors.shape[1]
        self.vectors = nn.Buffer(vectors, persistent=False)
        self.described = nn.Buffer(vectors.any(1), persistent=False)
        self.trained = nn.Buffer(torch.zeros(task.items + 1, dtype=torch.bool))
        # Not buffers: a warm start must keep the axes that its projection was learnt on.
        self.mean = nn.Parameter(torch.zeros(width), requires_grad=False)
        self.whitening = nn.Parameter(torch.eye(width), requires_grad=False)
        self.projection = nn.Parameter(torch.randn(width, dim) * 0.02)

    def fit(self, events: Events) -> None:
        if not self.is_used:
            return
        self.trained[events.items[:-1]] = True
        known = self.vectors[self.trained & self.described]
        if len(known) and (known != known[0]).any():
            self.mean.copy_(known.mean(0))
            known = known - self.mean
            variances, axes = torch.linalg.eigh((known.T @ known).double() / len(known))
            floored = variances + variances.mean() * _RIDGE
            self.whitening.copy_(axes * (floored * (variances / floored).sum()).rsqrt())

    def inputs(self, embeddings: Tensor, items: Tensor) -> Tensor:
        """`embeddings` are the model's own, of these items."""
        if not self.is_used:
            return embeddings
        trained, described = rows(self.trained, items), rows(self.described, items)
        return self._joined(embeddings, rows(self.vectors, items), trained, described)

    def output(
        self, table: Tensor, bias: Tensor | None = None, items: Tensor | slice = slice(None)
    ) -> tuple[Tensor, Tensor | None]:
        """From the model's own table and bias for these items, those that it is to score by."""
        if not self.is_used:
            return table, bias
        untrained = _LEFT_OUT if self.training else self._new_bias()[items]
        own = table.new_zeros(len(table)) if bias is None else bias
        trained = self.trained[items]
        joined = self._joined(table, self.vectors[items], trained, self.described[items])
        return joined, own.where(trained, untrained)

    def _joined(self, own: Tensor, vectors: Tensor, trained: Tensor, described: Tensor) -> Tensor:
        if self.training:
            draws = torch.rand(trained.shape, device=trained.device)
            trained = trained & ~(described & (draws < self.settings.id_dropout))
        return own * trained[..., None] + self.projected(vectors) * described[..., None]

    def projected(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) @ (self.whitening @ self.projection)

    def _new_bias(self) -> Tensor:
        """However many new items there are, together they get no more than the usual share's."""
        share = (self.described & ~self.trained).sum() / self.trained.sum()
        bias = self.settings.new_item_bias - (share / _USUAL_NEW_SHARE).clamp(min=1).log()
        return bias.where(self.described, -torch.inf)
