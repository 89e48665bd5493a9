"""Loads a model of format 1, which names its classes and leaves their code to seqbench."""

from pathlib import Path

from pipeline.definition import plugins
from pipeline.recommender.answering import Recommender
from pipeline.recommender.contents import Contents
from pipeline.recommender.serving import Endpoint, wanted_device


def load(folder: Path) -> Endpoint:
    contents = Contents.read(folder)
    kind = plugins.load("model", contents.model, folder / "code")
    reranker = plugins.load("reranker", contents.rerank["name"]) if contents.rerank else None
    return Endpoint(Recommender(contents, kind, reranker, wanted_device()))
