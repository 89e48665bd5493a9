"""Small made-up splits, straight from lists of item numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.data.split import Array, Log, Part, Queries, Split, Task, offsets_of
from pipeline.training.model import Model

Histories = Sequence[Sequence[int] | Array]


def planted(users: int = 240, items: int = 60, seed: int = 0) -> list[Array]:
    """Each user walks round one of four rings of items, so both taste and order tell."""
    rng, ring = np.random.default_rng(seed), items // 4
    return [
        user % 4 * ring + (rng.integers(ring) + np.arange(rng.integers(9, 14))) % ring
        for user in range(users)
    ]


def log_of(sequences: Histories) -> Log:
    items = np.concatenate(sequences).astype(np.int32)
    gaps = (np.arange(len(items)) % 7 * 100).astype(np.float32)
    return Log(items, gaps, offsets_of(np.array([len(one) for one in sequences])))


def queries_of(lengths: Sequence[int] | Array, targets: Histories) -> Queries:
    counts = np.array([len(some) for some in targets])
    flat = np.concatenate(targets).astype(np.int32)
    return Queries(np.arange(len(lengths)), np.array(lengths), offsets_of(counts), flat)


def leave_one_out(sequences: Histories, items: int, refit: bool = False, **task: Any) -> Split:
    lengths = np.array([len(one) for one in sequences])
    backs: dict[Part, int] = {"validation": 2, "test": 1}
    queries = {
        part: queries_of(lengths - back, [[one[-back]] for one in sequences])
        for part, back in backs.items()
    }
    attributes = np.random.default_rng(0).integers(2, size=(items, 5), dtype=np.uint8)
    described = Task(len(sequences), items, attributes=attributes, **task)
    return Split(
        described, log_of(sequences), lengths - 2, lengths - 1, queries, refit, "ndcg_at_10"
    )


def with_columns(log: Log, seed: int = 0) -> Log:
    """The log with every optional column, drawn at random."""
    rng, count = np.random.default_rng(seed), len(log.items)
    return replace(
        log,
        times=rng.integers(10**15, size=count).cumsum(),
        kinds=rng.integers(3, size=count, dtype=np.int8),
        session_starts=rng.random(count) < 0.3,
        values=rng.random((count, 2), np.float32),
        is_target=rng.random(count) < 0.6,
    )


def with_vectors(split: Split) -> Split:
    vectors = np.random.default_rng(0).random((split.task.items, 6), np.float32)
    return replace(split, task=replace(split.task, vectors=vectors))


def suited(kind: type[Model], split: Split) -> Split:
    """With vectors, if the model needs some and it has none."""
    return with_vectors(split) if kind.needs_vectors and split.task.vectors is None else split


def with_every_column(split: Split) -> Split:
    """With those columns and the items' vectors, and a task that names them."""
    task = replace(split.task, has_sessions=True, kinds=("a", "b", "c"), values=("x", "y"))
    return with_vectors(replace(split, task=task, log=with_columns(split.log)))


def scrambled(log: Log, hidden: Array, items: int) -> Log:
    """The log with every column of the hidden events changed."""
    other = replace(with_columns(log, seed=1), items=(log.items + 7) % items, gaps=log.gaps + 12345)
    columns = {name: column.copy() for name, column in log.columns.items()}
    for name, column in columns.items():
        column[hidden] = other.columns[name][hidden]
    return replace(log, **columns)


def places_from_the_end(log: Log) -> Array:
    """0 for each user's last event."""
    return np.concatenate([np.arange(count)[::-1] for count in np.diff(log.offsets)])
