"""A trained model that answers queries about any log, whose ids it matches with its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from pipeline.data.ranking import NO_ITEM, Ranking
from pipeline.data.split import Array, Log, Queries, Task
from pipeline.errors import SeqbenchError
from pipeline.recommender.contents import Contents
from pipeline.recommender.stock import Stock, grown
from pipeline.rerankers import Reranker
from pipeline.training import loop, ranker
from pipeline.training.device import choose_device
from pipeline.training.embedding import EmbeddingModel
from pipeline.training.events import Events, History
from pipeline.training.model import Model
from pipeline.training.unknown_items import only_events

Ids = Sequence[str | None]
_RERANKED_AT_ONCE = 2**15


class _Requests(Events):
    """A log whose rows are not the model's users: several may be one user's, or a stranger's."""

    def __init__(self, log: Log, task: Task, device: torch.device, owners: Array) -> None:
        super().__init__(log, task, device)
        self._row_owners = torch.tensor(owners, device=device)

    def history(self, users: Tensor, ends: Tensor) -> History:
        return replace(super().history(users, ends), users=self._row_owners[users])


class _ByPopularity(Model):
    def __init__(self, task: Task, counts: Array) -> None:
        super().__init__(None, task)
        places = np.argsort(np.argsort(-counts, kind="stable"))  # float32 would merge near counts.
        self._scores = nn.Buffer(torch.tensor(-places, dtype=torch.float32))

    def score(self, history: History) -> Tensor:
        return self._scores.expand(len(history), -1)


class Recommender:
    def __init__(
        self, contents: Contents, kind: type[Model], reranker: type[Reranker] | None, device: str
    ) -> None:
        stock = contents.stock or Stock(np.zeros(0, np.int64), [])
        self.length, self.task = contents.length, stock.added_to(contents.task)
        self.items = pd.Index(contents.items + stock.later_items, dtype=object)
        self.item_numbers, self._users = _numbered(self.items), _numbered(contents.users)
        self._sold_out = stock.sold_out
        self._device = choose_device(device)
        self.counts = np.pad(contents.item_counts, (0, len(stock.later_items)))
        self._fallback = _ByPopularity(self.task, self.counts).to(self._device).eval()
        settings, weights = kind.Settings(**contents.settings), load_file(contents.weights)
        if stock.later_items:
            weights = grown(weights, kind, settings, self.task, contents.task.items)
        self.model = loop.build(kind, settings, self.task, weights, self._device).eval()
        rerank = contents.rerank or {}
        self._reranker = reranker(**rerank["settings"]) if reranker else None
        self._calibration = rerank.get("calibration", [])

    def answer(
        self,
        users: Ids,
        items: Ids,
        log: Log,
        queries: Queries,
        length: int,
        by_score: bool = False,
    ) -> Ranking:
        """The log and the queries count in `users` and `items`; the lists, in `self.items`.

        Unknown items leave a history, and one with none left gets the popular items.
        """
        events, queries = self.translated(users, items, log, queries)
        asked = queries.lengths > 0
        found = self._rank(events, queries.take(np.flatnonzero(asked)), length, by_score)
        if asked.all():
            return found
        popular = self._by(self._fallback, events, queries.take(np.flatnonzero(~asked)), length)
        counts = np.where(popular.lists == NO_ITEM, -np.inf, self.counts[popular.lists])
        return _merged(found, replace(popular, scores=counts), queries, asked)

    def translated(
        self, users: Ids, items: Ids, log: Log, queries: Queries
    ) -> tuple[Events, Queries]:
        """In the model's items, without the events of any other."""
        owners, numbers = _places(self._users, users), _places(self.item_numbers, items)
        owners[owners < 0] = self.task.users
        strange = np.flatnonzero(numbers < 0)
        numbers[strange] = len(self.items) + np.arange(len(strange))
        kept = np.flatnonzero((numbers < len(self.items))[log.items])
        known = only_events(replace(log, items=numbers.astype(np.int32)[log.items]), kept)
        ends = np.searchsorted(kept, log.offsets[queries.users] + queries.lengths)
        queries = replace(
            queries, lengths=ends - known.offsets[queries.users], targets=numbers[queries.targets]
        )
        if own := queries.candidates:
            queries = replace(queries, candidates=replace(own, items=numbers[own.items]))
        return _Requests(known, self.task, self._device, owners), queries

    def renumbered(self, lists: Array, items: Ids) -> Array:
        """The lists as places in `items`, with NO_ITEM for an item that is not among them."""
        places = np.append(_places(_numbered(items), self.items), NO_ITEM)
        return places.astype(np.int32)[lists]

    @torch.no_grad()
    def item_vectors(self) -> tuple[Array, Array] | None:
        """The table that a history's vector is multiplied with, and the biases that are added."""
        if not isinstance(self.model, EmbeddingModel):
            return None
        table, bias = self.model.output()
        bias = table.new_zeros(len(table)) if bias is None else bias
        count = self.model.task.items
        return table[:count].float().numpy(force=True), bias[:count].float().numpy(force=True)

    def _by(
        self, model: Model, events: Events, queries: Queries, length: int, by_score: bool = False
    ) -> Ranking:
        return ranker.rank(
            model,
            events,
            queries,
            length,
            None,
            by_score,
            self.counts,
            self._sold_out,
            frozen=True,
        )

    def _rank(self, events: Events, queries: Queries, length: int, by_score: bool) -> Ranking:
        if not (reranker := self._reranker):
            return self._by(self.model, events, queries, length, by_score)
        if length > reranker.candidates:
            raise SeqbenchError(f"k is {length}, but {reranker.candidates} items are re-ranked")
        assert self.task.attributes is not None
        relevance = reranker.relevance(self._calibration)
        lists = np.empty((len(queries), length), np.int32)
        for first in range(0, len(queries), _RERANKED_AT_ONCE):
            rows = np.arange(first, min(first + _RERANKED_AT_ONCE, len(queries)))
            candidates = self._by(
                self.model, events, queries.take(rows), reranker.candidates, by_score=True
            )
            lists[rows] = reranker.rerank(
                candidates, relevance, self.task.attributes, reranker.relevance_weight, length
            )
        return Ranking.of_lists(lists, queries)


def _merged(found: Ranking, popular: Ranking, queries: Queries, asked: Array) -> Ranking:
    """`found` answers the queries that are `asked`, and `popular` the others."""

    def woven(chosen: Array, these: Array, others: Array) -> Array:
        rows = np.empty((len(chosen), *these.shape[1:]), these.dtype)
        rows[chosen], rows[~chosen] = these, others
        return rows

    lists = woven(asked, found.lists, popular.lists)
    if found.scores is None or popular.scores is None:
        return Ranking.of_lists(lists, queries)
    ranks = woven(asked[queries.query_of_target], found.ranks, popular.ranks)
    return Ranking(lists, ranks, woven(asked, found.scores, popular.scores))


def _numbered(ids: Ids) -> dict[str | None, int]:
    return {one: number for number, one in enumerate(ids)}


def _places(numbers: dict[str | None, int], ids: Ids) -> Array:
    """-1 for an unknown id."""
    return np.array([numbers.get(one, -1) for one in ids], np.int64)
