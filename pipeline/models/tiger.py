"""Generates the next item's semantic id, token by token (Rajput et al., NeurIPS 2023).

Departures: ids come from residual k-means on the vectors' principal axes, not from an RQ-VAE. The
encoder is causal and reads an item's tokens as one step, so one pass trains a row's every target.
The decoder reads it by a mask, in its one attention. There is no user token. The beam keeps to
items that may be listed.
"""

from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from pipeline.errors import SeqbenchError
from pipeline.models import (
    BaselineSettings,
    Epoch,
    EventInputs,
    Events,
    History,
    ListModel,
    Rate,
    Sequences,
    Stage,
    Table,
    Task,
    TrainedModel,
    Transformer,
    pieces,
    refuse_nan,
    steps,
)
from pipeline.models._semantic_ids import SemanticIds
from pipeline.models.sasrec import Sasrec

_PAIRS_AT_ONCE = {"cpu": 2**20, "cuda": 2**25}  # Of tokens that attend to each other.


class TigerSettings(BaselineSettings):
    levels: Annotated[int, Field(ge=1, le=4)] = 3
    codes: Annotated[int, Field(ge=2, le=4096)] = 256
    code_dim: PositiveInt = 64
    beams: PositiveInt = 20
    dim: PositiveInt = 128
    dropout: Rate = 0.1
    heads: PositiveInt = 4
    max_length: PositiveInt = 20
    validation_queries: PositiveInt = 2000
    loss: Literal["softmax"] = "softmax"
    targets: Literal[1] = 1


class Tiger(TrainedModel, ListModel):
    Settings = TigerSettings
    settings: TigerSettings
    needs_vectors = True
    search_space = Sasrec.search_space | {"codes": (64, 128, 256), "code_dim": (32, 64, 128)}

    def __init__(self, settings: TigerSettings, task: Task) -> None:
        super().__init__(settings, task)
        dim, length = settings.dim, settings.levels + 1
        if settings.codes**length < task.items:
            raise SeqbenchError(f"tiger has too few ids for {task.items:,} items; raise `codes`")
        self.max_length = task.readable(settings.max_length)
        self.ids = SemanticIds(task, settings.levels, settings.codes, settings.code_dim)
        self.tokens = Table(length * settings.codes, dim, 0.02)
        self.positions = Table(self.max_length, dim, 0.02)
        self.event_inputs = EventInputs(task, dim, settings)
        self.encoder, self.decoder = Transformer(settings, task), Transformer(settings, task)
        self.output = nn.Parameter(torch.randn(length, dim, settings.codes) * 0.02)

    def training_stages(self) -> list[Stage]:
        """A warm start has replaced the centroids by then."""
        return [Stage("train", begin=self.ids.assign)]

    def epoch(self, events: Events, batch_size: int) -> Epoch:
        return pieces(events, batch_size, self.max_length)

    def loss(self, events: Events, batch: Tensor) -> Tensor:
        inputs = events.at(batch)
        targets = events.upcoming(inputs.users, batch + 1, 1)[..., 0]
        tokens, real = self.ids(targets), targets < self.task.items
        places = steps(batch.shape[1], batch).expand_as(batch)
        states = self.decode(self.encode(inputs), places, tokens[..., :-1])
        logits = torch.einsum("bgld,ldc->bglc", states, self.output)
        losses = cross_entropy(logits.flatten(0, 2).float(), tokens.flatten(), reduction="none")
        return (losses.view_as(tokens).sum(2) * real).sum() / real.sum().clamp(min=1)

    def recommend(self, history: History, allowed: Tensor, length: int) -> Tensor:
        beams = max(self.settings.beams, length)
        tokens = self.max_length + beams * self.ids.length
        parts = steps(len(history), allowed).split(
            1 + _PAIRS_AT_ONCE[allowed.device.type] // tokens**2
        )
        lists = [self._search(history.take(some), allowed[some], beams) for some in parts]
        return torch.cat(lists)[:, :length]

    def _search(self, history: History, allowed: Tensor, beams: int) -> Tensor:
        latest = history.latest(self.max_length)
        memory, last = self.encode(latest), (latest.lengths[:, None] - 1).clamp(min=0)

        def next_tokens(so_far: Tensor) -> Tensor:
            states = self.decode(memory, last.expand(so_far.shape[:2]), so_far)[:, :, -1]
            return refuse_nan(states @ self.output[so_far.shape[2]]).log_softmax(-1)

        return self.ids.search(next_tokens, allowed, beams)

    def encode(self, batch: Sequences) -> Tensor:
        items = self._embedded(self.ids(batch.items)).sum(2)
        positions = self.positions.weight[: batch.items.shape[1]]
        return self.encoder(self.event_inputs(items + positions, batch))

    def decode(self, memory: Tensor, places: Tensor, so_far: Tensor) -> Tensor:
        """Rows x ids x tokens x dim. An id reads the memory up to its place, and its own start."""
        count, width, dim = memory.shape
        first = memory.gather(1, places[..., None].expand(-1, -1, dim))
        inputs = torch.cat([first[:, :, None], self._embedded(so_far)], 2)
        ids, tokens = inputs.shape[1:3]
        order = steps(width + ids * tokens, places)
        owners = ((order - width) // tokens).clamp(min=-1)
        reach = torch.cat([order[:width].expand(count, -1), places[:, owners[width:]]], 1)
        mask = (order <= reach[..., None]) | (
            (owners[:, None] == owners) & (order[:, None] >= order)
        )
        states = self.decoder(torch.cat([memory, inputs.flatten(1, 2)], 1), mask[:, None])
        return states[:, width:].unflatten(1, (ids, tokens))

    def _embedded(self, tokens: Tensor) -> Tensor:
        return self.tokens(tokens + steps(tokens.shape[-1], tokens) * self.settings.codes)
