"""Exact ranks over the whole catalogue, in batches, by one rule for every model."""

import numpy as np
import torch
from torch import Tensor

from pipeline.errors import SeqbenchError
from pipeline.ranking import NO_ITEM, Ranking
from pipeline.split import Array, Queries
from pipeline.training.events import Events, History, steps
from pipeline.training.model import ListModel, Model

# Scores a batch. On a CPU the passes over them should stay in cache.
_SCORES_AT_ONCE = {"cpu": 2**20, "cuda": 2**26}
_LEAST_BATCH = 32
_HIDDEN = torch.iinfo(torch.int64).min


@torch.no_grad()
def rank(
    model: Model,
    events: Events,
    queries: Queries,
    depth: int,
    batch_size: int | None = None,
    by_score: bool = False,
) -> Ranking:
    """Each query's top `depth` and its targets' ranks. `by_score` skips a list model's decoder."""
    model.eval()
    items = events.task.items
    decodes = isinstance(model, ListModel) and not by_score
    size = batch_size or max(_SCORES_AT_ONCE[events.device.type] // items, _LEAST_BATCH)
    width = min(depth, items)
    lists = np.full((len(queries), depth), NO_ITEM, np.int32)
    scores = np.full((len(queries), depth), -np.inf, np.float32)
    ranks = np.empty(len(queries.targets))

    first = 0
    while first < len(queries):
        last = min(first + size, len(queries))
        users = torch.tensor(queries.users[first:last], device=events.device).long()
        ends = events.offsets[users] + torch.tensor(
            queries.lengths[first:last], device=events.device
        )
        offsets = queries.target_offsets[first : last + 1]
        targets = slice(offsets[0], offsets[-1])
        try:
            history = events.history(users, ends)
            seen = events.seen(users, ends) if events.task.hide_seen else None
            if decodes:
                lists[first:last, :width] = _decode(model, history, seen, width)
            else:
                values = _checked_scores(model, history)
                keys = _sort_keys(values, seen)
                top_keys, top = keys.topk(width)
                listed = top_keys > _HIDDEN
                lists[first:last, :width] = top.where(listed, NO_ITEM).cpu()
                scores[first:last, :width] = values.gather(1, top).where(listed, -torch.inf).cpu()
                ranks[targets] = _target_ranks(keys, queries.targets[targets], np.diff(offsets))
        except torch.OutOfMemoryError:
            if size == 1:
                raise
            size //= 2
            continue
        first = last
    return Ranking.of_lists(lists, queries) if decodes else Ranking(lists, ranks, scores)


def _decode(
    model: Model, history: History, seen: tuple[Tensor, Tensor] | None, length: int
) -> Tensor:
    assert isinstance(model, ListModel)
    allowed = history.users.new_ones((len(history), model.task.items), dtype=torch.bool)
    if seen is not None:
        allowed[seen] = False
    return model.recommend(history, allowed, length).cpu()


def _checked_scores(model: Model, history: History) -> Tensor:
    scores = model.score(history)
    expected = (len(history), model.task.items)
    if tuple(scores.shape) != expected:
        raise SeqbenchError(
            f"{type(model).__name__}.score gave shape {tuple(scores.shape)}, not {expected}"
        )
    # Adding zero makes -0.0 equal to 0.0 bit for bit, and a copy that is ours to change.
    return refuse_nan(scores.float() + 0.0)


def refuse_nan(scores: Tensor) -> Tensor:
    if scores.max().isnan():
        raise SeqbenchError("the model gave NaN scores; if it diverged, lower its learning_rate")
    return scores


def _sort_keys(scores: Tensor, seen: tuple[Tensor, Tensor] | None) -> Tensor:
    """Integers that order like the scores, with ties going to the item that appeared first."""
    bits = scores.contiguous().view(torch.int32)
    # Flipping a negative float's lower 31 bits makes the integer order the float order.
    ordered = (bits >> 31).bitwise_and_(0x7FFFFFFF).bitwise_xor_(bits)
    keys = ordered.long().bitwise_left_shift_(32).sub_(steps(scores.shape[1], scores))
    if seen is not None:
        keys[seen] = _HIDDEN
    return keys


def _target_ranks(keys: Tensor, host_targets: Array, host_counts: Array) -> Tensor:
    items, most = keys.shape[1], int(host_counts.max())
    if not most:
        return torch.empty(0)
    targets = torch.tensor(host_targets, device=keys.device).long()
    counts = torch.tensor(host_counts, device=keys.device)
    rows = torch.repeat_interleave(counts)
    target_keys = keys[rows, targets.clamp(max=items - 1)].where(targets < items, _HIDDEN)
    if most == 1 and len(rows) == len(keys):
        ahead = (keys > target_keys[:, None]).sum(1, dtype=torch.int32)
    else:
        # numpy's vectorised sort is many times faster than torch's on a CPU.
        ordered = keys.sort().values if keys.is_cuda else torch.from_numpy(np.sort(keys.numpy()))
        places = steps(len(rows), rows) - (counts.cumsum(0) - counts)[rows]
        wanted = keys.new_zeros(len(keys), most).index_put_((rows, places), target_keys)
        ahead = items - torch.searchsorted(ordered, wanted, right=True)[rows, places]
    return (ahead.double() + 1).where(target_keys > _HIDDEN, torch.inf).cpu()
