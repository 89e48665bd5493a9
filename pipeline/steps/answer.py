"""Puts each window's queries to the fit that ended as it began, as if that had been served."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.data.item_rows import item_rows
from pipeline.data.split import PARTS, Array, Log, Part, Queries, offsets_of
from pipeline.data.split_files import SplitFiles
from pipeline.definition.components import list_length, load_trained
from pipeline.definition.entries import ProtocolEntry
from pipeline.evaluation.ranking_files import write_ranking
from pipeline.recommender.answering import Recommender
from pipeline.recommender.columns import matched
from pipeline.recommender.stocktaking import Stocktaking
from pipeline.steps.contents import contents_of
from pipeline.steps.fitting.costs import measured_device
from pipeline.steps.job import Job
from pipeline.steps.period import WEIGHTS, fit_of, period_of
from pipeline.store.outputs import Draft, Output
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
    periods = {part: SplitFiles(period_of(trained, part)) for part in PARTS}
    launched: dict[Part, Stocktaking] = {}
    if kind.reads_vectors(config) and split.info["has_vectors"]:
        items = prepared.path("items.parquet")
        with job.store.scratch() as scratch:
            launched = {
                part: _launched(items, split, part, periods[part], scratch) for part in PARTS
            }

    def build(draft: Draft) -> None:
        files = SplitFiles(split)
        data, users, items = files.split, files.users["id"].to_list(), files.items["id"].to_list()
        values = data.log.values_by_name(data.task.values)
        draft.info["seconds"] = {}
        with measured_device(job.settings, draft.info) as device:
            for part in PARTS:
                contents = contents_of(
                    kind, config, periods[part], fits[part].path(WEIGHTS), length
                )
                if part in launched:
                    contents = replace(contents, stock=launched[part].stock())
                model = Recommender(contents, kind, None, device.type)
                log = matched(data.log, data.task.kinds, values, model.task)
                started = time.perf_counter()
                ranking = model.answer(users, items, log, data.queries[part], length, bool(depth))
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
        "launched": {part: one.digest for part, one in launched.items()},
        "length": length,
        "candidates": bool(depth),
    }
    return job.cached("rank", recipe, build, [kind], ["torch", "numpy"], unused=[Trainer])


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
