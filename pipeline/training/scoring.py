"""A model's scores for a log's whole catalogue, of which it may know only the first items."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from pipeline.data.split import Array
from pipeline.errors import SeqbenchError
from pipeline.training.events import Events, History
from pipeline.training.model import DivergedError, Model
from pipeline.training.unknown_items import KnownEvents


class Composite(Model):
    """Made of other models. Each reads a history of its own, with only the items that it knows."""

    def score(self, history: History) -> Tensor:
        raise TypeError("a composite has no one history; ask it through a Scorer")

    @abstractmethod
    def combine(self, scores_of: Callable[[Model], Tensor], users: Tensor) -> Tensor:
        """Rows x catalogue. `users` are the log's, so that those who are new to it differ too."""


@dataclass(frozen=True)
class Scorer:
    """Items that a model does not know score last and leave its histories.

    Where that empties one, the scores are the items' `counts`, if those are given.
    """

    events: Events
    counts: Array | None = None
    _known: dict[int, KnownEvents] = field(default_factory=dict)

    def history(self, model: Model, users: Tensor, ends: Tensor) -> History:
        history, items = self.events.history(users, ends), model.task.items
        if items >= self.events.task.items:
            return history
        if items not in self._known:
            self._known[items] = KnownEvents(self.events, model.task)
        return replace(self._known[items].history(users, ends), users=history.users)

    def scores(self, model: Model, users: Tensor, ends: Tensor) -> Tensor:
        known, unknown = model.task.items, self.events.task.items - model.task.items
        if isinstance(model, Composite):
            scores = model.combine(lambda one: self.scores(one, users, ends)[:, :known], users)
        else:
            history = self.history(model, users, ends)
            scores = _checked_scores(model, history)
            if unknown > 0 and self.counts is not None:
                popular = scores.new_tensor(self.counts[:known])
                scores = scores.where(history.lengths[:, None] > 0, popular)
        return pad(scores, (0, unknown), value=-torch.inf) if unknown > 0 else scores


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
