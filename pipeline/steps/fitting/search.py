"""An Optuna study rebuilt from earlier trials, to suggest the next one and to prune it."""

import itertools
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel

from pipeline.training.settings import Between, SearchSpace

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


def corners(space: SearchSpace) -> Iterator[dict[str, Any]]:
    """The defaults, then every combination of the choices and of the ranges' ends."""
    ends = [(one.low, one.high) if isinstance(one, Between) else one for one in space.values()]
    yield {}
    for values in itertools.product(*ends):
        yield dict(zip(space, values, strict=True))


class Search:
    """The first trial is the model's defaults, so tuning can only gain on validation."""

    def __init__(self, space: SearchSpace, earlier: list[Trial], seed: int) -> None:
        import optuna
        from optuna.distributions import (
            BaseDistribution,
            CategoricalDistribution,
            FloatDistribution,
        )

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        distributions: dict[str, BaseDistribution] = {
            key: FloatDistribution(values.low, values.high, log=values.log)
            if isinstance(values, Between)
            else CategoricalDistribution(values)
            for key, values in space.items()
        }
        study = optuna.create_study(
            direction="maximize",
            # A new sampler with the same seed would suggest the same settings again.
            sampler=optuna.samplers.TPESampler(
                n_startup_trials=_TRIALS_BEFORE_MODELLING, seed=(seed * 1000 + len(earlier)) % 2**32
            ),
            pruner=optuna.pruners.MedianPruner(
                n_startup_trials=_TRIALS_BEFORE_PRUNING, n_warmup_steps=_EPOCHS_BEFORE_PRUNING
            ),
        )
        states = optuna.trial.TrialState
        for trial in earlier:
            study.add_trial(
                optuna.trial.create_trial(
                    state={
                        "complete": states.COMPLETE,
                        "pruned": states.PRUNED,
                        "failed": states.FAIL,
                    }[trial.state],
                    value=trial.value,
                    params=trial.settings,
                    distributions={key: distributions[key] for key in trial.settings},
                    intermediate_values=dict(enumerate(trial.curve, 1)),
                )
            )
        self._trial, self._reported = study.ask(distributions if earlier else {}), 0
        self.suggestion = self._trial.params

    def should_prune(self, curve: list[float]) -> bool:
        """Whether the curve's best is below the median of earlier trials at its last epoch."""
        for epoch in range(self._reported + 1, len(curve) + 1):
            self._trial.report(curve[epoch - 1], epoch)
        self._reported = len(curve)
        return self._trial.should_prune()
