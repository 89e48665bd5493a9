"""Intent-aware diversified lists, trained end to end (Chen et al., CIKM 2020).

Departures (docs/reference/models.md says why): lists are decoded from a shortlist; the diversity
loss is taken step by step, with an anchor to the relevance (`diversity_loss = "list"` is the loss
as described); and the penalty on overlapping intents is weak.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize

from pipeline.models import (
    NO_ITEM,
    Between,
    Dropout,
    Epoch,
    Events,
    History,
    ListModel,
    Norm,
    Task,
    TrainedModel,
    Weight,
    refuse_nan,
    rows,
    steps,
    windows,
)
from pipeline.models._idsr_decoder import TINY, ListDecoder, Shortlist, normalised
from pipeline.models._recurrent import SEARCH_SPACE, RecurrentSettings, WindowEncoder
from pipeline.training.kernels.softmax import mixture_loss


class IdsrSettings(RecurrentSettings):
    window: PositiveInt = 9
    intents: PositiveInt = 3
    relevance_weight: Weight = 0.5
    shortlist: Annotated[int, Field(ge=2)] = 64
    list_length: Annotated[int, Field(ge=2)] = 10
    decoded_share: Annotated[float, Field(gt=0, le=1)] = 0.125
    tracks_list: bool = True
    diversity_loss: Literal["step", "list", "none"] = "step"
    diversity_weight: NonNegativeFloat = 0.5
    overlap_weight: NonNegativeFloat = 0.02
    balance_weight: NonNegativeFloat = 0.5
    loss: Literal["softmax"] = "softmax"
    targets: Literal[1] = 1


@dataclass(frozen=True)
class Intents:
    vectors: Tensor  # rows x intents x dim: S
    weights: Tensor  # rows x intents: pi
    attention: Tensor  # rows x intents x steps: a
    guesses: Tensor  # rows x intents x dim: B [S, F], whose softmax over the items is p


class Idsr(TrainedModel, ListModel):
    Settings = IdsrSettings
    settings: IdsrSettings
    search_space = SEARCH_SPACE | {"intents": (2, 3, 4), "overlap_weight": Between(0.0, 1.0)}
    needs_attributes = True

    def __init__(self, settings: IdsrSettings, task: Task) -> None:
        super().__init__(settings, task)
        dim, intents = settings.dim, settings.intents
        self.encoder = WindowEncoder(task, dim, settings.window, settings.dropout)
        self.norm = Norm(dim)
        # Wq_m' Wk_m only ever appear as a product, so one matrix for each intent stands for both.
        self.queries = nn.Linear(dim, intents * dim, bias=False)
        self.values = nn.Parameter(torch.randn(intents, dim, dim) * dim**-0.5)
        self.weigh = nn.Linear(dim, dim, bias=False)
        self.dropout = Dropout(settings.dropout)
        self.bilinear = nn.Linear(2 * dim, dim, bias=False)
        self.decoder = ListDecoder(dim, settings.relevance_weight, settings.tracks_list)
        self.attributes = nn.Buffer(torch.tensor(task.attributes), persistent=False)

    def _mine(self, history: History) -> Intents:
        states, last, real = self.encoder(history)
        focus, dim = self.norm(last), self.settings.dim
        affinity = self.queries(focus).view(len(focus), -1, dim) @ states.mT * dim**-0.5
        attention = affinity.float().masked_fill(~real[:, None], -torch.inf).softmax(-1)
        vectors = torch.einsum("bmd,mde->bme", attention @ states, self.values)
        weights = ((vectors * self.weigh(focus)[:, None]).sum(-1).float() * dim**-0.5).softmax(-1)
        joint = torch.cat([vectors, focus[:, None].expand_as(vectors).to(vectors.dtype)], -1)
        return Intents(vectors, weights, attention, self.bilinear(self.dropout(joint)))

    def _relevance(self, intents: Intents, some: slice = slice(None)) -> Tensor:
        logits = intents.guesses[some] @ self.encoder.items.weight[: self.task.items].T
        return (intents.weights[some, None] @ logits.softmax(-1))[:, 0].float()

    def _shortlist(self, intents: Intents, some: slice, relevance: Tensor, size: int) -> Shortlist:
        relevance, items = relevance.topk(min(size, self.task.items))
        embeddings, vectors = self.encoder.items(items), intents.vectors[some]
        logits = (vectors @ embeddings.mT).float()
        return Shortlist(
            items, relevance, logits.softmax(-1), vectors, intents.weights[some], embeddings
        )

    def score(self, history: History) -> Tensor:
        return self._relevance(self._mine(history)).clamp(min=TINY).log()

    def recommend(self, history: History, allowed: Tensor, length: int) -> Tensor:
        intents = self._mine(history)
        relevance = refuse_nan(self._relevance(intents)).clamp(min=TINY) * allowed
        pool = self._shortlist(
            intents, slice(None), relevance, max(self.settings.shortlist, length)
        )
        items = pool.items.gather(1, self.decoder.decode(pool, length))
        return items.where(
            steps(length, items) < (pool.relevance > 0).sum(1, keepdim=True), NO_ITEM
        )

    def epoch(self, events: Events, batch_size: int) -> Epoch:
        return windows(events, batch_size, inputs=1, targets=1)

    def loss(self, events: Events, batch: Tensor) -> Tensor:
        settings = self.settings
        intents = self._mine(events.history(events.users[batch], batch))
        table = self.encoder.items.weight
        loss = mixture_loss(intents.guesses, table, intents.weights, events.items[batch])
        directions = normalize(intents.attention, dim=-1)
        pairs = max(settings.intents * (settings.intents - 1), 1)
        overlap = (directions.sum(1).square().sum(-1) - settings.intents) / pairs
        balance = (intents.weights * intents.weights.clamp(min=TINY).log()).sum(1)
        loss = loss + (settings.overlap_weight * overlap + settings.balance_weight * balance).mean()
        return loss if settings.diversity_loss == "none" else loss + self._diversity_loss(intents)

    def _diversity_loss(self, intents: Intents) -> Tensor:
        settings = self.settings
        some = slice(max(1, round(len(intents.weights) * settings.decoded_share)))
        # The step loss leaves the relevance alone: it is the anchor.
        with torch.set_grad_enabled(settings.diversity_loss == "list"):
            relevance = self._relevance(intents, some)
        pool = self._shortlist(intents, some, relevance, settings.shortlist)
        length = min(settings.list_length, pool.items.shape[1])
        decoded = self.decoder.decode(pool, length)
        scores, is_open = self.decoder.replay(pool, decoded)
        distances = self._distances(pool, decoded)
        if settings.diversity_loss == "step":
            gains = distances[:, :-1].cumsum(1) / (steps(length - 1, decoded)[:, None] + 1)
            anchor = normalised(pool.relevance[:, None] * is_open)
            drift = scores.clamp(min=TINY).log() - anchor.clamp(min=TINY).log()
            return (scores * (drift - settings.diversity_weight * gains)).sum(-1).mean()

        plain = steps(length, decoded).expand_as(decoded)
        gap = _ild(distances, decoded) - _ild(self._distances(pool, plain), plain)
        odds = _log_chance(scores, decoded) - _log_chance(
            self.decoder.replay(pool, plain)[0], plain
        )
        return -settings.diversity_weight * (gap * logsigmoid(odds)).mean()

    def _distances(self, pool: Shortlist, places: Tensor) -> Tensor:
        """From each listed item to each candidate."""
        candidates = rows(self.attributes, pool.items).float()
        listed = rows(self.attributes, pool.items.gather(1, places)).float()
        squares = (
            listed.sum(-1)[..., None] + candidates.sum(-1)[:, None] - 2 * listed @ candidates.mT
        )
        return squares.clamp(min=0).sqrt()


def _ild(distances: Tensor, places: Tensor) -> Tensor:
    length = places.shape[1]
    among_listed = distances.gather(2, places[:, None].expand(-1, length, -1))
    return among_listed.sum((1, 2)) / (length * (length - 1))


def _log_chance(scores: Tensor, places: Tensor) -> Tensor:
    return scores.gather(2, places[:, 1:, None]).clamp(min=TINY).log().sum((1, 2))
