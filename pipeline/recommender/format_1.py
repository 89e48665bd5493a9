"""Loads a model of format 1, which names its classes and leaves their code to seqbench."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import pandas as pd

from pipeline.definition import plugins
from pipeline.models._horizon_settings import as_stored
from pipeline.recommender.answering import Recommender
from pipeline.recommender.contents import Contents
from pipeline.recommender.serving import Endpoint, wanted_device

# What a user's model of that time may import, and where that is now.
_MOVED = {
    "pipeline.config_errors": "pipeline.config.errors",
    "pipeline.metrics.load_metric": "pipeline.definition.metric_loading:load_metric",
    "pipeline.ranking": "pipeline.data.ranking",
    "pipeline.split": "pipeline.data.split",
    **{
        f"pipeline.training.{name}": f"pipeline.training.kernels.{name}"
        for name in ("gru", "heap", "negatives", "softmax")
    },
    **{
        f"pipeline.training.layers.{name}": f"pipeline.training.kernels.products:{name}"
        for name in ("row_products", "scoring_product", "with_bias")
    },
}
_ONE_AT_A_TIME = threading.Lock()


def load(folder: Path) -> Endpoint:
    contents = Contents.read(folder)
    reranker = plugins.load("reranker", contents.rerank["name"]) if contents.rerank else None
    with _old_names():
        kind = plugins.load("model", contents.model, folder / "code")
        contents = replace(contents, settings=as_stored(kind, contents.settings))
        # Every model was then told the items' attributes, whether or not it asked for them.
        kind = type(kind.__name__, (kind,), {"reads_attributes": classmethod(lambda *_: True)})
        return _OldEndpoint(Recommender(contents, kind, reranker, wanted_device()))


class _OldEndpoint(Endpoint):
    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        with _old_names():  # A model may import inside a method.
            return super().predict(model_input, params)


@contextmanager
def _old_names() -> Iterator[None]:
    """Only for a while: other code that used them could be neither keyed nor packed."""
    with _ONE_AT_A_TIME, ExitStack() as undo:
        for old, new in _MOVED.items():
            holder, _, name = old.rpartition(".")
            members = vars(resolve_name(holder))
            members[name] = resolve_name(new)
            undo.callback(members.pop, name)
            if isinstance(members[name], ModuleType):
                sys.modules[old] = members[name]
                undo.callback(sys.modules.pop, old)
        yield
