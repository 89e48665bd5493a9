"""Splits made straight from lists of item numbers, for tests of models and training."""

from dataclasses import replace

import numpy as np
import torch

from pipeline.data.split import Candidates, Log, Queries, Split, Task, offsets_of
from pipeline.definition import plugins
from pipeline.definition.metric_loading import load_metric
from pipeline.evaluation.selection import selection
from pipeline.training.events import Events
from pipeline.training.loop import Fitter, Observer
from pipeline.training.model import TrainedModel

CPU = torch.device("cpu")
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def models(base=TrainedModel):
    """The names of the registered models of this kind."""
    return [
        name for name in plugins.files("model") if issubclass(plugins.load("model", name), base)
    ]


def log_of(sequences):
    items = np.concatenate(sequences).astype(np.int32)
    gaps = (np.arange(len(items)) % 7 * 100).astype(np.float32)
    return Log(items, gaps, offsets_of(np.array([len(one) for one in sequences])))


def with_columns(log, seed=0):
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


def with_every_column(split):
    """With those columns and the items' vectors, and a task that names them."""
    vectors = np.random.default_rng(0).random((split.task.items, 6), np.float32)
    names = {"kinds": ("a", "b", "c"), "values": ("x", "y")}
    task = replace(split.task, has_sessions=True, vectors=vectors, **names)
    return replace(split, task=task, log=with_columns(split.log))


def queries_of(lengths, targets):
    counts = np.array([len(some) for some in targets])
    flat = np.concatenate(targets).astype(np.int32)
    return Queries(np.arange(len(lengths)), np.array(lengths), offsets_of(counts), flat)


def with_candidates(queries, candidates):
    offsets = offsets_of(np.array([len(some) for some in candidates]))
    flat = np.concatenate(candidates).astype(np.int32)
    return replace(queries, candidates=Candidates(offsets, flat))


def events_of(sequences, items, device=CPU, is_target=None, **task):
    log = log_of(sequences)
    if is_target is not None:
        log = replace(log, is_target=np.concatenate(is_target).astype(bool))
    return Events(log, Task(len(sequences), items, **task), device)


def leave_one_out(sequences, items, refit=False, **task):
    lengths = np.array([len(one) for one in sequences])
    queries = {
        part: queries_of(lengths - back, [[one[-back]] for one in sequences])
        for part, back in (("validation", 2), ("test", 1))
    }
    attributes = np.random.default_rng(0).integers(2, size=(items, 5), dtype=np.uint8)
    described = Task(len(sequences), items, attributes=attributes, **task)
    return Split(
        described, log_of(sequences), lengths - 2, lengths - 1, queries, refit, "ndcg_at_10"
    )


def planted(users=240, items=60, seed=0):
    """Each user walks round one of four rings of items, so both taste and order tell."""
    rng, ring = np.random.default_rng(seed), items // 4
    return [
        user % 4 * ring + (rng.integers(ring) + np.arange(rng.integers(9, 14))) % ring
        for user in range(users)
    ]


def noise(users=400, items=60, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.permutation(items)[:10] for _ in range(users)]


def fitter(kind, split, seed=0, device=CPU, observer=None, judge=None, **settings):
    judge = judge or selection(load_metric(split.select_by), split)
    return Fitter(kind, kind.Settings(**settings), judge, seed, device, observer or Observer())


def fit(kind, split, *options, **settings):
    return fitter(kind, split, *options, **settings).fit_split(split)
