"""How far one model's answers fall behind another's, on the same test queries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.data.ranking import Ranking
from pipeline.data.split import Array
from pipeline.data.split_files import SplitFiles
from pipeline.evaluation.statistics import LEVEL, Sample
from pipeline.metrics import Metric, Outcome


@dataclass(frozen=True)
class Exam:
    files: SplitFiles
    metric: Metric
    fair: Array | None = None  # The queries that count, if not all do.

    def without_targets_of(self, earlier: SplitFiles) -> Self:
        """Leaves out the users with a test event that a model of `earlier` was fitted on.

        Late events and the cold filter can move a user's cuts back.
        """
        parts = ["train", "validation"] if earlier.split.refit else ["train"]
        fitted = earlier.scan().filter(pl.col("part").is_in(parts))
        tested = self.files.scan().filter(part="test")
        on = ["user", "item", "time"]
        known = fitted.join(tested, on, "semi", nulls_equal=True).select("user").unique().collect()
        asked = self.files.query_ids("test")["user"]
        return replace(self, fair=~asked.is_in(known["user"].implode()).to_numpy())

    def gap(
        self, ours: Sequence[Ranking], theirs: Sequence[Ranking], keeping: float = 1.0
    ) -> dict[str, float] | None:
        """Each side has a ranking for each seed. Our figures count `keeping` times."""
        users = self.files.split.queries["test"].users[self._fair]
        if not len(users):
            return None
        mine, others = self._values(ours), self._values(theirs)
        figure, other = float(mine.mean()), float(others.mean())
        fall = (other - keeping * figure) * (1 if self.metric.higher_is_better else -1)
        # A metric of all lists together, such as coverage, has no users to judge noise by.
        two_sided = 0.0
        if mine.ndim == 2:
            two_sided = Sample.of(users, keeping * mine).minus(Sample.of(users, others)).p_value
        return {
            "queries": len(users),
            "figure": figure,
            "other": other,
            "fall": fall / max(abs(other), 1e-12),
            "p_value": two_sided / 2 if fall > 0 else 1 - two_sided / 2,
        }

    def lead(self, ours: Sequence[Ranking], pop: Ranking) -> float | None:
        """The share of our figure that `pop` does not reach, if that is more than noise."""
        if not self.metric.higher_is_better or self._values([pop]).ndim < 2:
            return None
        behind = self.gap([pop], ours)
        return behind["fall"] if behind and behind["p_value"] < LEVEL else None

    @property
    def _fair(self) -> Array | slice:
        return slice(None) if self.fair is None else self.fair

    def _values(self, seeds: Sequence[Ranking]) -> Array:
        split = self.files.split
        facts = split.queries["test"], split.item_counts("test"), split.task.attributes
        values = np.array([self.metric(Outcome(ranking, *facts)) for ranking in seeds], np.float64)
        return values[:, self._fair] if values.ndim == 2 else values
