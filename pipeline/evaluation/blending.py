"""Chooses a blend's weights. Members score a query once; weights are tried on their best items."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import permutations

import numpy as np
import torch
from torch import Tensor

from pipeline.data.ranking import NO_ITEM, Ranking
from pipeline.data.split import Array, Queries
from pipeline.metrics import Metric, Outcome
from pipeline.models.blend import Blend, standardised
from pipeline.training.events import Events
from pipeline.training.model import Model
from pipeline.training.order import Order
from pipeline.training.ranker import batch_of, queries_at_once
from pipeline.training.scoring import Scorer

FOLDS = 5
_UNITS = 20  # Weights are whole numbers of twentieths.
_MOVES = (1, 2, 4, 8)
_DEPTH_WITHOUT_CUTOFF = 100
_BEYOND_THE_LIST = 30  # Further items of each member, which the others may lift into a list.
_MOST_QUERIES, _MOST_SCORES = 20_000, 2**25

_Units = tuple[int, ...]


@dataclass(frozen=True)
class Asked:
    """A blend and the queries that its weights are chosen on, all in its own numbers."""

    blend: Model
    events: Events
    queries: Queries
    counts: Array  # As `ranker.rank` and the metrics take them.


def chosen_weights(asked: Asked, metric: Metric, cross_fit: bool) -> list[list[float]]:
    """Those of all the queries. With `cross_fit`, then each fold's, chosen on the other folds."""
    assert isinstance(asked.blend, Blend)
    members, depth = asked.blend.models, metric.cutoff or _DEPTH_WITHOUT_CUTOFF
    each = min(depth + _BEYOND_THE_LIST, asked.blend.task.items)
    most = max(1, min(_MOST_QUERIES, _MOST_SCORES // (each * len(members) ** 2)))
    drawn = np.sort(np.random.default_rng(0).permutation(len(asked.queries))[:most])
    folds = asked.queries.users[drawn] % FOLDS
    alone = [tuple(_UNITS * (one is other) for other in members) for one in members]

    def measured(pool: _Pool, units: _Units) -> float:
        if not len(pool.queries):
            return 0
        ranking = Ranking.of_lists(pool.lists(units, depth), pool.queries)
        outcome = Outcome(ranking, pool.queries, asked.counts, asked.events.task.attributes)
        return len(pool.queries) * float(np.mean(metric(outcome)))

    def worth_trying(pool: _Pool) -> _Pool:
        """On sparse data most pools hold no target, and a metric of hits is 0 for any weights."""
        has_target = pool.has_target()
        if not any(measured(pool.take(~has_target), units) for units in alone):
            return pool.take(has_target)
        return pool

    # Fold by fold, as a metric of all lists together would carry one's answers into another's.
    pools = {
        fold: worth_trying(_Pool.of(asked, members, asked.queries.take(drawn[folds == fold]), each))
        for fold in np.unique(folds).tolist()
    }

    @cache
    def total(fold: int, units: _Units) -> float:
        return measured(pools[fold], units) * (1 if metric.higher_is_better else -1)

    def figure(left_out: int | None, units: _Units) -> float:
        # Rounded, so that the order of a sum breaks no tie.
        return round(sum(total(fold, units) for fold in pools if fold != left_out), 6)

    choices = [None, *range(FOLDS)] if cross_fit else [None]
    found = (_climb(partial(figure, left_out), alone) for left_out in choices)
    return [[one / _UNITS for one in units] for units in found]


def _climb(figure: Callable[[_Units], float], alone: list[_Units]) -> _Units:
    """From the best member alone, moves weight from one to another for as long as that gains."""
    best = max(alone, key=figure)
    while figure(rival := max(_neighbours(best), key=figure)) > figure(best):
        best = rival
    return best


def _neighbours(units: _Units) -> Iterator[_Units]:
    for giver, taker in permutations(range(len(units)), 2):
        for amount in sorted({min(move, units[giver]) for move in _MOVES} - {0}):
            moved = {giver: -amount, taker: amount}
            yield tuple(own + moved.get(number, 0) for number, own in enumerate(units))


@dataclass(frozen=True)
class _Pool:
    """Each query's items that some member ranks high, with every member's standard score."""

    queries: Queries
    items: Tensor  # Queries x places, in the catalogue's order; NO_ITEM in an empty place.
    scores: Tensor  # Members x queries x places.

    @classmethod
    @torch.no_grad()
    def of(cls, asked: Asked, members: list[Model], queries: Queries, each: int) -> "_Pool":
        events, scorer = asked.events, Scorer(asked.events, asked.counts)
        size = queries_at_once(events.task.items, events.device)
        found = []
        for first in range(0, len(queries), size):
            users, ends, hidden = batch_of(events, queries, slice(first, first + size))
            scores = [scorer.scores(member, users, ends) for member in members]
            items = torch.cat([Order(one, hidden).top(each) for one in scores], 1).sort().values
            items[:, 1:].masked_fill_(items.diff() == 0, NO_ITEM)
            standard = [
                standardised(one, member.task.items)[0].gather(1, items.clamp(min=0))
                for one, member in zip(scores, members, strict=True)
            ]
            found.append((items, torch.stack(standard)))
        all_items, all_scores = zip(*found, strict=True)
        return cls(queries, torch.cat(all_items), torch.cat(all_scores, 1))

    def has_target(self) -> Array:
        owners, width = self.queries.query_of_target, 1 + int(self.items.max())
        items, targets = self.items.cpu().numpy(), self.queries.targets
        listed = (np.arange(len(items))[:, None] * width + items)[items != NO_ITEM]
        is_listed = np.isin(owners * width + targets, listed) & (targets < width)
        return np.bincount(owners[is_listed], minlength=len(items)) > 0

    def take(self, chosen: Array) -> "_Pool":
        rows = np.flatnonzero(chosen)
        places = torch.from_numpy(rows)
        return _Pool(self.queries.take(rows), self.items[places], self.scores[:, places])

    def lists(self, units: _Units, depth: int) -> Array:
        total = torch.zeros_like(self.scores[0])
        for scores, weight in zip(self.scores, units, strict=True):
            if weight:
                total.add_(scores, alpha=weight)
        places = Order(total, self.items == NO_ITEM).top(min(depth, total.shape[1]))
        listed = self.items.gather(1, places.clamp(min=0)).where(places != NO_ITEM, NO_ITEM)
        return listed.cpu().numpy()
