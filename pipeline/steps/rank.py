"""Ranks the whole catalogue for every validation and test query."""

import time

from safetensors.torch import load_file

from pipeline.data.split import PARTS
from pipeline.data.split_files import SplitFiles
from pipeline.definition.components import list_length, load_trained
from pipeline.definition.entries import ProtocolEntry
from pipeline.evaluation.ranking_files import write_ranking
from pipeline.steps.fitting.bars import query_bar
from pipeline.steps.fitting.costs import measured_device
from pipeline.steps.fitting.recipes import features_read, split_digest
from pipeline.steps.job import Job
from pipeline.steps.period import weights_of
from pipeline.store.outputs import Draft, Output
from pipeline.training import loop, ranker
from pipeline.training.calibration import cross_fitted
from pipeline.training.events import Events
from pipeline.training.trainer import Trainer


def rank(
    job: Job, name: str, protocol: ProtocolEntry, depth: int | None, split: Output, trained: Output
) -> Output:
    """With `depth`, the lists are that many candidates for a re-ranker, by score."""
    kind, config = load_trained(name, trained, job.benchmark.folder)
    length = depth or list_length(job.benchmark, protocol)

    def build(draft: Draft) -> None:
        data = SplitFiles(split).split
        draft.info["seconds"] = {}
        with measured_device(job.settings, draft.info) as device:
            for part in PARTS:
                events = Events.given_to(data.queries[part], data.log, data.task, device)
                _, file = weights_of(trained, part)
                weights = load_file(trained.path(file))
                model = loop.build(kind, config, data.task, weights, device)
                cross_fitted(model, part == "validation")
                counts = data.item_counts(part) if data.task.new_items else None
                started = time.perf_counter()
                with query_bar(part):
                    ranking = ranker.rank(
                        model,
                        events,
                        data.queries[part],
                        length,
                        by_score=bool(depth),
                        counts=counts,
                    )
                draft.info["seconds"][part] = time.perf_counter() - started
                write_ranking(draft.folder, part, ranking)

    recipe = {
        "split": split_digest(split, features_read(kind, [config])),
        "trained": [trained.key, trained.digest],
        "length": length,
        "candidates": bool(depth),
    }
    return job.cached("rank", recipe, build, [kind], ["torch", "numpy"], unused=[Trainer])
