"""A model under test: its sample of data, and ways to train it and to ask it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from pipeline.data.split import Array, Queries, Split
from pipeline.definition.metric_loading import load_metric
from pipeline.evaluation.selection import selection
from pipeline.testing.samples import leave_one_out, planted, with_every_column
from pipeline.training.events import Events, History
from pipeline.training.loop import Fitter, Observer, Progress
from pipeline.training.model import ListModel, Model, TrainedModel
from pipeline.training.randomness import CPU, seeded
from pipeline.training.ranker import rank
from pipeline.training.tensors import Tensors

USERS, ITEMS = 40, 60
_EPOCHS, _LIST_LENGTH = 2, 10

Checkpoint = tuple[Progress, Tensors]


@dataclass
class Training(Observer):
    """One fit, and what it leaves."""

    resumed_from: Checkpoint | None = None
    first_checkpoint: Checkpoint | None = None
    # The objects that were trained, not copies: they still have what saving loses.
    models: list[Model] = field(default_factory=list)
    weights: Tensors = field(default_factory=dict)

    def epoch_done(self, progress: Progress, epochs: int, tensors: Callable[[], Tensors]) -> None:
        if not self.first_checkpoint:
            self.first_checkpoint = progress.model_copy(deep=True), tensors()

    def checkpoint(self) -> Checkpoint | None:
        return self.resumed_from

    @property
    def model(self) -> Model:
        return self.models[0].eval()


class Specimen:
    def __init__(
        self, kind: type[Model], settings: Mapping[str, Any], item_ids: Sequence[str]
    ) -> None:
        short = {"epochs": _EPOCHS} if issubclass(kind, TrainedModel) else {}
        self.kind, self.given = kind, short | dict(settings)
        self.settings = kind.Settings.parse(self.given, f"model '{kind.__name__}'")
        self._ids = [*map(str, item_ids[:ITEMS]), *map(str, range(len(item_ids), ITEMS))]
        self.split = self.sample()
        self.training = self.train(self.split)

    def sample(self, **task: Any) -> Split:
        """It has every column. The log's last user is one whom training never meets."""
        whole = leave_one_out(planted(USERS + 1, ITEMS), ITEMS, True, item_ids=self._ids, **task)
        whole, known = with_every_column(whole), np.arange(USERS)
        return replace(
            whole,
            task=replace(whole.task, users=USERS),
            train_lengths=whole.train_lengths[known],
            refit_lengths=whole.refit_lengths[known],
            queries={part: queries.take(known) for part, queries in whole.queries.items()},
        )

    def train(self, split: Split, resumed_from: Checkpoint | None = None) -> Training:
        base: Any = self.kind
        training = Training(resumed_from)

        def fit(model: Model, events: Events) -> None:
            training.models.append(model)
            base.fit(model, events)

        noted = type(base.__name__, (base,), {"fit": fit, "__module__": base.__module__})
        judge = selection(load_metric(split.select_by), split)
        fitted = Fitter(noted, self.settings, judge, 0, CPU, training).fit_split(split)
        training.weights = {
            name if part == "validation" else f"{name} (refitted)": tensor
            for part, weights in fitted.weights.items()
            for name, tensor in weights.items()
        }
        return training


def history_of(split: Split, queries: Queries) -> History:
    events, users = Events(split.log, split.task, CPU), torch.tensor(queries.users)
    return events.history(users, events.offsets[users] + torch.tensor(queries.lengths))


def answers(
    model: Model, split: Split, queries: Queries, batch_size: int | None = None, seed: int = 0
) -> Array:
    """A row for each query: each item's score, then the list, of those that the model gives."""
    events, parts = Events(split.log, split.task, CPU), []
    with seeded(seed):
        if model.scores_catalogue:
            ranking = rank(model, events, queries, ITEMS, batch_size, by_score=True)
            assert ranking.scores is not None
            scores = np.full((len(queries), ITEMS + 1), -np.inf)  # The last is for no item.
            np.put_along_axis(scores, ranking.lists, ranking.scores, 1)
            parts.append(scores)
        if isinstance(model, ListModel):
            parts.append(rank(model, events, queries, _LIST_LENGTH, batch_size).lists)
    return np.concatenate(parts, 1)
