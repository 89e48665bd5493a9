"""Exact ranks over the catalogue or a query's candidates, by one rule for every model."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pipeline.data.ranking import NO_ITEM, Ranking
from pipeline.data.split import Array, Candidates, Queries
from pipeline.errors import SeqbenchError
from pipeline.training.among import OrderAmong
from pipeline.training.events import Events, History
from pipeline.training.kernels.heap import LARGEST_REUSED_BYTES, reuse_freed_memory
from pipeline.training.model import DivergedError, ListModel, Model
from pipeline.training.order import Hidden, Order
from pipeline.training.unknown_items import KnownEvents

# Scores a batch. On a CPU the passes over them should stay in cache.
_SCORES_AT_ONCE = {"cpu": 2**20, "cuda": 2**26}
# Each batch reads the whole item table, so it should not be too small either.
_LEAST_BATCH, _AMPLE_BATCH = 8, 32


@torch.no_grad()
def rank(
    model: Model,
    events: Events,
    queries: Queries,
    depth: int,
    batch_size: int | None = None,
    by_score: bool = False,
    counts: Array | None = None,
    barred: Array | None = None,
    frozen: bool = False,
) -> Ranking:
    """Each query's top `depth` and its targets' ranks. `by_score` skips a list model's decoder.

    Items that the model does not know rank last and leave its histories. Where that empties one,
    the scores are the items' `counts`, if those are given. No list has a `barred` item.
    A `frozen` model has not changed since its `eval`, so what it has put together still holds.
    """
    if not frozen:
        model.eval()
    reuse_freed_memory()
    items = events.task.items
    decodes = isinstance(model, ListModel) and not by_score
    size = batch_size or _batch_size(items, events.device)
    width = min(depth, items)
    lists = np.full((len(queries), depth), NO_ITEM, np.int32)
    scores = np.full((len(queries), depth), -np.inf, np.float32)
    ranks = np.empty(len(queries.targets))
    known = KnownEvents(events, model.task) if model.task.items < items else None

    def on_device(numbers: Array) -> Tensor:
        return torch.tensor(numbers, device=events.device).long()

    on_sale = None
    if barred is not None and len(barred):
        on_sale = torch.ones(items, dtype=torch.bool, device=events.device)
        on_sale[on_device(barred)] = False

    first = 0
    while first < len(queries):
        last = min(first + size, len(queries))
        users = on_device(queries.users[first:last])
        ends = events.offsets[users] + on_device(queries.lengths[first:last])
        offsets = queries.target_offsets[first : last + 1]
        targets = slice(offsets[0], offsets[-1])
        try:
            history = events.history(users, ends)
            if known:
                history = replace(known.history(users, ends), users=history.users)
            hidden: Hidden = events.seen(users, ends) if events.task.hide_seen else None
            if queries.candidates:
                hidden = _outside(queries.candidates, slice(first, last), hidden, events)
            if decodes:
                allowed = ~_mask(hidden, history, items)
                allowed = allowed if on_sale is None else allowed & on_sale
                lists[first:last, :width] = _decode(model, history, allowed, width)
            else:
                values = _checked_scores(model, history)
                if known:
                    values = _widened(values, history, items, counts)
                order: Order | OrderAmong
                if queries.candidates and isinstance(hidden, Tensor):
                    own = queries.candidates.take(np.arange(first, last))
                    hidden = hidden if on_sale is None else hidden | ~on_sale
                    order = OrderAmong(values, hidden, own, width)
                else:
                    order = Order(values, hidden, on_sale)
                top = order.top(width)
                lists[first:last, :width] = top.cpu()
                listed = values.gather(1, top.clamp(min=0)).where(top != NO_ITEM, -torch.inf)
                scores[first:last, :width] = listed.cpu()
                if len(wanted := queries.targets[targets]):
                    ranks[targets] = order.ranks(
                        on_device(wanted), on_device(np.diff(offsets))
                    ).cpu()
        except torch.OutOfMemoryError:
            if size == 1:
                raise
            size //= 2
            continue
        first = last
    return Ranking.of_lists(lists, queries) if decodes else Ranking(lists, ranks, scores)


def _batch_size(items: int, device: torch.device) -> int:
    reusable = LARGEST_REUSED_BYTES // (4 * items) - 1
    return max(_SCORES_AT_ONCE[device.type] // items, min(reusable, _AMPLE_BATCH), _LEAST_BATCH)


def _outside(candidates: Candidates, batch: slice, seen: Hidden, events: Events) -> Tensor:
    """Rows x catalogue: what is no candidate, or is seen."""
    count, offsets = events.task.items, candidates.offsets[batch.start : batch.stop + 1]
    items = torch.tensor(candidates.items[offsets[0] : offsets[-1]], device=events.device).long()
    owners = torch.repeat_interleave(torch.tensor(np.diff(offsets), device=events.device))
    known = (items >= 0) & (items < count)
    hidden = items.new_ones((len(offsets) - 1, count), dtype=torch.bool)
    hidden[owners[known], items[known]] = False
    if seen is not None:
        hidden[seen] = True
    return hidden


def _mask(hidden: Hidden, history: History, items: int) -> Tensor:
    mask = history.users.new_zeros((len(history), items), dtype=torch.bool)
    if hidden is not None:
        mask[hidden] = True
    return mask


def _widened(scores: Tensor, history: History, items: int, counts: Array | None) -> Tensor:
    if counts is not None:
        popular = scores.new_tensor(counts[: scores.shape[1]])
        scores = scores.where(history.lengths[:, None] > 0, popular)
    return pad(scores, (0, items - scores.shape[1]), value=-torch.inf)


def _decode(model: Model, history: History, allowed: Tensor, length: int) -> Tensor:
    assert isinstance(model, ListModel)
    allowed = allowed[:, : model.task.items]
    # A copy, as a decoder may strike out what it lists.
    lists = model.recommend(history, allowed.clone(), min(length, model.task.items))
    places = lists.long().clamp(0, model.task.items - 1)
    if not ((lists == NO_ITEM) | ((lists == places) & allowed.gather(1, places))).all():
        raise SeqbenchError(f"{type(model).__name__}.recommend listed an item that is not allowed")
    return pad(lists, (0, length - lists.shape[1]), value=NO_ITEM).cpu()


def _checked_scores(model: Model, history: History) -> Tensor:
    scores = model.score(history)
    expected = (len(history), model.task.items)
    if tuple(scores.shape) != expected:
        raise SeqbenchError(
            f"{type(model).__name__}.score gave shape {tuple(scores.shape)}, not {expected}"
        )
    return refuse_nan(scores.float())


def refuse_nan(scores: Tensor) -> Tensor:
    if scores.max().isnan():
        raise DivergedError("the model gave NaN scores; if it diverged, lower its learning_rate")
    return scores
