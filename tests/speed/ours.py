"""Times our models and re-rankers. The suites call each function in a new process."""

import itertools
import time
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import torch

from pipeline.definition import plugins
from pipeline.settings import read_settings
from pipeline.training.batches import Epoch
from pipeline.training.device import choose_device, has_bfloat16
from pipeline.training.events import Events
from pipeline.training.model import TrainedModel
from pipeline.training.ranker import rank
from pipeline.training.trainer import Trainer
from tests.speed import arithmetic
from tests.speed.matched import sasrec_work
from tests.speed.pace import Pace, TimeIsUpError
from tests.speed.splitting import split_files

LIST_LENGTH = 10
COUNTED_STEPS, COUNTED_QUERIES = 8, 256


def _device():
    settings = read_settings()
    if settings.threads:
        torch.set_num_threads(settings.threads)
    return choose_device(settings.device)


def machine():
    device = _device()
    dtypes = ["float32", "bfloat16"] if has_bfloat16(device) else ["float32"]
    return {
        "device": f"{device.type}, {torch.get_num_threads()} threads, torch {torch.__version__}",
        "peaks": {name: arithmetic.peak_gflops(getattr(torch, name), device) for name in dtypes},
    }


def _fitted(name, settings, events):
    kind = plugins.load("model", name)
    torch.manual_seed(0)
    model = kind(kind.Settings(**settings), events.task).to(events.device)
    with torch.no_grad():
        model.fit(events)
    return model


def _draw_epoch(trainer):
    model, events = trainer.model, trainer.events
    return model.epoch(events, model.settings.batch_size_for(events.nowhere))


def _train_on(trainer, steps, batches):
    with patch.object(trainer.model, "epoch", return_value=Epoch(steps, batches)):
        trainer.train_epoch(1)


def _time_epoch(trainer, budget):
    started = time.perf_counter()
    epoch = _draw_epoch(trainer)
    drawing = time.perf_counter() - started
    wait = torch.cuda.synchronize if trainer.events.device.type == "cuda" else lambda: None
    pace = Pace(epoch.steps, budget, wait=wait)
    with suppress(TimeIsUpError):
        _train_on(trainer, epoch.steps, pace.over(epoch.batches))
    figures = pace.figures()
    return figures | {"seconds": figures["seconds"] + drawing}


def _count_epoch(model, events):
    # A replayed graph would hide its products from the counter.
    model.settings = model.settings.model_copy(update={"cuda_graphs": False})
    trainer = Trainer(model, events, seed=0)
    epoch = _draw_epoch(trainer)
    counted = min(COUNTED_STEPS, epoch.steps)
    with arithmetic.counter() as counter:
        _train_on(trainer, epoch.steps, itertools.islice(epoch.batches, counted))
    return counter.get_total_flops() / 1e9 / counted * epoch.steps


def _some(queries, count):
    return queries.take(np.sort(np.random.default_rng(0).permutation(len(queries))[:count]))


def time_model(benchmark, name, budget, settings=None, queries=0, count=False, latest=False):
    """One epoch, or the fit of a model that has none; then the ranking of some test queries.

    `count` adds the GFLOP of each. `latest` trains on only what a peer's SASRec would.
    """
    split, device, settings = split_files(benchmark).split, _device(), settings or {}
    log = split.fitted("test")
    if latest:
        log, positions = sasrec_work(log)
        settings = settings | {"batch_size": positions}
    events = Events(log, split.task, device)
    started = time.perf_counter()
    model = _fitted(name, settings, events)
    figures = {"seconds": time.perf_counter() - started, "steps": None, "timed": "whole fit"}
    if isinstance(model, TrainedModel):
        figures = _time_epoch(Trainer(model, events, seed=0), budget)
        if count:
            figures["gflop"] = _count_epoch(model, events)
    if queries:
        events, asked = Events(split.log, split.task, device), _some(split.queries["test"], queries)
        started = time.perf_counter()
        rank(model, events, asked, LIST_LENGTH)
        figures |= {"queries": len(asked), "score_seconds": time.perf_counter() - started}
        if count:
            sample = _some(asked, COUNTED_QUERIES)
            with arithmetic.counter() as counter:
                rank(model, events, sample, LIST_LENGTH)
            figures["score_gflop"] = counter.get_total_flops() / 1e9 / len(sample) * len(asked)
    return figures | {"events": len(log.items), "items": split.task.items}


def time_rerankers(benchmark):
    """Each one at its defaults, on the candidates of `markov`."""
    split, device = split_files(benchmark).split, _device()
    model = _fitted("markov", {}, Events(split.fitted("test"), split.task, device))
    events, figures = Events(split.log, split.task, device), {}
    rerankers = {name: plugins.load("reranker", name)() for name in plugins.files("reranker")}
    (depth,) = {reranker.candidates for reranker in rerankers.values()}
    candidates = {part: rank(model, events, asked, depth) for part, asked in split.queries.items()}
    attributes = split.task.attributes
    for name, reranker in rerankers.items():
        started = time.perf_counter()
        calibration = reranker.calibrate(candidates["validation"], split.queries["validation"])
        calibrated = time.perf_counter()
        relevance, weight = reranker.relevance(calibration), reranker.relevance_weight
        lists = reranker.rerank(candidates["test"], relevance, attributes, weight, LIST_LENGTH)
        figures[name] = {
            "queries": len(lists),
            "calibration_seconds": calibrated - started,
            "seconds": time.perf_counter() - calibrated,
            "gains": lists.size * depth,
        }
    return figures
