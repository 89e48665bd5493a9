"""Shortlists items by a network's chances and by counts, and has a `Mixer` reorder them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from pipeline.config import Config
from pipeline.data.split import Task
from pipeline.models._item_signals import ItemSignals
from pipeline.models._mixer import Lessons, Mixer
from pipeline.models._own_signals import own_count, own_signals
from pipeline.models._pair_counts import MEASURES, PairCounts
from pipeline.models._recency import newest_first, weighted_items
from pipeline.models._sparse import Cells, add_at
from pipeline.training.calibration import Answered
from pipeline.training.events import Events, History, steps
from pipeline.training.sequences import Sequences

_SHORTLIST, _MORE_PER_TARGET, _LONGEST_SHORTLIST = 96, 4, 256
_LINKED, _OWN = 32, 1000  # Latest events whose pairs count, and whose repeats do.
_FADES = (0.0, 0.6, 0.93)
_LEAST_SAY = 0.01
# Beside the network's 1, in choosing the shortlist and before the mixer has learnt.
_COMPANY_SAY, _POPULAR_SAY, _OWN_SAY = 0.4, 0.2, 0.3
_LEAST_LOG = -20.0
_HIDDEN = -1e10  # Finite, so a row with all hidden gives no NaN.
_GAINING_TARGETS = 10  # As in NDCG@10, a hit is worth less to a query with more, up to this many.
_SIGNALS_OF_EVERY_ITEM = 5


class SecondLookSettings(Config):
    mixer: bool = True
    pair_counts: bool = True
    repeats: bool = True
    popularity: bool = True
    likeness: bool = True


class Reviewed(NamedTuple):
    """Each query's shortlist."""

    items: Tensor  # Rows x places.
    is_real: Tensor  # A place is filled up if too few items can be listed.
    scores: Tensor
    signals: Tensor  # Rows x places x signals.


class SecondLook(nn.Module):
    """The shortlist keeps the sum of its chances, so the rest of the catalogue keeps its own.

    No count holds a target that the mixer learns from: those are the validation queries'.
    """

    def __init__(self, task: Task, settings: SecondLookSettings) -> None:
        super().__init__()
        self.task, self.settings = task, settings
        more = round(task.targets_per_query * _MORE_PER_TARGET)
        self.width = min(_SHORTLIST + more, _LONGEST_SHORTLIST)
        self.repeats = settings.repeats and not (task.hide_seen and task.target_kinds is None)
        self.pairs, self.items = PairCounts(), ItemSignals(task)
        self.mixer = Mixer(
            _SIGNALS_OF_EVERY_ITEM
            + self.repeats * own_count(task)
            + settings.pair_counts * len(_FADES) * MEASURES
            + settings.popularity * self.items.facts.shape[1]
            + settings.likeness * self.items.descriptions * (len(_FADES) + 1)
        )

    def fit(self, events: Events, table: Tensor) -> None:
        """`table` has the network's vector of each item."""
        self.items.fit(events, table)
        if self.settings.pair_counts:
            self.pairs.fit(events)

    def calibrate(self, batches: Iterable[Answered], score: Callable[[History], Tensor]) -> None:
        lessons = []
        for batch in batches:
            found = self._shortlist(self._logs(score(batch.history), batch.history), batch.history)
            hits = batch.wanted.gather(1, found.items) & found.is_real
            gains = hits / batch.counts.clamp(max=_GAINING_TARGETS)[:, None]
            parts = found.signals.half(), found.scores, gains, batch.history.users
            lessons.append([part[hits.any(1)] for part in parts])
        if sum(len(lesson[0]) for lesson in lessons):
            self.mixer.learn(Lessons(*map(torch.cat, zip(*lessons, strict=True))))

    def forward(self, scores: Tensor, history: History) -> Tensor:
        """Log chances. Before `fit`, which follows the epochs, the scores as they are."""
        if not self.items.is_fitted.any():
            return scores
        logs = self._logs(scores, history)
        found = self._shortlist(logs, history)
        before = logs.gather(1, found.items)
        mixed = found.scores + self.mixer(found.signals, history.users)
        mixed = mixed.where(found.is_real, -1e4).log_softmax(1)
        together = before.where(found.is_real, -1e4).logsumexp(1, keepdim=True)
        return logs.scatter_(1, found.items, (mixed + together).where(found.is_real, before))

    def _logs(self, scores: Tensor, history: History) -> Tensor:
        """Training hid the seen items too, so their scores mean nothing."""
        if self.task.hide_seen:
            scores[history.pairs(only_targets=True)] = _HIDDEN
        return scores.log_softmax(1)

    def _shortlist(self, logs: Tensor, history: History) -> Reviewed:
        latest = newest_first(history, _OWN if self.repeats else _LINKED)
        linked = latest.items[:, :_LINKED]
        back = steps(linked.shape[1], linked)[:, None] / max(self.task.targets_per_query, 1) ** 0.5
        says = logs.new_tensor(_FADES) ** back  # Steps x fades.
        chances, items = self._chances(logs, history, latest, says[:, 1]).topk(
            min(self.width, self.task.items)
        )
        is_real = chances >= 0
        scores = chances.log().clamp(min=_LEAST_LOG).where(is_real, -1e4)
        parts, is_own = [], torch.zeros_like(is_real)
        if self.repeats:
            slots = _slots(items, latest.items)
            parts.append(own_signals(latest, slots, items.shape[1], self.task))
            is_own = pad(is_own, (0, 1)).scatter_(1, slots, True)[:, :-1]
        if self.settings.pair_counts:
            # An own item's pairs would hold this very history in a fit, and not in a request.
            parts.append(self._links(linked, items, says) * ~is_own[..., None])
        if self.settings.popularity:
            parts.append(self.items.facts[items])
        if self.settings.likeness:
            parts.append(self._likeness(linked, items, says))
        own_logs = logs.gather(1, items).clamp(min=_LEAST_LOG)
        of_query = history.lengths.log1p(), own_logs.amax(1), self.items.facts[linked[:, 0], 0]
        parts.append(torch.stack([own_logs, scores.clamp(min=_LEAST_LOG)], 2))
        parts.append(torch.stack(of_query, 1)[:, None].expand(-1, items.shape[1], -1))
        return Reviewed(items, is_real, scores, torch.cat(parts, 2))

    def _chances(self, logs: Tensor, history: History, latest: Sequences, says: Tensor) -> Tensor:
        """Negative for an item that is hidden, or in neither the history nor the fitted events."""
        count, chances = self.task.items, logs.exp()
        if self.settings.popularity:
            chances.add_(self.items.shares, alpha=_POPULAR_SAY)
        if self.settings.pair_counts:
            says = says[says >= _LEAST_SAY]
            recent = weighted_items(latest.items[:, : len(says)], says, count)
            _scaled(self.pairs.company(recent), len(logs), _COMPANY_SAY).add_to(chances)
        # An unfitted item may be in the catalogue only because validation has it, which would teach
        # the mixer to expect it.
        chances.masked_fill_(~self.items.is_fitted, -1)
        if self.repeats:
            back = steps(latest.items.shape[1], logs) / max(self.task.targets_per_query, 1)
            own = weighted_items(latest.items, 1 / (1 + back), count)
            chances[own.rows, own.columns] = chances[own.rows, own.columns].clamp(min=0)
            _scaled(own, len(logs), _OWN_SAY).add_to(chances)
        if self.task.hide_seen:
            chances[history.pairs(only_targets=True)] = -1
        return chances

    def _links(self, linked: Tensor, items: Tensor, says: Tensor) -> Tensor:
        rows, back = (linked < self.task.items).nonzero().unbind(1)
        pairs = items.new_zeros((*linked.shape, items.shape[1], MEASURES), dtype=says.dtype)
        pairs[rows, back] = self.pairs.between(linked[rows, back, None], items[rows])
        sums = (says.T @ pairs.flatten(2)).unflatten(2, (-1, MEASURES))
        return sums.log1p().transpose(1, 2).flatten(2)

    def _likeness(self, linked: Tensor, items: Tensor, says: Tensor) -> Tensor:
        """Of each description: its cosines with the latest items', as means and at most."""
        theirs, ours = (self.items.sketches[one].float().transpose(1, 2) for one in (items, linked))
        cosines = theirs @ ours.mT  # Rows x descriptions x places x steps.
        is_event = (linked < self.task.items)[:, None, None]
        means = cosines @ says / (is_event.float() @ says).clamp(min=1e-6)
        most = cosines.where(is_event, -1).amax(3, keepdim=True)
        return torch.cat([means, most], 3).transpose(1, 2).flatten(2)


def _scaled(cells: Cells, rows: int, total: float) -> Cells:
    """So that each row adds up to the total."""
    sums = add_at(cells.values.new_full((rows,), 1e-6), cells.rows, cells.values)
    return cells._replace(values=cells.values * (total / sums)[cells.rows])


def _slots(items: Tensor, wanted: Tensor) -> Tensor:
    """Where each of `wanted` is in its row of `items`; past the end if it is not there."""
    ordered, places = items.sort(1)
    found = torch.searchsorted(ordered, wanted.contiguous()).clamp(max=items.shape[1] - 1)
    return places.gather(1, found).where(ordered.gather(1, found) == wanted, items.shape[1])
