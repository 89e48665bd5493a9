"""Puts each window's queries to the fit that ended as it began, as if that had been served."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import torch

from pipeline.config import Config
from pipeline.data.item_rows import item_rows
from pipeline.data.split import PARTS, Array, Log, Part, Queries, offsets_of
from pipeline.data.split_files import SplitFiles
from pipeline.definition.components import list_length, load_trained
from pipeline.definition.entries import ProtocolEntry
from pipeline.evaluation.ranking_files import write_ranking
from pipeline.recommender.answering import Ids, Recommender
from pipeline.recommender.columns import matched
from pipeline.recommender.stocktaking import Stocktaking
from pipeline.steps.contents import contents_of
from pipeline.steps.fitting.bars import query_bar
from pipeline.steps.fitting.costs import measured_device
from pipeline.steps.job import Job
from pipeline.steps.period import WEIGHTS, fit_of, period_of
from pipeline.store.outputs import Draft, Output
from pipeline.training.model import Model
from pipeline.training.trainer import Trainer


def answer(
    job: Job,
    name: str,
    protocol: ProtocolEntry,
    depth: int | None,
    split: Output,
    prepared: Output,
    trained: Output,
) -> Output:
    """With `depth`, the lists are that many candidates for a re-ranker, by score."""
    kind, config = load_trained(name, trained, job.benchmark.folder)
    length = depth or list_length(job.benchmark, protocol)
    fits = {part: fit_of(trained, part) for part in PARTS}
    windows = {
        part: ServedPart.of(job, kind, config, part, split, prepared, trained) for part in PARTS
    }

    def build(draft: Draft) -> None:
        files = SplitFiles(split)
        data = files.split
        draft.info["seconds"] = {}
        with measured_device(job.settings, draft.info) as device:
            for part, window in windows.items():
                model = window.recommender(fits[part].path(WEIGHTS), length, device)
                request = window.request(files, model)
                started = time.perf_counter()
                with query_bar(part):
                    ranking = model.answer(*request, length, bool(depth))
                draft.info["seconds"][part] = time.perf_counter() - started
                lists = model.renumbered(ranking.lists, data.task.item_ids)
                if depth and ranking.scores is not None:
                    is_known = np.asarray(files.items["id"].is_in(model.items.tolist()))
                    ranking.scores[_strangers(data.log, data.queries[part], is_known)] = np.nan
                write_ranking(draft.folder, part, replace(ranking, lists=lists))

    recipe = {
        "split": split.digest,
        "fits": {part: [fit.key, fit.digest] for part, fit in fits.items()},
        "periods": trained.recipe["features"],
        "launched": {part: window.launched_digest for part, window in windows.items()},
        "length": length,
        "candidates": bool(depth),
    }
    return job.cached("rank", recipe, build, [kind], ["torch", "numpy"], unused=[Trainer])


@dataclass(frozen=True)
class ServedPart:
    """One part of a date's split, and what the model that was served as it began knows."""

    kind: type[Model]
    config: Config
    part: Part
    period: SplitFiles
    launched: Stocktaking | None

    @classmethod
    def of(
        cls,
        job: Job,
        kind: type[Model],
        config: Config,
        part: Part,
        split: Output,
        prepared: Output,
        trained: Output,
    ) -> ServedPart:
        period, launched = SplitFiles(period_of(trained, part)), None
        if kind.reads_vectors(config) and split.info["has_vectors"]:
            with job.store.scratch() as scratch:
                launched = _launched(prepared.path("items.parquet"), split, part, period, scratch)
        return cls(kind, config, part, period, launched)

    @property
    def launched_digest(self) -> str | None:
        return self.launched.digest if self.launched else None

    def recommender(self, weights: Path, length: int, device: torch.device) -> Recommender:
        contents = contents_of(self.kind, self.config, self.period, weights, length)
        if self.launched:
            contents = replace(contents, stock=self.launched.stock())
        return Recommender(contents, self.kind, None, device.type)

    def request(self, files: SplitFiles, model: Recommender) -> tuple[Ids, Ids, Log, Queries]:
        """`files` are the date's."""
        data, users, items = files.split, files.users["id"].to_list(), files.items["id"].to_list()
        log = data.log.histories(data.queries[self.part])
        log = matched(log, data.task.kinds, log.values_by_name(data.task.values), model.task)
        return users, items, log, data.queries[self.part]


def _strangers(log: Log, queries: Queries, is_known: Array) -> Array:
    """The queries with no known item in their history. A served model re-ranks none of them."""
    known_before, begins = offsets_of(is_known[log.items]), log.offsets[queries.users]
    return np.asarray(known_before[begins + queries.lengths] == known_before[begins])


def _launched(
    items: Path, split: Output, part: Part, fitted: SplitFiles, scratch: Path
) -> Stocktaking:
    """The items that `since` puts before the window's end, as described at its start."""
    instants = split.info["instants"]
    end = instants["test_from" if part == "validation" else "end"]
    rows = item_rows(items, instants[f"{part}_from"])
    exists = pl.col("since") < end if "since" in rows else pl.lit(False)
    known = pl.col("item").is_in(fitted.items["id"].implode())
    rows.filter(exists | known).drop("available", strict=False).write_parquet(scratch / part)
    return Stocktaking(fitted, scratch / part, reads_vectors=True)
