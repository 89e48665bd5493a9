"""Loads a model of format 1, which names its classes and leaves their code to seqbench."""

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

import pipeline
from pipeline.definition import plugins
from pipeline.recommender.answering import Recommender
from pipeline.recommender.contents import Contents
from pipeline.recommender.serving import Endpoint, wanted_device

# What a user's model of that time may import, and where that is now.
_MOVED = {"config_errors": "config.errors", "ranking": "data.ranking", "split": "data.split"}
_ONE_AT_A_TIME = threading.Lock()


def load(folder: Path) -> Endpoint:
    contents = Contents.read(folder)
    reranker = plugins.load("reranker", contents.rerank["name"]) if contents.rerank else None
    with _old_names():
        kind = plugins.load("model", contents.model, folder / "code")
        return _OldEndpoint(Recommender(contents, kind, reranker, wanted_device()))


class _OldEndpoint(Endpoint):
    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        with _old_names():  # A model may import inside a method.
            return super().predict(model_input, params)


@contextmanager
def _old_names() -> Iterator[None]:
    """Only for a while: other code that used them could be neither keyed nor packed."""
    modules = {old: importlib.import_module(f"pipeline.{new}") for old, new in _MOVED.items()}
    with _ONE_AT_A_TIME:
        for old, module in modules.items():
            sys.modules[f"pipeline.{old}"] = vars(pipeline)[old] = module
        try:
            yield
        finally:
            for old in modules:
                del sys.modules[f"pipeline.{old}"], vars(pipeline)[old]
