"""Exact ranks over the catalogue or a query's candidates, by one rule for every model."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pipeline.data.ranking import NO_ITEM, Ranking
from pipeline.data.split import Array, Candidates, Queries
from pipeline.errors import SeqbenchError
from pipeline.training import pulse
from pipeline.training.among import OrderAmong
from pipeline.training.events import Events, History
from pipeline.training.kernels.heap import LARGEST_REUSED_BYTES, reuse_freed_memory
from pipeline.training.model import ListModel, Model
from pipeline.training.order import Hidden, Order
from pipeline.training.scoring import Scorer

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

    `counts` are those of `Scorer`. No list has a `barred` item.
    A `frozen` model has not changed since its `eval`, so what it has put together still holds.
    """
    if not frozen:
        model.eval()
    reuse_freed_memory()
    items = events.task.items
    decodes = isinstance(model, ListModel) and not by_score
    size = batch_size or queries_at_once(items, events.device)
    width = min(depth, items)
    lists = np.full((len(queries), depth), NO_ITEM, np.int32)
    scores = np.full((len(queries), depth), -np.inf, np.float32)
    ranks = np.empty(len(queries.targets))
    scorer = Scorer(events, counts)

    def on_device(numbers: Array) -> Tensor:
        return torch.tensor(numbers, device=events.device).long()

    on_sale = None
    if barred is not None and len(barred):
        on_sale = torch.ones(items, dtype=torch.bool, device=events.device)
        on_sale[on_device(barred)] = False

    first = 0
    while first < len(queries):
        last = min(first + size, len(queries))
        offsets = queries.target_offsets[first : last + 1]
        targets = slice(offsets[0], offsets[-1])
        try:
            users, ends, hidden = batch_of(events, queries, slice(first, last))
            if decodes:
                history = scorer.history(model, users, ends)
                allowed = ~_mask(hidden, history, items)
                allowed = allowed if on_sale is None else allowed & on_sale
                lists[first:last, :width] = _decode(model, history, allowed, width)
            else:
                values = scorer.scores(model, users, ends)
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
        pulse.beat("query", last, len(queries))
    return Ranking.of_lists(lists, queries) if decodes else Ranking(lists, ranks, scores)


def queries_at_once(items: int, device: torch.device) -> int:
    reusable = LARGEST_REUSED_BYTES // (4 * items) - 1
    return max(_SCORES_AT_ONCE[device.type] // items, min(reusable, _AMPLE_BATCH), _LEAST_BATCH)


def batch_of(events: Events, queries: Queries, batch: slice) -> tuple[Tensor, Tensor, Hidden]:
    """These queries' users, where their histories end, and what their lists may not hold."""
    users, lengths = (
        torch.tensor(numbers[batch], device=events.device).long()
        for numbers in (queries.users, queries.lengths)
    )
    ends = events.offsets[users] + lengths
    hidden: Hidden = events.seen(users, ends) if events.task.hide_seen else None
    if queries.candidates:
        hidden = _outside(queries.candidates, batch, hidden, events)
    return users, ends, hidden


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


def _decode(model: Model, history: History, allowed: Tensor, length: int) -> Tensor:
    assert isinstance(model, ListModel)
    allowed = allowed[:, : model.task.items]
    # A copy, as a decoder may strike out what it lists.
    lists = model.recommend(history, allowed.clone(), min(length, model.task.items))
    places = lists.long().clamp(0, model.task.items - 1)
    if not ((lists == NO_ITEM) | ((lists == places) & allowed.gather(1, places))).all():
        raise SeqbenchError(f"{type(model).__name__}.recommend listed an item that is not allowed")
    return pad(lists, (0, length - lists.shape[1]), value=NO_ITEM).cpu()
