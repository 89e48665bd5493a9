"""What a model is fitted on. Choosing the epoch, the refit and a warm start are all a `Fit`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pipeline.data.split import Array, Log, Part, Queries, Split, Task
from pipeline.training.tensors import Tensors
from pipeline.training.unknown_items import only_events

Phase = Literal["select", "refit"]  # With queries that choose the epoch, and without.


@dataclass(frozen=True)
class Fit:
    """Learns from user u's events from begins[u] up to ends[u].

    The optional fields matter only to a model that is trained in epochs.
    """

    log: Log
    task: Task
    begins: Array
    ends: Array
    start: Tensors | None = None  # Weights of the same shape, to run the last stage from.
    queries: Queries | None = None  # The epoch that answers them best is kept; else the last.
    epochs: int | None = None  # In place of the setting, which still shapes the schedule.
    calibration: Tensors | None = None  # Weights of a fit that had queries to calibrate on.
    rate_share: float = 1.0  # Of every optimiser's learning rate.
    # Whether each user, and each item, is warm. Only those pairs' events give gradients.
    warm: tuple[Array, Array] | None = None
    active: Array | None = None  # By user. Only their events give gradients, but all are known.

    @classmethod
    def of(cls, split: Split, part: Part) -> "Fit":
        """For the model that answers this part."""
        ends = split.fitted_lengths(part)
        queries = split.queries[part] if part == "validation" else None
        return cls(
            split.log, split.task, np.zeros_like(ends), ends, queries=queries, warm=split.warm
        )

    @property
    def phase(self) -> Phase:
        return "refit" if self.queries is None else "select"

    def events(self) -> Log:
        return self.log.between(self.begins, self.ends)

    def warm_events(self) -> Log:
        log = self.events()
        if self.warm is None:
            return log
        users, items = self.warm
        kept = np.repeat(users[: len(self.ends)], np.diff(log.offsets)) & items[log.items]
        return only_events(log, np.flatnonzero(kept))

    def taught_events(self) -> Log:
        log = self.warm_events()
        return log if self.active is None else log.head(np.diff(log.offsets) * self.active)

    def some_queries(self, most: int | None) -> Queries:
        """All, or a fixed sample."""
        assert self.queries is not None
        if not most or len(self.queries) <= most:
            return self.queries
        order = np.random.default_rng(0).permutation(len(self.queries))
        return self.queries.take(np.sort(order[:most]))
