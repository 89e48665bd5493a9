"""How far one model's answers fall behind another's, on the same queries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from pipeline.data.ranking import Ranking
from pipeline.data.sample import LEVEL, Sample
from pipeline.data.split import Array, Part
from pipeline.data.split_files import SplitFiles
from pipeline.metrics import Metric, Outcome


@dataclass(frozen=True)
class Exam:
    files: SplitFiles
    metric: Metric
    part: Part = "test"
    unfair: Array | bool = False  # For each query, whether it is left out.

    def without_targets_of(self, earlier: SplitFiles, until: int | None = None) -> Self:
        """Leaves out the users with a test event that a model of `earlier` was fitted on.

        That is its fitted parts, or all before `until`. Late events and the cold filter can move a
        user's cuts back, and windows can overlap.
        """
        parts = ["train", "validation"] if earlier.split.refit else ["train"]
        is_fitted = pl.col("time").dt.epoch("ns") < until if until else pl.col("part").is_in(parts)
        fitted, tested = earlier.scan().filter(is_fitted), self.files.scan().filter(part=self.part)
        on = ["user", "item", "time"]
        known = fitted.join(tested, on, "semi", nulls_equal=True).select("user").unique().collect()
        asked = self.files.query_ids(self.part)["user"]
        return replace(self, unfair=asked.is_in(known["user"].implode()).to_numpy())

    def gap(
        self, ours: Sequence[Ranking], theirs: Sequence[Ranking], keeping: float = 1.0
    ) -> dict[str, float] | None:
        """Each side has a ranking for each seed. Our figures count `keeping` times."""
        users = self.files.split.queries[self.part].users[self._fair]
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

    def sure_lead(self, ours: Sequence[Ranking], pop: Ranking) -> float | None:
        """The low end of the lead's interval, so that a lucky window sets no bar."""
        if not (lead := self.lead(ours, pop)):
            return None
        users, mine = self.files.split.queries[self.part].users[self._fair], self._values(ours)
        margin = Sample.of(users, mine).minus(Sample.of(users, self._values([pop]))).margin
        return max(lead - (margin or 0) / abs(float(mine.mean())), 0)

    @cached_property
    def _fair(self) -> Array:
        """With no history, every model gives what is popular now, which would hide a broken one."""
        return (self.files.split.queries[self.part].lengths > 0) & ~np.asarray(self.unfair)

    def _values(self, seeds: Sequence[Ranking]) -> Array:
        split = self.files.split
        facts = split.queries[self.part], split.item_counts(self.part), split.task.attributes
        values = np.array([self.metric(Outcome(ranking, *facts)) for ranking in seeds], np.float64)
        return values[:, self._fair] if values.ndim == 2 else values
