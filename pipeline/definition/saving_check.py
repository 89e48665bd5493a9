"""Catches a user's model that keeps what it learns where saving does not reach it.

Ranking runs on a copy rebuilt from the saved weights, so such a model would otherwise be scored,
without a word, as if it had learnt nothing.
"""

from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from pipeline.errors import SeqbenchError
from pipeline.training.events import Events, History
from pipeline.training.model import ListModel, Model, TrainedModel, create
from pipeline.training.randomness import seed_all, seeded
from pipeline.training.stages import Stage, checked
from pipeline.training.tensors import load_weights

KEYED = False

_TRUSTED = ("pipeline.", "torch.", "builtins")
_USERS_ASKED, _LIST_LENGTH = 8, 10
_OTHER_SEED = 2**31 - 1  # Than the fit's, so that a draw which is not saved shows.
_REMEDY = (
    "keep all that it learns or draws at random in an nn.Buffer, which `fit` may replace, or in "
    "an nn.Parameter that has its final shape in __init__"
)


@cache
def with_saving_check(kind: type[Model]) -> type[Model]:
    theirs = [base for base in kind.__mro__ if not base.__module__.startswith(_TRUSTED)]
    if not any(vars(base).keys() & {"__init__", "fit", "training_stages"} for base in theirs):
        return kind

    def fit(self: Model, events: Events) -> None:
        kind.fit(self, events)
        _require_saved(self, events)

    def training_stages(self: TrainedModel) -> list[Stage]:
        """A model may be unable to answer before its last stage has begun."""
        assert issubclass(kind, TrainedModel)
        *earlier, last = checked(kind.training_stages(self))

        def begin(events: Events) -> None:
            if last.begin:
                last.begin(events)
            _require_saved(self, events)

        return [*earlier, replace(last, begin=begin)]

    hook = training_stages if issubclass(kind, TrainedModel) else fit
    return type(kind.__name__, (kind,), {hook.__name__: hook, "__module__": kind.__module__})


def _require_saved(model: Model, events: Events) -> None:
    users = events.offsets.diff().nonzero()[:_USERS_ASKED, 0]
    if len(users):
        require_rebuilt(model, events.history(users, events.offsets[users + 1]))


def require_rebuilt(model: Model, history: History) -> None:
    with torch.no_grad(), seeded(_OTHER_SEED, history.users.device):
        _compare_with_copy(model, history)


def _compare_with_copy(model: Model, history: History) -> None:
    copy = create(type(model), model.settings, model.task)
    scores = _scores(model, history)
    try:
        load_weights(copy, model.state_dict())
        rebuilt = _scores(copy.to(history.users.device), history)
    except Exception as error:
        cause = " ".join(str(error).split())
        raise SeqbenchError(
            f"{type(model).__name__} cannot be rebuilt from its saved weights ({cause}); {_REMEDY}"
        ) from error
    repeatable = _agree(scores, _scores(model, history))
    if repeatable and not _agree(scores, rebuilt):
        raise SeqbenchError(
            f"{type(model).__name__} scores differently once saved and loaded; {_REMEDY}"
        )


def _scores(model: Model, history: History) -> Tensor:
    modes = [(module, module.training) for module in model.modules()]
    seed_all(0, history.users.device)
    scores = torch.as_tensor(_answer(model.eval(), history)).float()
    for module, mode in modes:
        module.training = mode
    return scores


def _answer(model: Model, history: History) -> Tensor:
    if isinstance(model, ListModel) and not model.scores_catalogue:
        allowed = history.users.new_ones((len(history), model.task.items), dtype=torch.bool)
        return model.recommend(history, allowed, min(_LIST_LENGTH, model.task.items))
    return model.score(history)


def _agree(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and torch.allclose(one, other, 1e-3, 1e-6, equal_nan=True)
