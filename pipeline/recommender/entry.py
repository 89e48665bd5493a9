"""The ways into a packed model. This module runs as a copy, inside the model's own package.

Other versions of seqbench use what `__all__` names, so all of that must stay as it is.
"""

import importlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.data.ranking import Ranking
from pipeline.data.split import Array, Candidates, Log, Queries
from pipeline.errors import SeqbenchError
from pipeline.recommender.answering import Recommender
from pipeline.recommender.columns import matched
from pipeline.recommender.contents import Contents
from pipeline.recommender.serving import Endpoint, wanted_device
from pipeline.store.data_files import as_packed

__all__ = ["Loaded", "SeqbenchError", "answer", "load"]


def _load_pyfunc(path: str) -> Endpoint:
    return Endpoint(_recommender(Contents.read(Path(path)), wanted_device()))


def answer(folder: str, device: str, asked: dict[str, Any], length: int) -> dict[str, Any]:
    """`asked` holds a log and its queries, whose numbers are places in its two lists of ids.

    The answer is in those numbers too. A later seqbench may add keys, which are ignored here.
    """
    # The answers become figures, which the stock of the day of packing must not reach.
    recommender = _recommender(replace(Contents.read(Path(folder)), stock=None), device)
    ranking = _ranking(recommender, asked, length)
    lists = recommender.renumbered(ranking.lists, asked["item_ids"])
    return {"lists": lists, "ranks": ranking.ranks, "scores": ranking.scores}


class Loaded:
    """A model with its stock, to be asked many times."""

    def __init__(self, recommender: Recommender) -> None:
        self._recommender = recommender
        self.items: list[str] = recommender.items.tolist()
        self.kinds = recommender.task.kinds

    def lists(self, asked: dict[str, Any], length: int) -> tuple[Array, Array | None]:
        """As `answer`, but in places in `self.items`. With the scores, if it has any."""
        ranking = _ranking(self._recommender, asked, length)
        return ranking.lists, ranking.scores

    def item_vectors(self) -> tuple[Array, Array] | None:
        """The vectors and biases of the first of `self.items`, if histories are scored by them."""
        return self._recommender.item_vectors()


def load(folder: str, device: str) -> Loaded:
    return Loaded(_recommender(Contents.read(Path(folder)), device))


def _ranking(recommender: Recommender, asked: dict[str, Any], length: int) -> Ranking:
    columns = {name: asked.get(name) for name in ("times", "kinds", "session_starts", "is_target")}
    log = Log(asked["items"], asked["gaps"], asked["offsets"], **columns)
    log = matched(log, asked.get("kind_names", ()), asked.get("values", {}), recommender.task)
    targets = asked["target_offsets"], asked["targets"]
    candidates = Candidates(*asked["candidates"]) if asked.get("candidates") else None
    queries = Queries(asked["users"], asked["lengths"], *targets, candidates)
    return recommender.answer(asked["user_ids"], asked["item_ids"], log, queries, length)


def _recommender(contents: Contents, device: str) -> Recommender:
    reranker = _find(contents.rerank["name"]) if contents.rerank else None
    kind = _find(contents.model)
    settings = as_packed(contents.settings, kind)
    if contents.members:
        kind = kind.of(map(_find, contents.members))
        settings = {
            "members": list(map(as_packed, settings["members"], kind.member_classes, strict=True))
        }
    return Recommender(replace(contents, settings=settings), kind, reranker, device)


def _find(name: str) -> Any:
    module, _, member = name.rpartition(":")
    return getattr(importlib.import_module(f"{__name__.partition('.')[0]}.{module}"), member)
