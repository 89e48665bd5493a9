"""Splits made straight from lists of item numbers, for tests of models and training."""

from dataclasses import replace

import numpy as np
import torch

from pipeline.data.split import Candidates, Task, offsets_of
from pipeline.definition import plugins
from pipeline.definition.metric_loading import load_metric
from pipeline.evaluation.selection import selection
from pipeline.testing.samples import (  # noqa: F401
    leave_one_out,
    log_of,
    planted,
    queries_of,
    suited,
    with_columns,
    with_every_column,
)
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


def with_candidates(queries, candidates):
    offsets = offsets_of(np.array([len(some) for some in candidates]))
    flat = np.concatenate(candidates).astype(np.int32)
    return replace(queries, candidates=Candidates(offsets, flat))


def events_of(sequences, items, device=CPU, is_target=None, **task):
    log = log_of(sequences)
    if is_target is not None:
        log = replace(log, is_target=np.concatenate(is_target).astype(bool))
    return Events(log, Task(len(sequences), items, **task), device)


def noise(users=400, items=60, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.permutation(items)[:10] for _ in range(users)]


def fitter(kind, split, seed=0, device=CPU, observer=None, judge=None, **settings):
    judge = judge or selection(load_metric(split.select_by), split)
    return Fitter(kind, kind.Settings(**settings), judge, seed, device, observer or Observer())


def fit(kind, split, *options, **settings):
    return fitter(kind, split, *options, **settings).fit_split(suited(kind, split))
