"""Gives a log the columns that a model was trained on, matched by name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pipeline.data.split import Array, Log, Task


def matched(log: Log, kinds: Sequence[str | None], values: Mapping[str, Array], task: Task) -> Log:
    """The log's kinds are places in `kinds`, and `values` stands in for its values.

    What the log lacks is unknown: no kind, one session for each user, and missing values.
    """
    count, numbers = len(log.items), {kind: number for number, kind in enumerate(task.kinds)}
    # With one more, for a kind that has no name.
    places = np.array([numbers.get(kind or "", len(numbers)) for kind in [*kinds, None]], np.int16)
    own_kinds = np.full(count, len(numbers), np.int16) if log.kinds is None else places[log.kinds]
    starts = log.session_starts
    if starts is None:
        starts = np.isin(np.arange(count), log.offsets)
    columns = [values.get(name, np.full(count, np.nan)) for name in task.values]
    return replace(
        log,
        times=np.zeros(count, np.int64) if log.times is None else log.times,
        kinds=own_kinds if task.kinds else None,
        session_starts=starts if task.has_sessions else None,
        values=np.stack(columns, 1).astype(np.float32) if columns else None,
    )
