"""An Optuna study rebuilt from earlier trials, to suggest the next one and to prune it."""

import itertools
import random
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel

from pipeline.definition.plan import TRIALS_A_BATCH
from pipeline.definition.search_space import (
    MOST_CORNERS,
    Axis,
    Point,
    Range,
    Space,
    all_points,
    nearest,
)

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial

_TRIALS_BEFORE_MODELLING = 6
_TRIALS_BEFORE_PRUNING = 3
_EPOCHS_BEFORE_PRUNING = 3


class Trial(BaseModel):
    number: int
    settings: dict[str, Any]
    state: Literal["complete", "pruned", "failed"] = "failed"
    value: float | None = None
    curve: list[float] = []
    seconds: float = 0.0


class Search:
    """Trial `number` of a search. Its `suggestion` is None if the space holds nothing new."""

    @classmethod
    def in_batch(cls, space: Space, earlier: list[Trial], seed: int, number: int) -> Self:
        """It works out what its batch's earlier trials will try, and keeps away from that."""
        running: list[Point] = []
        for other in range(number - number % TRIALS_A_BATCH, number):
            if (suggestion := cls(space, earlier, seed, other, running).suggestion) is not None:
                running.append(suggestion)
        return cls(space, earlier, seed, number, running)

    def __init__(
        self,
        space: Space,
        earlier: list[Trial],
        seed: int,
        number: int,
        running: Sequence[Point] = (),
    ) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._axes, self._reported = space.axes, 0
        self._distributions = {key: _distribution(axis) for key, axis in space.axes.items()}
        # A new sampler with the same seed would suggest the same settings again.
        seed = (seed * 1000 + number) % 2**32
        self.study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(
                n_startup_trials=_TRIALS_BEFORE_MODELLING, seed=seed
            ),
            pruner=optuna.pruners.MedianPruner(
                n_startup_trials=_TRIALS_BEFORE_PRUNING, n_warmup_steps=_EPOCHS_BEFORE_PRUNING
            ),
        )
        # TPE models jointly only the settings that every trial has within the space, so defaults
        # that lie outside it count as the nearest point inside.
        self.study.add_trials(self._told(one, nearest(space.axes, one.settings)) for one in earlier)
        for point in running:
            self.study.enqueue_trial(self._parameters(nearest(space.axes, point)))
            self.study.ask(self._distributions)
        self._trial = self.study.ask(self._distributions)
        drawn = {
            key: value if isinstance(axis := space.axes[key], Range) else axis[value]
            for key, value in self._trial.params.items()
        }
        tried = [*(one.settings for one in earlier), *running]
        self.suggestion: Point | None = drawn if number else space.first
        if drawn in tried and (points := all_points(space.axes)):
            new = list(itertools.islice((one for one in points if one not in tried), MOST_CORNERS))
            self.suggestion = random.Random(seed).choice(new) if new else None

    def should_prune(self, curve: list[float]) -> bool:
        """Whether the curve's best is below the median of earlier trials at its last epoch."""
        for epoch in range(self._reported + 1, len(curve) + 1):
            self._trial.report(curve[epoch - 1], epoch)
        self._reported = len(curve)
        return self._trial.should_prune()

    def _parameters(self, point: Point) -> dict[str, Any]:
        return {
            key: point[key] if isinstance(axis, Range) else axis.index(point[key])
            for key, axis in self._axes.items()
        }

    def _told(self, trial: Trial, point: Point) -> FrozenTrial:
        from optuna.trial import TrialState, create_trial

        states = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}
        return create_trial(
            state=states.get(trial.state, TrialState.FAIL),
            value=trial.value,
            params=self._parameters(point),
            distributions=self._distributions,
            intermediate_values=dict(enumerate(trial.curve, 1)),
        )


def _distribution(axis: Axis) -> BaseDistribution:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if not isinstance(axis, Range):
        # By position, as Optuna takes no lists for choices.
        return CategoricalDistribution(range(len(axis)))
    if isinstance(axis.low, int):
        return IntDistribution(axis.low, int(axis.high), log=axis.log)
    return FloatDistribution(axis.low, axis.high, log=axis.log)
