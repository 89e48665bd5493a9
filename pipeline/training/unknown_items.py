"""Takes the items that a model does not know out of a log."""

import numpy as np
import torch
from torch import Tensor

from pipeline.data.split import NO_GAP, Array, Log, Task
from pipeline.training.events import Events, History


def only_events(log: Log, kept: Array) -> Log:
    """With the events at the sorted positions `kept`. Each takes in the gaps of those left out."""
    columns = {name: column[kept] for name, column in log.columns.items()}
    if len(kept):
        since_kept, end = np.append(0, kept[:-1] + 1), kept[-1] + 1
        spans = np.where(log.gaps == NO_GAP, np.nan, log.gaps)[:end]
        sums = np.add.reduceat(spans, since_kept, dtype=np.float64)
        columns["gaps"] = np.nan_to_num(sums, nan=NO_GAP).astype(np.float32)
        if log.session_starts is not None:
            columns["session_starts"] = np.logical_or.reduceat(log.session_starts[:end], since_kept)
    return Log(offsets=np.searchsorted(kept, log.offsets), **columns)


class KnownEvents:
    """The events as they are to a model whose task has only the catalogue's first items."""

    def __init__(self, events: Events, task: Task) -> None:
        columns = {name: column[:-1].cpu().numpy() for name, column in events.columns.items()}
        log = Log(offsets=events.host_offsets.numpy(), **columns)
        kept = np.flatnonzero(log.items < task.items)
        self._events = Events(only_events(log, kept), task, events.device)
        self._kept = torch.tensor(kept, device=events.device)

    def history(self, users: Tensor, ends: Tensor) -> History:
        """`ends` are positions among all the events."""
        return self._events.history(users, torch.searchsorted(self._kept, ends))
