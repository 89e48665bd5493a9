"""Loads a model of format 1, which names its classes and leaves their code to seqbench."""

import importlib
import sys
from pathlib import Path

from pipeline.definition import plugins
from pipeline.recommender.answering import Recommender
from pipeline.recommender.contents import Contents
from pipeline.recommender.serving import Endpoint, wanted_device

# What a user's model of that time may import, and where that is now.
_MOVED = {
    "pipeline.config_errors": "pipeline.config.errors",
    "pipeline.ranking": "pipeline.data.ranking",
    "pipeline.split": "pipeline.data.split",
}


def load(folder: Path) -> Endpoint:
    contents = Contents.read(folder)
    if plugins.is_own(contents.model):
        _restore_old_names()
    kind = plugins.load("model", contents.model, folder / "code")
    reranker = plugins.load("reranker", contents.rerank["name"]) if contents.rerank else None
    return Endpoint(Recommender(contents, kind, reranker, wanted_device()))


def _restore_old_names() -> None:
    """For the life of the process, as a model may import inside a method."""
    for old, new in _MOVED.items():
        package, _, name = old.rpartition(".")
        sys.modules[old] = importlib.import_module(new)
        setattr(importlib.import_module(package), name, sys.modules[old])
