"""Turns a request's rows into a log, as the split would have it."""

from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pipeline.data.split import NO_GAP, Array, Log, Queries, Task, offsets_of
from pipeline.errors import SeqbenchError
from pipeline.recommender.cells import instants, names, numbers, plain
from pipeline.recommender.columns import matched

_VALUE = "value:"


def column_names(task: Task) -> tuple[str, ...]:
    return "user", "items", "times", "kinds", "sessions", *(_VALUE + name for name in task.values)


def log_of(
    rows: list[dict[str, Any]], known: Container[str | None], task: Task
) -> tuple[list[str], Log]:
    """The ids of the rows' known items, and a log whose items are places among those."""
    histories = [_history(row, known, task) for row in rows]
    events = {name: np.concatenate([one[name] for one in histories]) for name in histories[0]}
    places, kinds = pd.factorize(events["kinds"], use_na_sentinel=False)
    is_target = None
    if task.target_kinds is not None:
        # An event without a kind counts as a target, so that its item is not offered again.
        is_target = np.array([pd.isna(k) or k in task.target_kinds for k in kinds], bool)[places]
    log = Log(
        np.arange(len(places)),
        events["gaps"] if task.has_times else np.full_like(events["gaps"], NO_GAP),
        offsets_of(np.array([len(one["items"]) for one in histories])),
        times=events["times"],
        kinds=places,
        session_starts=events["session_starts"],
        is_target=is_target,
    )
    values = {name: events[_VALUE + name] for name in task.values}
    return events["items"].tolist(), matched(log, list(kinds), values, task)


def next_of(log: Log) -> Queries:
    """For each user, what follows all their events. There are no targets."""
    lengths = np.diff(log.offsets)
    no_targets = np.zeros_like(log.offsets), np.zeros(0, np.int32)
    return Queries(np.arange(len(lengths)), lengths, *no_targets)


def _history(row: Mapping[str, Any], known: Container[str | None], task: Task) -> dict[str, Array]:
    if not is_list_like(row["items"]):
        raise SeqbenchError(
            f"each row's `items` must be a list of ids, not {plain(row['items'])!r}"
        )
    items = names(plain(row["items"]))
    kept = np.flatnonzero([item in known for item in items])

    def column(name: str, read: Callable[[Any], Array], missing: Any) -> Array:
        cells = plain(row.get(name))
        if not is_list_like(cells):
            if not pd.isna(cells):
                raise SeqbenchError(f"a row's `{name}` must be a list, with one for each item")
            return np.full(len(kept), missing)
        if len(cells) != len(items):
            raise SeqbenchError(f"a row has {len(items)} `items` and {len(cells)} `{name}`")
        return read(cells)[kept]

    times = column("times", instants, np.datetime64("NaT", "ns"))
    sessions, starts = column("sessions", names, None), np.ones(len(kept), bool)
    starts[1:] = sessions[1:] != sessions[:-1]
    values = [_VALUE + name for name in task.values]
    return {
        "items": items[kept],
        "gaps": _gaps(times),
        "times": np.where(np.isnat(times), 0, times.astype(np.int64)),
        "kinds": column("kinds", names, None),
        "session_starts": starts,
        **{name: column(name, partial(numbers, column=name), np.nan) for name in values},
    }


def _gaps(times: Array) -> Array:
    seconds = np.diff(times) / np.timedelta64(1, "s")
    if (seconds < 0).any():
        raise SeqbenchError("a row's `times` go backwards; put its oldest event first")
    gaps = np.full(len(times), NO_GAP, np.float32)
    gaps[1:] = np.nan_to_num(seconds, nan=NO_GAP)
    return gaps
