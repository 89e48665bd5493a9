"""The ways into a packed model. This module runs as a copy, inside the model's own package.

Other versions of seqbench call `answer` and catch `SeqbenchError`, so both must stay as they are.
"""

import importlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.data.split import Candidates, Log, Queries
from pipeline.errors import SeqbenchError
from pipeline.recommender.answering import Recommender
from pipeline.recommender.columns import matched
from pipeline.recommender.contents import Contents
from pipeline.recommender.serving import Endpoint, wanted_device

__all__ = ["SeqbenchError", "answer"]


def _load_pyfunc(path: str) -> Endpoint:
    return Endpoint(_recommender(Contents.read(Path(path)), wanted_device()))


def answer(folder: str, device: str, asked: dict[str, Any], length: int) -> dict[str, Any]:
    """`asked` holds a log and its queries, whose numbers are places in its two lists of ids.

    The answer is in those numbers too. A later seqbench may add keys, which are ignored here.
    """
    # The answers become figures, which the stock of the day of packing must not reach.
    recommender = _recommender(replace(Contents.read(Path(folder)), stock=None), device)
    columns = {name: asked.get(name) for name in ("times", "kinds", "session_starts", "is_target")}
    log = Log(asked["items"], asked["gaps"], asked["offsets"], **columns)
    log = matched(log, asked.get("kind_names", ()), asked.get("values", {}), recommender.task)
    targets = asked["target_offsets"], asked["targets"]
    candidates = Candidates(*asked["candidates"]) if asked.get("candidates") else None
    queries = Queries(asked["users"], asked["lengths"], *targets, candidates)
    ranking = recommender.answer(asked["user_ids"], asked["item_ids"], log, queries, length)
    lists = recommender.renumbered(ranking.lists, asked["item_ids"])
    return {"lists": lists, "ranks": ranking.ranks, "scores": ranking.scores}


def _recommender(contents: Contents, device: str) -> Recommender:
    reranker = _find(contents.rerank["name"]) if contents.rerank else None
    return Recommender(contents, _find(contents.model), reranker, device)


def _find(name: str) -> Any:
    module, _, member = name.rpartition(":")
    return getattr(importlib.import_module(f"{__name__.partition('.')[0]}.{module}"), member)
